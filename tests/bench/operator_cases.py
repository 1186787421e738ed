"""Single ONNX operators at shapes that common models have. Each case makes its model and its inputs on demand."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import ModelProto, TensorProto, helper, numpy_helper


@dataclass(frozen=True)
class Drawn:
    """Random values, which are an input of the model unless they are `constant`."""

    shape: tuple[int, ...]
    dtype: str = "float32"
    constant: bool = False
    below: int = 100  # For integers.

    def draw(self, random: np.random.RandomState) -> NDArray[Any]:
        if self.dtype.startswith("float"):
            return random.uniform(0.1, 1, self.shape).astype(self.dtype)
        return random.randint(0, 2 if self.dtype == "bool" else self.below, self.shape).astype(self.dtype)


Operand = Drawn | NDArray[Any] | None


@dataclass(frozen=True)
class Case:
    kind: str
    operands: tuple[Operand, ...]
    attributes: dict[str, Any] = field(default_factory=dict)
    outputs: int = 1

    def __str__(self) -> str:
        drawn = [operand for operand in self.operands if isinstance(operand, Drawn)]
        shapes = ", ".join("x".join(map(str, each.shape)) + (" (constant)" * each.constant) for each in drawn[:2])
        settings = [f"{name}={value}" for name, value in self.attributes.items() if name != "pads"]
        return " ".join([self.kind, drawn[0].dtype, shapes, *settings])

    def make(self) -> tuple[ModelProto, list[NDArray[Any]]]:
        random = np.random.RandomState(0)
        names, inputs, constants = [], {}, []
        for index, operand in enumerate(self.operands):
            names.append("" if operand is None else f"in{index}")
            if isinstance(operand, Drawn) and not operand.constant:
                inputs[names[-1]] = operand.draw(random)
            elif operand is not None:
                values = operand.draw(random) if isinstance(operand, Drawn) else operand
                constants.append(numpy_helper.from_array(values, names[-1]))
        outputs = [f"out{index}" for index in range(self.outputs)]
        ports = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
            for name, array in inputs.items()
        ]
        node = helper.make_node(self.kind, names, outputs, **self.attributes)
        graph = helper.make_graph(
            [node], "case", ports, list(map(helper.make_empty_tensor_value_info, outputs)), constants
        )
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10), list(
            inputs.values()
        )


def x(*shape: int, dtype: str = "float32") -> Drawn:
    return Drawn(shape, dtype)


def w(*shape: int, dtype: str = "float32") -> Drawn:
    return Drawn(shape, dtype, constant=True)


def ints(*values: int) -> NDArray[Any]:
    return np.array(values, np.int64)


def case(kind: str, *operands: Operand, outputs: int = 1, **attributes: Any) -> Case:
    return Case(kind, operands, attributes, outputs)


def window(size: int, stride: int = 1) -> dict[str, Any]:
    return {"kernel_shape": [size] * 2, "strides": [stride] * 2, "pads": [(size - 1) // 2] * 4}


IMAGE, TOKENS, SCORES = (1, 64, 56, 56), (1, 128, 768), (1, 12, 128, 128)


def pools() -> Iterator[Case]:
    for shape in (1, 1, 512, 512), (1, 3, 224, 224), (1, 8, 128, 128), IMAGE, (1, 256, 20, 20):
        for size, stride in (2, 2), (3, 2), (3, 1), (9, 1):
            yield case("MaxPool", x(*shape), **window(size, stride))
        yield case("MaxPool", x(*shape, dtype="uint8"), **window(3, 2))
        yield case("AveragePool", x(*shape), **window(2, 2))
        yield case("AveragePool", x(*shape), **window(3))
        yield case("GlobalAveragePool", x(*shape))
    yield case("GlobalMaxPool", x(*IMAGE))
    yield case("MaxPool", x(1, 32, 16000), kernel_shape=[3], strides=[3])


def convolutions() -> Iterator[Case]:
    for filters in x, w:
        yield case("Conv", x(1, 64, 28, 28), filters(64, 64, 3, 3), **window(3))
        yield case("Conv", x(1, 128, 32, 32), filters(128, 128, 1, 1), **window(1))
        yield case("Conv", x(1, 3, 128, 128), filters(16, 3, 3, 3), **window(3, 2))
        yield case("Conv", x(1, 1, 128, 128), filters(1, 1, 5, 5), **window(5))
        yield case("Conv", x(1, 256, 29, 29), filters(256, 1, 5, 5), group=256)  # A tracker's correlation.
        yield case("Conv", x(1, 80, 500), filters(128, 80, 3), pads=[1, 1])
        yield case("ConvTranspose", x(1, 64, 28, 28), filters(64, 32, 2, 2), strides=[2, 2])
        yield case("ConvInteger", x(1, 64, 28, 28, dtype="uint8"), filters(64, 64, 3, 3, dtype="uint8"), **window(3))


def products() -> Iterator[Case]:
    for right in x, w:
        yield case("MatMul", x(128, 768), right(768, 768))
        yield case("MatMul", x(1, 768), right(768, 768))
        yield case("MatMul", x(12, 128, 64), right(12, 64, 128))
        yield case("Gemm", x(8, 512), right(1000, 512), w(1000), transB=1)
        yield case("MatMul", x(512, 384, dtype="float16"), right(384, 384, dtype="float16"))
        yield case("MatMulInteger", x(128, 768, dtype="uint8"), right(768, 768, dtype="int8"))
    yield case("Einsum", x(12, 128, 64), x(12, 128, 64), equation="hqd,hkd->hqk")
    yield case("LSTM", x(50, 1, 128), w(1, 512, 128), w(1, 512, 128), hidden_size=128)
    yield case("GRU", x(50, 1, 128), w(1, 384, 128), w(1, 384, 128), hidden_size=128)


def normalizations() -> Iterator[Case]:
    for shape in IMAGE, (1, 32, 256, 256), (1, 16, 512, 512), (1, 512, 300):
        yield case("InstanceNormalization", x(*shape), w(shape[1]), w(shape[1]))
    yield case("GroupNormalization", x(1, 128, 64, 64), w(128), w(128), num_groups=32)
    yield case("BatchNormalization", x(*IMAGE), *[w(64)] * 4)
    for dtype in "float32", "float16":
        yield case("LayerNormalization", x(*TOKENS, dtype=dtype), w(768, dtype=dtype), w(768, dtype=dtype))
        yield case("Softmax", x(*SCORES, dtype=dtype))
    yield case("Softmax", x(1, 21, 128, 128), axis=1)
    yield case("Softmax", x(8400, 4))
    yield case("LogSoftmax", x(1, 32000))


def elementwise() -> Iterator[Case]:
    for kind in [
        "Relu",
        "LeakyRelu",
        "Sigmoid",
        "Tanh",
        "Erf",
        "Gelu",
        "HardSwish",
        "Softplus",
        "Exp",
        "Log",
        "Sqrt",
        "Sin",
    ]:
        yield case(kind, x(*TOKENS))
    for kind in "Add", "Mul", "Div", "Pow", "Max", "Less":
        yield case(kind, x(*IMAGE), x(*IMAGE))
    yield case("Add", x(*TOKENS, dtype="float16"), x(*TOKENS, dtype="float16"))
    yield case("Mul", x(*IMAGE), x(1, 64, 1, 1))
    yield case("Sub", x(1, 224, 224, 3), w(3))
    yield case("PRelu", x(*IMAGE), w(64, 1, 1))
    yield case("Pow", x(*TOKENS), np.array(2, np.float32))
    yield case("Where", x(1, 1, 128, 128, dtype="bool"), x(*SCORES), np.array(0, np.float32))
    for source, target in ("float32", "FLOAT16"), ("float16", "FLOAT"), ("uint8", "FLOAT"), ("float32", "INT64"):
        yield case("Cast", x(*TOKENS, dtype=source), to=getattr(TensorProto, target))
    scale, zero_point = np.array(0.01, np.float32), np.array(3, np.uint8)
    yield case("QuantizeLinear", x(*IMAGE), scale, zero_point)
    yield case("DequantizeLinear", x(*IMAGE, dtype="uint8"), scale, zero_point)
    yield case("DynamicQuantizeLinear", x(*TOKENS), outputs=3)


def reductions() -> Iterator[Case]:
    for kind in "ReduceSum", "ReduceMax", "ReduceL2":
        for shape, axes in (TOKENS, [2]), (TOKENS, [1]), (IMAGE, [1]), (IMAGE, [0, 1, 2, 3]), ((8400, 4), [1]):
            yield case(kind, x(*shape), ints(*axes))
    yield case("ArgMax", x(1, 21, 128, 128), axis=1)
    yield case("ArgMax", x(16, 32000), axis=1)
    yield case("ArgMax", x(8400, 80), axis=1)
    yield case("TopK", x(1, 8400), ints(300), outputs=2)
    yield case("TopK", x(16, 32000), ints(5), outputs=2)
    yield case("CumSum", x(128, 768), np.array(1, np.int64))


def moves() -> Iterator[Case]:
    for shape, order in (IMAGE, [0, 2, 3, 1]), ((1, 224, 224, 3), [0, 3, 1, 2]), ((1, 128, 12, 64), [0, 2, 1, 3]):
        yield case("Transpose", x(*shape), perm=order)
    yield case("Concat", x(*IMAGE), x(*IMAGE), axis=1)
    yield case("Concat", x(8400, 2), x(8400, 2), axis=1)
    yield case("Split", x(1, 128, 2304), axis=2, num_outputs=3, outputs=3)
    yield case("Slice", x(1, 3, 640, 640), ints(0, 0), ints(640, 640), ints(2, 3), ints(2, 2))
    for mode in "constant", "reflect":
        yield case("Pad", x(*IMAGE), ints(0, 0, 1, 1, 0, 0, 1, 1), mode=mode)
    yield case("Gather", w(30000, 384), Drawn((1, 128), "int64", below=30000))
    yield case("GatherElements", x(128, 768), Drawn((128, 768), "int64"), axis=1)
    yield case("Expand", x(1, 1, 128, 128), ints(*SCORES))
    yield case("Tile", x(1, 128, 64), ints(1, 1, 4))
    yield case("DepthToSpace", x(1, 12, 128, 128), blocksize=2, mode="CRD")
    yield case("SpaceToDepth", x(1, 3, 224, 224), blocksize=2)
    for shape in (1, 3, 224, 224), (1, 128, 20, 20):
        for mode in "nearest", "linear":
            yield case("Resize", x(*shape), None, np.array([1, 1, 2, 2], np.float32), mode=mode)
    yield case("GridSample", x(1, 32, 64, 64), x(1, 64, 64, 2))


CASES = [
    each
    for group in (pools, convolutions, products, normalizations, elementwise, reductions, moves)
    for each in group()
]
