"""One library for many sizes, called as a user's program calls it."""

import ctypes

import numpy as np
import onnx
import pytest
from libraries import BAD_INDEX, BAD_SIZE, Library, RunError, guarded, int64s, with_open_axes
from models import Onnx, Tflite, onnxruntime_answer, values
from quantizing import decibels

F32, I8, U8 = np.float32, np.int8, np.uint8
TEXT = ("--dim", "batch=1..4", "--dim", "length=1..200")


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
    assert "#define NET_AXIS_LENGTH 1" in library.header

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


def test_any_image_size_gives_a_fixed_builds_bytes(hone):
    library = Library(hone, hone.save(convolution()), "--open", "all", "--threads", 2)
    for shape in [(1, 3, 1, 1), (33, 3, 2, 5), (2, 3, 61, 130), (0, 3, 8, 8)]:
        x = values(F32, *shape)
        np.testing.assert_array_equal(library(x)[0], hone.run("model", [x])[0], strict=True)
    with pytest.raises(RunError, match=r"too large.*height is 40000"):
        raise library.failure(BAD_SIZE, int64s([1, 40000, 40000]))


def sum_of_two(first, second):
    model = Onnx()
    model.op("Add", model.input(values(F32, 2, 3)), model.input(values(F32, 2, 3)))
    return with_open_axes(model, first, second)


def test_two_names_may_be_one_size_and_a_message_names_the_inputs_that_disagree(hone):
    library = Library(hone, hone.save(sum_of_two(("rows",), ("items",))), "--open", "all")
    np.testing.assert_array_equal(library(values(F32, 5, 3), values(F32, 5, 3))[0], 2 * values(F32, 5, 3))
    with pytest.raises(RunError, match=r"Add_0.*rows is 5 \(axis 0 of input 'x0'\), and items is 4 .*'x1'") as failure:
        library(values(F32, 5, 3), values(F32, 4, 3))
    assert failure.value.code == BAD_SIZE


def test_two_unnamed_axes_may_differ(hone):
    model = Onnx()
    model.op("Concat", model.input(values(F32, 1, 2, 3)), model.input(values(F32, 1, 2, 3)), axis=1)
    library = Library(hone, hone.save(with_open_axes(model, (None, "?"), (None, "?"))), "--open", "all")
    for parts in ([values(F32, 1, length, 3) for length in lengths] for lengths in [(0, 1), (7, 2), (3, 0), (0, 0)]):
        np.testing.assert_array_equal(library(*parts)[0], np.concatenate(parts, axis=1), strict=True)


def embedding():
    model = Onnx()
    model.op("Gather", values(F32, 10, 4), model.input(np.int64([[1, 2]])))
    return with_open_axes(model, ("batch", "length"))


@pytest.mark.parametrize("token", [10, -11, 1 << 40])
@pytest.mark.parametrize("flags", [("--open", "all"), ("--shape", "1x2")])
def test_an_index_out_of_range_fails_the_run(hone, token, flags):
    library = Library(hone, hone.save(embedding()), *flags)
    with pytest.raises(RunError, match=f"Gather_0.*index {token} is out of range for an axis of size 10") as failure:
        library(np.int64([[3, token]]))
    assert failure.value.code == BAD_INDEX
    unused = ctypes.c_void_p((memory := guarded(4096)).ctypes.data)
    assert str(library.failure(0, int64s([1, 2]), unused)) == "" and memory.all()
    np.testing.assert_array_equal(library(np.int64([[9, -10]]))[0][0], values(F32, 10, 4)[[9, 0]])


def test_a_session_needs_no_sizes_and_raises_what_a_run_reports(hone, package):
    session = package.InferenceSession(embedding())
    assert session.run(None, [np.zeros((33, 700), np.int64)])[0].shape == (33, 700, 4)
    with pytest.raises(package.InputError, match=r"Gather_0.*index 10 "):
        session.run(None, [np.int64([[10]])])
    session = package.InferenceSession(sum_of_two(("rows",), ("items",)))
    with pytest.raises(package.InputError, match=r"rows is 5.*items is 4"):
        session.run(None, [values(F32, 5, 3), values(F32, 4, 3)])


