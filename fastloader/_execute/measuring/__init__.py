"""Times a loader as it runs, for stats() and for "auto"."""
