#!/bin/bash
# Unpacks the distribution's arm64 codec libraries into a folder, for the cross compiler.
# apt keeps its lists in a temporary folder, so this needs no root and changes nothing else.
set -euo pipefail
root=$(realpath -m "${1:?usage: arm-libraries.sh FOLDER}")
# An update can empty the system's package cache, so it must not overlap an installation.
exec 9<"$(dirname "$0")/system-packages.sh"
flock 9
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
mkdir -p lists/partial "$root"
touch status
options=(-o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Acquire::Languages=none
    -o APT::Sandbox::User=root -o Dir::State::Lists="$work/lists" -o Dir::State::status="$work/status"
    -o Dir::Cache="$work")

# One unreachable source fails the update, though the others may hold all that we need.
apt-get "${options[@]}" -qq update || true

# The cross compiler brings its own C library, so only the codecs' packages are taken.
packages=$(apt-cache "${options[@]}" depends --recurse --important \
    libjpeg-dev libisal-dev libwebp-dev libpng-dev |
    grep -E '^(lib(jpeg|isal|webp|sharpyuv|png)|zlib)') || {
    echo "apt's sources have no arm64 packages. On Ubuntu, add ports.ubuntu.com to them." >&2
    exit 1
}
# shellcheck disable=SC2086
apt-get "${options[@]}" -qq download $packages
for package in *.deb; do
    dpkg-deb --extract "$package" "$root"
done
