"""For the Trainer of Hugging Face Transformers; see docs/pytorch.md."""

from ._trainer import Trainer

__all__ = ["Trainer"]
