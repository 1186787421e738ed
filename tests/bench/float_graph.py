"""Float networks with random weights, written as ONNX or as TFLite."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import flatbuffers  # type: ignore[import-untyped]
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from numpy.typing import NDArray
from onnx import NodeProto, TensorProto, helper, numpy_helper

Floats = NDArray[np.float32]


@dataclass(frozen=True)
class Tensor:
    """An image's shape is NHWC here, whatever the file's layout."""

    index: int
    shape: tuple[int, ...]


@dataclass(frozen=True)
class Window:
    kernel: tuple[int, int]
    stride: int = 1
    same: bool = True

    def output_shape(self, x: Tensor, channels: int) -> tuple[int, ...]:
        sizes = [size if self.same else size - k + 1 for size, k in zip(x.shape[1:3], self.kernel, strict=True)]
        return (x.shape[0], *(-(-size // self.stride) for size in sizes), channels)


class Graph(ABC):
    """Activations are "", "relu", "relu6", "hard_swish", "hard_sigmoid" and "gelu", and for ONNX "silu"."""

    def __init__(self) -> None:
        self.random = np.random.RandomState(0)

    def parameters(self, shape: tuple[int, ...], activation: str) -> tuple[Floats, Floats]:
        """Scaled so that values neither die out nor blow up with depth."""
        gain = np.sqrt((2.0 if activation else 0.5) / np.prod(shape[1:]))
        weights = self.random.standard_normal(shape) * gain
        return weights.astype(np.float32), self.random.uniform(0, 0.3, shape[0]).astype(np.float32)

    def transposed_parameters(self, x: Tensor, channels: int, size: int) -> tuple[Floats, Floats]:
        """The weights are OHWI, and scaled for an output that sees only one of the kernel's taps."""
        weights, bias = self.parameters((channels * size * size, x.shape[3]), "")
        return weights.reshape(channels, size, size, -1), bias[:channels]

    @abstractmethod
    def input(self, *shape: int) -> Tensor: ...
    @abstractmethod
    def conv(self, x: Tensor, channels: int, window: Window, activation: str, depthwise: bool = False) -> Tensor: ...
    @abstractmethod
    def transposed_conv(self, x: Tensor, channels: int, size: int) -> Tensor:
        """`size` is both the kernel's side and the stride."""

    @abstractmethod
    def dense(self, x: Tensor, channels: int, activation: str = "") -> Tensor: ...
    @abstractmethod
    def pool(self, x: Tensor, window: Window, average: bool = False) -> Tensor: ...
    @abstractmethod
    def global_average(self, x: Tensor) -> Tensor: ...
    @abstractmethod
    def add(self, x: Tensor, y: Tensor, activation: str = "") -> Tensor: ...
    @abstractmethod
    def multiply(self, x: Tensor, y: Tensor) -> Tensor: ...
    @abstractmethod
    def concat(self, parts: list[Tensor]) -> Tensor:
        """Along the last axis."""

    @abstractmethod
    def flatten(self, x: Tensor) -> Tensor: ...
    @abstractmethod
    def serialize(self, outputs: list[Tensor]) -> bytes: ...


def joined_shape(parts: list[Tensor]) -> tuple[int, ...]:
    return (*parts[0].shape[:-1], sum(part.shape[-1] for part in parts))


def enlarged_shape(x: Tensor, channels: int, factor: int) -> tuple[int, ...]:
    return (x.shape[0], x.shape[1] * factor, x.shape[2] * factor, channels)


def channels_first(shape: tuple[int, ...]) -> tuple[int, ...]:
    return (shape[0], shape[3], shape[1], shape[2]) if len(shape) == 4 else shape


