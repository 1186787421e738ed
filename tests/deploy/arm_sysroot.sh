#!/usr/bin/env bash
# arm_sysroot.sh FOLDER PACKAGE... puts Debian's arm64 builds of these packages there, for the cross compiler.
# They are unpacked and not installed, because Debian's LLVM packages for two architectures exclude each other.
set -euo pipefail

sysroot=$1
packages="libc6-dev libstdc++-12-dev ${*:2}"
[[ $(cat "$sysroot/packages" 2>/dev/null) != "$packages" ]] || exit 0
rm -rf "$sysroot"
mmdebstrap --quiet --variant=extract --architectures=arm64 --include="$packages" bookworm "$sysroot"
rm -rf "${sysroot:?}/dev"
# An absolute link would lead out, to this machine's files.
find "$sysroot" -type l -lname '/*' -printf '%p\0%l\0' | while IFS= read -r -d '' link && IFS= read -r -d '' target; do
  ln -sfnr "$sysroot$target" "$link"
done
echo "$packages" >"$sysroot/packages"
