"""Runs clang-tidy on every source of a finished build, except those that passed before with the same contents.

The build compiles many sources at a time. This takes each alone, so it also finds an include that is missing.
"""

import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build"
PASSED = ROOT / ".cache/tidy"
TIDY = "clang-tidy-22"


class Source(NamedTuple):
    path: Path
    flags: list[str]
    headers: list[Path]  # All that it reads, and those of the sources that are compiled with it.


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


@cache
def digest(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes()).digest()


@cache
def setup() -> bytes:
    return output_of(TIDY, "--version").split("Host CPU")[0].encode() + digest(ROOT / ".clang-tidy")


def sources_of(entry: dict[str, str]) -> Iterator[Source]:
    """Those of the project that one command compiles. Ninja has recorded which files the compiler read."""
    words = shlex.split(entry["command"])
    output = words.index("-o")
    listing = output_of("ninja", "-C", BUILD, "-t", "deps", words[output + 1])
    read = [BUILD / line.strip() for line in listing.splitlines() if line.startswith("    ")]
    if not read:
        sys.exit(f"ninja has not built {entry['file']}")
    headers = [path for path in read if not re.fullmatch(r"\.c(c|xx)?", path.suffix)]
    for path in read:
        if path.suffix in (".c", ".cc") and not path.is_relative_to(BUILD):
            yield Source(path, words[1:output], headers)


def check(source: Source) -> bool:
    contents = b"".join(map(digest, [source.path, *source.headers]))
    stamp = PASSED / hashlib.sha256(setup() + " ".join(source.flags).encode() + contents).hexdigest()
    if stamp.exists():
        return True
    command = [TIDY, "--quiet", str(source.path), "--", *source.flags]
    done = subprocess.run(command, cwd=BUILD, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        print(done.stdout or done.stderr, flush=True)
        return False
    stamp.touch()
    return True


def main() -> int:
    PASSED.mkdir(parents=True, exist_ok=True)
    entries = json.loads((BUILD / "compile_commands.json").read_text())
    sources = [source for entry in entries for source in sources_of(entry)]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(check, sources))
    print(f"clang-tidy: {sum(results)} of {len(results)} files pass")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
