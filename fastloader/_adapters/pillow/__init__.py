"""Defers the pixels of PIL images.

A deferred image is a real `Image.Image`, whose core, `image.im`, is a `DeferredCore`. Pillow's own
Python therefore still checks the arguments, and still keeps `info`, palettes and files.
"""

from . import calls, opening, patches  # noqa: F401
