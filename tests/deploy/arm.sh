#!/usr/bin/env bash
# Usage: arm.sh SYSROOT COMMAND... Runs a command for which Arm programs start under qemu, with the libraries of SYSROOT.
# hone starts itself as a child, so the kernel has to know the format. It is told only in a namespace that ends with the
# command, which needs Linux 6.7.
set -euo pipefail
export QEMU_LD_PREFIX=$1 QEMU_CPU=${QEMU_CPU:-neoverse-n1}
# An ELF file whose two bytes at offset 18 name machine 183, which is AArch64.
rule=":aarch64:M:18:\\xb7\\x00::$(command -v qemu-aarch64):"
# shellcheck disable=SC2016
exec unshare --user --map-root-user --mount sh -ec '
  mount -t binfmt_misc none /proc/sys/fs/binfmt_misc
  printf %s "$0" >/proc/sys/fs/binfmt_misc/register
  exec "$@"' "$rule" "${@:2}"
