"""The cache's folder. Anyone may delete it or damage a file in it at any time, which only costs a build."""

import fcntl
import hashlib
import mmap
import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

_MOST_BYTES = 4 << 30
# Each file ends with the digest of the rest, which the loader of libraries does not mind.
_SEAL_BYTES = hashlib.sha256().digest_size


def folder() -> Path:
    base = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(os.environ.get("HONE_CACHE_DIR") or Path(base, "hone")).absolute()


def _make_folder() -> None:
    folder().mkdir(mode=0o700, parents=True, exist_ok=True)  # Whoever can write there can have code run.


def _is_whole(file: IO[bytes]) -> bool:
    if os.fstat(file.fileno()).st_size < _SEAL_BYTES:
        return False
    with mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as mapped, memoryview(mapped) as contents:
        return hashlib.sha256(contents[:-_SEAL_BYTES]).digest() == contents[-_SEAL_BYTES:]


def find(name: str) -> IO[bytes] | None:
    """Gives the file open, so that it can no longer be lost."""
    with suppress(FileNotFoundError, NotADirectoryError), ExitStack() as unless_whole:
        file = unless_whole.enter_context(open(folder() / name, "rb"))
        if _is_whole(file):
            with suppress(OSError):  # A read-only cache still serves.
                os.utime(file.fileno())
            unless_whole.pop_all()
            return file
    return None


def read(name: str) -> bytes | None:
    if (file := find(name)) is None:
        return None
    with file:
        return file.read()[:-_SEAL_BYTES]


def store(name: str, contents: bytes) -> None:
    """Only with the lock held. The file appears whole, or not at all."""
    _make_folder()
    draft = folder() / f"{name}.draft"
    with suppress(FileNotFoundError):
        with open(draft, "wb") as file:
            file.writelines([contents, hashlib.sha256(contents).digest()])
        draft.replace(folder() / name)


def weights_of(library: str) -> Path:
    return (folder() / library).with_suffix(".weights")


def store_weights(library: str, built: Path) -> None:
    """Likewise. They need no seal, since their library checks them."""
    _make_folder()
    draft = weights_of(library).with_suffix(".weights.draft")
    with suppress(FileNotFoundError):
        shutil.copyfile(built, draft).replace(weights_of(library))


@contextmanager
def locked(name: str) -> Iterator[None]:
    _make_folder()
    with ExitStack() as held:
        with suppress(FileNotFoundError):  # Without the lock, two processes may build the same library.
            file = held.enter_context(open(folder() / name, "a"))
            fcntl.flock(file, fcntl.LOCK_EX)
            held.callback(fcntl.flock, file, fcntl.LOCK_UN)  # Closing is not enough if another thread has forked.
        yield


def make_room() -> None:
    """Drops the libraries that were used longest ago, but never the last, whatever its size."""
    with suppress(FileNotFoundError):  # Another process is at it too.
        libraries = sorted(((path.stat(), path) for path in folder().glob("*.so")), key=lambda pair: -pair[0].st_mtime)
        total = 0
        for facts, path in libraries:
            weights = weights_of(path.name)
            total += facts.st_size + (weights.stat().st_size if weights.exists() else 0)
            if total > _MOST_BYTES and path != libraries[0][1]:
                weights.unlink(missing_ok=True)
                path.unlink()
