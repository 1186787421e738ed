"""Built libraries, kept by the digest of all that decides their code.

The program gives a key for all of that but the schedules. Which of those count is known only after a first build, so
there are these files:

    <key>.json                                 the keys of the model's tasks
    <key and the schedules of those>.so        the library
    <key and the schedules of those>.weights   its weights, if they are large
"""

import hashlib
import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from hone import _cache_files, _command
from hone._errors import HoneError, WeightsError
from hone._library import Library
from hone._options import flags, session_flags
from hone._results import BuildResult, from_json

_NAME = "model"  # That of every library in the cache.
_MOST_BUILDS = 3
_MOST_BYTES_INSIDE = 64 << 20  # Larger weights are built and checked sooner in a file of their own.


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
    db_is_optional: bool = False  # The user did not name it.


@dataclass(frozen=True)
class _Identity:
    """What the program says of a file; cli/driver/identity.h explains each."""

    sha256: str
    bytes: int
    library_name: str | None
    key: str
    stamp: str
    schedules: dict[str, str]
    sizeless_keys: dict[str, str]  # For each of those tasks, the key that it shares with the same layer at other sizes.


class _Commands:
    """The program's commands for one recipe."""

    def __init__(self, recipe: Recipe, model: Path, shared: list[IO[bytes]]) -> None:
        self._recipe, self._shared = recipe, shared
        options = flags(threads=recipe.threads, cpu=recipe.cpu)
        self._words = [str(model), *recipe.sizes, *session_flags(recipe.max_batch), *options]

    def identify(self) -> _Identity:
        recipe = self._recipe
        has_log = recipe.db is not None and (recipe.db.exists() or not recipe.db_is_optional)
        source = flags(db=recipe.db) if has_log else flags(lock=recipe.lock or os.devnull)
        return _Identity(**self._ask("internal-identify", source))

    def build(self, identity: _Identity, output_dir: str) -> tuple[Path, list[str]]:
        """With the schedules of `identity`, since a log may change at any time. Gives the library and its keys."""
        with _command.memory_file("".join(identity.schedules.values()).encode()) as lock:
            words = flags(
                name=_NAME,
                output_dir=output_dir,
                lock=_command.path_to(lock),
                weights_file=identity.bytes > _MOST_BYTES_INSIDE,
            )
            answer = self._ask("build", words, lock)
        return from_json(BuildResult, answer).library, answer["schedule_keys"]

    def _ask(self, command: str, words: list[str], *files: IO[bytes]) -> Any:
        return _command.ask([command, *self._words, *words], shared=[*self._shared, *files])


@contextmanager
def _commands_for(recipe: Recipe) -> Iterator[_Commands]:
    if isinstance(recipe.model, Path):
        yield _Commands(recipe, recipe.model, [])
    else:
        with _command.memory_file(recipe.model) as model:
            yield _Commands(recipe, _command.path_to(model), [model])


def _library_file_name(recipe: Recipe, identity: _Identity, task_keys: list[str]) -> str:
    # A lock file is taken whole. Of a log only the model's own tasks count, so that tuning another changes nothing.
    keys = set(task_keys)
    lines = [
        line for key, line in identity.schedules.items() if recipe.lock or keys & {key, identity.sizeless_keys[key]}
    ]
    return hashlib.sha256(json.dumps([identity.key, lines]).encode()).hexdigest() + ".so"


def _find(recipe: Recipe, identity: _Identity) -> Library | None:
    task_keys = _cache_files.read(f"{identity.key}.json")
    name = task_keys and _library_file_name(recipe, identity, json.loads(task_keys))
    if not name or (file := _cache_files.find(name)) is None:
        return None
    with file, suppress(WeightsError):
        return Library(file, _NAME, _cache_files.weights_of(name))
    return None


def _build(recipe: Recipe, commands: _Commands, identity: _Identity) -> Library | None:
    """Nothing if the model's files were written to meanwhile, since the key may then be that of other weights."""
    with tempfile.TemporaryDirectory(prefix="hone-") as scratch:
        built, task_keys = commands.build(identity, scratch)
        afterwards = commands.identify()
        if (afterwards.key, afterwards.stamp) != (identity.key, identity.stamp):
            return None
        name = _library_file_name(recipe, identity, task_keys)
        if (weights := _weights_beside(built, _NAME)).exists():
            _cache_files.store_weights(name, weights)
        _cache_files.store(name, built.read_bytes())
        _cache_files.store(f"{identity.key}.json", json.dumps(task_keys).encode())
        # The copy in the cache shares its pages with other processes, but may be gone already.
        library = _find(recipe, identity) or _load(built, _NAME)
    _cache_files.make_room()
    return library


def _weights_beside(library: Path, name: str) -> Path:
    return library.with_name(f"{name}.weights")


def _load(path: Path, name: str) -> Library:
    with open(path, "rb") as file:
        return Library(file, name, _weights_beside(path, name))


def _find_or_build(recipe: Recipe, commands: _Commands, identity: _Identity) -> Library | None:
    """Of several processes that want the same library, one builds it and the others wait."""
    try:
        if library := _find(recipe, identity):
            return library
        with _cache_files.locked(f"{identity.key}.lock"):
            return _find(recipe, identity) or _build(recipe, commands, identity)
    except OSError as error:
        folder = _cache_files.folder()
        raise HoneError(f"cannot build into '{folder}': {error}. HONE_CACHE_DIR names another folder") from error


@dataclass(frozen=True)
class Opened:
    library: Library
    sha256: str  # Of the recipe's model.
    was_built_before: bool  # That file is a library itself.


def open_library(recipe: Recipe) -> Opened:
    with _commands_for(recipe) as commands:
        for _ in range(_MOST_BUILDS):
            identity = commands.identify()
            if identity.library_name is not None:
                if not isinstance(recipe.model, Path):
                    raise HoneError("these are the bytes of a library, which is loaded only from a file")
                return Opened(_load(recipe.model, identity.library_name), identity.sha256, was_built_before=True)
            if library := _find_or_build(recipe, commands, identity):
                return Opened(library, identity.sha256, was_built_before=False)
    raise HoneError(f"'{recipe.model!s}' or its external data changed while it was being built; try again")