class OnnxGraph(Graph):
    def __init__(self) -> None:
        super().__init__()
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self.input_shape: tuple[int, ...] = ()

    def node(self, op: str, inputs: list[Tensor | NDArray[Any]], shape: tuple[int, ...], **attributes: Any) -> Tensor:
        names = []
        for value in inputs:
            names.append(f"t{value.index}" if isinstance(value, Tensor) else f"c{len(self.constants)}")
            if not isinstance(value, Tensor):
                self.constants.append(numpy_helper.from_array(value, names[-1]))
        index = len(self.nodes) + 1
        self.nodes.append(helper.make_node(op, names, [f"t{index}"], f"{op}_{index}", **attributes))
        return Tensor(index, shape)

    def activate(self, x: Tensor, activation: str) -> Tensor:
        if activation == "relu6":
            return self.node("Clip", [x, np.array(0, np.float32), np.array(6, np.float32)], x.shape)
        if activation == "silu":
            return self.multiply(x, self.node("Sigmoid", [x], x.shape))
        if activation == "hard_sigmoid":
            return self.node("HardSigmoid", [x], x.shape, alpha=1 / 6)
        return self.node(activation.title().replace("_", ""), [x], x.shape) if activation else x

    @staticmethod
    def sliding(window: Window) -> dict[str, Any]:
        pads = [k // 2 if window.same else 0 for k in window.kernel] * 2
        return {"kernel_shape": window.kernel, "strides": [window.stride] * 2, "pads": pads}

    def input(self, *shape: int) -> Tensor:
        self.input_shape = channels_first(shape)
        return Tensor(0, shape)

    def conv(self, x: Tensor, channels: int, window: Window, activation: str, depthwise: bool = False) -> Tensor:
        values = self.parameters((channels, 1 if depthwise else x.shape[3], *window.kernel), activation)
        attributes = {"group": channels if depthwise else 1, **self.sliding(window)}
        return self.activate(
            self.node("Conv", [x, *values], window.output_shape(x, channels), **attributes), activation
        )

    def transposed_conv(self, x: Tensor, channels: int, size: int) -> Tensor:
        weights, bias = self.transposed_parameters(x, channels, size)
        shape, attributes = enlarged_shape(x, channels, size), self.sliding(Window((size, size), size, same=False))
        return self.node("ConvTranspose", [x, weights.transpose(3, 0, 1, 2), bias], shape, **attributes)

    def dense(self, x: Tensor, channels: int, activation: str = "") -> Tensor:
        values = self.parameters((channels, x.shape[1]), activation)
        return self.activate(self.node("Gemm", [x, *values], (x.shape[0], channels), transB=1), activation)

    def pool(self, x: Tensor, window: Window, average: bool = False) -> Tensor:
        shape = window.output_shape(x, x.shape[3])
        return self.node("AveragePool" if average else "MaxPool", [x], shape, **self.sliding(window))

    def global_average(self, x: Tensor) -> Tensor:
        return self.node("GlobalAveragePool", [x], (x.shape[0], 1, 1, x.shape[3]))

    def add(self, x: Tensor, y: Tensor, activation: str = "") -> Tensor:
        return self.activate(self.node("Add", [x, y], x.shape), activation)

    def multiply(self, x: Tensor, y: Tensor) -> Tensor:
        return self.node("Mul", [x, y], x.shape)

    def concat(self, parts: list[Tensor]) -> Tensor:
        return self.node("Concat", list(parts), joined_shape(parts), axis=1)

    def flatten(self, x: Tensor) -> Tensor:
        channels_last = self.node("Transpose", [x], x.shape, perm=[0, 2, 3, 1]) if x.shape[1:3] != (1, 1) else x
        return self.node("Flatten", [channels_last], (x.shape[0], int(np.prod(x.shape[1:]))))

    def serialize(self, outputs: list[Tensor]) -> bytes:
        inputs = [helper.make_tensor_value_info("t0", TensorProto.FLOAT, self.input_shape)]
        results = [
            helper.make_tensor_value_info(f"t{y.index}", TensorProto.FLOAT, channels_first(y.shape)) for y in outputs
        ]
        graph = helper.make_graph(self.nodes, "bench", inputs, results, self.constants)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9)
        return bytes(model.SerializeToString())


def pack_tflite(model: Any) -> bytes:
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())


