"""Answers "should I switch?": the same inputs through hone and through the runtimes that are installed."""

import importlib.util
import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from hone import _command
from hone._agreement import distance
from hone._errors import HoneError, InputError, UnsupportedError
from hone._executor import Arrays
from hone._hosted import Hosted, is_onnx
from hone._opening import Recipe
from hone._options import Dims, File, Shapes, flags, session_flags
from hone._peers import PEERS_WITH_EXACT_SUMS, Loader, Peer, Runner, onnxruntime_options, peers_for
from hone._progress import Progress, showing
from hone._session import Feed, InferenceSession
from hone._timing import time_in_alternation

# Runtimes round a quantized value differently now and then, and each such step grows in the layers after it.
QUANTIZED_TOLERANCE = 0.15
FLOAT_TOLERANCE = 0.02
CLASSES_TOLERANCE = 0.02
DEFAULT_ROUNDS = 9
_ISAS_WITHOUT_VNNI = ("sse2", "avx2", "avx512bw")
_SATURATION_NOTE = "On x86-64 without VNNI, other runtimes' sums of 8-bit products can saturate. hone's are exact."
_PROVIDER_NOTE = (
    "hone cannot run all nodes, so it ran as onnxruntime's provider: call hone.register_provider(), and name "
    '"HoneExecutionProvider". `hone inspect` lists the nodes.'
)


@dataclass(frozen=True)
class RuntimeResult:
    """Another runtime beside hone. If it failed on the model, it has only an `error`."""

    name: str
    error: str | None = None
    milliseconds: float | None = None  # For one sample.
    speedup: float | None = None  # Its time over hone's: the median of `speedups`, which has one for each round.
    speedups: list[float] = field(default_factory=list, repr=False)
    # Of the worst output and item of a batch: the root mean square of the distances from hone's values, over the
    # standard deviation of this runtime's. For classes and other wide integers, the share that is not equal.
    difference: float | None = None
    max_difference: float | None = None  # The largest distance of any value.
    agrees: bool | None = None
    other_classes: int | None = None  # How often each is sure of another class than the other. Once is too often.


@dataclass(frozen=True)
class Comparison:
    cpu: str
    isa: str
    threads: int
    samples: int
    tolerance: float
    milliseconds: float  # hone's, for one sample.
    runtimes: list[RuntimeResult]
    through_provider: bool = False  # hone cannot run the whole model, so it ran inside onnxruntime.

    @property
    def agrees(self) -> bool:
        """Whether some other runtime ran the model, and all that did agree."""
        verdicts = [runtime.agrees for runtime in self.runtimes if runtime.error is None]
        return bool(verdicts) and all(verdicts)

    def __str__(self) -> str:
        rows = [
            ("Runtime", "ms", "hone's speed-up", "Difference", "Largest", ""),
            ("hone in onnxruntime" if self.through_provider else "hone", f"{self.milliseconds:.3f}", "", "", "", ""),
            *(_row(runtime) for runtime in self.runtimes),
        ]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip() for row in rows]
        inexact = [runtime for runtime in self.runtimes if runtime.name not in PEERS_WITH_EXACT_SUMS]
        if self.isa in _ISAS_WITHOUT_VNNI and any(runtime.agrees is False for runtime in inexact):
            lines.append(_SATURATION_NOTE)
        if self.through_provider:
            lines.append(_PROVIDER_NOTE)
        return "\n".join([f"CPU: {self.cpu}. Threads: {self.threads}. Samples: {self.samples}.", *lines])


def _row(runtime: RuntimeResult) -> tuple[str, ...]:
    if runtime.error is not None:
        return runtime.name, "", "", "", "", f"failed: {runtime.error}"
    return (
        runtime.name,
        f"{runtime.milliseconds:.3f}",
        f"{runtime.speedup:.2f}x ({min(runtime.speedups):.2f}-{max(runtime.speedups):.2f})",
        f"{runtime.difference:.2%}",
        f"{runtime.max_difference:.3g}",
        "agrees" if runtime.agrees else "differs: sure of another class" if runtime.other_classes else "differs",
    )


def _check(
    name: str, run: Runner, samples: list[Arrays], expected: list[Arrays], tolerance: float, for_classes: float
) -> RuntimeResult:
    distances = [
        distance(ours, np.asarray(theirs), batch=len(sample[0]) if sample and sample[0].ndim else 1)
        for sample, outputs in zip(samples, expected, strict=True)
        for ours, theirs in zip(outputs, run(sample), strict=True)
    ]
    is_close = all(each.difference <= (for_classes if each.of_classes else tolerance) for each in distances)
    other_classes = sum(each.other_classes for each in distances)
    return RuntimeResult(
        name,
        difference=max(each.difference for each in distances),
        max_difference=max(each.largest for each in distances),
        agrees=is_close and other_classes == 0,
        other_classes=other_classes,
    )


