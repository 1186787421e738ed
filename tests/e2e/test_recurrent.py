"""Recurrent layers, and models that keep a state between runs."""

import ctypes

import numpy as np
import pytest
from models import Onnx, Tflite, values
from onnx import TensorProto, helper, numpy_helper
from quantizing import decibels, quantize

F32, I8, I16, I32 = np.float32, np.int8, np.int16, np.int32
ABSENT = -1
NEEDS_STATE = 3


class Stream:
    """A built library with one state, through its C interface."""

    def __init__(self, hone, model):
        hone("build", hone.save(model), "--output-dir", "lib")
        self.code = ctypes.CDLL(str(hone.folder / "lib/libmodel.so"))
        self.ports = hone.json("inspect", "model")["outputs"]
        memory = np.zeros(self.code.model_workspace_size() + 64, np.uint8)
        self.workspace = memory[-memory.ctypes.data % 64 :]
        self.state = np.full(self.code.model_state_size(), 0x55, np.uint8)
        self.reset()

    def reset(self):
        self.code.model_state_reset(self.state.ctypes)

    def run(self, inputs, function="model_run_stateful", status=0):
        outputs = [np.zeros(port["shape"], port["type"]) for port in self.ports]
        pointers = [(ctypes.c_void_p * len(side))(*(a.ctypes.data for a in side)) for side in (inputs, outputs)]
        self.workspace[:] = 0xA5
        assert getattr(self.code, function)(*pointers, self.workspace.ctypes, self.state.ctypes, None, None) == status
        return outputs


def check_steps(hone, model, tolerance):
    steps = [[values(array.dtype, *array.shape, seed=step) for array in model.inputs] for step in range(5)]
    stream = Stream(hone, model.bytes())
    results = [stream.run(inputs) for inputs in steps]
    for got, expected in zip(results, model.answers(steps), strict=True):
        for ours, theirs in zip(got, expected, strict=True):
            np.testing.assert_allclose(ours.astype(float), theirs, atol=tolerance)
    assert not np.array_equal(stream.run(steps[0])[0], results[0][0])
    stream.reset()
    np.testing.assert_array_equal(stream.run(steps[0])[0], results[0][0])
    np.testing.assert_array_equal(hone.run("model", steps[0])[0], results[0][0])
    np.testing.assert_allclose(hone.run("model", steps[0], "--reference")[0], results[0][0], atol=1e-5)
    return stream


def lstm_weights(model, form, depth, size, features, seed=0):
    """Inputs 1 to 17 of one direction, and the size of its output."""
    random = np.random.RandomState(seed)
    hidden = size - 3 if "projection" in features else size

    def matrix(*shape, scale=0.0025):
        if form == "float":
            return model.constant(random.uniform(-0.3, 0.3, shape).astype(F32))
        stored = random.randint(-127, 128, shape).astype(I16 if form == "int8" and len(shape) == 1 else I8)
        return model.constant(stored.view(np.uint8) if form == "old hybrid" else stored, (scale, 0))

    def bias(count):
        if form != "int8":
            return model.constant(random.uniform(-0.5, 0.5, count).astype(F32))
        return model.constant(random.randint(-5000, 5000, count).astype(I32), (0.02 * 0.0025, 0))

    def gates(make, count=4):
        return [ABSENT if gate == 0 and "coupled" in features else make() for gate in range(count)]

    inputs = gates(lambda: matrix(size, depth)) + gates(lambda: matrix(size, hidden))
    inputs += gates(lambda: matrix(size), 3) if "peepholes" in features else [ABSENT] * 3
    inputs += gates(lambda: bias(size))
    # With a gain above 1, each step would enlarge the last one's differences in rounding.
    projection = [matrix(hidden, size, scale=0.0015), bias(hidden)] if "projection" in features else [ABSENT] * 2
    return inputs + projection, hidden


def variable(model, dtype, shape, q=None):
    index = model.tensor(dtype, shape, q)
    model.graph.tensors[index].isVariable = True
    return index


