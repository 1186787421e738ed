#!/usr/bin/env python3
"""Writes tiny_mobilenet.onnx: a small int8 classifier in QDQ form, with random weights. Needs numpy and onnx."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

SCALE = np.float32(6 / 255)
"""Of every activation: ReLU6's range in 255 steps."""


class Network:
    """Collects nodes. Each method takes and gives the name of a dequantized NCHW tensor."""

    def __init__(self, seed: int, prefix: str) -> None:
        self.random = np.random.RandomState(seed)
        self.prefix = prefix
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []

    def constant(self, value: NDArray[Any] | np.generic) -> str:
        name = f"{self.prefix}constant_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def node(self, op: str, inputs: list[str], **attributes: Any) -> str:
        name = f"{self.prefix}{op.lower()}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, inputs, [name], name, **attributes))
        return name

    def quantized(self, x: str, zero_point: int) -> str:
        parameters = [self.constant(SCALE), self.constant(np.uint8(zero_point))]
        return self.node("DequantizeLinear", [self.node("QuantizeLinear", [x, *parameters]), *parameters])

    def weights_and_bias(self, shape: tuple[int, ...]) -> list[str]:
        weights = self.random.randint(-127, 128, shape).astype(np.int8)
        scales = (self.random.uniform(0.9, 1.5, shape[0]) / 73 / np.sqrt(weights[0].size)).astype(np.float32)
        bias = (self.random.uniform(-0.2, 0.4, shape[0]) / (SCALE * scales)).astype(np.int32)
        return [
            self.node("DequantizeLinear", [self.constant(values), self.constant(units)], axis=0)
            for values, units in ((weights, scales), (bias, SCALE * scales))
        ]

    def conv(
        self, x: str, shape: tuple[int, int, int, int], stride: int = 1, groups: int = 1, relu: bool = True
    ) -> str:
        pads = [shape[2] // 2] * 4
        y = self.node("Conv", [x, *self.weights_and_bias(shape)], strides=[stride] * 2, pads=pads, group=groups)
        return self.quantized(self.node("Relu", [y]), 0) if relu else self.quantized(y, 128)

    def inverted_residual(self, x: str, inputs: int, outputs: int, stride: int) -> str:
        wide = 4 * inputs
        y = self.conv(x, (wide, inputs, 1, 1))
        y = self.conv(y, (wide, 1, 3, 3), stride, groups=wide)
        y = self.conv(y, (outputs, wide, 1, 1), relu=False)
        return self.quantized(self.node("Add", [x, y]), 128) if inputs == outputs and stride == 1 else y


def make_model(seed: int = 0, prefix: str = "") -> onnx.ModelProto:
    net = Network(seed, prefix)
    x = net.conv(net.quantized("image", 128), (16, 3, 3, 3), stride=2)
    for inputs, outputs, stride in (16, 24, 2), (24, 24, 1), (24, 48, 2), (48, 48, 1), (48, 48, 1):
        x = net.inverted_residual(x, inputs, outputs, stride)
    x = net.node("Flatten", [net.quantized(net.node("GlobalAveragePool", [x]), 128)])
    logits = net.quantized(net.node("Gemm", [x, *net.weights_and_bias((10, 48))], transB=1), 128)
    net.nodes.append(helper.make_node("Softmax", [logits], ["probabilities"], f"{prefix}softmax"))
    graph = helper.make_graph(
        net.nodes,
        "tiny_mobilenet",
        [helper.make_tensor_value_info("image", TensorProto.FLOAT, [1, 3, 96, 96])],
        [helper.make_tensor_value_info("probabilities", TensorProto.FLOAT, [1, 10])],
        net.constants,
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=7)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, nargs="?", default=Path(__file__).parent / "tiny_mobilenet.onnx")
    onnx.save(make_model(), parser.parse_args().output)
