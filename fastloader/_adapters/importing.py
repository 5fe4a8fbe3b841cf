"""Runs a function as soon as another library has been imported."""

from __future__ import annotations

import importlib.abc
import sys
from collections.abc import Callable
from typing import Any


class _Watcher(importlib.abc.MetaPathFinder):
    def __init__(self, module: str, then: Callable[[], None]) -> None:
        self._module, self._then = module, then

    def find_spec(self, name: str, *_: Any, **__: Any) -> Any:
        if name != self._module:
            return None
        finders = (f for f in sys.meta_path if f is not self and hasattr(f, "find_spec"))
        others = (finder.find_spec(name, None) for finder in finders)
        spec: Any = next(filter(None, others), None)
        if spec is not None:
            execute = spec.loader.exec_module

            def execute_and_tell(module: Any) -> None:
                execute(module)
                self._then()

            spec.loader.exec_module = execute_and_tell
        return spec


def after_import(module: str, then: Callable[[], None]) -> None:
    """Calls `then` once this top-level module has been imported, which may be now."""
    if module in sys.modules:
        then()
    else:
        sys.meta_path.insert(0, _Watcher(module, then))
