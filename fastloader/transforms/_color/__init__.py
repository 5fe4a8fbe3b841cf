"""Holds the transforms that change colours."""
