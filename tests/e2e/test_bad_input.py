import io

import numpy as np
import pytest
from models import Onnx, Tflite, values


def small_tflite(scale=0.1, shape=(1, 5, 5, 4)):
    model = Tflite()
    x = model.input(values(np.int8, 1, 5, 5, 4), (scale, 0))
    model.graph.tensors[x].shape = list(shape)
    weights = model.constant(values(np.int8, 8, 3, 3, 4), (0.01, 0))
    options = ("Conv2D", {"strideH": 1, "strideW": 1})
    x = model.op("CONV_2D", [x, weights, model.constant([0] * 8)], [model.tensor(np.int8, q=(0.2, 0))], options)
    model.op("PAD", [x, model.constant([[0, 0], [1, 1], [1, 1], [0, 0]])], [model.tensor(np.int8, q=(0.2, 0))])
    return model


def small_onnx():
    model = Onnx()
    x = model.qdq(model.input(values(np.float32, 1, 4, 5, 5)), 0.1, np.uint8(3))
    weights = model.op("DequantizeLinear", values(np.int8, 2, 4, 1, 1), np.float32([0.1, 0.2]), axis=0)
    x = model.op("MaxPool", model.op("Conv", x, weights, strides=[2, 1]), kernel_shape=[2, 2])
    model.op("Softmax", model.op("Reshape", x, np.array([0, -1])))
    return model


def cyclic():
    model = Onnx()
    model.op("Relu", model.op("Add", model.input(values(np.float32, 3)), "y1_0"))
    return model.bytes()


BAD_FILES = {
    "empty": b"",
    "LFS": b"version https://git-lfs.github.com/spec/v1\noid sha256:00\n",
    "HTML": b"\n<!DOCTYPE html><html></html>",
    "Convert": b"\x89HDF\r\n\x1a\n",
    "onnxruntime's own format": b"\x14\0\0\0ORTM" + bytes(100),
    "neither a TFLite nor an ONNX": b"hello, world",
    "TFLite file is truncated": small_tflite().bytes()[:-200],
    "ONNX file is truncated": small_onnx().bytes()[:-100],
    "cycle": cyclic(),
    "scale of 0": small_tflite(scale=0).bytes(),
    "scale of nan": small_tflite(scale=np.nan).bytes(),
    "too large": small_tflite(shape=(1 << 22,) * 4).bytes(),
    "--shape t0=": small_tflite(shape=(1, -1, -1, 4)).bytes(),
    "node 't3' (CONV_2D): its weights": small_tflite(shape=(1, 5, 5, 7)).bytes(),
}


@pytest.mark.parametrize("words", BAD_FILES)
def test_bad_files_are_refused_with_the_cause(hone, words):
    assert words in hone.refusal("inspect", hone.save(BAD_FILES[words]))


@pytest.mark.parametrize("make", [small_tflite, small_onnx])
def test_damaged_files_never_crash(hone, make):
    sound = make().bytes()
    random = np.random.RandomState(0)
    statuses = set()
    for _ in range(150):
        damaged = bytearray(sound)
        for position in random.randint(0, len(damaged), 2):
            damaged[position] = random.choice([0, 1, 2, 7, 127, 255])
        statuses.add(hone("build", hone.save(bytes(damaged)), "--output-dir", "lib", status=None).returncode)
    assert statuses == {0, 1}


def test_shapes_can_be_given(hone):
    name = hone.save(small_tflite(shape=(-1, -1, -1, 4)).bytes())
    for shape in "t0=2x6x7x4", "t0=2,6,7,4":
        assert hone.json("inspect", "--shape", shape, name)["outputs"][0]["shape"] == [2, 8, 9, 8]
    assert "'t0'" in hone.refusal("inspect", name, "--shape", "t0=1x5x5x4", "--shape", "other=1")
    assert "batch" in hone("inspect", hone.save(small_tflite(shape=(-1, 5, 5, 4)).bytes())).stderr


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("dtype", ["<f4", ">f4", ">i8"])
def test_npy_files_as_numpy_writes_them(hone, dtype, order, version):
    array = values(np.int32, 2, 3, 4).astype(dtype, order=order)
    model = Onnx()
    model.op("Identity", model.input(array.astype(dtype[1:])))
    with open(hone.folder / "x.npy", "wb") as file:
        np.lib.format.write_array(file, array, version)
    hone("run", hone.save(model.bytes()), "--input", "x.npy", "--output-dir", ".")
    np.testing.assert_array_equal(np.load(hone.folder / "output_0.npy"), array)


def test_wrong_npy_files_get_both_types(hone):
    def refusal(array, cut=None):
        np.save(buffer := io.BytesIO(), array)
        return hone.refusal("run", hone.example, "--input", hone.save(buffer.getvalue()[:cut]), "--output-dir", "out")

    assert "float64 1x3x96x96, but input 'image' is float32 1x3x96x96" in refusal(np.zeros((1, 3, 96, 96)))
    assert "float32 96x96x3, but input 'image' is float32 1x3x96x96" in refusal(np.zeros((96, 96, 3), np.float32))
    assert "truncated" in refusal(np.zeros((1, 3, 96, 96), np.float32), -1)
    assert "'image'" in hone.refusal("run", hone.example, "--output-dir", "out")
