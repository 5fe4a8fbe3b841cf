"""Finds the changes that a program has made to library code whose work C would do instead.

A patch may be older than this module, so each value is judged by where it was defined. The
answers are kept until `look_again`.
"""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

from .frameworks import loaded

_LIBRARIES = {
    *("PIL", "torch", "torchvision", "timm", "datasets", "numpy", "typing_extensions"),
    *("fastloader", *sys.stdlib_module_names),
} - {"unittest"}
# Each place is a module, or after a colon some of its attributes. "*" stands for submodules too.
_READING = (
    "PIL.Image:open fromarray frombuffer frombytes _decompression_bomb_check",
    "PIL.Image:Image.convert Image.load Image.copy Image._new Image.getexif Image.transpose",
    "PIL.ImageOps:exif_transpose",
    "PIL.ImageFile:ImageFile",
    "PIL.JpegImagePlugin:JpegImageFile jpeg_factory",
    "PIL.PngImagePlugin:PngImageFile",
    "PIL.WebPImagePlugin:WebPImageFile",
    "torchvision.datasets.folder:pil_loader default_loader",
    "datasets.features.image:Image.decode_example",
)
_FORMATS = ("JPEG", "PNG", "WEBP")
_TRANSFORMING = (
    "PIL.Image:Image new blend composite merge fromarray",
    *("PIL.ImageOps", "PIL.ImageEnhance", "PIL.ImageFilter", "PIL.ImageStat"),
    "torchvision.transforms*",
    *("timm.data.transforms", "timm.data.auto_augment", "timm.data.random_erasing"),
    "torch.nn.modules.module:Module.__call__ Module._call_impl",
    "torch.nn.functional:interpolate pad grid_sample",
    "torch:rand randint randperm multinomial",
    "random:random uniform randint gauss choice choices shuffle",
)
_COLLATING = ("torch.utils.data._utils.collate", "torch.utils.data._utils.fetch", "torch:stack")
_COLLATED = ("builtins", "numpy", "torch", "torchvision", "collections")
# No transform calls these, and notebooks replace them.
_FOR_DISPLAY = ("show", "save", "_repr", "__repr__", "toq")


def _library(module: object) -> str:
    return str(module).partition(".")[0]


def is_foreign(value: Any) -> bool:
    """Whether it is code that none of the libraries defines."""
    kind = type(value)
    if issubclass(kind, property):
        return is_foreign(value.fget)
    if kind in (staticmethod, classmethod) or kind is MethodType:
        return is_foreign(value.__func__)
    if kind is FunctionType:
        # functools.wraps copies a function's __module__, but not its globals.
        return _library(value.__globals__.get("__name__")) not in _LIBRARIES
    if issubclass(kind, functools.partial | functools.partialmethod):
        return True
    if kind.__name__ == "_lru_cache_wrapper":
        return is_foreign(value.__wrapped__)
    owner = value if issubclass(kind, type) else kind
    return callable(value) and _library(owner.__module__) not in _LIBRARIES


@functools.cache
def _source_names(module: str) -> tuple[set[str], set[str]]:
    """All the names in a module's source, and those of its top-level functions and classes."""
    read = getattr(getattr(loaded(module), "__loader__", None), "get_code", None)
    codes = [code] if read and (code := read(module)) else []
    defined = {c.co_name for top in codes for c in top.co_consts if isinstance(c, CodeType)}
    for code in codes:
        codes += (inner for inner in code.co_consts if isinstance(inner, CodeType))
    return {name for code in codes for name in code.co_names}, defined


def _is_swapped(module: str, name: str, value: Any) -> bool:
    """Whether another of a library's functions has taken the place of the one with this name."""
    if type(value) is not FunctionType or value.__name__ == name:
        return False
    return any(name in _source_names(home)[1] for home in (module, str(value.__module__)))


class _Patch(NamedTuple):
    description: str
    is_in_place: Callable[[], bool]


def _patch_at(namespace: Mapping[Any, Any], key: Any, description: str) -> _Patch:
    value = namespace[key]
    return _Patch(description, lambda: namespace.get(key) is value)


