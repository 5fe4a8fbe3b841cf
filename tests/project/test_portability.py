"""Only the system layer uses what macOS lacks, and the build adapts to each system."""

import os
import re
import subprocess
import sys

import pytest
from helpers import ROOT

LAYER = "csrc/base/system", "fastloader/_base/system/"
LINUX_ONLY = re.compile(
    r"""
    (?<![\w.])/(proc|sys|dev/shm)\b | ["']/dev/fd\b | <(linux|asm)/
    | <(malloc|endian|byteswap|elf|link)\.h
    | <sys/(auxv|epoll|eventfd|inotify|prctl|sendfile|signalfd|syscall|sysinfo|timerfd|vfs)\.h
    | \b(
        __linux__ | __APPLE__ | memfd_create | (event|timer|signal|pid)fd\w* | futex | epoll\w*
        | (posix_)?fallocate | posix_fadvise | fdatasync | sync_file_range | copy_file_range
        | mremap | p(read|write)v2 | pipe2 | dup3 | accept4 | ppoll | statx | renameat2 | memrchr
        | getauxval | gettid | getrandom | prctl | prlimit | mallopt | malloc_trim | [gs]etxattr
        | sched_(get|set)(affinity|cpu|scheduler) | clock_nanosleep | sigtimedwait | sigwaitinfo
        | pthread_(\w+_np|condattr_setclock|barrier\w+|spin\w+|mutexattr_setrobust|mutex_timedlock)
        | sem_(init|getvalue|timedwait) | get_value(?=\(\)) | st_[acm]tim | qsort_r | ifunc
        | __(start|stop)_\w+ | O_(TMPFILE|DIRECT|NOATIME|PATH) | F_(OFD_\w+|[GS]ETPIPE_SZ|ADD_SEALS)
        | MADV_(\w*HUGEPAGE|\w+FORK|DONTDUMP|POPULATE\w+|REMOVE) | MAP_(POPULATE|HUGETLB|STACK)
        | SOCK_(SEQPACKET|CLOEXEC|NONBLOCK) | MSG_(NOSIGNAL|CMSG_CLOEXEC) | SO_(PEER|PASS)CRED
        | RUSAGE_THREAD | CLOCK_(BOOTTIME|\w+_COARSE) | SC_AVPHYS_PAGES
    )\b
    """,
    re.VERBOSE,
)
COMMENTS = {
    ".py": re.compile(r'(?m)^\s*""".*?"""|(?:^|\s)# [^\n]*', re.DOTALL),
    ".c": re.compile(r"/\*.*?\*/", re.DOTALL),
}


def linux_only(text, suffix):
    code = COMMENTS.get(suffix, COMMENTS[".c"]).sub("", text)
    return [match[0] for match in LINUX_ONLY.finditer(code)]


def test_only_the_system_layer_uses_what_macos_lacks():
    files = [*ROOT.glob("csrc/**/*.[ch]"), *ROOT.glob("fastloader/**/*.py")]
    found = {
        str(file.relative_to(ROOT)): names
        for file in files
        if (names := linux_only(file.read_text(), file.suffix))
    }
    assert {"csrc/base/system/linux.c", "fastloader/_base/system/linux.py"} <= found.keys()
    assert {file: names for file, names in found.items() if not file.startswith(LAYER)} == {}


@pytest.mark.parametrize(
    ("text", "suffix", "names"),
    [
        ('"""No /proc."""\nopen(f"/proc/{pid}")  # no futex', ".py", ["/proc"]),
        ("len(os.sched_getaffinity(0))", ".py", ["sched_getaffinity"]),
        ("/* no mremap */\n#include <sys/auxv.h>\nfile.st_mtim", ".h", ["<sys/auxv.h", "st_mtim"]),
        ("file.st_mtime; madvise(a, b, MADV_DONTNEED)", ".c", []),
    ],
)
def test_the_check_reads_code_and_not_comments(text, suffix, names):
    assert linux_only(text, suffix) == names


