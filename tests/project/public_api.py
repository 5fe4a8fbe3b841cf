"""Lists everything public, a name a line. Run from the root, it rewrites public_api.txt:

PYTHONPATH=. .venv/bin/python tests/project/public_api.py
"""

import argparse
import ast
import contextlib
import enum
import functools
import importlib
import inspect
import os
import pkgutil
import re
import subprocess
import sys
import tempfile
import types
from pathlib import Path

from PIL import Image

import fastloader
from fastloader import _cli, datasets, transforms
from fastloader._base.recognition import qualified_name
from fastloader._batch.cuda.array import CudaArray

ROOT = Path(__file__).resolve().parents[2]
PINNED = ROOT / "tests/project/public_api.txt"
TENSORFLOW_PYTHON = ROOT / ".venv-tensorflow/bin/python"
NEEDS_TENSORFLOW = "fastloader.integrations.keras"
PROTOCOLS = re.compile(r"__(array|call|dlpack\w*|enter|getitems?|iter|len|next|cuda\w+)__")


def is_ours(thing):
    return (getattr(thing, "__module__", None) or "").partition(".")[0] == "fastloader"


class Default:
    """Prints the same in every process."""

    def __init__(self, value):
        if isinstance(value, enum.Enum):
            self.text = f"{type(value).__name__}.{value.name}"
        else:
            self.text = getattr(value, "__name__", re.sub(r" at 0x\w+", "", repr(value)))

    def __repr__(self):
        return self.text


def signature(function, is_method=False):
    parameters = [
        p.replace(
            annotation=p.empty, default=p.empty if p.default is p.empty else Default(p.default)
        )
        for p in inspect.signature(function).parameters.values()
    ]
    return str(inspect.Signature(parameters[is_method:]))


@functools.cache
def assigned_attributes(module):
    """By class, each name in `self.name = ...`."""
    tree = ast.parse(inspect.getsource(sys.modules[module]))
    return {
        definition.name: {
            node.attr
            for node in ast.walk(definition)
            if isinstance(node, ast.Attribute)
            and isinstance(node.ctx, ast.Store)
            and ast.unparse(node.value) == "self"
        }
        for definition in ast.walk(tree)
        if isinstance(definition, ast.ClassDef)
    }


def members(label, kind, instance=None):
    """What our classes define. What they inherit from a framework is the framework's to change."""
    names = set(getattr(instance, "__dict__", ()))
    for base in filter(is_ours, kind.__mro__):
        names |= {*vars(base), *inspect.get_annotations(base)}
        home = qualified_name(base).rpartition(".")[0]
        names |= assigned_attributes(home).get(base.__name__, set())
    for name in sorted(names):
        if name.startswith("_") and not PROTOCOLS.fullmatch(name):
            continue
        value = inspect.getattr_static(kind, name, None)
        if isinstance(value, classmethod | staticmethod):
            yield f"{label}.{name}{signature(getattr(kind, name))}"
        elif isinstance(value, types.FunctionType):
            yield f"{label}.{name}{signature(value, is_method=True)}"
        else:
            yield f"{label}.{name}"


def module_lines(module_name):
    module = importlib.import_module(module_name)
    visible = {name for name in vars(module) if not name.startswith("_")} - {"annotations"}
    for name in sorted(visible.union(getattr(module, "__all__", ()))):
        value = getattr(module, name)
        if inspect.ismodule(value) and value.__name__ == f"{module_name}.{name}":
            continue  # it has a section of its own
        if not inspect.isclass(value):
            yield name + (signature(value) if callable(value) else "")
            continue
        makers = [f for f in (value.__init__, value.__new__) if inspect.isfunction(f)]
        is_made_by_us = makers and not issubclass(value, enum.Enum)
        is_made_by_us = is_made_by_us and (is_ours(makers[0]) or issubclass(value, tuple))
        yield name + (signature(makers[0], is_method=True) if is_made_by_us else "")
        is_loader = name.endswith("Loader")  # whose options become attributes
        yield from members(name, value, value([0]) if is_loader else None)


