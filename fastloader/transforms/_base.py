"""What all of our transform classes share."""

from __future__ import annotations

import importlib
import inspect
import warnings
from typing import Any

from .._base.dtypes import dtype_name
from .._base.recognition import Unsupported
from ._apply import Compiled, read_input
from ._interpolation import InterpolationMode
from ._lowering import lower
from ._replay import has_torchvision, torchvision_mode


class Transform:
    """A transform with the name and the arguments of one in torchvision v2.

    Subclasses keep each argument in an attribute of its name. What C cannot do goes to that twin.
    """

    def __call__(self, *inputs: Any) -> Any:
        try:
            if len(inputs) != 1:
                raise Unsupported("several inputs are native only inside a loader")
            given = read_input(inputs[0])
            program = lower(self._as_defined(), given.spec)
        except Unsupported as reason:
            return self._call_in_python(inputs, reason)
        return Compiled(program, given)(given)

    def _as_defined(self) -> Transform:
        """Without a user's subclass, whose own __call__ may have led here."""
        ours = next(cls for cls in type(self).__mro__ if cls.__module__.startswith(__package__))
        if ours is type(self):
            return self
        plain: Transform = object.__new__(ours)
        plain.__dict__.update(self.__dict__)
        return plain

    def _arguments(self) -> dict[str, Any]:
        names = inspect.signature(type(self._as_defined())).parameters
        return {name: getattr(self, name) for name in names}

    def _call_in_python(self, inputs: tuple[Any, ...], reason: Unsupported) -> Any:
        name = type(self._as_defined()).__name__
        v2 = importlib.import_module("torchvision.transforms.v2") if has_torchvision() else None
        if not hasattr(v2, name):
            message = f"{name} cannot take this sample: {reason}"
            raise TypeError(message if v2 else f"{message}. With torchvision installed it could")
        arguments = {key: _for_torchvision(key, value) for key, value in self._arguments().items()}
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The transform `ToTensor")
            twin = getattr(v2, name)(**arguments)
        return twin(*inputs)

    def __repr__(self) -> str:
        arguments = ", ".join(f"{name}={value!r}" for name, value in self._arguments().items())
        return f"{type(self).__name__}({arguments})"


def _for_torchvision(name: str, value: Any) -> Any:
    if isinstance(value, InterpolationMode):
        return torchvision_mode(value)
    if name == "dtype" and not isinstance(value, dict):
        return getattr(importlib.import_module("torch"), dtype_name(value))
    return value