def _choose_peers(model: Path, runtimes: Sequence[str] | Mapping[str, Loader] | None) -> list[Peer]:
    if isinstance(runtimes, Mapping):
        return [Peer(name, package="", formats=(), load=load) for name, load in runtimes.items()]
    peers = {peer.name.lower(): peer for peer in peers_for(model)}
    for name in runtimes or ():
        if name.lower() not in peers:
            raise HoneError(f"'{name}' is no runtime for this model; there are {', '.join(peers)}")
        if not peers[name.lower()].is_installed():
            raise HoneError(f"{name} is not installed; pip install {peers[name.lower()].package}")
    chosen = [peers[name.lower()] for name in runtimes] if runtimes else [p for p in peers.values() if p.is_installed()]
    if not chosen:
        packages = " or ".join(peer.package for peer in peers.values())
        raise HoneError(f"there is nothing to compare with; pip install {packages}")
    return chosen


def _inspect(recipe: Recipe) -> Any:
    words = [*recipe.sizes, *session_flags(recipe.max_batch), *flags(cpu=recipe.cpu)]
    return _command.ask(["inspect", str(recipe.model), *words], quiet=True)


def open_to_compare(model: File, threads: int, **options: Any) -> InferenceSession:
    """Inside onnxruntime, if hone cannot run the model alone."""
    try:
        return InferenceSession(model, threads=threads, **options)
    except UnsupportedError:
        if not is_onnx(Path(model)) or importlib.util.find_spec("onnxruntime") is None:
            raise
    return InferenceSession(model, onnxruntime_options(threads), threads=threads, **options)


def _as_samples(inputs: Feed | Sequence[Feed], session: InferenceSession) -> list[Arrays]:
    are_several = isinstance(inputs, list | tuple) and all(isinstance(each, Mapping | list | tuple) for each in inputs)
    feeds: Any = inputs if are_several else [[inputs] if isinstance(inputs, np.ndarray) else inputs]
    if not feeds:
        raise InputError("there are no inputs to compare on")
    return [session._executor.convert(session._in_order(feed)) for feed in feeds]


def _run_all(run: Runner, samples: list[Arrays]) -> None:
    for sample in samples:
        run(sample)


def compare_session(
    session: InferenceSession,
    model: Path,
    inputs: Feed | Sequence[Feed],
    runtimes: Sequence[str] | Mapping[str, Loader] | None,
    tolerance: float | None,
    rounds: int,
    progress: Progress,
) -> Comparison:
    for_classes = CLASSES_TOLERANCE if tolerance is None else tolerance
    is_hosted = isinstance(session._executor, Hosted)
    facts = _inspect(session._recipe) if is_hosted or tolerance is None else {}
    if tolerance is None:
        tolerance = QUANTIZED_TOLERANCE if facts["quantized"] else FLOAT_TOLERANCE
    if rounds < 1 or not tolerance >= 0:
        raise HoneError("there must be at least one round, and the tolerance cannot be negative")
    chosen = _choose_peers(model, runtimes)
    samples = _as_samples(inputs, session)
    threads = session._recipe.threads or 1
    expected = [session.run(None, sample) for sample in samples]

    ours = ""  # No runtime has this name.
    passes: dict[str, Callable[[], object]] = {ours: partial(_run_all, partial(session.run, None), samples)}
    results = {}
    for peer in chosen:
        name = peer.name
        try:
            run = peer.load(model, samples, threads)
            run_exactly = peer.load_exact(model, samples, threads) if peer.load_exact else run
            results[name] = _check(name, run_exactly, samples, expected, tolerance, for_classes)
            passes[name] = partial(_run_all, run, samples)
        except Exception as error:  # Each runtime has exceptions of its own.
            results[name] = RuntimeResult(name, error=" ".join(str(error).split())[-200:] or type(error).__name__)

    with showing(progress) as show:
        times = time_in_alternation(passes, rounds, lambda done: show(done / rounds, "timing") if show else None)
    milliseconds = {name: statistics.median(each) / len(samples) for name, each in times.items()}
    for name in results.keys() & times.keys():
        speedups = [theirs / own for theirs, own in zip(times[name], times[ours], strict=True)]
        speedup = statistics.median(speedups)
        results[name] = replace(results[name], milliseconds=milliseconds[name], speedup=speedup, speedups=speedups)
    peers = list(results.values())
    cpu, isa = (facts["cpu"], facts["isa"]) if is_hosted else (session.cpu, session.isa)
    return Comparison(cpu, isa, threads, len(samples), tolerance, milliseconds[ours], peers, is_hosted)


def compare(
    model: File,
    inputs: Feed | Sequence[Feed],
    *,
    runtimes: Sequence[str] | Mapping[str, Loader] | None = None,
    tolerance: float | None = None,
    rounds: int = DEFAULT_ROUNDS,
    dims: Dims | None = None,
    shapes: Shapes | None = None,
    max_batch: int | None = None,
    threads: int = 1,
    cpu: str | None = None,
    lock: File | None = None,
    db: File | None = None,
    progress: Progress = True,
) -> Comparison:
    """Checks and times the model in hone and in onnxruntime, LiteRT and OpenVINO, or in those of `runtimes`.

    `inputs` is what `InferenceSession.run` takes, or a list of such. Print the result for a table.
    """
    session = open_to_compare(model, threads, dims=dims, shapes=shapes, max_batch=max_batch, cpu=cpu, lock=lock, db=db)
    return compare_session(session, Path(model), inputs, runtimes, tolerance, rounds, progress)