# A compiler for which a codec's header exists only in the folders that -I names, and which cannot
# link a library that says it is for Intel.
COMPILER = r"""#!/bin/sh
echo "$@" >> "$0.log"
for word; do
    case $word in
    -I*) folders="$folders ${word#-I}" ;;
    *probe.c) header=$(grep -oE 'jpeglib.h|isa-l/[a-z_.]+|webp/[a-z.]+' "$word") ;;
    *.dylib) grep -q intel "$word" && exit 1 ;;
    esac
    [ "$last" = -o ] && output=$word
    last=$word
done
for folder in $folders; do [ -f "$folder/$header" ] && header=; done
[ -z "$header" ] && : > "$output"
"""
SETUP = """
import platform, sys
platform.system, platform.machine = lambda system=sys.argv.pop(1): system, lambda: "arm64"
text = open("setup.py").read()
assert '"/opt/homebrew", "/usr/local"' in text
exec(text.replace('"/opt/homebrew", "/usr/local"', sys.argv.pop(1)))
"""
FORMULAE = {
    "jpeg-turbo": ("jpeglib.h", "libjpeg.dylib"),
    "isa-l": ("isa-l/igzip_lib.h", "libisal.dylib"),
    "webp": ("webp/decode.h", "libwebp.dylib"),
}


def install(folder, formula, architecture="arm"):
    header, library = FORMULAE[formula]
    for file in folder / "include" / header, folder / "lib" / library:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(architecture)
    return str(folder / "lib" / library)


def build(folder, system="Darwin", **variables):
    """Runs setup.py with Homebrew's prefixes in `folder`. Returns its errors and its commands."""
    (compiler := folder / "cc").write_text(COMPILER)
    compiler.chmod(0o755)
    (log := folder / "cc.log").touch()
    environment = {"PATH": os.environ["PATH"], "NVCC": "", "CC": compiler, **variables}
    environment["LDSHARED"] = f"{compiler} -bundle"
    prefixes = f"{str(folder / 'first')!r}, {str(folder / 'second')!r}"
    command = [
        sys.executable,
        "-c",
        SETUP,
        system,
        prefixes,
        "build_ext",
        "-b",
        folder,
        "-t",
        folder,
    ]
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert (done.returncode == 0) == any(folder.glob("fastloader/_core*")), done.stderr
    return done.stderr, [line.split() for line in log.read_text().splitlines()]


def test_macos_takes_each_library_from_the_first_prefix_where_it_links(tmp_path):
    install(tmp_path / "first/opt/jpeg-turbo", "jpeg-turbo", "intel")
    install(tmp_path / "second/opt/isa-l", "isa-l")
    wanted = [
        install(tmp_path / "second/opt/jpeg-turbo", "jpeg-turbo"),
        install(tmp_path / "own/opt/isa-l", "isa-l"),
        install(tmp_path / "first/opt/webp", "webp"),
    ]
    _, [*_, compiling, linking] = build(tmp_path, HOMEBREW_PREFIX=tmp_path / "own")
    assert [word for word in linking if word.endswith(".dylib")] == wanted
    assert {"-DFL_HAVE_PNG", "-DFL_HAVE_WEBP"} <= set(compiling)
    assert {f"-I{path.rpartition('/lib/')[0]}/include" for path in wanted} <= set(compiling)
    assert "-Wl,-exported_symbol,_PyInit__core" in linking
    assert not re.search("-ljpeg|version-script|push-state", " ".join(linking))


def test_macos_prefers_the_users_library_and_names_the_optional_formulae(tmp_path):
    install(tmp_path / "first/opt/jpeg-turbo", "jpeg-turbo")
    install(own := tmp_path / "own", "jpeg-turbo")
    errors, [*_, compiling, linking] = build(
        tmp_path, CPPFLAGS=f"-I{own}/include", LDFLAGS=f"-L{own}/lib"
    )
    assert "-ljpeg" in linking and "first/opt" not in " ".join(compiling + linking)
    assert "-DFL_HAVE_PNG" not in compiling
    assert "brew install isa-l" in errors and "brew install webp" in errors


@pytest.mark.parametrize(
    ("system", "message"),
    [
        ("Darwin", "needs libjpeg-turbo's headers. On macOS: brew install jpeg-turbo"),
        ("Windows", "Install it inside WSL"),
        ("FreeBSD", "for Linux and macOS, not FreeBSD"),
    ],
)
def test_a_build_that_cannot_succeed_says_what_to_do(tmp_path, system, message):
    assert message in build(tmp_path, system)[0]
    assert not (tmp_path / "fastloader").exists()


def test_make_on_macos_says_how_to_run_the_demo(tmp_path):
    (uname := tmp_path / "uname").write_text("#!/bin/sh\necho Darwin")
    uname.chmod(0o755)
    environment = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    done = subprocess.run(["make", "-n", "demo"], cwd=ROOT, env=environment, capture_output=True)
    assert done.returncode and re.search(rb"brew install .*\n.*examples/demo.py", done.stderr)