def counting():
    """Both of its outputs' sizes are values of its input, and so have no bound."""
    model = Onnx()
    count = model.input(np.int64(3))
    square = model.op(
        "Expand", model.op("Range", np.int64(0), count, np.int64(1)), model.op("Expand", count, np.int64([2]))
    )
    model.op("Add", square, count)
    return model.bytes()


def test_a_run_asks_for_the_room_that_its_data_needs(hone, package):
    library, session = Library(hone, hone.save(counting())), package.InferenceSession(counting())
    assert [axis.name for axis in library.axes] == [b"room"]
    for count in (0, 5, 700, 2):
        wanted = np.tile(np.arange(count) + count, (count, 1))
        np.testing.assert_array_equal(library(np.int64(count))[0], wanted, strict=True)
        np.testing.assert_array_equal(session.run(None, [np.array(count)])[0], wanted, strict=True)
    assert library.runs > 4
    np.testing.assert_array_equal(hone.run("model", [np.array(700)])[0][1], np.arange(700, 1400))
    for count in (1 << 20, 1 << 62):
        with pytest.raises(RunError, match="too large"):
            library(np.int64(count))


def detector(limit):
    model = Onnx()
    boxes, scores = model.input(values(F32, 1, 6, 4)), model.input(values(F32, 1, 2, 6))
    rows = model.op("NonMaxSuppression", boxes, scores, np.int64([limit]), F32([0.3]), F32([1.0]))
    model.op("Gather", boxes, model.op("Gather", rows, np.int64(2), axis=1), axis=1)
    return with_open_axes(model, (None, "boxes"), (None, None, "boxes"))


@pytest.mark.parametrize("limit", [4, np.iinfo(np.int64).max])
def test_a_detector_gives_its_detections_and_no_others(hone, package, limit):
    library, session = (
        Library(hone, hone.save(detector(limit)), "--open", "all"),
        package.InferenceSession(detector(limit)),
    )
    for count in (1, 2, 9, 300):
        inputs = [values(F32, 1, count, 4), values(F32, 1, 2, count)]
        (wanted,) = onnxruntime_answer(detector(limit), dict(zip(("x0", "x1"), inputs, strict=True)))
        np.testing.assert_array_equal(library(*inputs)[0], wanted, strict=True)
        np.testing.assert_array_equal(session.run(None, inputs)[0], wanted, strict=True)
    assert hone.json("bench", "model", "--open", "all", "--profile")["layers"]


def test_tflite_gives_as_many_places_as_it_finds(hone):
    model = Tflite()
    mask = values(F32, 3, 5, 4) > 1
    model.op("WHERE", [model.input(mask)], [model.tensor(np.int64, (1, 3))])
    hone.check(model.bytes(), [mask], model.answer(), tolerance=0)


@pytest.mark.parametrize("version", [4, 5])
def test_tflites_suppression_gives_its_runtimes_boxes(hone, version):
    model = Tflite()
    inputs = [model.input(values(F32, 40, 4)), model.input(values(F32, 40)), model.constant(np.array(30, np.int32))]
    inputs += [model.constant(np.array(value, F32)) for value in (0.2, 1, 0)[: version - 2]]
    outputs = [model.tensor(np.int32, (30,)), *[model.tensor(F32, (30,))] * (version - 4), model.tensor(np.int32)]
    model.op(f"NON_MAX_SUPPRESSION_V{version}", inputs, outputs)
    hone.check(model.bytes(), model.inputs, model.answer(), tolerance=0)


def test_one_message_asks_for_all_missing_sizes(hone):
    message = hone.refusal("build", hone.save(convolution()), "--output-dir", "out")
    assert "batch x 3 x height x width" in message and "--dim height=224 --dim width=224" in message
    assert "'batch', 'height', 'width'" in hone.refusal("inspect", "model", "--dim", "heigth=8")


@pytest.mark.parametrize("size", ["length", "length=", "length=-1", "length=9..3", "length=1..", "length=x", "=4"])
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