def sequence_lstm(form, features=(), steps=7, depth=12, size=20, batch=2):
    model, integer = Tflite(), form == "int8"
    shape = (steps, batch, depth) if "time major" in features else (batch, steps, depth)
    x = model.input(values(I8 if integer else F32, *shape), (0.02, 3) if integer else None)
    weights, hidden = lstm_weights(model, form, depth, size, features)
    q = (1 / 128, -2) if integer else None
    states = [variable(model, I8 if integer else F32, (batch, hidden), q)]
    states.append(variable(model, I16 if integer else F32, (batch, size), (2**-12, 0) if integer else None))
    norms = [model.constant(values(F32, size, seed=gate) / 3) if "norms" in features else ABSENT for gate in range(4)]
    options = {"fusedActivationFunction": 4, "cellClip": 2.0, "projClip": 0.9, "timeMajor": "time major" in features}
    output = model.tensor(I8 if integer else F32, q=q)
    inputs = [x, *weights, *states, *norms]
    model.op("UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, [output], ("UnidirectionalSequenceLSTM", options))
    if integer:
        model.graph.operators[-1].intermediates = [*(model.tensor(F32) for _ in range(4)), model.tensor(I8, q=q)]
    return model


FEATURES = [(), ("time major", "coupled"), ("peepholes", "projection")]
# In hybrid form, LiteRT rounds the activations too.
FORMS = {"float": 1e-5, "hybrid": 0.03, "old hybrid": 0.03, "int8": 2}


@pytest.mark.parametrize(
    ("form", "features"), [(form, features) for form in FORMS for features in FEATURES] + [("float", ("norms",))]
)
def test_a_sequence_lstm_follows_litert_over_several_runs(hone, form, features):
    check_steps(hone, sequence_lstm(form, features), FORMS[form])


@pytest.mark.parametrize("merged", [False, True])
def test_a_bidirectional_lstm(hone, merged):
    model = Tflite()
    # Merged, LiteRT reads past its state for the second of a batch, unless the steps come first.
    x = model.input(values(F32, 6, 2, 8) if merged else values(F32, 2, 6, 8))
    weights = [index for seed in (1, 2) for index in lstm_weights(model, "float", 8, 10, (), seed)[0]]
    states = [variable(model, F32, (2, 10)) for _ in range(4)]
    options = ("BidirectionalSequenceLSTM", {"fusedActivationFunction": 4, "mergeOutputs": merged, "timeMajor": merged})
    outputs = [model.tensor(F32) for _ in range(1 if merged else 2)]
    model.op("BIDIRECTIONAL_SEQUENCE_LSTM", [x, *weights, *states, *[ABSENT] * 9], outputs, options)
    check_steps(hone, model, 1e-5)


def test_the_products_are_tasks_and_the_library_does_not_grow_with_the_length(hone):
    sizes = []
    for steps in 11, 1100:
        hone.save(sequence_lstm("int8", steps=steps, batch=1).bytes())
        tasks = {task["key"]: task["count"] for task in hone.json("inspect", "model")["tasks"]}
        assert tasks == {f"dense/{steps}x12/o80/s8-s32": 1, "dense/1x20/o80/s8-s32": steps}
        sizes.append(hone.json("build", "model", "--output-dir", "out")["library_bytes"])
    assert sizes[1] < 1.1 * sizes[0]
    assert not hone.json("tune", "model", "--trials", 4)["failures"]


def test_an_integer_lstm_gives_the_same_bytes_everywhere(hone):
    model = sequence_lstm("int8", ("peepholes", "projection"))
    expected = hone.run(hone.save(model.bytes()), model.inputs, "--reference")[0]
    for flags in [], ["--cpu", "generic"], ["--threads", 2]:
        np.testing.assert_array_equal(hone.run("model", model.inputs, *flags)[0], expected)


def streaming_model():
    """A convolution over the last three frames, with a count of the runs. Its weights are in a variable too."""
    model, q = Tflite(), (0.02, 3)
    main = model.graph

    def handles():
        names = ("frames", "runs", "weights")
        return [model.op("VAR_HANDLE", [], [model.tensor("RESOURCE")], ("VarHandle", {"sharedName": n})) for n in names]

    setup = model.subgraph()
    first = [model.constant(values(I8, 1, 2, 1, 16), q), model.constant([10])]
    for handle, value in zip(handles(), [*first, model.constant(values(I8, 8, 3, 1, 16), (0.002, 0))], strict=True):
        model.op("ASSIGN_VARIABLE", [handle, value], [])
    model.graph.outputs, model.graph = [], main

    model.op("CALL_ONCE", [], [], ("CallOnce", {"initSubgraphIndex": setup}))
    frames, runs, weights = handles()
    before = model.op("READ_VARIABLE", [frames], [model.tensor(I8, (1, 2, 1, 16), q)])
    parts = [before, model.input(values(I8, 1, 1, 1, 16), q)]
    window = model.op("CONCATENATION", parts, [model.tensor(I8, q=q)], ("Concatenation", {"axis": 1}))
    bounds = [model.constant([0, 1, 0, 0]), model.constant([1, 2, 1, 16])]
    model.op("ASSIGN_VARIABLE", [frames, model.op("SLICE", [window, *bounds], [model.tensor(I8, q=q)])], [])
    count = model.op("READ_VARIABLE", [runs], [model.tensor(I32, (1,))])
    model.op("ASSIGN_VARIABLE", [runs, model.op("ADD", [count, model.constant([5])], [model.tensor(I32)])], [])
    after = model.op("READ_VARIABLE", [runs], [model.tensor(I32, (1,))])
    filters = model.op("READ_VARIABLE", [weights], [model.tensor(I8, (8, 3, 1, 16), (0.002, 0))])
    inputs = [window, filters, model.constant(np.zeros(8, I32), (0.02 * 0.002, 0))]
    y = model.op(
        "CONV_2D", inputs, [model.tensor(I8, q=(0.03, 0))], ("Conv2D", {"padding": 1, "strideH": 1, "strideW": 1})
    )
    model.graph.outputs = [y, count, after]
    return model


def test_a_streaming_model_keeps_its_state_in_the_callers_memory(hone):
    model = streaming_model()
    stream = check_steps(hone, model, 1)
    facts = hone.json("inspect", "model")
    assert facts["state_bytes"] == len(stream.state) > 0 and len(facts["tasks"]) == 1

    saved, ahead = stream.state.copy(), stream.run(model.inputs)
    stream.state = saved
    np.testing.assert_array_equal(stream.run(model.inputs)[0], ahead[0])
    stream.run(model.inputs, "model_run", status=NEEDS_STATE)


@pytest.mark.parametrize("by_gate", [False, True])
def test_a_dynamically_quantized_lstm_keeps_its_weights_in_8_bits(hone, by_gate):
    model = Onnx()
    x = model.input(values(F32, 9, 2, 24) / 3)
    scales = [np.abs(values(F32, *[2, 64][: 1 + by_gate], seed=seed)) / 2000 + F32(0.001) for seed in (1, 2)]
    parameters = [array for scale in scales for array in (scale, np.zeros(scale.shape, I8))]
    # Small, so that onnxruntime's own sums do not saturate on AVX2.
    weights = [values(I8, 2, 24, 64) // I8(2), values(I8, 2, 16, 64) // I8(2), values(F32, 2, 128) / 9]
    attributes = {"hidden_size": 16, "direction": "bidirectional"}
    model.op("com.microsoft.DynamicQuantizeLSTM", x, *weights, "", "", "", "", *parameters, outputs=3, **attributes)
    hone.check(model.bytes(), list(model.inputs.values()), model.answer(), 0.02, float_kernels=True)
    tasks = {task["key"]: task["count"] for task in hone.json("inspect", "model")["tasks"]}
    assert tasks == {"dense/18x24/o64/f32-f32/w8x24": 2, "dense/2x16/o64/f32-f32/w8x16": 18}


def test_a_quantized_lstm_starts_each_run_from_its_first_state(hone):
    model = sequence_lstm("float")
    report = quantize(hone, model.bytes(), model.inputs)
    assert report["layers"][0]["quantized"] and decibels(model.answer()[0], report["results"][0]) > 30
    assert "from their first state" in hone("quantize", "model", "--data", "samples.npz", "-o", "int8.onnx").stderr


def test_quantizing_a_model_with_variables_is_refused_with_a_remedy(hone):
    model = Tflite()
    main, options = model.graph, ("VarHandle", {"sharedName": "total"})
    setup = model.subgraph()
    first = model.constant(np.zeros((1, 4), F32))
    model.op("ASSIGN_VARIABLE", [model.op("VAR_HANDLE", [], [model.tensor("RESOURCE")], options), first], [])
    model.graph.outputs, model.graph = [], main
    model.op("CALL_ONCE", [], [], ("CallOnce", {"initSubgraphIndex": setup}))
    handle = model.op("VAR_HANDLE", [], [model.tensor("RESOURCE")], options)
    before = model.op("READ_VARIABLE", [handle], [model.tensor(F32, (1, 4))])
    total = model.op("ADD", [before, model.input(values(F32, 1, 4))], [model.tensor(F32, (1, 4))])
    model.op("ASSIGN_VARIABLE", [handle, total], [])
    layer = [total, model.constant(values(F32, 2, 4)), -1]
    model.graph.outputs = [model.op("FULLY_CONNECTED", layer, [model.tensor(F32)], ("FullyConnected", {}))]
    name = hone.save(model.bytes())
    assert "its state as inputs and outputs" in hone.refusal("quantize", name, "--method", "global", "-o", "q.onnx")


def scan_model(body_node="Tanh", **attributes):
    """A running mix of two sequences, whose body has a constant of its own and reads a tensor from outside."""
    model = Onnx()
    first, second = model.input(values(F32, 6, 2, 3)), model.input(values(F32, 6, 3, seed=1))
    outside = model.op("Sigmoid", model.input(values(F32, 3, seed=2)))
    nodes = [
        helper.make_node("MatMul", ["state", "weights"], ["mixed"]),
        helper.make_node("Sum", ["mixed", "a", "b", outside], ["sum"]),
        helper.make_node(body_node, ["sum"], ["next"]),
        helper.make_node("Neg", ["next"], ["result"]),
    ]
    ports = [
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in side]
        for side in (["state", "a", "b"], ["next", "result"])
    ]
    body = helper.make_graph(nodes, "body", *ports, [numpy_helper.from_array(values(F32, 3, 3) / 4, "weights")])
    model.op("Scan", np.zeros((2, 3), F32), first, second, outputs=2, body=body, num_scan_inputs=2, **attributes)
    return model


def test_a_scan_is_a_loop(hone):
    for model in (scan_model(), scan_model(scan_input_directions=[0, 1])):
        hone.check(model.bytes(), list(model.inputs.values()), model.answer(), 1e-5, float_kernels=True)
    assert "(Acos)" in hone.refusal("build", hone.save(scan_model("Acos")), "--output-dir", "lib")


def test_variables_are_told_apart_by_container_and_name(hone):
    model = Tflite()
    x = model.input(values(F32, 4))
    names = [("a", "b"), ("", "a/b"), ("", "b' in 'a")]
    options = [("VarHandle", {"container": container, "sharedName": name}) for container, name in names]
    handles = [model.op("VAR_HANDLE", [], [model.tensor("RESOURCE")], each) for each in options]
    for number, handle in enumerate(handles):
        value = model.op("ADD", [x, model.constant(F32([number]))], [model.tensor(F32, (4,))])
        model.op("ASSIGN_VARIABLE", [handle, value], [])
    model.graph.outputs = [model.op("READ_VARIABLE", [handle], [model.tensor(F32, (4,))]) for handle in handles]
    hone.check(model.bytes(), model.inputs, [model.inputs[0] + F32(number) for number in range(3)], 0)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_a_marked_variable_starts_as_in_litert(hone, dtype):
    model = Tflite()
    state = model.op("DEQUANTIZE", [variable(model, dtype, (4,), (0.5, 100))], [model.tensor(F32, (4,))])
    model.op("ADD", [model.input(values(F32, 4)), state], [model.tensor(F32, (4,))])
    hone.check(model.bytes(), model.inputs, model.answer(), 0)
