"""Holds what we recognise in other libraries, and what we replace in them during a fetch.

The modules imported here register that knowledge with the layers below. Only Pillow, on which
fastloader depends, is imported along with its adapter.
"""

from . import jax, known_transforms, pillow  # noqa: F401
from .hooks import declare_with
from .hugging_face import patches as _hugging_face_patches  # noqa: F401
from .torch import recognition, worker_info  # noqa: F401
from .torchvision import patches, policies, transforms, warps  # noqa: F401

declare_with("cv2", ".opencv")
declare_with("torch", ".torch.arrays")
declare_with("torch", ".torch.stacking")
declare_with("torchvision", ".torch.decoding")
declare_with("torchcodec", ".torch.decoding")
declare_with("torchvision.transforms.v2", ".torchvision.detection")
declare_with("torchvision.transforms.v2", ".torchvision.mixing")
declare_with("torchvision", ".torchvision.functional")
declare_with("transformers", ".hugging_face.processors")
