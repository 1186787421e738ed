"""Runs clang-tidy on every source of a finished build, except those that passed before with the same contents."""

import hashlib
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build"
PASSED = ROOT / ".cache/tidy"
TIDY = "clang-tidy-22"


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


@cache
def digest(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes()).digest()


@cache
def setup() -> bytes:
    return output_of(TIDY, "--version").split("Host CPU")[0].encode() + digest(ROOT / ".clang-tidy")


def fingerprint(command: str) -> str:
    """Covers the flags, and every file that the compiler read, as ninja recorded them."""
    words = command.split()
    listing = output_of("ninja", "-C", BUILD, "-t", "deps", words[words.index("-o") + 1])
    files = [BUILD / line.strip() for line in listing.splitlines() if line.startswith("    ")]
    if not files:
        sys.exit(f"ninja has not built: {command}")
    return hashlib.sha256(setup() + command.encode() + b"".join(map(digest, files))).hexdigest()


def check(entry: dict[str, str]) -> bool:
    stamp = PASSED / fingerprint(entry["command"])
    if stamp.exists():
        return True
    command = [TIDY, "--quiet", "-p", str(BUILD), entry["file"]]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        print(done.stdout or done.stderr, flush=True)
        return False
    stamp.touch()
    return True


def main() -> int:
    PASSED.mkdir(parents=True, exist_ok=True)
    entries = json.loads((BUILD / "compile_commands.json").read_text())
    ours = [entry for entry in entries if not Path(entry["file"]).is_relative_to(BUILD)]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(check, ours))
    print(f"clang-tidy: {sum(results)} of {len(results)} files pass")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
