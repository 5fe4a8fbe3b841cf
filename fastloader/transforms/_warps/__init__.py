"""Holds the rotations, affine maps and perspective maps."""
