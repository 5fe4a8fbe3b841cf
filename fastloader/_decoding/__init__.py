"""Files as images in Python: through Pillow, from .npy, or not until they are touched."""
