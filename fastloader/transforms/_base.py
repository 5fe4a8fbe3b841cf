"""Defines the base class of our transforms."""

from __future__ import annotations

import importlib
import inspect
import warnings
from collections.abc import Iterable
from typing import Any

from .._base import deferring
from .._base.dtypes import dtype_name
from .._base.recognition import Unsupported, public_name
from ._apply import Compiled, read_input
from ._arguments import probability
from ._interpolation import InterpolationMode
from ._lowering import Builder, lower, lowers
from ._replay import has_torchvision, torchvision_mode

_MODULES = {"v1": "torchvision.transforms.transforms", "v2": "torchvision.transforms.v2"}


class Transform:
    """Has the name and the arguments of a transform in torchvision v2.

    A subclass keeps each argument in an attribute of the same name, and defines `_lower`.
    A sample that C cannot take is given to torchvision's class.
    """

    def __init_subclass__(cls, torchvision: Iterable[str] = ("v1", "v2"), **options: Any) -> None:
        """Registers `_lower` for the class and its namesakes in these `torchvision` versions."""
        super().__init_subclass__(**options)
        if "_lower" in vars(cls) and cls.__module__.startswith(__package__):
            names = (f"{_MODULES[version]}.{cls.__name__}" for version in torchvision)
            lowers(public_name(cls), *names)(lambda builder, it: cls._lower(it, builder))

    def _lower(self, builder: Builder) -> None:
        """Adds the transform's nodes, or raises Unsupported if they would not be exact.

        `self` may be torchvision's object, so this reads only attributes that both classes have.
        """
        raise NotImplementedError

    def __call__(self, *inputs: Any) -> Any:
        """Transforms one sample, in C and without the GIL where that is exact.

        Args:
            *inputs: A PIL image, a tensor, or a uint8 array of shape (height, width, channels).
                Other input, such as an image with its boxes, goes to torchvision's class.
        """
        try:
            if len(inputs) != 1:
                raise Unsupported("several inputs are native only inside a loader")
            given = read_input(inputs[0])
            program = lower(self._without_subclass(), given.spec)
        except Unsupported as reason:
            return self._call_in_python(inputs, reason)
        deferring.ran_in_c(type(self).__name__)
        return Compiled(program)(given)

    def _without_subclass(self) -> Transform:
        """Returns this transform as our own class, since a subclass's __call__ may lead here."""
        ours = next(cls for cls in type(self).__mro__ if cls.__module__.startswith(__package__))
        if ours is type(self):
            return self
        plain: Transform = object.__new__(ours)
        plain.__dict__.update(self.__dict__)
        return plain

    def _arguments(self) -> dict[str, Any]:
        names = inspect.signature(type(self._without_subclass())).parameters
        return {name: getattr(self, name) for name in names}

    def _call_in_python(self, inputs: tuple[Any, ...], reason: Unsupported) -> Any:
        name = type(self._without_subclass()).__name__
        v2 = importlib.import_module("torchvision.transforms.v2") if has_torchvision() else None
        if not hasattr(v2, name):
            message = f"{name} cannot take this sample: {reason}"
            raise TypeError(message if v2 else f"{message}. With torchvision installed it could")
        arguments = {key: _for_torchvision(key, value) for key, value in self._arguments().items()}
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The transform `ToTensor")
            original = getattr(v2, name)(**arguments)
        return original(*inputs)

    def __repr__(self) -> str:
        arguments = ", ".join(f"{name}={value!r}" for name, value in self._arguments().items())
        return f"{type(self).__name__}({arguments})"


class ProbabilisticTransform(Transform):
    """Is the base of the transforms whose only argument is a probability."""

    def __init__(self, p: float = 0.5) -> None:
        self.p = probability(p)


def _for_torchvision(name: str, value: Any) -> Any:
    if isinstance(value, InterpolationMode):
        return torchvision_mode(value)
    if name == "policy":
        policies = importlib.import_module("torchvision.transforms").AutoAugmentPolicy
        return policies(getattr(value, "value", value))
    if name == "dtype" and not isinstance(value, dict):
        return getattr(importlib.import_module("torch"), dtype_name(value))
    return value
