"""Installs conda-forge's packages into a folder. It needs only py-rattler, and no conda."""

import argparse
import asyncio
import sys
from pathlib import Path

import rattler

CHANNELS = ["conda-forge"]


async def find_records(specs: list[str], glibc: str, alone: bool) -> list[rattler.RepoDataRecord]:
    platforms = [rattler.Subdir.current(), rattler.Subdir("noarch")]
    if alone:
        found = await rattler.Gateway().query(CHANNELS, platforms, specs, recursive=False)
        return [max((record for records in found for record in records), key=lambda record: record.build_number)]
    system = [
        rattler.GenericVirtualPackage(rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0"))
        for name, version in (("__glibc", glibc), ("__linux", "4.18"), ("__unix", "0"))
    ]
    return await rattler.solve(CHANNELS, specs, platforms=platforms, virtual_packages=system)


async def install(prefix: Path, specs: list[str], glibc: str, alone: bool) -> None:
    await rattler.install(await find_records(specs, glibc, alone), prefix, show_progress=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix", type=Path)
    parser.add_argument("specs", type=Path, help="A file with a package on each line")
    parser.add_argument("--glibc", default="2.28", help="The oldest that the packages must run on")
    parser.add_argument("--alone", action="store_true", help="One package, without what it depends on")
    args = parser.parse_args()
    wanted, stamp = args.specs.read_text(), args.prefix / "specs.txt"
    if stamp.exists() and stamp.read_text() == wanted:
        return
    print(f"installing the packages of {args.specs} from conda-forge", file=sys.stderr)
    specs = [line for line in wanted.splitlines() if line and not line.startswith("#")]
    asyncio.run(install(args.prefix.absolute(), specs, args.glibc, args.alone))
    stamp.write_text(wanted)


if __name__ == "__main__":
    main()
