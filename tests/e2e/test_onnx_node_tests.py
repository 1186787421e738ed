"""The ONNX project's own node tests, from Debian's libonnx-testdata, for every operator in docs/operators.md."""

import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from conftest import ROOT
from onnx import TensorProto, numpy_helper

DATA = Path("/usr/share/libonnx-testdata/data/node")
DOCUMENTED = set(
    re.findall(r"`(\w+)`", (ROOT / "docs/operators.md").read_text().split("## Operators")[1].split("\n## ")[0])
)
TYPES = {getattr(TensorProto, name) for name in ("FLOAT", "INT8", "UINT8", "INT16", "UINT16", "INT32", "INT64", "BOOL")}

# Inputs that decide shapes. The tests pass them at run time, and hone needs them in the file, as exporters write them.
STATIC_INPUTS = {
    "ConstantOfShape": [0],
    "Dropout": [2],
    "Expand": [1],
    "NonMaxSuppression": [2],
    "Pad": [1],
    "Range": [0, 1, 2],
    "ReduceSum": [1],
    "Reshape": [1],
    "Resize": [1, 2, 3],
    "Slice": [1, 2, 3, 4],
    "Split": [1],
    "Squeeze": [1],
    "Tile": [1],
    "TopK": [1],
    "Unsqueeze": [1],
    "Upsample": [1],
}
# Documented limits: a pattern for the test's name, and the words of hone's refusal.
LIMITS = {
    r"_3d": "3 spatial axes",
    r"cubic": "mode 'cubic' is not supported",
    r"tf_crop_and_resize": "coordinate mode 'tf_crop_and_resize' is not supported",
    r"training": "training mode",
    r"maxpool_with_argmax": "output number 2 is not supported",
}
DIFFERENT_ANSWERS = {
    "test_resize_downsample_scales_linear_align_corners": (
        "its answer aligns corners to a fractional output size; hone, like onnxruntime, uses the real size"
    ),
}


def documented_tests():
    for path in sorted(DATA.glob("*/model.onnx")):
        if all(node.op_type in DOCUMENTED for node in onnx.load(path).graph.node):
            yield path.parent.name


def load(folder, kind, count):
    return [numpy_helper.to_array(onnx.load_tensor(folder / f"test_data_set_0/{kind}_{i}.pb")) for i in range(count)]


@pytest.mark.parametrize("name", list(documented_tests()) or [pytest.param("", marks=pytest.mark.skip(f"no {DATA}"))])
def test_node(hone, name):
    model = onnx.load(DATA / name / "model.onnx")
    graph = model.graph
    for value in [*graph.input, *graph.output]:
        if not value.type.HasField("tensor_type"):
            pytest.skip(f"{name}: sequences and optionals are not tensors")
        if (kind := value.type.tensor_type.elem_type) not in TYPES:
            pytest.skip(f"{name}: hone does not compute in {TensorProto.DataType.Name(kind)}")
    if name in DIFFERENT_ANSWERS:
        pytest.skip(f"{name}: {DIFFERENT_ANSWERS[name]}")

    static = {n.input[i] for n in graph.node for i in STATIC_INPUTS.get(n.op_type, []) if i < len(n.input)}
    inputs = []
    for value, array in zip(graph.input, load(DATA / name, "input", len(graph.input)), strict=True):
        if value.name in static:
            graph.initializer.append(numpy_helper.from_array(array, value.name))
        else:
            inputs.append(array)
    file = hone.save(model)
    for pattern, words in LIMITS.items():
        unsupported = hone.json("inspect", file)["unsupported_nodes"] if re.search(pattern, name) else []
        if unsupported:
            assert words in unsupported[0]["reason"]
            pytest.skip(f"{name}: {unsupported[0]['reason']}")

    for got, expected in zip(hone.run(file, inputs), load(DATA / name, "output", len(graph.output)), strict=True):
        if graph.node[0].op_type == "NonMaxSuppression":
            assert (got[len(expected) :] == -1).all()
            got = got[: len(expected)]
        assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
        if expected.dtype == np.float32:
            np.testing.assert_allclose(got, expected, rtol=1e-3, atol=1e-7)  # The ONNX project's own tolerance.
        else:
            np.testing.assert_array_equal(got, expected)
