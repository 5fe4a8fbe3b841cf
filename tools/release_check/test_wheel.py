"""What is in a wheel, and the configuration that lets cibuildwheel make the same."""

import io
import re
import subprocess
import sys
import zipfile

import pytest
from elftools.elf.elffile import ELFFile
from wheels import MACHINE, PLATFORM_TAG, ROOT

FIRST_WITHOUT_GIL = 14
EVERYWHERE = {"libc.so.6", "libm.so.6", "libdl.so.2", "libpthread.so.0", "librt.so.1", "libz.so.1"}


@pytest.fixture
def wheel(distribution, version):
    with zipfile.ZipFile(distribution("wheel", version)) as archive:
        yield archive


def read(wheel, pattern):
    [name] = (name for name in wheel.namelist() if re.fullmatch(pattern, name))
    return wheel.read(name)


def dynamic_section(library):
    return next(ELFFile(io.BytesIO(library)).iter_segments("PT_DYNAMIC"))


def test_it_needs_only_what_every_linux_has(wheel):
    assert PLATFORM_TAG in wheel.filename
    libraries = [name for name in wheel.namelist() if re.search(r"\.so(\.|$)", name)]
    bundled = {name.removeprefix("fastloader.libs/") for name in libraries if ".libs/" in name}
    stems = sorted(name.split("-")[0] for name in bundled)
    assert stems == ["libisal", "libjpeg", "libsharpyuv", "libwebp"]
    for name in libraries:
        dynamic = dynamic_section(wheel.read(name))
        needed = {tag.needed for tag in dynamic.iter_tags("DT_NEEDED")}
        assert all(name.startswith("ld-linux") for name in needed - bundled - EVERYWHERE)
        paths = [tag.rpath for tag in dynamic.iter_tags("DT_RPATH")]
        paths += [tag.runpath for tag in dynamic.iter_tags("DT_RUNPATH")]
        assert all(part.startswith("$ORIGIN") for path in paths for part in path.split(":"))


def test_the_module_exports_only_its_initialiser(wheel):
    symbols = dynamic_section(read(wheel, r"fastloader/_core.*\.so")).iter_symbols()
    defined = (symbol for symbol in symbols if symbol["st_shndx"] != "SHN_UNDEF")
    assert [s.name for s in defined if s["st_info"]["bind"] != "STB_LOCAL"] == ["PyInit__core"]


def test_it_has_the_gpu_kernel_and_a_vectorised_libjpeg_turbo_3(wheel):
    assert b".entry fl_finish" in read(wheel, r"fastloader/_core.*\.so")
    libjpeg = read(wheel, r"fastloader\.libs/libjpeg.*")
    assert b"libjpeg-turbo version 3." in libjpeg
    assert b"JSIMD_FORCENONE" in libjpeg  # only the vector code's dispatcher reads that variable


def test_it_has_the_licences(wheel):
    assert b"the fastloader authors" in read(wheel, r".*dist-info/licenses/LICENSE")
    assert b"work of the Independent JPEG Group" in read(wheel, r".*/NOTICE\.txt")
    for library in "libjpeg-turbo", "isa-l", "libwebp":
        assert b"Copyright" in read(wheel, rf".*dist-info/licenses/licenses/{library}\..*")


def test_cibuildwheel_accepts_the_configuration():
    command = [sys.executable, "-m", "cibuildwheel", "--print-build-identifiers", ROOT]
    declared = re.findall(r'Python :: 3\.(\d+)"', (ROOT / "pyproject.toml").read_text())
    declared += [f"{minor}t" for minor in declared if int(minor) >= FIRST_WITHOUT_GIL]
    identifiers = subprocess.check_output(command, text=True).split()
    assert set(identifiers) == {f"cp3{minor}-manylinux_{MACHINE}" for minor in declared}
