#!/bin/bash
# Fills a folder with what a cross compiler for macOS lacks: this machine's headers of the codecs,
# Python and NumPy, less their uses of Linux's own, and codecs.c, which defines the codecs' symbols.
set -euo pipefail
root=${1:?usage: macos-libraries.sh FOLDER}
python_headers=$("$PYTHON" -c 'import sysconfig; print(sysconfig.get_path("include"))')
mkdir -p "$root/include"/{isa-l,webp}

# Prints the files that the compiler reads for these headers.
read_for() {
    printf '#include <%s>\n' "$@" | $CC -I"$python_headers" -M -xc - | tr ' ' '\n'
}

read_for stdio.h jpeglib.h jerror.h | grep -E '/j[a-z]+\.h$' | xargs cp -t "$root/include"
for header in isa-l/crc.h webp/decode.h; do
    cp "$(dirname "$(read_for $header | grep "/$header")")"/*.h "$root/include/$(dirname $header)"
done

cp -rLT "$python_headers" "$root/include/python"
# Debian's pyconfig.h only chooses another, by architecture.
grep -v HAVE_CRYPT_H "$(read_for pyconfig.h | grep /pyconfig.h | tail -n 1)" \
    >"$root/include/python/pyconfig.h"
cp -rLT "$("$PYTHON" -c 'import numpy; print(numpy.get_include())')" "$root/include"
sed -i /NPY_HAVE_ENDIAN_H/d "$root/include/numpy/_numpyconfig.h"

for library in jpeg isal webp; do
    nm --dynamic --defined-only "$($CC -print-file-name=lib$library.so)"
done | sed -nE 's/.* T (\w+).*/void \1(void) {}/p' | sort -u >"$root/codecs.c"
