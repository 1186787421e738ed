"""What the commands answer. The fields are keys of their JSON, which the manual explains."""

import dataclasses
import types
import typing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Port:
    """An input or an output. Its type and shape are None if they depend on a node that hone cannot run."""

    name: str
    type: str | None
    shape: list[int | str | None] | None
    scale: float | None = None
    zero_point: int | None = None


@dataclass(frozen=True)
class Axis:
    name: str
    sizes: str


@dataclass(frozen=True)
class ModelTask:
    key: str
    op: str
    count: int
    macs: int
    share: float
    layers: list[str]


@dataclass(frozen=True)
class NodeNote:
    name: str
    type: str
    reason: str


@dataclass(frozen=True)
class Blocker:
    type: str
    reason: str
    nodes: list[str]


@dataclass(frozen=True)
class ProviderShare:
    """What hone runs of a model inside onnxruntime."""

    parts: int
    share: float  # Of the nodes.


@dataclass(frozen=True)
class Inspection:
    builds: bool
    blockers: list[Blocker]
    format: str
    sha256: str
    axes: list[Axis]
    inputs: list[Port]
    outputs: list[Port]
    macs: int
    state_bytes: int
    tasks: list[ModelTask] = field(repr=False)
    float_nodes: list[NodeNote] = field(repr=False)
    untuned_nodes: list[NodeNote] = field(repr=False)
    unsupported_nodes: list[NodeNote] = field(repr=False)
    quantized: bool
    provider: ProviderShare | None
    cpu: str
    isa: str


@dataclass(frozen=True)
class TunedTask:
    """What follows `trials` is None if the budget ran out before the task was timed."""

    key: str
    op: str
    count: int
    macs: int
    cpu: str
    threads: int
    trials: int
    default_us: float | None = None
    best_us: float | None = None
    schedule: str | None = None
    between: str | None = None
    algorithm: str | None = None
    source: str | None = None
    measured_on: str | None = None
    peak_share: float | None = None
    spread: float | None = None  # Of the gain, as a share of it.


@dataclass(frozen=True)
class TunedModel:
    name: str
    cpu: str
    threads: int
    measured_on: str
    default_us: float
    tuned_us: float
    demoted: list[str] = field(repr=False)
    spread: float | None = None  # Of the gain, as a share of it.


@dataclass(frozen=True)
class TuneResult:
    trials: int
    seconds: float
    ended_by: str
    failures: dict[str, int]
    models: list[TunedModel]
    tasks: list[TunedTask] = field(repr=False)
    peak_macs_per_second: dict[str, float] = field(repr=False)
    job: int | None = None


@dataclass(frozen=True)
class CapacityRow:
    """How one machine should run the model. The price and the cost are None for a CPU that has no price."""

    name: str
    cpu: str
    instances: int
    threads: int
    batch: int
    inferences_per_second: float
    p99_ms: float
    median_ms: float
    cost_per_million: float | None
    price: float | None
    cores: int
    measured_cores: int
    extrapolated: bool
    measured_on: str
    build_command: str


@dataclass(frozen=True)
class TimedLoad:
    instances: int
    threads: int
    batch: int
    inferences_per_second: float
    p99_ms: float
    median_ms: float


@dataclass(frozen=True)
class LoadedCpu:
    cpu: str
    measured_on: str
    cores: int
    measurements: int
    loads: list[TimedLoad]


@dataclass(frozen=True)
class CapacityResult:
    rows: list[CapacityRow]  # The best first.
    too_slow: list[CapacityRow]
    unmeasured: list[str]
    latency_ms: float | None
    cpus: list[LoadedCpu] = field(repr=False)
    job: int | None = None


@dataclass(frozen=True)
class BuiltTask:
    """What follows `without_view` is None for a task that has its default schedule."""

    key: str
    cpu: str
    count: int
    source: str
    schedule: str
    algorithm: str
    op: str
    macs: int
    for_the_cache: str | None
    without_room: dict[str, int]
    unlike_trial: int
    without_view: int
    measured_on: str | None = None
    tuned_threads: int | None = None
    default_us: float | None = None
    best_us: float | None = None
    between: str | None = None
    stale: bool | None = None


@dataclass(frozen=True)
class ExtraWeights:
    cpu: str
    bytes: int
    wanted_bytes: int
    max_bytes: int


@dataclass(frozen=True)
class BuildResult:
    files: list[Path]
    cpus: list[str]
    workspace_bytes: int
    library_bytes: int
    weights_bytes: int  # Of the weights file, or 0 if they are in the library.
    external_data: list[str]
    tasks: list[BuiltTask] = field(repr=False)
    float_tasks: list[BuiltTask] = field(repr=False)
    extra_weights: list[ExtraWeights] = field(repr=False)
    schedule_keys: list[str] = field(repr=False)

    @property
    def library(self) -> Path:
        """The shared library, which an InferenceSession takes if it is for Linux."""
        return next(file for file in self.files if file.suffix in (".so", ".dylib", ".dll"))


@dataclass(frozen=True)
class QuantizedOutput:
    name: str
    snr_db: float | None
    cosine: float | None


@dataclass(frozen=True)
class QuantizedLayer:
    index: int
    name: str
    type: str
    quantized: bool
    snr_db: float | None
    precision: str
    reason: str
    noise_share: float | None


@dataclass(frozen=True)
class QuantizedTime:
    cpu: str
    threads: int
    float_us: float
    quantized_us: float
    estimated: bool


@dataclass(frozen=True)
class TradeOff:
    time_share: float
    chosen: bool
    snr_db: float | None
    top1_agreement: float | None
    accuracy: float | None
    score: float | None


@dataclass(frozen=True)
class QuantizeResult:
    file: Path
    bytes: int
    method: str
    samples: int
    test_samples: int
    top1_agreement: float | None
    float_accuracy: float | None
    quantized_accuracy: float | None
    outputs: list[QuantizedOutput]
    bound: str | None
    confirmed_samples: int
    score: float | None
    times: list[QuantizedTime]
    layers: list[QuantizedLayer] = field(repr=False)
    attention: list[QuantizedLayer] = field(repr=False)
    curve: list[TradeOff] = field(repr=False)
    float_nodes: list[NodeNote] = field(repr=False)


def _convert(kind: Any, value: Any) -> Any:
    if isinstance(kind, types.UnionType) and isinstance(value, dict):
        kind = typing.get_args(kind)[0]
    if typing.get_origin(kind) is list:
        return [_convert(typing.get_args(kind)[0], item) for item in value]
    if dataclasses.is_dataclass(kind):
        fields = {each.name: each.type for each in dataclasses.fields(kind)}
        known = {name: _convert(fields[name], item) for name, item in value.items() if name in fields}
        return typing.cast(Any, kind)(**known)
    return Path(value) if kind is Path else value


def from_json(kind: type[_Result], answer: Any) -> _Result:
    result: _Result = _convert(kind, answer)
    return result
