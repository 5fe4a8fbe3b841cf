"""What docs/internals/architecture.md says of the code is true."""

import re

from helpers import ROOT

PAGE = (ROOT / "docs/internals/architecture.md").read_text()


def test_each_folder_of_the_c_includes_only_what_its_row_names():
    rows = dict(re.findall(r"^\| `([a-z]+)` \|[^|]+\|([^|]*)\|$", PAGE, re.MULTILINE))
    assert rows.keys() == {folder.name for folder in (ROOT / "csrc").iterdir()}
    for folder, allowed in rows.items():
        text = "".join(file.read_text() for file in (ROOT / "csrc" / folder).rglob("*.[ch]"))
        included = set(re.findall(r'#include "([a-z]+)/', text))
        assert included <= {folder, *re.findall(r"`(\w+)`", allowed)}, folder


def test_every_file_that_it_names_exists():
    folders = "fastloader", "csrc", "tests"
    files = [file.as_posix() for folder in folders for file in (ROOT / folder).rglob("*")]
    named = {name.rstrip("/") for name in re.findall(r"`([\w/]+(?:\.py|\.c|\.h|/))`", PAGE)}
    assert len(named) > 30
    missing = {name for name in named if not any(file.endswith(f"/{name}") for file in files)}
    assert missing - {*folders, "Python.h"} == set()
