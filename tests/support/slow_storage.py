"""Storage with latency, for a child process. slow_storage.c does the work."""

import os
import subprocess
from pathlib import Path

SOURCE = Path(__file__).with_suffix(".c")


def build_library(folder, source=SOURCE):
    library = Path(folder, source.name).with_suffix(".so")
    flags = ["-O2", "-shared", "-fPIC", "-D_GNU_SOURCE", "-U_FORTIFY_SOURCE"]
    subprocess.run(["cc", *flags, source, "-o", library], check=True)
    return library


def slowing(library, folder, seconds):
    """The environment variables under which each read in `folder` takes that much longer."""
    return {
        # A sanitizer's runtime must stay first.
        "LD_PRELOAD": f"{os.environ.get('LD_PRELOAD', '')} {library}".strip(),
        "SLOW_FOLDER": str(folder),
        "SLOW_MICROSECONDS": str(round(seconds * 1e6)),
    }
