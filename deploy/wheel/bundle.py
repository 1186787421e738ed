"""Usage: bundle.py PREFIX BUILD_FOLDER BUNDLE. Collects what the wheel holds besides the Python package.

bin/, lib/    the program, the provider, and the libraries from PREFIX that the program loads
licences/     the notices of those and of what is compiled in, and SOURCES, which names each package
expression    their licences, in SPDX
"""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from elftools.elf.elffile import ELFFile

# These are newer than those of a manylinux system. So that neither the loader nor auditwheel takes them for the
# system's, the copies get names of their own, and so do the versions of their symbols, at the same length.
RENAMED = {
    "libstdc++.so.6": "libstdc++-hone.so.6",
    "libgcc_s.so.1": "libgcc_s-hone.so.1",
    "libz.so.1": "libz-hone.so.1",
}
RENAMED_VERSIONS = {b"\0GLIBCXX_": b"\0HONECXX_", b"\0CXXABI_": b"\0HONABI_", b"\0GCC_": b"\0HON_"}
COMPILED_IN = {"cli11", "cpp-httplib", "eigen", "flatbuffers", "fmt", "lld", "nlohmann_json", "spdlog", "utfcpp"}
# hone's own, and those of what Debian gives: health.proto and onnx.proto, protozero, libcsv, Chart.js and stb.
OTHER_LICENCES = {"Apache-2.0", "BSD-2-Clause", "LGPL-2.1-or-later", "MIT"}
# SQLite is in the public domain, and Boost's licence asks for no notice with machine code.
NEED_NO_NOTICE = {"blessing", "BSL-1.0"}
ONNXRUNTIME = Path(__file__).resolve().parents[2] / ".cache/onnxruntime"


def output_of(*command: str | Path, **options: Any) -> str:
    return str(subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout)


def libraries_of(program: Path, prefix: Path) -> dict[str, Path]:
    listing = output_of("ldd", program, env=os.environ | {"LD_LIBRARY_PATH": str(prefix / "lib")})
    found = {name: Path(path).resolve() for name, path in re.findall(r"(\S+) => (.+) \(0x", listing)}
    return {name: path for name, path in found.items() if path.is_relative_to(prefix)}


def rename_versions(path: Path) -> None:
    with open(path, "r+b") as file:
        section = ELFFile(file).get_section_by_name(".dynstr")
        names = section.data()
        for old, new in RENAMED_VERSIONS.items():
            names = names.replace(old, new)
        file.seek(section["sh_offset"])
        file.write(names)


def copy_code(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    output_of("strip", "-o", target, source)
    rename_versions(target)
    replacements = [word for old, new in RENAMED.items() for word in ("--replace-needed", old, new)]
    output_of("patchelf", *replacements, target)
    # The older kind of search path goes before LD_LIBRARY_PATH, where a user may have other versions.
    output_of("patchelf", "--force-rpath", "--set-rpath", "$ORIGIN/../lib", target)
    if target.name in RENAMED.values():
        output_of("patchelf", "--set-soname", target.name, target)


def packages_in(prefix: Path) -> list[dict[str, Any]]:
    return [json.loads(path.read_text()) for path in sorted(prefix.glob("conda-meta/*.json"))]


def copy_notices(package: dict[str, Any], folder: Path) -> None:
    unpacked = Path(package["extracted_package_dir"])
    sources = [path for path in (unpacked / "info/licenses", unpacked / "share/licenses") if path.is_dir()]
    if sources:
        shutil.copytree(sources[0], folder / package["name"])
    elif package["license"] not in NEED_NO_NOTICE:
        sys.exit(f"conda-forge's {package['name']} has no notice in {unpacked}")


def write_licences(packages: list[dict[str, Any]], bundle: Path) -> None:
    for package in packages:
        copy_notices(package, bundle / "licences")
    lines = [f"{each['name']} {each['version']} {each['build']}: {each['license']}\n" for each in packages]
    heading = "These packages are conda-forge's. The recipe of each, in its feedstock, names its source.\n\n"
    (bundle / "licences/SOURCES").write_text(heading + "".join(lines))
    texts = [package["license"] for package in packages]
    terms = {term for text in texts for term in ([f"({text})"] if " OR " in text else text.split(" AND "))}
    (bundle / "expression").write_text(" AND ".join(sorted(terms | OTHER_LICENCES)))


def main() -> None:
    prefix, built, bundle = (Path(word).resolve() for word in sys.argv[1:])
    libraries = libraries_of(built / "hone", prefix)
    copy_code(built / "hone", bundle / "bin/hone")
    for name, path in libraries.items():
        copy_code(path, bundle / "lib" / RENAMED.get(name, name))
    output_of("strip", "-o", bundle / "lib/libhone_provider.so", built / "libhone_provider.so")
    output_of("patchelf", "--remove-rpath", bundle / "lib/libhone_provider.so")

    files = {str(path.relative_to(prefix)) for path in libraries.values()}
    used = [each for each in packages_in(prefix) if each["name"] in COMPILED_IN or files & set(each["files"])]
    write_licences(used + packages_in(ONNXRUNTIME), bundle)


if __name__ == "__main__":
    main()