def test_tuning_takes_the_median_sample_and_a_session_finds_its_schedules(hone, package):
    hone.save(convolution())
    samples = [{"x0": values(F32, 1, 3, side, 40)} for side in (90, 20, 48)]
    tuned = package.tune("model", inputs=samples, trials=6, progress=False)
    assert "/1x48x40x3/" in " ".join(task.key for task in tuned.tasks) and tuned.models
    built = hone.json("build", "model", "--open", "all", "--threads", "all", "--strict", "--output-dir", "out")
    assert {task["key"] for task in built["tasks"]} == {task.key for task in tuned.tasks}
    assert len(hone.json("log", "list", "model", "--open", "all")["tasks"]) == len(tuned.tasks)

    def libraries_after_opening():
        package.InferenceSession("model")
        return len(list((hone.folder / "cache").glob("*.so")))

    assert libraries_after_opening() == libraries_after_opening() == 1
    (hone.folder / "hone.db").rename("other.db")
    assert libraries_after_opening() == 2


def test_a_sample_that_does_not_suit_the_model_is_named(hone):
    flags = hone.input_flags([values(F32, 1, 4, 8, 8)])
    assert "the median sample of --input: input 'x0' is" in hone.refusal("tune", hone.save(convolution()), *flags)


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


def test_the_pieces_in_a_released_lock_file_serve_an_open_layer(hone):
    rest = "cpu=haswell threads=1 schedule=vector_bits=256,tile_pixels={},tile_vectors=2,unroll=2,stage_input=1"
    rest += " best_us=1 default_us=2 measured_on=haswell generator=4"
    lines = [f"dense/{rows}x32/o32/u8-s32/as32 {rest.format(min(rows, 5))}\n" for rows in (1, 8, 128)]
    (hone.folder / "old.lock").write_text("".join(lines))
    flags = ("--dim", "length=1..20", "--open", "all", "--cpu", "haswell", "--lock", "old.lock", "--output-dir", "out")
    (dense,) = [task for task in hone.json("build", hone.save(encoder()), *flags)["tasks"] if task["op"] == "dense"]
    assert (dense["key"], dense["source"]) == ("dense/128x32/o32/u8-s32/as32", "tuned")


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


@pytest.mark.parametrize("padding", [{"pads": [1, 0, 1, 1]}, {"auto_pad": "SAME_UPPER"}, {"auto_pad": "SAME_LOWER"}])
def test_quantizing_keeps_an_images_sides_open_and_takes_samples_of_any_size(hone, padding):
    model = Onnx()
    x = model.input(values(F32, 1, 3, 8, 8))
    y = model.op("Relu", model.op("Conv", x, values(F32, 8, 3, 3, 3) / 20, strides=[2, 2], **padding))
    y = model.op("AveragePool", y, kernel_shape=[2, 2], strides=[2, 2], ceil_mode=1)
    y = model.op("ConvTranspose", y, values(F32, 8, 4, 2, 2) / 9, strides=[2, 2])
    model.op(
        "Resize",
        y,
        "",
        "",
        model.op("Concat", model.op("Shape", y, end=2), model.op("Shape", x, start=2), axis=0),
        mode="linear",
    )
    file = with_open_axes(model, ("batch", None, "height", "width"))
    (hone.folder / "samples").mkdir()
    for side in (16, 23):
        np.save(hone.folder / f"samples/{side}.npy", values(F32, 4, 3, side, 30))
    hone("quantize", hone.save(file), "--data", "samples", "--output", "int8.onnx")
    library = Library(hone, "int8.onnx", "--open", "all")
    for shape in [(1, 3, 9, 14), (2, 3, 40, 7)]:
        feed = {"x0": values(F32, *shape)}
        theirs = onnxruntime_answer((hone.folder / "int8.onnx").read_bytes(), feed)[0]
        assert decibels(theirs, library(feed["x0"])[0]) > 30
        assert decibels(onnxruntime_answer(file, feed)[0], theirs) > 20
