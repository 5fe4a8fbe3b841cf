#!/bin/bash
# Installs the Debian or Ubuntu packages that are missing for `build`, `fuzz` or `aarch64`, or
# prints the command that does. Each is probed by use, so other distributions can pass too.
set -euo pipefail
PYTHON=${PYTHON:-python3}
CC=${CC:-cc}

has_header() {
    # shellcheck disable=SC2086  # CC and CFLAGS may hold several words
    printf '#include <stdio.h>\n#include <%s>\n' "$1" | $CC ${CFLAGS:-} -fsyntax-only -x c -
}

has_python_header() {
    test -f "$("$PYTHON" -c 'import sysconfig; print(sysconfig.get_path("include"))')/Python.h"
}

has_libfuzzer() {
    echo 'int LLVMFuzzerTestOneInput(void) { return 0; }' |
        clang -fsanitize=fuzzer,address,undefined -x c - -o /dev/null
}

missing_for_build() {
    has_header stdlib.h || echo build-essential
    "$PYTHON" -c 'import ensurepip, venv' || echo python3-venv
    has_python_header || echo python3-dev
    has_header jpeglib.h || echo libjpeg-dev
    has_header isa-l/igzip_lib.h || echo libisal-dev
    has_header png.h || echo libpng-dev # The C tests compare with it.
    has_header webp/decode.h || echo libwebp-dev
}

missing_for_fuzz() {
    has_libfuzzer && return
    echo clang
    # Older releases have no such package: there the runtime comes with clang.
    if [[ -n $(apt-cache search --names-only '^libclang-rt-dev$') ]]; then
        echo libclang-rt-dev
    fi
}

missing_for_aarch64() {
    CC=aarch64-linux-gnu-gcc has_header stdlib.h || echo gcc-aarch64-linux-gnu libc6-dev-arm64-cross
    command -v qemu-aarch64 >/dev/null || echo qemu-user
}

missing() {
    "missing_for_$purpose" 2>/dev/null | xargs
}

fail() {
    printf '%s\n' "$@" >&2
    exit 1
}

purpose=${1:?usage: system-packages.sh build|fuzz|aarch64}
packages=$(missing)
[[ -n $packages ]] || exit 0

command -v apt-get >/dev/null ||
    fail "Install your system's equivalents of these Debian packages: $packages"
if [[ $(id -u) == 0 ]]; then
    as_root=()
elif sudo -n true 2>/dev/null; then
    as_root=(sudo -n)
else
    fail "Some system packages are missing. Run this, then make again:" "" \
        "    sudo apt-get update && sudo apt-get install -y $packages" ""
fi

# make may run several of these at once, and only one apt can run.
exec 9<"$0"
flock 9

# One unreachable source fails the update, though the others may hold all that we need.
"${as_root[@]}" apt-get update -qq || true
packages=$(missing)
echo "Installing $packages"
# shellcheck disable=SC2086
"${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq $packages

packages=$(missing)
[[ -z $packages ]] || fail "Installed, but $CC or $PYTHON still cannot use: $packages"
