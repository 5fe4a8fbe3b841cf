"""A loader's data and settings as values that can be compared."""