class TfliteGraph(Graph):
    def __init__(self) -> None:
        super().__init__()
        self.graph = schema.SubGraphT(tensors=[], inputs=[], outputs=[], operators=[], name="main")
        self.model = schema.ModelT(version=3, operatorCodes=[], subgraphs=[self.graph], buffers=[schema.BufferT()])

    def tensor(self, shape: tuple[int, ...], values: NDArray[Any] | None = None) -> Tensor:
        index = len(self.graph.tensors)
        is_int = values is not None and values.dtype == np.int32
        self.model.buffers.append(
            schema.BufferT(data=None if values is None else np.frombuffer(values.tobytes(), np.uint8))
        )
        kind = schema.TensorType.INT32 if is_int else schema.TensorType.FLOAT32
        self.graph.tensors.append(schema.TensorT(shape=list(shape), type=kind, buffer=index + 1, name=f"t{index}"))
        return Tensor(index, shape)

    def node(self, op: str, inputs: list[Tensor | NDArray[Any]], shape: tuple[int, ...], options: Any = None) -> Tensor:
        indices = [(value if isinstance(value, Tensor) else self.tensor(value.shape, value)).index for value in inputs]
        code = getattr(schema.BuiltinOperator, op)
        self.model.operatorCodes.append(schema.OperatorCodeT(builtinCode=code, deprecatedBuiltinCode=min(code, 127)))
        result = self.tensor(shape)
        operator = schema.OperatorT(opcodeIndex=len(self.graph.operators), inputs=indices, outputs=[result.index])
        if options is not None:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, type(options).__name__[:-1])
            operator.builtinOptions = options
        self.graph.operators.append(operator)
        return result

    def activated(self, op: str, inputs: list[Any], shape: tuple[int, ...], options: Any, activation: str) -> Tensor:
        options.fusedActivationFunction = {"relu": 1, "relu6": 3}.get(activation, 0)
        y = self.node(op, inputs, shape, options)
        if activation == "hard_sigmoid":  # As Keras writes it.
            y = self.activated("ADD", [y, np.array([3], np.float32)], shape, schema.AddOptionsT(), "relu6")
            return self.node("MUL", [y, np.array([1 / 6], np.float32)], shape, schema.MulOptionsT())
        return self.node(activation.upper(), [y], shape) if activation in ("hard_swish", "gelu") else y

    @staticmethod
    def sliding(window: Window) -> dict[str, int]:
        return {"padding": int(not window.same), "strideH": window.stride, "strideW": window.stride}

    def input(self, *shape: int) -> Tensor:
        self.graph.inputs = [(x := self.tensor(shape)).index]
        return x

    def conv(self, x: Tensor, channels: int, window: Window, activation: str, depthwise: bool = False) -> Tensor:
        weights, bias = self.parameters((channels, *window.kernel, 1 if depthwise else x.shape[3]), activation)
        shape = window.output_shape(x, channels)
        if not depthwise:
            options = schema.Conv2DOptionsT(**self.sliding(window))
            return self.activated("CONV_2D", [x, weights, bias], shape, options, activation)
        options = schema.DepthwiseConv2DOptionsT(depthMultiplier=1, **self.sliding(window))
        return self.activated("DEPTHWISE_CONV_2D", [x, weights.transpose(3, 1, 2, 0), bias], shape, options, activation)

    def transposed_conv(self, x: Tensor, channels: int, size: int) -> Tensor:
        weights, bias = self.transposed_parameters(x, channels, size)
        shape = enlarged_shape(x, channels, size)
        options = schema.TransposeConvOptionsT(**self.sliding(Window((size, size), size, same=False)))
        return self.node("TRANSPOSE_CONV", [np.array(shape, np.int32), weights, x, bias], shape, options)

    def dense(self, x: Tensor, channels: int, activation: str = "") -> Tensor:
        inputs = [x, *self.parameters((channels, x.shape[1]), activation)]
        return self.activated(
            "FULLY_CONNECTED", inputs, (x.shape[0], channels), schema.FullyConnectedOptionsT(), activation
        )

    def pool(self, x: Tensor, window: Window, average: bool = False) -> Tensor:
        options = schema.Pool2DOptionsT(
            filterHeight=window.kernel[0], filterWidth=window.kernel[1], **self.sliding(window)
        )
        return self.node(
            "AVERAGE_POOL_2D" if average else "MAX_POOL_2D", [x], window.output_shape(x, x.shape[3]), options
        )

    def global_average(self, x: Tensor) -> Tensor:
        shape = (x.shape[0], 1, 1, x.shape[3])
        return self.node("MEAN", [x, np.array([1, 2], np.int32)], shape, schema.ReducerOptionsT(keepDims=True))

    def add(self, x: Tensor, y: Tensor, activation: str = "") -> Tensor:
        return self.activated("ADD", [x, y], x.shape, schema.AddOptionsT(), activation)

    def multiply(self, x: Tensor, y: Tensor) -> Tensor:
        return self.node("MUL", [x, y], x.shape, schema.MulOptionsT())

    def concat(self, parts: list[Tensor]) -> Tensor:
        options = schema.ConcatenationOptionsT(axis=len(parts[0].shape) - 1)
        return self.node("CONCATENATION", list(parts), joined_shape(parts), options)

    def flatten(self, x: Tensor) -> Tensor:
        shape = (x.shape[0], int(np.prod(x.shape[1:])))
        return self.node("RESHAPE", [x, np.array(shape, np.int32)], shape)

    def serialize(self, outputs: list[Tensor]) -> bytes:
        self.graph.outputs = [y.index for y in outputs]
        ports = [
            [schema.TensorMapT(name=f"t{i}", tensorIndex=i) for i in side]
            for side in (self.graph.inputs, self.graph.outputs)
        ]
        self.model.signatureDefs = [schema.SignatureDefT(inputs=ports[0], outputs=ports[1], signatureKey="main")]
        return pack_tflite(self.model)
