"""Prints the linker flags that make the extension load the system's libjpeg by its full path.

    libjpeg_by_path.py STUB LINKER...

torchvision 0.20 loads an ancient copy under the name libjpeg.so.62. Once it has, the dynamic linker
gives that copy to whoever asks by that name, and importing fastloader fails. The linker records
only a library's own name, so an empty library, STUB, carries the path as its name.
"""

import os
import subprocess
import sys
from pathlib import Path

NAME = "libjpeg.so.62"

stub, *linker = sys.argv[1:]
link = [*linker, "-shared", "-o", stub, "-xc", os.devnull]
inputs = subprocess.check_output([*link, "-Wl,--trace", "-ljpeg"], text=True).splitlines()
for library in (Path(line).resolve() for line in inputs):
    if library.name.startswith(NAME):
        subprocess.run([*link, f"-Wl,-soname,{library.with_name(NAME)}"], check=True)
        print(f"-Wl,--push-state,--no-as-needed,{stub},--pop-state")
