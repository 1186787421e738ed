"""One int8 NHWC convolution in oneDNN 3, through its C interface."""

import ctypes
from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray
from runtimes import Arrays, Run

# From dnnl_types.h.
TYPES = {"float32": 3, "int8": 5, "uint8": 6}
CPU, IN_ORDER, ANY_FORMAT, INFERENCE, DIRECT, WEIGHTS_QUERY = 1, 1, 1, 96, 1, 131
SOURCE, DESTINATION, WEIGHTS, BIAS, SCALES = 1, 17, 33, 41, 4096
ALLOCATE = ctypes.c_void_p(-1)


class Argument(ctypes.Structure):
    _fields_ = (("kind", ctypes.c_int), ("memory", ctypes.c_void_p))


def sizes(values: Sequence[int]) -> Any:
    return (ctypes.c_int64 * 12)(*values)


class OneDnn:
    def __init__(self, library: str) -> None:
        self.code = ctypes.CDLL(library)
        self.code.dnnl_primitive_desc_query_md.restype = ctypes.c_void_p
        self.engine = self.create("engine_create", CPU, ctypes.c_size_t(0))
        self.stream = self.create("stream_create", self.engine, IN_ORDER)
        self.arrays: Arrays = []  # oneDNN holds pointers into them.

    def call(self, name: str, *arguments: Any) -> None:
        if (status := getattr(self.code, f"dnnl_{name}")(*arguments)) != 0:
            raise RuntimeError(f"dnnl_{name} gave status {status}")

    def create(self, name: str, *arguments: Any) -> ctypes.c_void_p:
        self.call(name, ctypes.byref(handle := ctypes.c_void_p()), *arguments)
        return handle

    def describe(self, array: NDArray[Any]) -> ctypes.c_void_p:
        strides = sizes([stride // array.itemsize for stride in array.strides])
        return self.create(
            "memory_desc_create_with_strides", array.ndim, sizes(array.shape), TYPES[array.dtype.name], strides
        )

    def memory(self, array: NDArray[Any]) -> ctypes.c_void_p:
        self.arrays.append(array)
        return self.create("memory_create", self.describe(array), self.engine, ctypes.c_void_p(array.ctypes.data))

    def primitive(self, description: ctypes.c_void_p, memories: dict[int, ctypes.c_void_p], results: Arrays) -> Run:
        primitive = self.create("primitive_create", description)
        arguments = (Argument * len(memories))(*(Argument(*entry) for entry in memories.items()))
        execute, stream, count = self.code.dnnl_primitive_execute, self.stream, len(memories)

        def run() -> Arrays:
            if execute(primitive, stream, count, arguments) != 0:
                raise RuntimeError("dnnl_primitive_execute failed")
            return results

        return run

    def convolution(self, x: NDArray[Any], y: NDArray[Any], values: Arrays, stride: int, groups: int) -> Run:
        """`values` are OIHW weights, multipliers, and the bias times those. Padding is half the kernel."""
        weights, multipliers, bias = values
        padding = sizes([weights.shape[2] // 2] * 2)
        weights = weights.reshape(groups, -1, *weights.shape[1:]) if groups > 1 else weights
        source, destination = x.transpose(0, 3, 1, 2), y.transpose(0, 3, 1, 2)
        attributes = self.create("primitive_attr_create")
        self.call("primitive_attr_set_scales_mask", attributes, WEIGHTS, 3 if groups > 1 else 1)
        any_layout = self.create(
            "memory_desc_create_with_tag", weights.ndim, sizes(weights.shape), TYPES["int8"], ANY_FORMAT
        )
        tensors = self.describe(source), any_layout, self.describe(bias), self.describe(destination)
        window = sizes([stride] * 2), sizes([0, 0]), padding, padding
        conv = self.create(
            "convolution_forward_primitive_desc_create", self.engine, INFERENCE, DIRECT, *tensors, *window, attributes
        )

        layout = ctypes.c_void_p(self.code.dnnl_primitive_desc_query_md(conv, WEIGHTS_QUERY, 0))
        packed = self.create("memory_create", layout, self.engine, ALLOCATE)
        reorder = self.create(
            "reorder_primitive_desc_create", self.describe(weights), self.engine, layout, self.engine, None
        )
        self.primitive(reorder, {SOURCE: self.memory(weights), DESTINATION: packed}, [])()
        given = {SOURCE: source, DESTINATION: destination, BIAS: bias, SCALES | WEIGHTS: multipliers}
        return self.primitive(
            conv, {WEIGHTS: packed} | {kind: self.memory(array) for kind, array in given.items()}, [y]
        )
