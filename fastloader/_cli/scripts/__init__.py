"""Lets `bench` and `preview` work on the first loader of a user's script.

The command's process parses the arguments (`arguments`), starts the script (`launch`), and ends
all of its processes afterwards (`processes`). In each of those an `agent` sets a `trap` for the
first batch, and does the command's work in place of making that batch.
"""
