"""Times loaders and plots the result, for `fastloader bench`."""
