"""Builds the C extension. The rest of the packaging is in pyproject.toml."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from glob import glob
from pathlib import Path

import numpy
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CCompilerError

# The dialect of tools/native.mk: fused multiply-adds would make pixels depend on the processor.
FLAGS = ["-std=c11", "-D_GNU_SOURCE", "-ffp-contract=off", "-fno-math-errno"]

# What, its Debian package, a header, a symbol that the header declares, the libraries to link.
REQUIRED = [
    ("a C compiler", "build-essential", "stdlib.h", "malloc", []),
    ("Python's headers", "python3-dev", "Python.h", "PY_VERSION", []),
    ("libjpeg-turbo's headers", "libjpeg-dev", "jpeglib.h", "jpeg_read_header", ["jpeg"]),
    ("the turbo fork of libjpeg", "libjpeg-dev", "jpeglib.h", "jpeg_crop_scanline", ["jpeg"]),
]
OPTIONAL = {
    "FL_HAVE_PNG": ("ISA-L", "libisal-dev", "isa-l/igzip_lib.h", "isal_adler32", ["isal"]),
    "FL_HAVE_WEBP": ("libwebp", "libwebp-dev", "webp/decode.h", "WebPDecode", ["webp"]),
}


class BuildWithFoundCodecs(build_ext):
    def build_extension(self, extension):
        for what, package, *probe in REQUIRED:
            if not self.can_link(*probe):
                sys.exit(f"fastloader needs {what}. On Debian or Ubuntu: apt-get install {package}")
        for macro, (what, package, header, symbol, libraries) in OPTIONAL.items():
            if self.can_link(header, symbol, libraries):
                extension.define_macros.append((macro, None))
                extension.libraries += libraries
            else:
                self.warn(f"{what} not found ({package}): Pillow will decode that format")
        self.mkpath(self.build_temp)
        self.embed_gpu_kernel(extension)
        self.export_only_the_initialiser(extension)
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
        script = Path(self.build_temp, "exports.map")
        script.write_text("{ global: PyInit__core; local: *; };\n")
        extension.extra_link_args.append(f"-Wl,--version-script={script}")

    def load_libjpeg_by_path(self, extension):
        stub, linker = Path(self.build_temp, "stub.so"), self.compiler.linker_so
        command = [sys.executable, "tools/libjpeg_by_path.py", stub, *linker]
        # Objects come before the libraries, and the first to have a symbol supplies it.
        extension.extra_objects += subprocess.check_output(command, text=True).splitlines()

    def can_link(self, header, symbol, libraries):
        # setuptools applies these only to shared libraries.
        link_flags = shlex.split(os.environ.get("LDFLAGS", ""))
        with tempfile.TemporaryDirectory() as folder:
            source = Path(folder, "probe.c")
            source.write_text(
                f"#include <stdio.h>\n#include <{header}>\n"
                f"int main(void) {{ void *volatile used = (void *){symbol}; return !used; }}\n"
            )
            try:
                objects = self.compiler.compile([str(source)], output_dir=folder)
                self.compiler.link_executable(
                    objects, "probe", folder, libraries, extra_preargs=link_flags
                )
            except CCompilerError:
                return False
        return True


core = Extension(
    "fastloader._core",
    sources=sorted(glob("csrc/**/*.c", recursive=True)),
    include_dirs=["csrc", numpy.get_include()],
    libraries=["jpeg", "m", "dl"],
    extra_compile_args=[*FLAGS, "-O3", "-fvisibility=hidden", "-pthread"],
    extra_link_args=["-pthread"],
)
if sys.platform != "linux":
    sys.exit("fastloader runs only on Linux.")
setup(ext_modules=[core], cmdclass={"build_ext": BuildWithFoundCodecs})
