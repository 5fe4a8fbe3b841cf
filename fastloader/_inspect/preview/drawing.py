"""Draws scenes in a grid."""

import colorsys
import functools
import math
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ..._base.dtypes import Array
from ..._base.text import printable
from .scenes import Box, Scene

SIDE = 224  # A sample's largest view is scaled to this many pixels.
GAP = 8
CAPTION = 20
_GAP_BETWEEN_VIEWS = 2
_PAPER, _INK = (245, 245, 245), (20, 20, 20)
_IGNORED = (255, -1)  # Masks use these values for pixels that the loss ignores.

Colour = tuple[int, int, int]


def class_colour(number: int) -> Colour:
    """Returns a class's colour. Steps of the golden ratio keep neighbours far apart in hue."""
    red, green, blue = colorsys.hsv_to_rgb((0.3 + number * 0.618034) % 1, 0.75, 1)
    return round(red * 255), round(green * 255), round(blue * 255)


@functools.cache
def _font() -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    try:
        return ImageFont.truetype("DejaVuSans.ttf", 12)  # It has more letters than Pillow's font.
    except (OSError, ImportError):
        return ImageFont.load_default(13)


@functools.cache
def _drawable(character: str) -> str:
    """Escapes a letter that the font lacks, since all such letters would look alike."""
    if character.isascii():
        return character
    try:
        is_known = bytes(_font().getmask(character)) != bytes(_font().getmask("\U0010ffff"))
    except UnicodeError:
        is_known = False
    return character if is_known else ascii(character)[1:-1]


def _fitted(text: str, width: int) -> str:
    text = "".join(map(_drawable, printable(text[:width])))
    if _font().getlength(text) <= width:
        return text
    while text and _font().getlength(f"{text}...") > width:
        text = text[:-1]
    return f"{text}..."


def _tinted(view: Image.Image, mask: Array) -> Image.Image:
    rows, columns = (
        ((np.arange(side) + 0.5) * have / side).astype(int)
        for side, have in zip(view.size[::-1], mask.shape, strict=True)
    )
    mask = mask[rows[:, None], columns]
    numbers, places = np.unique(mask, return_inverse=True)
    palette = [(255, 255, 255) if n in _IGNORED else class_colour(n) for n in numbers.tolist()]
    pixels = np.asarray(view)
    mixed = (pixels + np.array(palette)[places.reshape(mask.shape)]) // 2
    return Image.fromarray(np.where(mask[:, :, None] == 0, pixels, mixed).astype(np.uint8))


def _outline(view: Image.Image, boxes: Sequence[Box], scale: float) -> None:
    pen = ImageDraw.Draw(view)
    for box in boxes:
        corners = np.nan_to_num(box.corners * scale).reshape(2, 2).round()
        corners = np.sort(corners.clip(0, np.subtract(view.size, 1)), axis=0)
        (left, top), (right, bottom) = corners.tolist()
        colour = class_colour(box.number)
        pen.rectangle((left, top, right, bottom), outline=colour, width=2)
        if box.text and left < right and top < bottom:
            text = _fitted(box.text, view.width)
            width = _font().getlength(text) + 4
            left, top = max(min(left, view.width - width), 0), max(top - 14, 0)
            pen.rectangle((left, top, left + width, top + 14), fill=colour)
            pen.text((left + 2, top), text, _INK, _font())


def _strip(scene: Scene) -> Image.Image:
    """Draws a scene's views side by side, on one scale."""
    scale = SIDE / max(max(view.size) for view in scene.views)
    how = Image.Resampling.NEAREST if scale >= 2 else Image.Resampling.BICUBIC
    views = [
        view.resize((max(round(view.width * scale), 1), max(round(view.height * scale), 1)), how)
        for view in scene.views
    ]
    if scene.mask is not None:
        views[0] = _tinted(views[0], scene.mask)
    _outline(views[0], scene.boxes, scale)
    width = sum(view.width + _GAP_BETWEEN_VIEWS for view in views) - _GAP_BETWEEN_VIEWS
    strip, left = Image.new("RGB", (width, max(view.height for view in views)), _PAPER), 0
    for view in views:
        strip.paste(view, (left, strip.height - view.height))
        left += view.width + _GAP_BETWEEN_VIEWS
    return strip


def draw_grid(scenes: Sequence[Scene]) -> Image.Image:
    """Returns a picture of the scenes, each with its labels below it."""
    strips = list(map(_strip, scenes))
    caption = CAPTION if any(scene.labels for scene in scenes) else 0
    width = max(SIDE, *(strip.width for strip in strips))
    height = max(strip.height for strip in strips)
    columns = min(math.ceil(math.sqrt(len(scenes) * SIDE / width)), len(scenes))
    rows = math.ceil(len(scenes) / columns)
    size = columns * (width + GAP) + GAP, rows * (height + caption + GAP) + GAP
    grid = Image.new("RGB", size, _PAPER)
    pen = ImageDraw.Draw(grid)
    for i, (scene, strip) in enumerate(zip(scenes, strips, strict=True)):
        left, top = GAP + i % columns * (width + GAP), GAP + i // columns * (height + caption + GAP)
        grid.paste(strip, (left, top + height - strip.height))
        pen.text((left, top + height + 3), _fitted(" | ".join(scene.labels), width), _INK, _font())
    return grid
