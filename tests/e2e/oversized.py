"""A model just beyond each limit: what writes it to a path, and the limit as the refusal gives it."""

import flatbuffers
import numpy as np
import onnx
from ai_edge_litert import schema_py_generated as schema
from models import Onnx, values

NODES = 1_000_001


def large_file(path):
    with open(path, "wb") as file:
        file.truncate(1 << 31)


def many_onnx_nodes(count):
    def write(path):
        model = Onnx()
        model.op("Relu", model.input(values(np.float32, 4)))
        # Messages that follow each other are merged, and their lists joined.
        more = onnx.ModelProto(graph=onnx.GraphProto(node=[onnx.NodeProto(op_type="Relu")] * 1000))
        path.write_bytes(model.bytes() + more.SerializeToString() * (count // 1000))

    return write


def many_tflite_nodes(path):
    """One operator, listed many times."""
    builder = flatbuffers.Builder()
    operator = schema.OperatorT().Pack(builder)
    schema.SubGraphStartOperatorsVector(builder, NODES)
    for _ in range(NODES):
        builder.PrependUOffsetTRelative(operator)
    operators = builder.EndVector()
    schema.SubGraphStart(builder)
    schema.SubGraphAddOperators(builder, operators)
    graph = schema.SubGraphEnd(builder)
    schema.ModelStartSubgraphsVector(builder, 1)
    builder.PrependUOffsetTRelative(graph)
    graphs = builder.EndVector()
    schema.ModelStart(builder)
    schema.ModelAddSubgraphs(builder, graphs)
    builder.Finish(schema.ModelEnd(builder), file_identifier=b"TFL3")
    path.write_bytes(builder.Output())


def expanded_to(shape):
    def write(path):
        model = Onnx()
        model.op("Expand", model.input(values(np.uint8, 1)), np.array(shape))
        path.write_bytes(model.bytes())

    return write


def deep_layer(path):
    model = Onnx()
    depth = (1 << 24) + 1
    model.op("MatMulInteger", model.input(np.zeros((1, depth), np.uint8)), np.ones((depth, 1), np.int8))
    path.write_bytes(model.bytes())


OVERSIZED = {
    "file size": (large_file, "2147483647 bytes"),
    "nodes, ONNX": (many_onnx_nodes(NODES), "1000000 nodes"),
    "30 million nodes, ONNX": (many_onnx_nodes(30 * NODES), "1000000 nodes"),
    "nodes, TFLite": (many_tflite_nodes, "1000000 nodes"),
    "rank": (expanded_to([1] * 13), "12"),
    "tensor size": (expanded_to([1 << 16, 1 << 15]), "2 GiB"),
    "accumulator depth": (deep_layer, "16777216"),
}
