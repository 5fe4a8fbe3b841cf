"""What operating systems offer in different ways. Nothing else uses what only Linux has.

_FASTLOADER_SYSTEM=posix selects the portable versions on Linux too, here and in csrc/base/system.h.
"""

from ... import _core
from .interface import System

system: System
if _core.SYSTEM == "linux":
    from . import linux

    system = linux
else:
    from . import posix

    system = posix
