"""Builds the C extension. The rest of the packaging is in pyproject.toml."""

import os
import platform
import shlex
import shutil
import subprocess
import sys
import tempfile
from glob import glob
from pathlib import Path
from typing import NamedTuple

import numpy
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CCompilerError

# The dialect of tools/native.mk: fused multiply-adds would make pixels depend on the processor.
FLAGS = ["-std=c11", "-D_GNU_SOURCE", "-ffp-contract=off", "-fno-math-errno"]

SYSTEM = platform.system()
IS_MACOS = SYSTEM == "Darwin"
# Homebrew's prefixes for Apple's processors and for Intel's. A Mac may have both.
HOMEBREW_PREFIXES = ["/opt/homebrew", "/usr/local"]


class Need(NamedTuple):
    """Something that is found by using `symbol`, which `header` declares."""

    what: str
    header: str
    symbol: str
    debian_package: str
    formula: str | None = None
    library: str | None = None

    @property
    def advice(self):
        if not IS_MACOS:
            return f"On Debian or Ubuntu: apt-get install {self.debian_package}"
        command = f"brew install {self.formula}" if self.formula else "xcode-select --install"
        return f"On macOS: {command}"


JPEG = "libjpeg-dev", "jpeg-turbo", "jpeg"
REQUIRED = [
    Need("a C compiler", "stdlib.h", "malloc", "build-essential"),
    Need("Python's headers", "Python.h", "PY_VERSION", "python3-dev", "python"),
    Need("libjpeg-turbo's headers", "jpeglib.h", "jpeg_read_header", *JPEG),
    Need("the turbo fork of libjpeg", "jpeglib.h", "jpeg_crop_scanline", *JPEG),
]
OPTIONAL = {
    "FL_HAVE_PNG": Need(
        "ISA-L", "isa-l/igzip_lib.h", "isal_adler32", "libisal-dev", "isa-l", "isal"
    ),
    "FL_HAVE_WEBP": Need("libwebp", "webp/decode.h", "WebPDecode", "libwebp-dev", "webp", "webp"),
}


def link_flags():
    """setuptools applies these only to shared libraries."""
    return shlex.split(os.environ.get("LDFLAGS", ""))


def places(need):
    """Returns the ways to try to reach a library, each as additions to the Extension's lists."""
    if not need.library:
        return [{}]
    by_name, file = {"libraries": [need.library]}, f"lib{need.library}.dylib"
    is_chosen = any(flag[:2] == "-L" and Path(flag[2:], file).exists() for flag in link_flags())
    if not IS_MACOS or is_chosen:
        return [by_name]
    # A formula's own folder is there even if it is keg-only. Its library is named by path, since
    # conda's Python puts its own folder, perhaps with another libjpeg, first in the search.
    prefixes = filter(None, [os.environ.get("HOMEBREW_PREFIX"), *HOMEBREW_PREFIXES])
    kegs = [Path(prefix, "opt", need.formula) for prefix in prefixes]
    by_path = [
        {"include_dirs": [f"{keg}/include"], "extra_objects": [f"{keg}/lib/{file}"]}
        for keg in kegs
        if (keg / "lib" / file).exists()
    ]
    return [*by_path, by_name]


class BuildWithFoundCodecs(build_ext):
    def build_extension(self, extension):
        for need in REQUIRED:
            if not self.add(need, extension):
                sys.exit(f"fastloader needs {need.what}. {need.advice}")
        for macro, need in OPTIONAL.items():
            if self.add(need, extension):
                extension.define_macros.append((macro, None))
            else:
                self.warn(f"{need.what} not found: Pillow will decode that format. {need.advice}")
        self.mkpath(self.build_temp)
        self.embed_gpu_kernel(extension)
        self.export_only_the_initialiser(extension)
        if not IS_MACOS:  # Mach-O binds each symbol to one library, and records that one's path.
            self.load_libjpeg_by_path(extension)
        # What was found may have changed since an earlier build in this folder.
        self.force = True
        super().build_extension(extension)

    def embed_gpu_kernel(self, extension):
        ptx = Path(self.build_temp, "finish_ptx.inc")
        if compiled_elsewhere := os.environ.get("FASTLOADER_PTX"):
            shutil.copyfile(compiled_elsewhere, ptx)
        else:
            subprocess.run([sys.executable, "tools/gpu_ptx.py", ptx], check=True)
        extension.include_dirs.append(self.build_temp)
        extension.define_macros.append(("FL_HAVE_PTX_FILE", None))

    def export_only_the_initialiser(self, extension):
        """Hidden visibility misses the start-up files' symbols, and a static library's."""
        if IS_MACOS:
            extension.extra_link_args.append("-Wl,-exported_symbol,_PyInit__core")
            return
        script = Path(self.build_temp, "exports.map")
        script.write_text("{ global: PyInit__core; local: *; };\n")
        extension.extra_link_args.append(f"-Wl,--version-script={script}")

    def load_libjpeg_by_path(self, extension):
        stub, linker = Path(self.build_temp, "stub.so"), self.compiler.linker_so
        command = [sys.executable, "tools/libjpeg_by_path.py", stub, *linker]
        # Objects come before the libraries, and the first to have a symbol supplies it.
        extension.extra_objects += subprocess.check_output(command, text=True).splitlines()

    def add(self, need, extension):
        """Lets the extension use what it needs, and returns whether that was found."""
        for place in places(need):
            if self.can_link(need, **place):
                for name, values in place.items():
                    present = getattr(extension, name)
                    present += [value for value in values if value not in present]
                return True
        return False

    def can_link(self, need, include_dirs=(), extra_objects=(), libraries=()):
        with tempfile.TemporaryDirectory() as folder:
            source = Path(folder, "probe.c")
            source.write_text(
                f"#include <stdio.h>\n#include <{need.header}>\n"
                f"int main(void) {{ void *volatile used = (void *){need.symbol}; return !used; }}\n"
            )
            try:
                objects = self.compiler.compile([str(source)], folder, include_dirs=include_dirs)
                self.compiler.link_executable(
                    [*objects, *extra_objects],
                    "probe",
                    folder,
                    libraries,
                    extra_preargs=link_flags(),
                )
            except CCompilerError:
                return False
        return True


core = Extension(
    "fastloader._core",
    sources=sorted(glob("csrc/**/*.c", recursive=True)),
    include_dirs=["csrc", numpy.get_include()],
    libraries=["m", "dl"],
    extra_compile_args=[*FLAGS, "-O3", "-fvisibility=hidden", "-pthread"],
    extra_link_args=["-pthread"],
)
if SYSTEM.startswith(("Windows", "CYGWIN", "MINGW", "MSYS")):
    sys.exit("fastloader does not run on Windows itself. Install it inside WSL: `wsl --install`.")
if SYSTEM not in ("Linux", "Darwin"):
    sys.exit(f"fastloader is for Linux and macOS, not {SYSTEM}.")
if IS_MACOS:
    # python.org's Python would compile for two architectures, but the codecs are built for one.
    os.environ.setdefault("ARCHFLAGS", f"-arch {platform.machine()}")
setup(ext_modules=[core], cmdclass={"build_ext": BuildWithFoundCodecs})
