"""Loader, and all that DataLoader shares with it.

Each class adds one job to the one before: OrderedLoader, ResumableLoader, BaseLoader, PythonLoader
and InspectableLoader.
"""