@contextlib.contextmanager
def returned_objects():
    """Gives a loader, and by label the objects that users get without making them."""
    with tempfile.TemporaryDirectory() as folder:
        Image.new("RGB", (8, 8)).save(good := Path(folder, "good.png"))
        (bad := Path(folder, "bad.png")).write_bytes(b"not an image")
        dataset = datasets.ImageList([good, bad], transform=transforms.ToImage())
        options = {"on_error": "skip", "output": "dlpack", "jpeg_index": None}
        ranks = {"distributed": True, "rank": 0, "world_size": 1}
        with fastloader.Loader(dataset, 2, **options, **ranks) as loader:
            [array] = iterator = iter(loader)
            returned = {
                "iter(loader)": iterator,
                "loader.errors[0]": loader.errors[0],
                "loader.explain()": loader.explain(),
                "loader.fingerprint()": loader.fingerprint(),
                "loader.stats()": loader.stats(),
                "loader.verify()": loader.verify(),
                "loader.sampler": loader.sampler,
                "loader.batch_sampler": loader.batch_sampler,
                "host_array": array,
                "transforms.native()": transforms.native(transforms.Compose([dataset.transform])),
            }
            yield loader, returned


def returned_lines():
    with returned_objects() as (loader, returned):
        for label, value in returned.items():
            yield from members(label, type(value), value)
        yield from members("device_array", CudaArray)
        yield from (f"loader.stats().to_dict()[{key!r}]" for key in loader.stats().to_dict())
    yield from (f"features()[{key!r}]" for key in fastloader.features())
    yield from (f"features()['cuda'][{key!r}]" for key in fastloader.features()["cuda"])


def command_lines(parser=None):
    parser = parser or _cli.make_parser()
    yield parser.prog
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for command in action.choices.values():
                yield from command_lines(command)
        elif not isinstance(action, argparse._HelpAction):
            value = (
                "|".join(map(str, action.choices or ())) or action.metavar or action.dest.upper()
            )
            words = [parser.prog, ", ".join(action.option_strings)]
            if action.nargs != 0:
                words += [value, {"?": "(optional)", "*": "...", "+": "..."}.get(action.nargs)]
            if action.nargs != 0 and action.default not in (None, argparse.SUPPRESS, []):
                words.append(f"(default: {action.default})")
            yield " ".join(filter(None, words))


def environment_lines():
    sources = [*ROOT.glob("fastloader/**/*.py"), *ROOT.glob("csrc/**/*.c")]
    text = "".join(path.read_text("utf-8") for path in sources)
    return sorted(set(re.findall(r'"(FASTLOADER_[A-Z_]+)"', text)))


def public_modules(path=fastloader.__path__, name="fastloader"):
    yield name
    for module in pkgutil.iter_modules(path):
        if not module.name.startswith("_"):
            inside = [os.path.join(path[0], module.name)]
            yield from public_modules(inside, f"{name}.{module.name}")


SECTIONS = {
    **{name: functools.partial(module_lines, name) for name in public_modules()},
    "returned objects": returned_lines,
    "command": command_lines,
    "environment": environment_lines,
}


def lines_of(section):
    if section == NEEDS_TENSORFLOW and not importlib.util.find_spec("keras"):
        command = [TENSORFLOW_PYTHON, __file__, section]
        environment = {**os.environ, "PYTHONPATH": str(ROOT)}
        return subprocess.check_output(command, env=environment, text=True).splitlines()
    return list(SECTIONS[section]())


def read_pinned():
    sections = (text.splitlines() for text in PINNED.read_text().split("\n\n"))
    return {heading.strip("[]"): lines for heading, *lines in sections}


if __name__ == "__main__":
    if sys.argv[1:]:
        print(*lines_of(sys.argv[1]), sep="\n")
    else:
        PINNED.write_text("\n".join("\n".join([f"[{s}]", *lines_of(s), ""]) for s in SECTIONS))
