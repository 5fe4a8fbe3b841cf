"""Loader and DataLoader, which check their arguments and forward every call to one Runtime."""
