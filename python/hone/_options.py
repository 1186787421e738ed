"""From keyword arguments to the command's flags."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

DEFAULT_MAX_BATCH = 32

File = str | os.PathLike[str]
# 128 is one size, the tuple (1, 512) a range, and the list [224, 320] a list. Text is as for --dim.
Sizes = int | tuple[int, int] | list[int] | str
Dims = Mapping[str, Sizes]
Shapes = Mapping[str, Sequence[Sizes]]


def absolute(file: File | None) -> Path | None:
    return None if file is None else Path(file).absolute()


def path_word(file: File) -> str:
    """It cannot pass for a flag."""
    path = os.fspath(file)
    return os.path.join(".", path) if path.startswith("-") else path


def _plain(value: Any) -> Any:
    """numpy's numbers and arrays as Python's."""
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else value


def flags(**options: object) -> list[str]:
    """None and False give no flag. A value is joined to its flag, so that it cannot pass for another."""
    words = []
    for name, given in options.items():
        value = _plain(given)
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


def _sizes_text(given: Sizes) -> str:
    sizes = _plain(given)
    if isinstance(sizes, tuple):
        if len(sizes) != 2:
            raise ValueError(f"a tuple is a range, as in (1, 512), and {sizes} is none. Put several sizes in a list")
        return f"{sizes[0]}..{sizes[1]}"
    return ",".join(map(str, sizes)) if isinstance(sizes, list) else str(sizes)


def _shape_flag(name: str, shape: Sequence[Sizes]) -> str:
    """An empty name stands for the only input."""
    return "--shape=" + (f"{name}=" if name else "") + "x".join(map(_sizes_text, shape))


def model_flags(dims: Dims | None, shapes: Shapes | None, signature: str | None) -> list[str]:
    return [
        *flags(signature=signature),
        *(f"--dim={name}={_sizes_text(sizes)}" for name, sizes in (dims or {}).items()),
        *(_shape_flag(name, shape) for name, shape in (shapes or {}).items()),
    ]


def session_flags(max_batch: int | None) -> list[str]:
    """A session leaves open whatever the file and the user leave unknown."""
    return flags(open="auto", max_batch=max_batch)


def batch_flag(max_batch: int | None) -> list[str]:
    """For a C library: DEFAULT_MAX_BATCH unless the user says otherwise, or 1 for a model that takes no range."""
    return flags(max_batch="auto" if max_batch is None else max_batch)
