"""Watches the code by which torchvision's datasets read images."""

from ..._base.patches import reading_patch

reading_patch.places.append("torchvision.datasets.folder:pil_loader default_loader")
