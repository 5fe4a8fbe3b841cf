"""Watches the code by which `datasets` decodes images."""

from ..._base.patches import reading_patch

reading_patch.places.append("datasets.features.image:Image.decode_example")
