"""The node tests of the `onnx` package, for every operator in docs/operators.md."""

import re
import warnings

import numpy as np
import onnx
import pytest
from conftest import ROOT
from onnx import TensorProto, numpy_helper
from onnx.backend.test.case.node import collect_testcases

DOCUMENTED = set(
    re.findall(r"`(\w+)`", (ROOT / "docs/operators.md").read_text().split("## Operators")[1].split("\n## ")[0])
)
PORT_TYPES = ["FLOAT", "FLOAT16", "DOUBLE", "INT8", "UINT8", "INT16", "UINT16", "INT32", "INT64", "BOOL"]
# hone has these only inside a model, so the tests get a cast at its edge.
INNER_TYPES = {"BFLOAT16": np.float32, "INT4": np.int8, "UINT4": np.uint8, "INT2": np.int8, "UINT2": np.uint8}

# Inputs that decide shapes. The tests pass them at run time, and hone needs them in the file, as exporters write them.
STATIC_INPUTS = {
    "ConstantOfShape": [0],
    "CumSum": [1],
    "DFT": [1, 2],
    "Dropout": [2],
    "Expand": [1],
    "NonMaxSuppression": [2],
    "Pad": [1, 3],
    "Range": [0, 1, 2],
    "Reshape": [1],
    "Resize": [1, 2, 3],
    "Slice": [1, 2, 3, 4],
    "Split": [1],
    "Squeeze": [1],
    "STFT": [1, 3],
    "Tile": [1],
    "TopK": [1],
    "Unsqueeze": [1],
    "Upsample": [1],
} | {name: [1] for name in DOCUMENTED if name.startswith("Reduce")}
# The words of refusals that docs/operators.md explains.
LIMITS = [
    "'tf_crop_and_resize' is not supported",
    "training mode",
    "output number 2 is not supported",
    "not defined on float64",
    "an input is empty",
    "reduction 'mean' is not supported",
    "it has 4 spatial axes",
]
DIFFERENT_ANSWERS = {
    "test_resize_downsample_scales_linear_align_corners": (
        "its answer aligns corners to a fractional output size; hone, like onnxruntime, uses the real size"
    ),
    "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": (
        "its answer counts cells beyond the padding; hone, like onnxruntime, does not"
    ),
} | {f"test_bernoulli{end}": "its answer is one draw; see test_noise.py" for end in ("", "_double", "_seed")}

with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    CASES = {
        case.name: case
        for case in collect_testcases(None)
        if "expanded" not in case.name and all(node.op_type in DOCUMENTED for node in case.model.graph.node)
    }


def as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, TensorProto) else np.asarray(value)


def type_of(port):
    return TensorProto.DataType.Name(port.type.tensor_type.elem_type)


def cast_at_the_edge(graph, port, is_input):
    inner, port.name = port.name, f"{port.name}_outside"
    stated = port.type.tensor_type.elem_type
    port.type.tensor_type.elem_type = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(INNER_TYPES[type_of(port)]))
    names = [[port.name], [inner]] if is_input else [[inner], [port.name]]
    graph.node.append(onnx.helper.make_node("Cast", *names, to=stated if is_input else port.type.tensor_type.elem_type))


@pytest.mark.parametrize("name", sorted(CASES))
def test_node(hone, name):
    model = onnx.ModelProto.FromString(CASES[name].model.SerializeToString())
    graph = model.graph
    for port in [*graph.input, *graph.output]:
        if type_of(port) not in [*PORT_TYPES, *INNER_TYPES]:
            pytest.skip("hone has no such inputs and outputs")
    if name in DIFFERENT_ANSWERS:
        pytest.skip(f"{name}: {DIFFERENT_ANSWERS[name]}")

    given, answers = (list(map(as_array, side)) for side in CASES[name].data_sets[0])
    static = {n.input[i] for n in graph.node for i in STATIC_INPUTS.get(n.op_type, []) if i < len(n.input)}
    # The ONNX project's own tolerance. In 16 bits its answers are rounded at each step of an operator, and hone's once.
    coarsest = min({"FLOAT16": 9, "BFLOAT16": 6}.get(type_of(port), 99) for port in graph.output)
    tolerance = {"rtol": max(CASES[name].rtol, 2.0**-coarsest), "atol": CASES[name].atol}
    if graph.node[0].op_type == "DFT":  # Where the true value is 0, its answers hold rounding errors of up to 2e-7.
        tolerance["atol"] = 1e-6
    inputs = []
    for port, array in zip(graph.input, given, strict=True):
        if port.name in static:
            graph.initializer.append(numpy_helper.from_array(array, port.name))
            continue
        inputs.append(array.astype(INNER_TYPES.get(type_of(port), array.dtype)))
        if type_of(port) in INNER_TYPES:
            cast_at_the_edge(graph, port, is_input=True)
    for index, port in enumerate(graph.output):
        if type_of(port) in INNER_TYPES:
            answers[index] = answers[index].astype(INNER_TYPES[type_of(port)])
            cast_at_the_edge(graph, port, is_input=False)

    done = hone("run", hone.save(model), "--output-dir", "out", *hone.input_flags(inputs), status=None)
    if done.returncode == 1 and (limit := next((words for words in LIMITS if words in done.stderr), None)):
        pytest.skip(f"a documented limit: {limit}")
    assert done.returncode == 0, done.stderr
    for index, expected in enumerate(answers):
        got = np.load(hone.folder / f"out/output_{index}.npy")
        if graph.node[0].op_type == "NonMaxSuppression":
            assert (got[len(expected) :] == -1).all()
            got = got[: len(expected)]
        assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
        if expected.dtype.kind == "f":
            np.testing.assert_allclose(got.astype(float), expected.astype(float), **tolerance)
        elif graph.node[0].op_type.startswith("Cast") and given[0].dtype.kind == "f":
            # Out of range the standard leaves the result open. test_narrow_types.py holds it against onnxruntime's.
            defined = np.trunc(given[0]) == expected
            assert defined.any()
            np.testing.assert_array_equal(got[defined], expected[defined])
        else:
            np.testing.assert_array_equal(got, expected)
