"""Arrays in memory, as the files that `hone quantize` and `hone tune` read."""

import itertools
import os
import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hone._options import File

# One sample or a stack of them: an array for the only input, or one for each input, by name or as a tuple in order.
Batch = ArrayLike | Mapping[str, ArrayLike] | tuple[ArrayLike, ...]
Samples = File | Batch | Iterable[Batch]


def _is_one_batch(data: object) -> bool:
    return isinstance(data, Mapping | tuple) or hasattr(data, "__array__")


def _write_batch(batch: Any, path: Path) -> None:
    if not isinstance(batch, Mapping):
        arrays = batch if isinstance(batch, tuple) else (batch,)
        batch = {f"arr_{index}": array for index, array in enumerate(arrays)}
    # numpy.savez would take an input called "file" for its own argument.
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in batch.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, np.asarray(array, order="C"), allow_pickle=False)


def as_path(data: Samples | None, folder: Path, most: int | None = None) -> File | None:
    """Writes a batch at a time into the new `folder`, so an iterator may give more than memory holds."""
    if data is None or isinstance(data, str | os.PathLike):
        return data
    batches: Any = [data] if _is_one_batch(data) else data
    folder.mkdir()
    for number, batch in enumerate(itertools.islice(batches, most)):
        _write_batch(batch, folder / f"batch_{number:09}.npz")
    return folder
