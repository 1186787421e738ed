"""The commands as functions. Each keyword argument is the flag of that name."""

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

from hone import _command, _samples
from hone._options import Dims, File, Shapes, batch_flag, flags, model_flags, path_word, session_flags
from hone._progress import Progress, showing
from hone._results import BuildResult, CapacityResult, Inspection, TuneResult, from_json
from hone._samples import Samples

_MOST_TUNING_SAMPLES = 256


def inspect(
    model: File,
    *,
    dims: Dims | None = None,
    shapes: Shapes | None = None,
    signature: str | None = None,
    max_batch: int | None = None,
    cpu: str | None = None,
) -> Inspection:
    """Tells whether a model builds, and gives its inputs, outputs and tasks."""
    words = [
        "inspect",
        path_word(model),
        *model_flags(dims, shapes, signature),
        *session_flags(max_batch),
        *flags(cpu=cpu),
    ]
    return from_json(Inspection, _command.ask(words))


def tune(
    model: File | Sequence[File],
    *,
    inputs: Samples | None = None,
    budget: float | str | None = None,
    trials: int | None = None,
    dims: Dims | None = None,
    shapes: Shapes | None = None,
    signature: str | None = None,
    max_batch: int | None = None,
    threads: int | Sequence[int] | None = None,
    cpu: str | Sequence[str] | None = None,
    db: File | None = None,
    lock: File | None = None,
    server: str | None = None,
    search: str | None = None,
    seed: int | None = None,
    model_timing: bool = True,
    progress: Progress = True,
) -> TuneResult:
    """Finds the fastest schedules in `budget` seconds, and logs them. After Ctrl-C the log keeps what was found.

    `inputs` are samples of real traffic, each as a session is given it. Open axes are tuned at their median size,
    and each layer on values that spread as its inputs do.

    `threads` is by default what a session takes, one for each core. On a farm it is 1, which every worker can time.
    """
    thread_counts = ("all" if server is None else 1) if threads is None else threads
    models = [model] if isinstance(model, str | os.PathLike) else list(model)
    words = [
        *map(path_word, models),
        *model_flags(dims, shapes, signature),
        *session_flags(max_batch),
        *flags(budget=budget, trials=trials, threads=thread_counts, cpu=cpu, db=db, lock=lock, server=server),
        *flags(search=search, seed=seed, no_model_timing=not model_timing),
    ]
    with tempfile.TemporaryDirectory(prefix="hone-") as scratch, showing(progress) as on_progress:
        words += flags(input=_samples.as_path(inputs, Path(scratch, "inputs"), _MOST_TUNING_SAMPLES))
        return from_json(TuneResult, _command.ask(["tune", *words], on_progress))


def capacity(
    model: File,
    *,
    latency: float | str | None = None,
    prices: File | None = None,
    inputs: Samples | None = None,
    dims: Dims | None = None,
    shapes: Shapes | None = None,
    signature: str | None = None,
    max_batch: int | None = None,
    cores: int | None = None,
    cpu: str | Sequence[str] | None = None,
    db: File | None = None,
    lock: File | None = None,
    server: str | None = None,
    progress: Progress = True,
) -> CapacityResult:
    """Finds the instances, threads and batch that give the most inferences a second, and what each machine costs.

    `latency` bounds the 99th percentile of a run: a number of seconds, or text such as "20ms".
    """
    bound = latency if latency is None or isinstance(latency, str) else f"{latency:.9f}s"
    words = [
        path_word(model),
        *model_flags(dims, shapes, signature),
        *session_flags(max_batch),
        *flags(latency=bound, prices=prices, cores=cores, cpu=cpu, db=db, lock=lock, server=server),
    ]
    with tempfile.TemporaryDirectory(prefix="hone-") as scratch, showing(progress) as on_progress:
        words += flags(input=_samples.as_path(inputs, Path(scratch, "inputs"), _MOST_TUNING_SAMPLES))
        return from_json(CapacityResult, _command.ask(["capacity", *words], on_progress))


def build(
    model: File,
    output_dir: File,
    *,
    name: str | None = None,
    dims: Dims | None = None,
    shapes: Shapes | None = None,
    signature: str | None = None,
    max_batch: int | None = None,
    open: str | None = None,
    platform: str | None = None,
    threads: int = 1,
    cpu: str | Sequence[str] | None = None,
    db: File | None = None,
    lock: File | None = None,
    server: str | None = None,
    strict: bool = False,
    max_extra_weights: int | str | None = None,
    weights_file: bool = False,
) -> BuildResult:
    """Writes the model as a static and a shared library, with a C header."""
    words = [
        *model_flags(dims, shapes, signature),
        *(flags(open=open, max_batch=max_batch) if open else batch_flag(max_batch)),
        *flags(output_dir=output_dir, name=name, threads=threads, cpu=cpu, db=db, lock=lock, server=server),
        *flags(platform=platform, strict=strict, max_extra_weights=max_extra_weights, weights_file=weights_file),
    ]
    return from_json(BuildResult, _command.ask(["build", path_word(model), *words]))
