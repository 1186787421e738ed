"""`hone quantize` as a function. Each keyword argument but `score` is the flag of that name."""

import os
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, SupportsFloat

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hone import _command, _samples
from hone._errors import HoneError
from hone._options import Dims, File, Shapes, flags, model_flags, path_word
from hone._progress import Progress, showing
from hone._results import QuantizeResult, from_json
from hone._samples import Samples

Score = Callable[[list[NDArray[Any]], list[NDArray[Any]], int], SupportsFloat]


def _labels_file(labels: File | ArrayLike | None, path: Path) -> File | None:
    if labels is None or isinstance(labels, str | os.PathLike):
        return labels
    np.save(path, np.asarray(labels, order="C"), allow_pickle=False)
    return path


def _answer_with_score(score: Score, folder: Path, request: dict[str, Any]) -> str:
    outputs, expected = (
        [np.load(folder / f"{stem}_{index}.npy") for index in range(request["outputs"])]
        for stem in ("output", "expected")
    )
    return repr(float(score(outputs, expected, request["sample"])))


def quantize(
    model: File,
    output: File,
    data: Samples | None = None,
    *,
    samples: int | None = None,
    method: str | None = None,
    percentile: float | None = None,
    global_scale: float | None = None,
    activations: str | None = None,
    weight_bits: int | None = None,
    weight_block: int | None = None,
    weights: str | None = None,
    weight_scale: str | None = None,
    keep_float: Sequence[int | str] = (),
    max_loss: float | None = None,
    min_agreement: float | None = None,
    min_snr: float | None = None,
    min_cosine: float | None = None,
    score: Score | None = None,
    min_score: float | None = None,
    html: File | None = None,
    budget: float | str | None = None,
    test_data: Samples | None = None,
    labels: File | ArrayLike | None = None,
    resize: int | str | None = None,
    channel_order: str | None = None,
    mean: float | Sequence[float] | None = None,
    std: float | Sequence[float] | None = None,
    dims: Dims | None = None,
    shapes: Shapes | None = None,
    signature: str | None = None,
    threads: int = 1,
    cpu: str | Sequence[str] | None = None,
    db: File | None = None,
    server: str | None = None,
    progress: Progress = True,
) -> QuantizeResult:
    """Writes a float model as the fastest ONNX file that is within the bounds, or within a safe one if none is given.

    `data` is a path, arrays, or an iterator over batches of arrays. `score(outputs, expected, sample)` is given the
    outputs of one run, those of the float model, and the number of the sample. Its mean must be at least `min_score`.
    """
    if min_score is not None and score is None:
        raise HoneError("min_score needs a function to score by: give score")
    with tempfile.TemporaryDirectory(prefix="hone-") as scratch, showing(progress) as on_progress:
        words = [
            *flags(data=_samples.as_path(data, Path(scratch, "data"), samples), samples=samples),
            *flags(test_data=_samples.as_path(test_data, Path(scratch, "test_data"))),
            *flags(labels=_labels_file(labels, Path(scratch, "labels.npy"))),
            *flags(method=method, percentile=percentile, global_scale=global_scale, activations=activations),
            *flags(weight_bits=weight_bits, weight_block=weight_block, weights=weights, weight_scale=weight_scale),
            *flags(resize=resize, channel_order=channel_order, mean=mean, std=std),
            *flags(max_loss=max_loss, min_agreement=min_agreement, min_snr=min_snr, min_cosine=min_cosine),
            *flags(min_score=min_score, score_folder=scratch if score else None, html=html, budget=budget),
            *flags(keep_float=keep_float, output=output, threads=threads, cpu=cpu, db=db, server=server),
            *model_flags(dims, shapes, signature),
        ]
        responder = partial(_answer_with_score, score, Path(scratch)) if score else None
        report = _command.ask(["quantize", path_word(model), *words], on_progress, responder=responder)
        return from_json(QuantizeResult, report)
