#!/usr/bin/env bash
# Usage: pack.sh PREFIX BUILD_FOLDER OUTPUT_FOLDER, with the tools of requirements.txt on the PATH.
# Packs what compile.sh has built with the Python package. auditwheel then checks that it needs no newer system.
set -euo pipefail
checkout=$(realpath "$(dirname "$0")/../..")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

quietly() { "$@" >"$work/log" 2>&1 || { cat "$work/log" >&2 && exit 1; }; }

python "$checkout/deploy/wheel/bundle.py" "$1" "$2" "$work/bundle"
quietly python -m build --wheel --no-isolation --outdir "$work/bare" "$checkout" -C cmake.define.HONE_BUNDLE="$work/bundle"
python "$checkout/deploy/wheel/licence_metadata.py" "$work"/bare/*.whl "$work/bundle/expression"
quietly auditwheel repair --plat "manylinux_2_28_$(uname -m)" --only-plat --wheel-dir "$work/whole" "$work"/bare/*.whl
mkdir -p "$3"
rm -f "$3"/hone*.whl
mv "$work"/whole/*.whl "$3"
ls "$3"/hone_nn-*.whl
