"""For Hugging Face Accelerate; see docs/pytorch.md."""

from ._accelerator import Accelerator

__all__ = ["Accelerator"]