def _patch_of_class(cls: type, names: Iterable[str]) -> _Patch | None:
    """A method that the library never had replaces nothing."""
    module, attributes = cls.__module__, vars(cls)
    for name in names:
        if is_foreign(attributes.get(name)) and not name.startswith(_FOR_DISPLAY):
            overrides = any(name in vars(base) for base in cls.__mro__[1:])
            if overrides or name in _source_names(module)[0]:
                title = f"{module}.{cls.__name__}.{name}"
                return _patch_at(attributes, name, f"{title} has been patched")
    return None


def _patch_of_module(module: str, paths: list[str]) -> _Patch | None:
    namespace = vars(sys.modules[module])
    # A transform's class is judged along with the transform, and only if it is used.
    skips_classes = _library(module) in ("torchvision", "timm")
    for path in paths or list(namespace):
        name, _, method = path.partition(".")
        value = namespace.get(name)
        if not callable(value) or ((is_class := issubclass(type(value), type)) and skips_classes):
            continue
        is_replaced = is_foreign(value) and (paths or name in _source_names(module)[0])
        if is_replaced or _is_swapped(module, name, value):
            return _patch_at(namespace, name, f"{module}.{name} has been patched")
        if is_class and value.__module__ == module:
            cls: Any = value
            if patch := _patch_of_class(cls, [method] if method else list(vars(cls))):
                return patch
    return None


def _modules(name: str) -> Iterator[str]:
    if (module := loaded(package := name.removesuffix("*"))) is not None:
        yield package
        for child, value in list(vars(module).items()) if name != package else ():
            if type(value) is ModuleType and value.__name__ == f"{package}.{child}":
                yield from _modules(f"{package}.{child}*")


def _first_patch(places: Iterable[str]) -> _Patch | None:
    for place in places:
        pattern, _, paths = place.partition(":")
        for module in _modules(pattern):
            if patch := _patch_of_module(module, paths.split()):
                return patch
    return None


_answers: dict[object, _Patch | None] = {}


def look_again() -> None:
    """Forgets the answers. An epoch begins with this, and a worker after its worker_init_fn."""
    global _answers
    _answers = {}  # a search that is under way on another thread fills the old one


os.register_at_fork(after_in_child=look_again)


def _kept(find: Callable[[], _Patch | None]) -> str:
    answers = _answers
    if find not in answers or ((patch := answers[find]) and not patch.is_in_place()):
        patch = answers[find] = find()
    return patch.description if patch else ""


def _find_reading_patch() -> _Patch | None:
    openers = getattr(loaded("PIL.Image"), "OPEN", {})
    for name in _FORMATS:
        if any(map(is_foreign, openers.get(name, ()))):
            return _patch_at(openers, name, f"Pillow has been given another reader of {name} files")
    return _first_patch(_READING)


def _find_transforming_patch() -> _Patch | None:
    return _first_patch(_TRANSFORMING)


def reading_patch() -> str:
    """Says what has changed the way from a file to an image; "" if nothing has."""
    return _kept(_find_reading_patch)


def transforming_patch() -> str:
    """Says what has changed the work of torchvision's or timm's transforms; "" if nothing has."""
    modules = loaded("torch.nn.modules.module")
    if modules and (modules._global_forward_hooks or modules._global_forward_pre_hooks):
        return "a global forward hook has been registered for all modules"
    return _kept(_find_transforming_patch)


def _find_collating_patch() -> _Patch | None:
    functions = loaded(_COLLATING[0]).default_collate_fn_map
    for key, function in functions.items():
        for kind in key if isinstance(key, tuple) else (key,):
            is_ordinary = _library(kind.__module__) in _COLLATED and kind is not type(None)
            if is_ordinary and is_foreign(function):
                said = f"default_collate_fn_map has been given a function for {kind.__name__}"
                return _patch_at(functions, key, said)
    return _first_patch(_COLLATING)


def collating_patch() -> str:
    """Says what has changed how torch makes a batch of ordinary samples; "" if nothing has."""
    return _kept(_find_collating_patch)
