"""Built libraries, kept by the digest of all that decides their code.

Some of that is known only after a first build, so there are two kinds of file:

    <model, flags, hone, CPU>.json          the model's external data files, and the keys of its tasks
    <that, external data, schedules>.so     the library
"""

import fcntl
import hashlib
import json
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from hone import _command
from hone._errors import HoneError
from hone._options import flags, with_open_batch
from hone._results import BuildResult, from_json

_MOST_BYTES = 4 << 30
# So that no process loses a library between finding and loading it.
_SECONDS_KEPT_AT_LEAST = 600
_CPU_FIELDS = ("vendor_id", "cpu family", "model", "flags", "CPU implementer", "CPU part", "Features")


@dataclass(frozen=True)
class Recipe:
    """What a session is made from. Its paths are absolute, so that it means the same in another process."""

    model: Path | bytes
    sizes: list[str]
    max_batch: int | None
    threads: int
    cpu: str | None
    lock: Path | None
    db: Path | None


@dataclass(frozen=True)
class _Facts:
    external_data: list[str]
    task_keys: list[str]


def folder() -> Path:
    base = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(os.environ.get("HONE_CACHE_DIR") or Path(base, "hone")).absolute()


def digest_of(source: Path | bytes) -> str:
    if isinstance(source, bytes):
        return hashlib.sha256(source).hexdigest()
    with open(source, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _key(*parts: object) -> str:
    return digest_of(json.dumps(parts).encode())[:40]


def _this_cpu() -> list[str]:
    """A home folder may be shared by machines of several kinds."""
    with open("/proc/cpuinfo") as listing:
        return sorted({line for line in listing if line.partition(":")[0].strip() in _CPU_FIELDS})


def _read_schedules(recipe: Recipe) -> bytes:
    """As a lock file."""
    if recipe.lock:
        return recipe.lock.read_bytes()
    if recipe.db is None:
        return b""
    selection = flags(db=recipe.db, cpu=recipe.cpu or "native", threads=recipe.threads)
    return _command.run(["log", "export", *selection]).encode()


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    with open(path, "a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        try:
            yield
        finally:
            fcntl.flock(file, fcntl.LOCK_UN)  # Closing is not enough if another thread has forked.


def _make_room(cache: Path) -> None:
    """Drops the libraries that were used longest ago."""
    with suppress(FileNotFoundError):  # Another process is at it too.
        libraries = sorted(((path.stat(), path) for path in cache.glob("*.so")), key=lambda pair: -pair[0].st_mtime)
        total = 0
        for facts, path in libraries:
            total += facts.st_size
            if total > _MOST_BYTES and facts.st_mtime < time.time() - _SECONDS_KEPT_AT_LEAST:
                path.unlink()


class _Entry:
    def __init__(self, recipe: Recipe, model_digest: str) -> None:
        self._recipe, self._model_digest = recipe, model_digest
        program = _command.executable().stat()
        options = (recipe.sizes, recipe.max_batch, recipe.threads, recipe.cpu)
        self.stem = folder() / _key(model_digest, options, program.st_size, program.st_mtime_ns, _this_cpu())
        self._schedules = _read_schedules(recipe)

    def _library_for(self, facts: _Facts) -> Path:
        model = self._recipe.model
        external = [digest_of(model.parent / name) for name in facts.external_data if isinstance(model, Path)]
        schedules = self._schedules
        if not self._recipe.lock:  # Tuning another model into the same log changes nothing for this one.
            keys = {key.encode() for key in facts.task_keys}
            schedules = b"\n".join(line for line in schedules.splitlines() if line.partition(b" ")[0] in keys)
        return self.stem.with_name(_key(self.stem.name, external, digest_of(schedules)) + ".so")

    def find(self) -> Path | None:
        try:
            library = self._library_for(_Facts(**json.loads(self.stem.with_suffix(".json").read_bytes())))
        except (FileNotFoundError, ValueError):
            return None
        with suppress(OSError):  # A read-only cache still serves.
            os.utime(library)
        return library if library.exists() else None

    def _run_build(self, scratch: Path) -> BuildResult:
        recipe = self._recipe
        model = recipe.model if isinstance(recipe.model, Path) else scratch / "model"
        if isinstance(recipe.model, bytes):
            model.write_bytes(recipe.model)
        lock = recipe.lock or scratch / "schedules.lock"
        if not recipe.lock:
            lock.write_bytes(self._schedules)
        words = ["build", str(model), *flags(output_dir=scratch, lock=lock, threads=recipe.threads, cpu=recipe.cpu)]
        answer = with_open_batch(recipe.max_batch, lambda batch: _command.ask([*words, *recipe.sizes, *batch]))
        if digest_of(model) != self._model_digest or lock.read_bytes() != self._schedules:
            raise HoneError(f"'{model}' or its lock file changed while it was being built; try again")
        return from_json(BuildResult, answer)

    def build(self) -> Path:
        """Only with the lock held."""
        scratch = self.stem.with_suffix(".draft")
        scratch.mkdir(exist_ok=True)  # A process may have been killed here.
        try:
            built = self._run_build(scratch)
            facts = _Facts(built.external_data, [task.key for task in (*built.tasks, *built.float_tasks)])
            library = built.library.replace(self._library_for(facts))
            (scratch / "facts").write_text(json.dumps(asdict(facts)))
            (scratch / "facts").replace(self.stem.with_suffix(".json"))
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
        _make_room(self.stem.parent)
        return library


def library_for(recipe: Recipe, model_digest: str) -> Path:
    """Of several processes that want the same library, one builds it and the others wait."""
    entry = _Entry(recipe, model_digest)
    if library := entry.find():
        return library
    try:
        folder().mkdir(mode=0o700, parents=True, exist_ok=True)  # Whoever can write there can have code run.
        with _locked(entry.stem.with_suffix(".lock")):
            return entry.find() or entry.build()
    except OSError as error:
        raise HoneError(f"cannot build into '{folder()}': {error}. HONE_CACHE_DIR names another folder") from error
