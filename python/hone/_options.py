"""From keyword arguments to the command's flags."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from hone._command import LOG
from hone._errors import HoneError

DEFAULT_MAX_BATCH = 32

File = str | os.PathLike[str]
# 128 is one size, the tuple (1, 512) a range, and the list [224, 320] a list. Text is as for --dim.
Sizes = int | tuple[int, int] | list[int] | str
Dims = Mapping[str, Sizes]
Shapes = Mapping[str, Sequence[Sizes]]

_Result = TypeVar("_Result")


def absolute(file: File | None) -> Path | None:
    return None if file is None else Path(file).absolute()


def path_word(file: File) -> str:
    """It cannot pass for a flag."""
    path = os.fspath(file)
    return os.path.join(".", path) if path.startswith("-") else path


def flags(**options: object) -> list[str]:
    """None and False give no flag. A value is joined to its flag, so that it cannot pass for another."""
    words = []
    for name, value in options.items():
        flag = "--" + name.replace("_", "-")
        if value is True:
            words.append(flag)
        elif isinstance(value, os.PathLike):
            words.append(f"{flag}={os.fspath(value)}")
        elif isinstance(value, Sequence) and not isinstance(value, str):
            words += [f"{flag}={','.join(map(str, value))}"] if value else []
        elif value is not None and value is not False:
            words.append(f"{flag}={value}")
    return words


def _sizes_text(sizes: Sizes) -> str:
    if isinstance(sizes, tuple):
        if len(sizes) != 2:
            raise ValueError(f"a tuple is a range, as in (1, 512), and {sizes} is none. Put several sizes in a list")
        return f"{sizes[0]}..{sizes[1]}"
    return ",".join(map(str, sizes)) if isinstance(sizes, list) else str(sizes)


def _shape_flag(name: str, shape: Sequence[Sizes]) -> str:
    """An empty name stands for the only input."""
    return "--shape=" + (f"{name}=" if name else "") + "x".join(map(_sizes_text, shape))


def size_flags(dims: Dims | None, shapes: Shapes | None) -> list[str]:
    return [
        *(f"--dim={name}={_sizes_text(sizes)}" for name, sizes in (dims or {}).items()),
        *(_shape_flag(name, shape) for name, shape in (shapes or {}).items()),
    ]


def with_open_batch(max_batch: int | None, attempt: Callable[[list[str]], _Result]) -> _Result:
    """Calls `attempt` with the flag for the batch. Unless the user gave one, a model that takes no range gets 1."""
    try:
        return attempt(flags(max_batch=DEFAULT_MAX_BATCH if max_batch is None else max_batch))
    except HoneError as error:
        if max_batch is not None:
            raise
        cause = str(error).splitlines()[0] if str(error) else ""
    result = attempt([])
    LOG.warning("hone: the batch is fixed at 1, since it cannot be left open up to %d: %s", DEFAULT_MAX_BATCH, cause)
    return result
