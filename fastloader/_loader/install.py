"""Makes torch.utils.data.DataLoader ours."""

from __future__ import annotations

import importlib.abc
import sys
from typing import Any


def install() -> None:
    """Every torch.utils.data.DataLoader that is looked up from now on is fastloader's.

    Call it before importing the modules that make loaders.
    """
    import torch.utils.data.dataloader

    from .data_loader import DataLoader

    for module in torch.utils.data, torch.utils.data.dataloader:
        vars(module)["DataLoader"] = DataLoader


class _AfterTorch(importlib.abc.MetaPathFinder):
    def find_spec(self, name: str, *_: Any, **__: Any) -> Any:
        if name != "torch":
            return None
        finders = (f for f in sys.meta_path if f is not self and hasattr(f, "find_spec"))
        others = (finder.find_spec(name, None) for finder in finders)
        spec: Any = next(filter(None, others), None)
        if spec is not None:
            execute = spec.loader.exec_module

            def execute_and_install(module: Any) -> None:
                execute(module)
                install()

            spec.loader.exec_module = execute_and_install
        return spec


def install_on_import() -> None:
    """For a script, which may set torch's environment variables before it imports torch."""
    if "torch" in sys.modules:
        install()
    else:
        sys.meta_path.insert(0, _AfterTorch())
