"""hone tunes quantized neural networks for each CPU, and runs them. docs/python.md is the manual."""

from hone._compare import Comparison, RuntimeResult, compare
from hone._errors import HoneError, InputError
from hone._jobs import build, capacity, inspect, tune
from hone._library import NodeArg
from hone._opening import ModelMetadata
from hone._options import DEFAULT_MAX_BATCH
from hone._provider import provider_library, register_provider
from hone._quantize import quantize
from hone._results import (
    Axis,
    Blocker,
    BuildResult,
    BuiltTask,
    CapacityResult,
    CapacityRow,
    ExtraWeights,
    Inspection,
    LoadedCpu,
    ModelTask,
    NodeNote,
    Port,
    ProviderShare,
    QuantizedLayer,
    QuantizedOutput,
    QuantizedTime,
    QuantizeResult,
    TimedLoad,
    TradeOff,
    TunedModel,
    TunedTask,
    TuneResult,
)
from hone._session import InferenceSession

__version__ = "0.2.0"

__all__ = [
    "DEFAULT_MAX_BATCH",
    "Axis",
    "Blocker",
    "BuildResult",
    "BuiltTask",
    "CapacityResult",
    "CapacityRow",
    "Comparison",
    "ExtraWeights",
    "HoneError",
    "InferenceSession",
    "InputError",
    "Inspection",
    "LoadedCpu",
    "ModelMetadata",
    "ModelTask",
    "NodeArg",
    "NodeNote",
    "Port",
    "ProviderShare",
    "QuantizeResult",
    "QuantizedLayer",
    "QuantizedOutput",
    "QuantizedTime",
    "RuntimeResult",
    "TimedLoad",
    "TradeOff",
    "TuneResult",
    "TunedModel",
    "TunedTask",
    "build",
    "capacity",
    "compare",
    "inspect",
    "provider_library",
    "quantize",
    "register_provider",
    "tune",
]
