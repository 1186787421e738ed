"""A library's C entry point, and hone's peers, behind one call. Each runs a model on fixed inputs."""

import ctypes
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hone import _peers as peers

Arrays = list[NDArray[Any]]
Run = Callable[[], Arrays]


def aligned_copy(array: NDArray[Any]) -> NDArray[Any]:
    """Starts on a cache line, as a runtime's own buffers do."""
    memory = np.empty(array.nbytes + 64, np.uint8)
    copy = memory[-memory.ctypes.data % 64 :][: array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def same_bytes(got: Arrays, expected: Arrays) -> bool:
    return [array.tobytes() for array in got] == [array.tobytes() for array in expected]


def output_shape(code: ctypes.CDLL, index: int, rank: int, sizes: ctypes.Array[ctypes.c_int64]) -> list[int]:
    shape = (ctypes.c_int64 * rank)()
    if code.model_output_shape(index, sizes, shape) != 0:
        raise ValueError(f"the library does not take the sizes {list(sizes)}")
    return list(shape)


def load_hone(library: Path, ports: list[dict[str, Any]], inputs: Arrays, sizes: tuple[int, ...] = ()) -> Run:
    """`ports` are the outputs, as `hone inspect --json` lists them. `sizes` are those of the open axes."""
    code = ctypes.CDLL(str(library))
    code.model_workspace_size.restype = ctypes.c_size_t
    code.model_pool_create.restype = ctypes.c_void_p
    given, shapes = (ctypes.c_int64 * len(sizes))(*sizes), [port["shape"] for port in ports]
    if sizes:
        shapes = [output_shape(code, index, len(shape), given) for index, shape in enumerate(shapes)]
    outputs = [aligned_copy(np.zeros(shape, port["type"])) for shape, port in zip(shapes, ports, strict=True)]
    pointers = [(ctypes.c_void_p * len(side))(*(array.ctypes.data for array in side)) for side in (inputs, outputs)]
    workspace = aligned_copy(np.zeros(code.model_workspace_size(), np.uint8)).ctypes.data_as(ctypes.c_void_p)
    pool = (code.model_pool_parallel_for, ctypes.c_void_p(code.model_pool_create()))
    if sizes:
        call = partial(code.model_run_sized, given, *pointers, workspace, None, *pool)
    elif hasattr(code, "model_run_stateful"):  # An earlier hone's library has no state.
        state = ctypes.create_string_buffer(code.model_state_size())
        code.model_state_reset(state)
        call = partial(code.model_run_stateful, *pointers, workspace, state, *pool)
    else:
        call = partial(code.model_run_parallel, *pointers, workspace, *pool)

    def run() -> Arrays:
        if call() != 0:
            raise RuntimeError(f"{library} cannot run here")
        return outputs

    return run


def on_fixed_inputs(load: peers.Loader, model: Path, inputs: Arrays, threads: int) -> Run:
    return partial(load(model, [inputs], threads), inputs)


def load_onnxruntime(model: Path, inputs: Arrays, threads: int) -> Run:
    return on_fixed_inputs(peers.load_onnxruntime, model, inputs, threads)


def load_openvino(model: Path, inputs: Arrays, threads: int, in_float32: bool = True) -> Run:
    return on_fixed_inputs(partial(peers.load_openvino, in_float32=in_float32), model, inputs, threads)
