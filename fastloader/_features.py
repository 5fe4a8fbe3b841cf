from __future__ import annotations

from typing import Any

from . import _core


def features() -> dict[str, Any]:
    """What this build does natively: its `codecs`, and the instruction set (`cpu`) in use."""
    return {"codecs": _core.formats(), "cpu": _core.cpu_level()}
