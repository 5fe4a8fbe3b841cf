"""Stands in for the C extension, which Python prefers to this file wherever it has been built.

import-linter sees only Python files, so this one also gives the extension its place in the layers.
"""

raise ImportError(
    "fastloader's C extension is not built for this Python: run `make` in the source folder, "
    "or install the package with pip",
    name=__name__,
)
