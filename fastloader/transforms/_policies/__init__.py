"""Augmentation policies and random erasing."""
