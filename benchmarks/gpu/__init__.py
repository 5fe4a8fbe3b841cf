"""Benchmarks for a machine with a GPU: python -m benchmarks.gpu loading|upload|training FOLDER."""
