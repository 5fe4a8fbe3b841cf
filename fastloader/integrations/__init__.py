"""Adapters for frameworks that do not take a loader as it is.

Import the module that you need: `accelerate`, `transformers` or `keras`. Each imports
its framework.
"""
