"""What the importers do not read makes a node unsupported. Wrappers and sparse storage are opened."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from models import Onnx, Tflite, onnxruntime_answer, values
from onnx import AttributeProto, helper, numpy_helper

F32, I8, U8, I32 = np.float32, np.int8, np.uint8, np.int32
X = values(F32, 1, 4, 6, 6)


def reasons(hone, model):
    facts = hone.json("inspect", hone.save(model))
    assert facts["builds"] == (not facts["blockers"])
    return [blocker["reason"] for blocker in facts["blockers"]]


@pytest.mark.parametrize(
    ("kind", "inputs", "attributes", "reason"),
    [
        ("Relu", [], {"slope": 0.1}, "its attribute 'slope' is not supported"),
        ("Softmax", [], {"axis": "last"}, "its attribute 'axis' is not supported"),
        ("Sigmoid", [], {"body": helper.make_graph([], "g", [], [])}, "its attribute 'body' is not supported"),
        ("Tanh", [X], {}, "its input number 2 is not supported"),
        ("MaxPool", [], {"kernel_shape": [2, 2], "auto_pad": "SAME"}, "auto_pad 'SAME' is not supported"),
        ("Gelu", [], {"approximate": "sigmoid"}, "approximate 'sigmoid' is not supported"),
        ("LayerNormalization", [X[0, 0, 0]], {"stash_type": 16}, "stash_type=16 is not supported, only 1"),
        ("Cast", [], {"to": 17}, "element type FLOAT8E4M3FN is not supported"),
    ],
)
def test_onnx(hone, kind, inputs, attributes, reason):
    model = Onnx()
    model.op(kind, model.input(X), *inputs, **attributes)
    assert reasons(hone, model.bytes()) == [reason]


def test_a_newer_opset_gets_a_notice(hone):
    model = Onnx(opset=60)
    model.op("Relu", model.input(X))
    assert "opset 60" in hone("inspect", hone.save(model.bytes())).stderr


def dense(**options):
    model = Tflite()
    inputs = [model.input(values(I8, 2, 32), (0.02, 3)), model.constant(values(I8, 4, 32), (0.002, 0)), -1]
    model.op("FULLY_CONNECTED", inputs, [model.tensor(I8, q=(0.05, 0))], ("FullyConnected", options))
    return model


def test_a_tflite_option_that_is_not_read(hone):
    assert reasons(hone, dense(quantSpec=[1]).bytes()) == ["its option quant_spec is not supported"]
    assert reasons(hone, dense(asymmetricQuantizeInputs=True, quantizedBiasType=2).bytes()) == []


@pytest.mark.parametrize("table", ["FullyConnectedOptions", "QuantizationParameters", "Tensor", "Operator"])
def test_a_field_of_a_later_tflite_schema(hone, monkeypatch, table):
    def start_with_one_more(builder):
        builder.StartObject(30)
        builder.PrependInt32Slot(29, 1, 0)

    monkeypatch.setattr(schema, f"{table}Start", start_with_one_more)
    assert "field 29" in hone.refusal("build", hone.save(dense().bytes()), "--output-dir", "out")


def test_quantization_that_hone_lacks(hone):
    model = dense()
    weights = model.graph.tensors[model.graph.operators[0].inputs[1]].quantization
    weights.detailsType, weights.details = schema.QuantizationDetails.CustomQuantization, schema.CustomQuantizationT()
    assert "custom and multi-axis quantization" in reasons(hone, model.bytes())[0]


def test_inspect_opens_with_the_verdict_and_groups_equal_findings(hone):
    model = Onnx()
    x = model.input(X)
    for _ in range(5):
        x = model.op("Relu", model.op("Tan", x))
    lines = hone("inspect", hone.save(model.bytes())).stdout.splitlines()
    assert lines[:2] == [
        "The model does not build: hone cannot run 5 nodes of this model:",
        "  nodes 'Tan_0', 'Tan_2', 'Tan_4' and 2 more (Tan): hone has no such operator",
    ]
    assert [len(blocker["nodes"]) for blocker in hone.json("inspect", "model")["blockers"]] == [5]
    assert hone("inspect", hone.example).stdout.startswith("The model builds.\n")


def with_functions(model, *functions):
    proto = model.proto()
    proto.ir_version = 10
    proto.opset_import.append(helper.make_opsetid("local", 1))
    proto.functions.extend(functions)
    return proto.SerializeToString()


def function(name, inputs, outputs, nodes, **options):
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("local", 1)]
    return helper.make_function("local", name, inputs, outputs, nodes, opsets, **options)


def test_functions_with_attributes_defaults_and_absent_inputs(hone):
    leaky = helper.make_node("LeakyRelu", ["x"], ["y0_0"])  # A name that the graph has too.
    leaky.attribute.append(AttributeProto(name="alpha", ref_attr_name="slope", type=AttributeProto.FLOAT))
    nodes = [leaky, helper.make_node("Clip", ["y0_0", "low"], ["y"])]
    inner = function("Inner", ["x", "low"], ["y"], nodes, attribute_protos=[helper.make_attribute("slope", 0.5)])
    calls = [helper.make_node("Inner", ["x"], ["t"], domain="local", slope=0.25)]
    outer = function(
        "Outer", ["x", "low"], ["y"], [*calls, helper.make_node("Inner", ["t", "low"], ["y"], domain="local")]
    )
    model = Onnx()
    model.op("local.Outer", model.op("local.Inner", model.input(X)), F32(-0.1))
    file = with_functions(model, inner, outer)
    hone.check(file, [X], onnxruntime_answer(file, model.inputs), 0)


def test_a_function_that_calls_itself_is_refused(hone):
    model = Onnx()
    model.op("local.Again", model.input(X))
    again = function("Again", ["x"], ["y"], [helper.make_node("Again", ["x"], ["y"], domain="local")])
    assert "call themselves" in hone.refusal("inspect", hone.save(with_functions(model, again)))


def composite(model, x, subgraph):
    y = model.op("STABLEHLO_COMPOSITE", [x], [model.tensor(F32, X.shape)])
    operator = model.graph.operators[-1]
    operator.builtinOptions2Type = schema.BuiltinOptions2.StableHLOCompositeOptions
    operator.builtinOptions2 = schema.StableHLOCompositeOptionsT(name="gate", decompositionSubgraphIndex=subgraph)
    return y


def test_composites_run_by_their_decomposition(hone):
    model = Tflite()
    main, gate = model.graph, model.subgraph()
    model.graph.inputs = [x := model.tensor(F32, X.shape)]
    model.op("MUL", [x, model.op("LOGISTIC", [x], [model.tensor(F32)])], [model.tensor(F32)])
    model.graph = main
    composite(model, composite(model, model.input(X), gate), gate)
    once = X / (1 + np.exp(-X))
    hone.check(model.bytes(), [X], [once / (1 + np.exp(-once))], 1e-6)

    composite(model, main.inputs[0], 0)
    assert "call themselves" in hone.refusal("inspect", hone.save(model.bytes()))


@pytest.mark.parametrize("indices", [[1, 4], [[0, 1], [1, 1]]])
def test_a_sparse_initializer(hone, indices):
    model = Onnx()
    model.op("Add", model.input(values(F32, 2, 3)), "sparse")
    proto = model.proto()
    stored = [numpy_helper.from_array(np.array([5, 7], F32), "sparse"), numpy_helper.from_array(np.array(indices))]
    proto.graph.sparse_initializer.append(helper.make_sparse_tensor(*stored, [2, 3]))
    hone.check(proto, [x := values(F32, 2, 3)], [x + np.array([[0, 5, 0], [0, 7, 0]], F32)], 0)


def test_sparse_tflite_weights_in_blocks(hone):
    def sparse(columns):
        model = dense()
        tensor = model.graph.tensors[model.graph.operators[0].inputs[1]]
        kind = schema.SparseIndexVector.Int32Vector
        rows = schema.DimensionMetadataT(
            1, 0, kind, schema.Int32VectorT([0, 2, 2, 3, 4]), kind, schema.Int32VectorT(columns)
        )
        levels = [schema.DimensionMetadataT(denseSize=4), rows, schema.DimensionMetadataT(denseSize=16)]
        tensor.sparsity = schema.SparsityParametersT([0, 1, 2], [1], levels)
        model.model.buffers[tensor.buffer].data = values(I8, 64).view(U8)
        return model

    plain = dense()
    weights = np.zeros((8, 16), I8)
    weights[[0, 1, 5, 6]] = values(I8, 64).reshape(4, 16)
    plain.model.buffers[-1].data = weights.ravel().view(U8)
    hone.check(sparse([0, 1, 1, 0]).bytes(), plain.inputs, plain.answer(), 1)
    assert "sparse form is damaged" in hone.refusal("inspect", hone.save(sparse([0, 1, 2, 0]).bytes()))


def test_an_input_of_unknown_rank_takes_any_shape(hone):
    model = Tflite()
    model.op("NEG", [model.input(np.array(1, F32))], [model.tensor(F32)])
    np.testing.assert_array_equal(hone.run(hone.save(model.bytes()), [X], "--shape", "1x4x6x6")[0], -X)
    assert "taken for a scalar" in hone("inspect", "model").stderr
