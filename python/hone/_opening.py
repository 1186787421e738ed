"""Has the program find a model's library in the cache, or build it there, and loads that."""

import array
import os
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from hone import _command
from hone._errors import HoneError
from hone._library import Library
from hone._options import flags, session_flags

_NAME = "model"  # That of every library in the cache.


@dataclass(frozen=True)
class Recipe:
    """What a session is made from. Its paths are absolute, so that it means the same in another process."""

    model: Path | bytes
    sizes: list[str]
    max_batch: int | None
    threads: int | None  # None is one for each core.
    cpu: str | None
    lock: Path | None
    db: Path | None
    db_is_optional: bool = False  # The user did not name it.

    def schedules(self) -> dict[str, object]:
        has_log = self.db is not None and (self.db.exists() or not self.db_is_optional)
        return {"db": self.db} if has_log else {"lock": self.lock or os.devnull}


@dataclass(frozen=True)
class ModelMetadata:
    """What an ONNX file says of itself. The fields are onnxruntime's."""

    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


@dataclass(frozen=True)
class Opened:
    library: Library
    sha256: str  # Of the recipe's model.
    was_built_before: bool  # That file is a library itself.
    threads: int
    metadata: ModelMetadata
    has_overridable_weights: bool


@contextmanager
def _channel() -> Iterator[tuple[socket.socket, IO[bytes]]]:
    """Its second end is for the program."""
    ours, theirs = socket.socketpair()
    with ours, open(_command.above_standard_streams(theirs.detach()), "wb") as sending_end:
        yield ours, sending_end


def _receive_library(channel: socket.socket) -> Library:
    numbers = array.array("i")
    room = socket.CMSG_SPACE(2 * numbers.itemsize)
    for _, _, data in channel.recvmsg(1, room, socket.MSG_CMSG_CLOEXEC | socket.MSG_DONTWAIT)[1]:
        numbers.frombytes(data)
    with ExitStack() as stack:
        files = [stack.enter_context(open(number, "rb")) for number in numbers]
        if not files:
            raise HoneError("cannot receive the built library, since this process has too many open files")
        return Library(files[0], _NAME, _command.path_to(files[-1]))


def _load_users_library(path: Path | bytes, name: str) -> Library:
    if not isinstance(path, Path):
        raise HoneError("these are the bytes of a library, which is loaded only from a file")
    with open(path, "rb") as file:
        return Library(file, name, path.with_name(f"{name}.weights"))


def open_library(recipe: Recipe) -> Opened:
    with ExitStack() as stack:
        channel, sending_end = stack.enter_context(_channel())
        shared, model = [sending_end], recipe.model
        if isinstance(model, bytes):
            shared.append(stack.enter_context(_command.memory_file(model)))
            model = _command.path_to(shared[-1])
        words = [
            *recipe.sizes,
            *session_flags(recipe.max_batch),
            *flags(threads="all" if recipe.threads is None else recipe.threads, cpu=recipe.cpu, **recipe.schedules()),
            *flags(send_to=sending_end.fileno()),
        ]
        answer = _command.ask(["internal-open", str(model), *words], shared=shared)
        name = answer["library_name"]
        library = _receive_library(channel) if name is None else _load_users_library(recipe.model, name)
    has_overridable_weights = answer["metadata"].pop("has_overridable_weights")
    metadata = ModelMetadata(**answer["metadata"])
    return Opened(library, answer["sha256"], name is not None, answer["threads"], metadata, has_overridable_weights)
