"""The other runtimes, each behind the same call. None is imported until it is loaded."""

import importlib.util
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from hone._executor import Arrays

# From inputs to outputs, both in the file's order. The next call may overwrite the outputs.
Runner = Callable[[Arrays], Arrays]
# Gets the model, the samples that it is to run on, and the number of threads.
Loader = Callable[[Path, Sequence[Arrays], int], Runner]


def onnxruntime_options(threads: int) -> Any:
    import onnxruntime

    only_fatal_errors = 4  # The others are raised.
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = only_fatal_errors
    return options


def _onnxruntime_runner(model: Path, options: Any) -> Runner:
    import onnxruntime

    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    names = [port.name for port in session.get_inputs()]
    return lambda inputs: list(session.run(None, dict(zip(names, inputs, strict=True))))


def load_onnxruntime(model: Path, _samples: Sequence[Arrays], threads: int) -> Runner:
    return _onnxruntime_runner(model, onnxruntime_options(threads))


def load_exact_onnxruntime(model: Path, samples: Sequence[Arrays], threads: int) -> Runner:
    """On x86-64 without VNNI its usual sums of 8-bit products saturate."""
    import onnxruntime
    from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidGraph
    from onnxruntime.capi.onnxruntime_pybind11_state import NotImplemented as NoKernel

    options = onnxruntime_options(threads)
    options.add_session_config_entry("session.x64quantprecision", "1")
    try:
        run = _onnxruntime_runner(model, options)
        for sample in samples:
            run(sample)
        return run
    except (Fail, InvalidGraph, NoKernel):
        # The mode makes weights unsigned. It has no kernels for those beside signed inputs, and gives some a zero point
        # of a shape that only a run refuses. Without its optimizer, onnxruntime computes such layers in float32, which
        # does not saturate either.
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        return _onnxruntime_runner(model, options)


def load_litert(model: Path, _samples: Sequence[Arrays], threads: int) -> Runner:
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(model_path=str(model), num_threads=threads)
    interpreter.allocate_tensors()
    shapes = {port["index"]: tuple(port["shape"]) for port in interpreter.get_input_details()}
    output_indices = [port["index"] for port in interpreter.get_output_details()]

    def run(inputs: Arrays) -> Arrays:
        if list(shapes.values()) != [array.shape for array in inputs]:
            for index, array in zip(shapes, inputs, strict=True):
                shapes[index] = array.shape
                interpreter.resize_tensor_input(index, array.shape)
            interpreter.allocate_tensors()
        for index, array in zip(shapes, inputs, strict=True):
            interpreter.set_tensor(index, array)
        interpreter.invoke()
        return [interpreter.get_tensor(index) for index in output_indices]

    return run


def load_openvino(model: Path, samples: Sequence[Arrays], threads: int, in_float32: bool = True) -> Runner:
    import openvino

    core = openvino.Core()
    network = core.read_model(model)
    # It is fastest with fixed sizes, so only those that differ among the samples are left open.
    shapes = {
        index: [sizes[0] if len(set(sizes)) == 1 else -1 for sizes in zip(*(a.shape for a in arrays), strict=True)]
        for index, arrays in enumerate(zip(*samples, strict=True))
    }
    network.reshape(shapes)
    # Left alone, it computes what is not int8 in bfloat16 where it can, and pins the calling thread.
    precision = {"INFERENCE_PRECISION_HINT": "f32"} if in_float32 else {}
    settings = {"INFERENCE_NUM_THREADS": threads, "ENABLE_CPU_PINNING": False, **precision}
    request = core.compile_model(network, "CPU", {"PERFORMANCE_HINT": "LATENCY", **settings}).create_infer_request()
    return lambda inputs: list(request.infer(inputs, share_inputs=True, share_outputs=True).to_tuple())


class Peer(NamedTuple):
    name: str
    package: str
    formats: tuple[str, ...]
    load: Loader  # As users run it, which is what is timed.
    load_exact: Loader | None = None  # What is checked instead, if the usual way can be wrong.

    def is_installed(self) -> bool:
        return importlib.util.find_spec(self.package.replace("-", "_")) is not None


PEERS = (
    Peer("onnxruntime", "onnxruntime", ("ONNX",), load_onnxruntime, load_exact_onnxruntime),
    Peer("LiteRT", "ai-edge-litert", ("TFLite",), load_litert),
    Peer("OpenVINO", "openvino", ("ONNX", "TFLite"), load_openvino),
)
PEERS_WITH_EXACT_SUMS = [peer.name for peer in PEERS if peer.load_exact]


def peers_for(model: Path) -> list[Peer]:
    with open(model, "rb") as file:
        file_format = "TFLite" if file.read(8)[4:] == b"TFL3" else "ONNX"
    return [peer for peer in PEERS if file_format in peer.formats]
