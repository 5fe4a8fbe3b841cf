"""Every public class, function and method has a docstring that names its arguments."""

import dataclasses

import pytest
from docstrings import gaps_of_class, gaps_of_function, gaps_of_module
from helpers import run_python
from public_api import NEEDS_TENSORFLOW, TENSORFLOW_PYTHON, public_modules, returned_objects


@pytest.mark.parametrize("module", [name for name in public_modules() if name != NEEDS_TENSORFLOW])
def test_a_public_module(module):
    assert gaps_of_module(module) == []


@pytest.mark.skipif(not TENSORFLOW_PYTHON.exists(), reason="`make test` makes this environment")
def test_the_module_that_needs_keras():
    code = """
        import sys
        sys.path.append("tests/project")
        from docstrings import gaps_of_module
        print(gaps_of_module(sys.argv[1]))
    """
    assert run_python(code, NEEDS_TENSORFLOW, python=TENSORFLOW_PYTHON) == "[]\n"


def test_the_objects_that_a_loader_returns():
    with returned_objects() as (_, returned):
        kinds = {label: type(value) for label, value in returned.items()}
    gaps = (gaps_of_class(label, kind, is_made_by_users=False) for label, kind in kinds.items())
    assert [gap for each in gaps for gap in each] == []


def test_the_check_finds_what_is_missing():
    def crop(size, fill):
        """Crops to `size`, and is filled where it overhangs."""

    @dataclasses.dataclass
    class Box:
        def area(self):
            pass

    Box.__module__ = "fastloader"
    assert gaps_of_function("crop", crop) == ["crop does not name fill"]
    assert gaps_of_class("Box", Box) == ["Box has no docstring", "Box.area has no docstring"]
