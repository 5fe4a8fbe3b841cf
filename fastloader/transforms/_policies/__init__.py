"""Holds the augmentation policies and random erasing."""
