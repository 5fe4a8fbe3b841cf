"""Builds the transform that the option --transform describes."""

import argparse
import ast
import difflib
import importlib
import os
import re
import runpy
import sys
from typing import Any

from .. import transforms
from .output import UsageError, ending_with

_TO_FLOATS = "ToImage(), ToDtype('float32', scale=True), Normalize([0.45], [0.225])"
PRESETS = {
    "train": f"RandomResizedCrop(224), RandomHorizontalFlip(), {_TO_FLOATS}",
    "eval": f"Resize(256), CenterCrop(224), {_TO_FLOATS}",
    "none": "Identity()",
}
_REFERENCE = re.compile(r"([^()]+):([A-Za-z_]\w*)")
_ABOUT = "--transform: "


def add_transform(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--transform",
        default="train",
        metavar="T",
        help="train (the default), eval or none; or steps such as 'Resize(64), RandAugment()'; "
        "or FILE.py:NAME or MODULE:NAME, which runs that code",
    )


def _from_code(place: str, name: str) -> Any:
    if place.endswith(".py"):
        path = os.path.expanduser(place)
        sys.path.insert(0, os.path.dirname(os.path.abspath(path)))
        namespace = runpy.run_path(path)
    else:
        sys.path.insert(0, os.getcwd())
        namespace = vars(importlib.import_module(place))
    if not callable(namespace.get(name)):
        raise UsageError(f"{_ABOUT}{place} has no transform called {name}")
    return namespace[name]


def _member(library: Any, name: str) -> Any:
    classes = [each for each in dir(transforms) if each[0].isupper()]
    if name in classes:
        return getattr(library, name)
    close = difflib.get_close_matches(name, classes, 1)
    raise ValueError(
        f"{name} is neither {', '.join(PRESETS)} nor a class of fastloader.transforms"
        + (f"; did you mean {close[0]}?" if close else "")
    )


def _value(node: ast.expr, library: Any) -> Any:
    """Evaluates an expression. It runs no code but the constructors of `library`'s transforms."""
    match node:
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(value=ast.Name(), attr=name)):
            given = {str(word.arg): _value(word.value, library) for word in node.keywords}
            arguments = [_value(argument, library) for argument in node.args]
            if library is not transforms and name == "ToDtype":
                arguments[:1] = [getattr(importlib.import_module("torch"), arguments[0])]
            return _member(library, name)(*arguments, **given)
        case ast.Attribute(value=ast.Name(id=name), attr=choice):
            return _member(library, name)[choice]
        case ast.Name(id=name):
            return _member(library, name)()
        case ast.List():
            return [_value(item, library) for item in node.elts]
    try:
        return ast.literal_eval(node)
    except ValueError:
        raise ValueError(f"{ast.unparse(node)} is neither a plain value nor a transform") from None


def make_transform(text: str, library: Any = transforms) -> Any:
    """Builds the transform that `text` describes, from our classes or from torchvision's."""
    with ending_with(UsageError, _ABOUT):
        if reference := _REFERENCE.fullmatch(text):
            return _from_code(*reference.groups())
        try:
            tree = ast.parse(PRESETS.get(text, text).strip(), mode="eval").body
        except SyntaxError as error:
            raise ValueError(f"{error.msg} in {text!r}") from None
        nodes = tree.elts if isinstance(tree, ast.Tuple | ast.List) else [tree]
        steps = [_value(node, library) for node in nodes]
        if not steps or not all(map(callable, steps)):
            raise ValueError(f"{text!r} is not a list of transforms")
        return library.Compose(steps)
