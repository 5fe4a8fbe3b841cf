"""Transforms that change colours."""
