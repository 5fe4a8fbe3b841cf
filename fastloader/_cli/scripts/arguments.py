"""Finds a script among the command's arguments, and tells the script's own from the command's."""

from __future__ import annotations

import itertools
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass

from ..output import UsageError

_COMMANDS = ("bench", "preview")
_WITHOUT_VALUE = ("--json", "-m", "--")
_FUNCTION = re.compile(r"(.+\.py):(.*)")
_SHEBANG = re.compile(rb"#!.*python")


@dataclass(frozen=True)
class Script:
    """Python code that the user has given as SOURCE.

    Attributes:
        title: SOURCE as it was written.
        path: The file, or the module's name.
        function: The function that returns a dataset or a loader, if one is named.
        arguments: What the code finds in `sys.argv`, after its own name.
        options: The names of the command's own options that were given.
    """

    title: str
    path: str
    function: str | None
    is_module: bool
    arguments: Sequence[str]
    options: Sequence[str]

    def refuse_all_but(self, *allowed: str) -> None:
        """Raises if the command was given an option for something that the code decides."""
        for option in self.options:
            if option not in (*allowed, "--json", "-m"):
                advice = "" if self.function else "; the script's own options go after its name"
                raise UsageError(f"{option} does not apply to {self.title}{advice}")


def is_script(name: str) -> bool:
    """Whether SOURCE names Python code: by its extension, or by a first line that runs Python."""
    path = os.path.expanduser(name)
    if os.path.isdir(path) or "://" in name:
        return False
    if name.endswith(".py") or _FUNCTION.fullmatch(name):
        return True
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return _SHEBANG.match(file.readline(200)) is not None


def _source_position(words: list[str]) -> int | None:
    for position, (before, word) in enumerate(itertools.pairwise(words), 1):
        is_value = before.startswith("--") and "=" not in before and before not in _WITHOUT_VALUE
        # Only a picture's name can be the value of --plot, which needs none.
        if not word.startswith("-") and (not is_value or (before == "--plot" and is_script(word))):
            return position
    return None


def split_arguments(words: list[str]) -> tuple[list[str], Script | None]:
    """Returns the arguments that are the command's, and the script if SOURCE is one.

    As with `python`, all that follows a script is the script's. A function seldom reads any
    arguments, so it gets only those after `--`.
    """
    position = _source_position(words) if words and words[0] in _COMMANDS else None
    if position is None:
        return words, None
    title, is_module = words[position], "-m" in words[:position]
    if not (is_module or is_script(title)):
        return words, None
    path, function, end = title, None, position + 1
    if named := _FUNCTION.fullmatch(title):
        path, function = named.groups()
        end = words.index("--", end) if "--" in words[end:] else len(words)
        if not function.isidentifier():
            raise UsageError(f"{title}: the name of a function must follow the colon")
    own, theirs = words[:end], words[end + (words[end : end + 1] == ["--"]) :]
    if not is_module and not os.path.isfile(path := os.path.expanduser(path)):
        raise UsageError(f"{path}: no such file")
    options = [word.partition("=")[0] for word in own if word.startswith("--") and word != "--"]
    return own, Script(title, path, function, is_module, theirs, options)
