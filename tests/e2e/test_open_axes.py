"""One library for many sizes, called as a user's program calls it."""

import ctypes
import re

import numpy as np
import onnx
import pytest
from models import Onnx, Tflite, onnxruntime_answer, values
from quantizing import decibels

F32, I8, U8 = np.float32, np.int8, np.uint8
BAD_SIZE, MAX_RANK = 4, 12
TEXT = ("--dim", "batch=1..4", "--dim", "length=1..200")


class Tensor(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("type", ctypes.c_char_p),
        ("bytes", ctypes.c_size_t),
        ("rank", ctypes.c_int),
        ("shape", ctypes.c_int64 * MAX_RANK),
        ("scale", ctypes.c_float),
        ("zero_point", ctypes.c_int32),
        ("axes", ctypes.c_int32 * MAX_RANK),
    )


class Axis(ctypes.Structure):
    _fields_ = (("name", ctypes.c_char_p), ("least", ctypes.c_int64), ("most", ctypes.c_int64))


def int64s(numbers):
    return (ctypes.c_int64 * len(numbers))(*numbers)


class Library:
    """Knows only what the library says of itself."""

    def __init__(self, hone, model, *flags):
        self.report = hone.json("build", model, "--output-dir", "open", "--name", "net", *flags)
        self.code = ctypes.CDLL(str(hone.folder / "open/libnet.so"))
        self.code.net_workspace_size_at.restype = ctypes.c_size_t
        self.inputs = self.described(self.code.net_describe_input, Tensor)
        self.outputs = self.described(self.code.net_describe_output, Tensor)
        self.axes = self.described(self.code.net_describe_axis, Axis)

    @staticmethod
    def described(function, kind):
        function.restype, found = ctypes.POINTER(kind), []
        while pointer := function(len(found)):
            found.append(pointer.contents)
        return found

    def __call__(self, *inputs):
        sizes = int64s([0] * len(self.axes))
        for port, array in zip(self.inputs, inputs, strict=True):
            for axis, size in zip(port.axes, array.shape, strict=False):
                if axis >= 0:
                    sizes[axis] = size
        outputs = []
        for index, port in enumerate(self.outputs):
            shape = int64s([0] * port.rank)
            assert self.code.net_output_shape(index, sizes, shape) == 0
            outputs.append(np.zeros(list(shape), port.type.decode()))
        memory = np.zeros(self.code.net_workspace_size_at(sizes) + 64, U8)
        workspace = ctypes.c_void_p(memory.ctypes.data + -memory.ctypes.data % 64)
        pointers = [(ctypes.c_void_p * len(side))(*(each.ctypes.data for each in side)) for side in (inputs, outputs)]
        assert self.code.net_run_sized(sizes, *pointers, workspace, None, None, None) == 0
        return outputs


def with_open_axes(model, *names):
    """For each input, the names of its first axes: None leaves one fixed, and "" opens it with no name."""
    proto = model.proto()
    for port, own in zip(proto.graph.input, names, strict=True):
        for dim, name in zip(port.type.tensor_type.shape.dim, own, strict=False):
            if name is not None:
                dim.dim_param = name
    return proto.SerializeToString()


