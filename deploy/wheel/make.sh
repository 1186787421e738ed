#!/usr/bin/env bash
# Usage: make.sh HONE OUTPUT_FOLDER, with the tools of requirements.txt on the PATH.
# Packs the program with the Python package, and with the shared libraries that a manylinux system does not promise.
set -euo pipefail
checkout=$(realpath "$(dirname "$0")/../..")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# Each library's notice, and the version by which Debian has its source.
collect_licences() {
  local library file package
  mkdir "$work/licences"
  cp -rL /usr/share/common-licenses "$work/licences" # The notices refer to these.
  for library in $(ldd "$work/hone" | awk '$2 == "=>" { print $3 }'); do
    file=$(realpath "$library")
    package=$(dpkg-query --search "*${file#/usr}" | cut -d : -f 1) # It may be listed with /usr or without.
    cp -L "/usr/share/doc/$package/copyright" "$work/licences/$package"
    dpkg-query --show --showformat "$(basename "$library"): Debian source package \${source:Package} \${source:Version}\n" \
      "$package:$(dpkg --print-architecture)"
  done | sort >"$work/licences/SOURCES"
}

strip -o "$work/hone" "$1"
collect_licences
python -m build --wheel --no-isolation --outdir "$work/bare" "$checkout" \
  -C cmake.define.HONE_BINARY="$work/hone" -C cmake.define.HONE_BUNDLED_LICENCES="$work/licences" >"$work/log" 2>&1 ||
  { cat "$work/log" >&2 && exit 1; }
auditwheel repair --wheel-dir "$work/whole" "$work"/bare/*.whl >"$work/log" 2>&1 || { cat "$work/log" >&2 && exit 1; }
rm -f "$2"/hone-*.whl
mv "$work"/whole/*.whl "$2"
ls "$2"/hone-*.whl
