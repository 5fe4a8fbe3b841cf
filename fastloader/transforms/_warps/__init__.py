"""Rotation, affine maps and perspective."""