def encoder():
    """A dynamically quantized dense layer, and attention whose reshapes are computed from its input's shape."""
    model = Onnx()
    x = model.input(values(F32, 2, 5, 32))
    stored, scale, zero = model.op("DynamicQuantizeLinear", x, outputs=3)
    sums = model.op("Cast", model.op("MatMulInteger", stored, values(I8, 32, 32) // 2, zero), to=onnx.TensorProto.FLOAT)
    hidden = model.op("Mul", sums, model.op("Mul", scale, F32(0.002)))
    split = model.op("Concat", model.op("Shape", x, end=2), np.int64([2, 16]), axis=0)
    heads = model.op("Transpose", model.op("Reshape", hidden, split), perm=[0, 2, 1, 3])
    shares = model.op("Softmax", model.op("MatMul", heads, model.op("Transpose", heads, perm=[0, 1, 3, 2])))
    joined = model.op("Transpose", model.op("MatMul", shares, heads), perm=[0, 2, 1, 3])
    model.op("ReduceMean", model.op("Reshape", joined, model.op("Shape", x)), axes=[1], keepdims=0)
    return with_open_axes(model, ("batch", "length"))


def convolution(axes=("batch", None, "height", "width"), quantized=True):
    model = Onnx()
    x = model.input(values(F32, 1, 3, 8, 8))
    for seed, (inputs, strides) in enumerate([(3, [2, 2]), (16, [1, 1])]):
        weights = values(F32, 16, inputs, 3, 3, seed=seed) / 20
        if quantized:
            x = model.qdq(x, 0.03, U8(128))
            weights = model.op("DequantizeLinear", values(I8, 16, inputs, 3, 3, seed=seed), F32(0.001), I8(0))
        x = model.op("Conv", x, weights, pads=[1] * 4, strides=strides)
    if quantized:
        model.qdq(x, 0.03, U8(128))
    return with_open_axes(model, axes)


def test_an_encoder_takes_every_size_of_its_ranges(hone):
    library = Library(hone, hone.save(encoder()), *TEXT)
    for batch, length in [(1, 1), (4, 1), (1, 200), (4, 200), (2, 15), (3, 17), (1, 64)]:
        x = values(F32, batch, length, 32)
        np.testing.assert_allclose(library(x)[0], onnxruntime_answer(encoder(), {"x0": x})[0], atol=1e-4)


def test_a_library_describes_itself_and_refuses_other_sizes(hone):
    library = Library(hone, hone.save(encoder()), *TEXT)
    assert [(axis.name, axis.least, axis.most) for axis in library.axes] == [(b"batch", 1, 4), (b"length", 1, 200)]
    (x,), (y,) = library.inputs, library.outputs
    assert (x.name, x.type, x.shape[: x.rank], x.axes[: x.rank]) == (b"x0", b"float32", [-1, -1, 32], [0, 1, -1])
    assert (y.shape[: y.rank], y.axes[: y.rank], y.bytes) == ([-1, 32], [0, -1], 4 * 32 * 4)
    assert "#define NET_AXIS_LENGTH 1" in (hone.folder / "open/net.h").read_text()

    code, memory = library.code, np.zeros(1 << 22, U8)
    workspace = ctypes.c_void_p(memory.ctypes.data + -memory.ctypes.data % 64)
    pointers = (ctypes.c_void_p * 1)(workspace)
    assert code.net_run(pointers, pointers, workspace) == BAD_SIZE
    for sizes in map(int64s, [(0, 1), (5, 1), (1, 201), (1, -1), (1 << 62, 1 << 62)]):
        assert code.net_run_sized(sizes, pointers, pointers, workspace, None, None, None) == BAD_SIZE
        assert code.net_output_shape(0, sizes, int64s([0, 0])) == BAD_SIZE
        assert code.net_workspace_size_at(sizes) == 0
    small, large = (code.net_workspace_size_at(int64s(sizes)) for sizes in [(1, 1), (4, 200)])
    assert 0 < small < large <= library.report["workspace_bytes"]


def test_a_library_of_one_size_describes_itself_too(hone):
    library = Library(hone, hone.save(encoder()), "--dim", "batch=2", "--dim", "length=20")
    assert not library.axes and library.inputs[0].shape[:3] == [2, 20, 32]
    x = values(F32, 2, 20, 32)
    np.testing.assert_array_equal(library(x)[0], hone.run("model", [x])[0])


@pytest.mark.parametrize(
    "flags",
    [("--dim", "batch=1..9", "--dim", "height=8,13", "--dim", "width=8,21"), ("--shape", "x0=1..9x3x8,13x8,21")],
)
def test_a_range_of_batches_and_lists_of_image_sizes_give_a_fixed_builds_bytes(hone, flags):
    library = Library(hone, hone.save(convolution()), *flags, "--threads", 2)
    for shape in [(1, 3, 8, 8), (9, 3, 13, 21), (4, 3, 8, 21), (2, 3, 13, 8)]:
        x = values(F32, *shape)
        fixed = ("--shape", "x".join(map(str, shape)))
        np.testing.assert_array_equal(library(x)[0], hone.run("model", [x], *fixed, "--reference")[0])
    assert library.code.net_workspace_size_at(int64s([1, 9, 8])) == 0


@pytest.mark.parametrize("kind", ["LSTM", "GRU"])
@pytest.mark.parametrize("direction", ["forward", "bidirectional"])
def test_a_recurrent_layer_takes_any_length(hone, kind, direction):
    model, rows, sides = Onnx(), 20 * (4 if kind == "LSTM" else 3), 1 if direction == "forward" else 2
    weights = [values(F32, sides, rows, depth) / 10 for depth in (12, 20)]
    model.op(kind, model.input(values(F32, 3, 2, 12)), *weights, hidden_size=20, direction=direction, outputs=2)
    file = with_open_axes(model, ("steps", "batch"))
    library = Library(hone, hone.save(file), "--dim", "steps=1..50", "--dim", "batch=1..3")
    for steps, batch in [(1, 1), (50, 3), (7, 2), (2, 1)]:
        x = values(F32, steps, batch, 12)
        for got, wanted in zip(library(x), onnxruntime_answer(file, {"x0": x}), strict=True):
            np.testing.assert_allclose(got, wanted, atol=1e-4)


def test_a_tflite_batch_is_opened_by_its_usual_name(hone):
    model = Tflite()
    x = model.input(values(I8, 1, 40), (0.05, 3))
    model.graph.tensors[x].shapeSignature = [-1, 40]
    weights = model.constant(values(I8, 24, 40), (0.002, 0))
    model.op("FULLY_CONNECTED", [x, weights, -1], [model.tensor(I8, (1, 24), (0.1, -5))], ("FullyConnected", {}))
    library = Library(hone, hone.save(model.bytes()), "--dim", "batch=1..300")
    assert (library.outputs[0].scale, library.outputs[0].zero_point) == (F32(0.1), -5)
    for batch in (1, 11, 171, 300):
        rows = values(I8, batch, 40)
        np.testing.assert_array_equal(library(rows)[0], hone.run("model", [rows], "--reference")[0])


def test_a_batch_of_images_shares_the_room_of_its_inner_tensors(hone):
    model = Onnx()
    x = model.qdq(model.input(values(F32, 1, 3, 32, 32)), 0.03, U8(128))
    for inputs, outputs in [(3, 256), (256, 4)]:
        weights = model.op("DequantizeLinear", values(I8, outputs, inputs, 1, 1), F32(0.001), I8(0))
        x = model.qdq(model.op("Conv", x, weights), 0.03, U8(128))
    library = Library(hone, hone.save(with_open_axes(model, ("batch",))), "--dim", "batch=1..32")
    assert library.report["workspace_bytes"] < 8 * 256 * 32 * 32
    images = values(F32, 5, 3, 32, 32)
    np.testing.assert_array_equal(library(images)[0], hone.run("model", [images], "--reference")[0])


def test_a_range_that_cannot_be_had_names_the_node_and_suggests_a_list(hone):
    message = hone.refusal("inspect", hone.save(convolution()), "--dim", "height=8..64", "--dim", "width=8")
    assert re.search(r"Conv_\d+", message) and "List the sizes" in message


def test_one_message_asks_for_all_missing_sizes(hone):
    message = hone.refusal("build", hone.save(convolution()), "--output-dir", "out")
    assert "batch x 3 x height x width" in message and "--dim height=224 --dim width=224" in message
    assert "'batch', 'height', 'width'" in hone.refusal("inspect", "model", "--dim", "heigth=8")


@pytest.mark.parametrize("size", ["length", "length=", "length=0", "length=9..3", "length=1..", "length=x", "=4"])
def test_a_malformed_size_is_wrong_usage(hone, size):
    assert "--dim" in hone("inspect", hone.save(encoder()), "--dim", size, status=2).stderr


def test_a_size_given_twice_gets_a_notice(hone):
    hone.save(encoder())
    assert "length" in hone("inspect", "model", "--dim", "batch=1", "--dim", "length=4", "--dim", "length=9").stderr
    assert "both --dim and --shape" in hone("inspect", "model", "--dim", "length=4", "--shape", "1x9x32").stderr


def test_run_and_bench_read_the_sizes_from_their_inputs(hone):
    x = values(F32, 3, 21, 32)
    wanted = onnxruntime_answer(encoder(), {"x0": x})[0]
    for flags in [(), TEXT, (*TEXT, "--reference")]:
        np.testing.assert_allclose(hone.run(hone.save(encoder()), [x], *flags)[0], wanted, atol=1e-4)
    timed = hone.json("bench", "model", *TEXT, *hone.input_flags([x]), "--profile")
    assert timed["sizes"] == {"batch": 3, "length": 21} and timed["layers"]
    too_long = hone.input_flags([values(F32, 1, 201, 32)])
    assert "1..200" in hone.refusal("run", "model", *TEXT, *too_long, "--output-dir", "out")


def test_run_takes_only_the_image_sizes_that_are_given(hone):
    x = values(F32, 2, 3, 13, 8)
    refusal = hone.refusal("run", hone.save(convolution()), *hone.input_flags([x]), "--output-dir", "out")
    assert "--dim height=224 --dim width=224" in refusal
    assert hone.run("model", [x], "--dim", "height=8,13", "--dim", "width=8")[0].shape == (2, 16, 7, 4)


def test_a_range_is_tuned_and_builds_strictly_from_its_lock_file(hone):
    hone.save(encoder())
    assert "length=1..200" in hone.refusal("build", "model", *TEXT, "--strict", "--output-dir", "out")
    tuned = hone.json("tune", "model", *TEXT, "--trials", 30)
    assert tuned["trials"] == 30 and not tuned["failures"]
    hone("log", "export", "--output", "model.lock")
    library = Library(hone, "model", *TEXT, "--lock", "model.lock", "--strict")
    assert {task["key"] for task in library.report["tasks"] if task["source"] == "tuned"} == {
        task["key"] for task in tuned["tasks"]
    }
    x = values(F32, 3, 57, 32)
    np.testing.assert_allclose(library(x)[0], onnxruntime_answer(encoder(), {"x0": x})[0], atol=1e-4)


def test_a_farm_tunes_a_range(hone, farm):
    farm.serve().worker("only")
    assert farm.json("tune", hone.save(encoder()), *TEXT, "--trials", 8)["trials"] == 8
    built = farm.json("build", "model", *TEXT, "--strict", "--output-dir", "out")
    assert "tuned" in {task["source"] for task in built["tasks"]}


def test_cmake_passes_dims_on(hone):
    hone.save(encoder())
    (hone.folder / "main.c").write_text(
        '#include "net.h"\nint main(void) { return net_describe_axis(1)->most != 200; }'
    )
    (hone.folder / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.20)\nproject(app C)\nfind_package(hone REQUIRED)\n"
        "hone_add_model(net MODEL model DIMS batch=1,2 length=1..200)\n"
        "add_executable(app main.c)\ntarget_link_libraries(app PRIVATE net)\n"
    )
    hone.shell("cmake", "-B", "made", "-G", "Ninja", f"-Dhone_DIR={hone.binary.parent}")
    hone.shell("cmake", "--build", "made")
    hone.shell("made/app")


def test_quantizing_keeps_a_batch_open(hone):
    file = convolution(axes=("batch",), quantized=False)
    np.save(hone.folder / "samples.npy", values(F32, 16, 3, 8, 8))
    hone("quantize", hone.save(file), "--data", "samples.npy", "--output", "int8.onnx")
    quantized = onnx.load(hone.folder / "int8.onnx")
    assert quantized.graph.input[0].type.tensor_type.shape.dim[0].dim_param == "batch"
    x = values(F32, 5, 3, 8, 8)
    ours = Library(hone, "int8.onnx", "--dim", "batch=1..8")(x)[0]
    assert decibels(onnxruntime_answer(file, {"x0": x})[0], ours) > 25
    assert decibels(onnxruntime_answer(quantized.SerializeToString(), {"x0": x})[0], ours) > 35


def test_quantizing_keeps_a_length_open(hone):
    model = Onnx()
    x = model.input(values(F32, 1, 4, 32))
    hidden = model.op("MatMul", x, values(F32, 32, 32) / 20)
    shares = model.op("Softmax", model.op("MatMul", hidden, model.op("Transpose", hidden, perm=[0, 2, 1])))
    model.op("ReduceMean", model.op("MatMul", shares, hidden), axes=[1])
    file = with_open_axes(model, ("batch", "length"))
    hone("quantize", hone.save(file), *TEXT, "--method", "dynamic", "--output", "int8.onnx")
    library = Library(hone, "int8.onnx", *TEXT)
    for shape in [(1, 1, 32), (3, 77, 32)]:
        feed = {"x0": values(F32, *shape)}
        theirs = onnxruntime_answer((hone.folder / "int8.onnx").read_bytes(), feed)[0]
        assert decibels(theirs, library(feed["x0"])[0]) > 60
        assert decibels(onnxruntime_answer(file, feed)[0], theirs) > 20
