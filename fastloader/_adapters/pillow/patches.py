"""Names the parts of Pillow whose work C does, so that a program's patches to them are found."""

from __future__ import annotations

from PIL import Image

from ..._base.patches import Patch, Watch, is_foreign, patch_at, reading_patch, transforming_patch

# This watches the way from an opened file to its pixels, which is all that deferring leaves out.
decoding_patch = Watch(
    "PIL.Image:_getdecoder",
    "PIL.ImageFile:ImageFile",
    "PIL.JpegImagePlugin:JpegImageFile",
    "PIL.PngImagePlugin:PngImageFile",
    "PIL.WebPImagePlugin:WebPImageFile",
)


def _find_foreign_decoder() -> Patch | None:
    for name in "jpeg", "zip", "raw":
        if name in Image.DECODERS:
            return patch_at(Image.DECODERS, name, f"Pillow has been given another {name} decoder")
    return None


def _find_foreign_reader() -> Patch | None:
    for name in "JPEG", "PNG", "WEBP":
        if any(map(is_foreign, Image.OPEN.get(name, ()))):
            said = f"Pillow has been given another reader of {name} files"
            return patch_at(Image.OPEN, name, said)
    return None


decoding_patch.finders.append(_find_foreign_decoder)
reading_patch.finders += _find_foreign_reader, _find_foreign_decoder
reading_patch.places += (
    "PIL.Image:open fromarray frombuffer frombytes _decompression_bomb_check",
    "PIL.Image:Image.convert Image.load Image.copy Image._new Image.getexif Image.transpose",
    "PIL.ImageOps:exif_transpose",
    "PIL.JpegImagePlugin:jpeg_factory",
    *decoding_patch.places,
)
transforming_patch.places += (
    "PIL.Image:Image new blend composite merge fromarray",
    *("PIL.ImageOps", "PIL.ImageEnhance", "PIL.ImageFilter", "PIL.ImageStat"),
)
