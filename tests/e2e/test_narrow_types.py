"""4-bit, 16-bit and 64-bit types, and weights in blocks."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ml_dtypes import int4, uint4
from models import Onnx, Tflite, values
from onnx import TensorProto

F16, F32, F64, I8, U8, I16, I32 = np.float16, np.float32, np.float64, np.int8, np.uint8, np.int16, np.int32


def check(hone, model, tolerance=0, **options):
    inputs = list(model.inputs.values()) if isinstance(model, Onnx) else model.inputs
    hone.check(model.bytes(), inputs, model.answer(), tolerance, **options)


def keys(hone):
    return [task["key"] for task in hone.json("inspect", "model")["tasks"]]


def library_bytes(hone):
    return hone.json("build", "model", "--output-dir", "out", "--max-extra-weights", 0)["library_bytes"]


@pytest.mark.parametrize("zero_point", [np.array(-8, int4), np.array(0, uint4), np.array(3, int4)], ids=str)
def test_4_bit_activations_saturate_at_4_bits(hone, zero_point):
    model = Onnx(21)
    model.qdq(model.op("Conv", model.input(values(F32, 1, 4, 5, 5)), values(F32, 3, 4, 1, 1)), 0.7, zero_point)
    check(hone, model, 1e-6)


@pytest.mark.parametrize("narrow", ["INT4", "UINT4", "INT2"])
def test_a_cast_to_few_bits_rounds_and_wraps(hone, narrow):
    model = Onnx(25)
    x = model.input(F32([-9, -1.5, -0.7, -0.5, 0.4, 0.5, 1.5, 2.5, 7.6, 8, 15, 16, 20]))
    model.op("Cast", model.op("Cast", x, to=getattr(TensorProto, narrow)), to=TensorProto.FLOAT)
    check(hone, model, 0)


def test_a_float16_chain_rounds_only_at_its_end(hone):
    model = Onnx()
    x = np.array([2048, 1, 65504, 6e-8, np.nan, -np.inf], F16)
    model.op("Sub", model.op("Add", model.input(x), np.array([1, 2**-11, 16, 0, 1, 1], F16)), x)
    hone.check(model.bytes(), [x], [np.array([1, 2**-11, 16, 0, np.nan, np.nan], F16)], 0)


def test_a_float16_norm_takes_a_value_whose_square_is_beyond_float16(hone):
    model, x = Onnx(), values(F32, 3, 32).astype(F16)
    x[1, 5] = 900
    mean_square = model.op("ReduceMean", model.op("Mul", model.input(x), "x0"), axes=[-1])
    model.op("Div", "x0", model.op("Sqrt", mean_square))
    wide = x.astype(F32)
    hone.check(model.bytes(), [x], [(wide / np.sqrt((wide * wide).mean(-1, keepdims=True))).astype(F16)], 2e-3)


def test_a_cast_to_float16_and_back_rounds(hone):
    model, x = Onnx(), F32([2049, 1 + 2**-12, 1e5])
    model.op("Cast", model.op("Cast", model.input(x), to=TensorProto.FLOAT16), to=TensorProto.FLOAT)
    hone.check(model.bytes(), [x], [F32([2048, 1, np.inf])], 0)


def test_a_cast_that_starts_a_float16_chain_does_not_overflow(hone):
    model, x = Onnx(), F32([1e5, -4e5])
    model.op("Mul", model.op("Cast", model.input(x), to=TensorProto.FLOAT16), F16(1 / 64))
    hone.check(model.bytes(), [x], [F16(x / 64)], 0)


def test_every_float16_converts_both_ways(hone):
    halves = np.arange(1 << 16, dtype=np.uint16).view(F16)
    wide = halves[np.isfinite(halves)].astype(F32)
    ties = (wide[1:] + wide[:-1]) / 2
    between = np.concatenate([ties, np.nextafter(ties, F32(0)), np.nextafter(ties, F32(1e9)), [F32(65520), F32(1e30)]])
    for array, dtype, code in (halves, F32, TensorProto.FLOAT), (between, F16, TensorProto.FLOAT16):
        model = Onnx()
        model.op("Cast", model.input(array), to=code)
        with np.errstate(over="ignore", invalid="ignore"):
            np.testing.assert_array_equal(hone.run(hone.save(model.bytes()), [array])[0], array.astype(dtype))


def test_a_layer_with_float16_scales_is_an_integer_task(hone):
    model = Onnx(19)

    def rounded(x, scale):
        return model.op("DequantizeLinear", model.op("QuantizeLinear", x, F16(scale), U8(128)), F16(scale), U8(128))

    weights = model.op("DequantizeLinear", values(I8, 8, 8, 3, 3), np.full(8, 2**-10, F16), axis=0)
    y = model.op("Conv", rounded(model.input(values(F32, 1, 8, 6, 6).astype(F16)), 2**-5), weights)
    rounded(model.op("Relu", y), 2**-4)
    check(hone, model, 2**-4)
    assert [key.split("/")[4] for key in keys(hone)] in (["u8-u8"], ["s8-s8"])


def test_sizes_that_are_computed_in_float64_are_exact(hone):
    model = Onnx()
    size = model.op("Mul", model.op("Cast", np.array([16777217]), to=TensorProto.DOUBLE), F64(3))
    size = model.op("Cast", model.op("Sub", model.op("Floor", size), F64(50331648)), to=TensorProto.INT64)
    model.op("Expand", model.input(values(F32, 1)), size)
    check(hone, model)


def test_what_float64_cannot_do_is_refused(hone):
    model = Onnx()
    model.op("Tanh", model.op("ReduceSum", model.input(values(F32, 3).astype(F64))))
    assert "float64" in hone.refusal("build", hone.save(model.bytes()), "--output-dir", "out")


@pytest.mark.parametrize(("source", "target"), [((I16, 5e-4), (I32, 1.6e-7)), ((I32, 2e-4), (I16, 8e-4))])
def test_an_int32_tensor_keeps_its_scale(hone, source, target):
    model = Tflite()
    x = model.input(values(source[0], 40) * source[0](600), (source[1], 0))
    model.op("QUANTIZE", [x], [model.tensor(target[0], q=(target[1], 0))])
    check(hone, model, 1)


def test_hybrid_weights_that_are_typed_uint8_are_signed(hone):
    model = Tflite()
    inputs = [model.input(values(F32, 2, 16)), model.constant(values(I8, 4, 16).view(U8), (0.01, 0)), -1]
    model.op("FULLY_CONNECTED", inputs, [model.tensor(F32)], ("FullyConnected", {}))
    check(hone, model, 0.1, float_kernels=True)


def blocked_matmul(dtype=int4, rows=5, depth=200, outputs=70, block=32, zero_points=True):
    model = Onnx(21)
    random = np.random.RandomState(0)
    low, high = {int4: (-8, 8), uint4: (0, 16), I8: (-128, 128), U8: (0, 256)}[dtype]
    shape = (-(-depth // block), outputs)
    parameters = [random.uniform(-1, 1, shape).astype(F32) / high / 9, random.randint(low, high, shape).astype(dtype)]
    stored = random.randint(low, high, (depth, outputs)).astype(dtype)
    weights = model.op("DequantizeLinear", stored, *parameters[: 1 + zero_points], axis=0, block_size=block)
    product = model.op("MatMul", model.input(values(F32, 1, rows, depth)), weights)
    model.op("Relu", model.op("Add", product, values(F32, outputs)))
    return model


@pytest.mark.parametrize("dtype", [int4, uint4, I8, U8])
def test_blocked_weights_are_a_task_of_their_own_width(hone, dtype):
    check(hone, blocked_matmul(dtype), 2e-5, float_kernels=True)
    assert keys(hone) == [f"dense/5x200/o70/f32-f32/w{8 if dtype in (I8, U8) else 4}x32/wzp"]


def test_blocked_weights_stay_small_and_are_tuned(hone):
    size = len(model := blocked_matmul(rows=16, depth=1024, outputs=1024, zero_points=False).bytes())
    hone.save(model)
    assert library_bytes(hone) < 1.1 * size
    assert "hone tune" in hone.refusal("build", "model", "--strict", "--output-dir", "out")
    tuned = hone.json("tune", "model", "--trials", 12)
    assert tuned["trials"] == 12 and not tuned["failures"]
    hone("build", "model", "--strict", "--output-dir", "out")


def test_a_file_may_let_the_input_be_rounded(hone):
    model = Onnx()
    inputs = [model.input(values(F32, 3, 96)), values(U8, 20, 3, 16), values(F32, 20, 3) / 50]
    model.op("com.microsoft.MatMulNBits", *inputs, K=96, N=20, bits=4, block_size=32, accuracy_level=4)
    check(hone, model, 0.02, float_kernels=True)
    assert keys(hone) == ["dense/3x96/o20/f32-f32/w4x32/round8"]


def test_a_table_in_blocks_is_gathered_before_it_is_widened(hone):
    model = Onnx(21)
    table = (values(I8, 4000, 64) // I8(16)).astype(int4)
    model.op(
        "com.microsoft.GatherBlockQuantized",
        table,
        model.input(np.array([[5, -1, 77]])),
        values(F32, 4000, 2),
        block_size=32,
    )
    check(hone, model)
    assert library_bytes(hone) < 2 * table.size


def test_tflites_blocks(hone):
    model = Tflite()
    stored, scales = values(I8, 6, 64) // I8(16), (values(F32, 6, 2) / 40).astype(F16)
    weights = model.four_bit_constant(stored)
    blocks = schema.BlockwiseQuantizationT(scales=model.constant(scales), zeroPoints=-1, blockSize=32)
    kind = schema.QuantizationDetails.BlockwiseQuantization
    model.graph.tensors[weights].quantization = schema.QuantizationParametersT(detailsType=kind, details=blocks)
    model.op("FULLY_CONNECTED", [model.input(values(F32, 3, 64)), weights, -1], [model.tensor(F32)])
    expected = model.inputs[0] @ (stored * np.repeat(scales.astype(F32), 32, axis=1)).T
    hone.check(model.bytes(), model.inputs, [expected], 1e-5, float_kernels=True)
    assert keys(hone) == ["dense/3x64/o6/f32-f32/w4x32"]


def test_4_bit_weights_of_an_integer_layer_stay_4_bits(hone):
    model = Tflite()
    weights = model.four_bit_constant(values(I8, 512, 1, 1, 512) // I8(16), (np.full(512, 0.002), 0))
    inputs = [model.input(values(I8, 1, 3, 3, 512), (0.02, 3)), weights, model.constant(np.zeros(512, I32), (4e-5, 0))]
    model.op("CONV_2D", inputs, [model.tensor(I8, q=(0.02, 0))], ("Conv2D", {"strideH": 1, "strideW": 1}))
    check(hone, model, 1)
    built = hone.json("build", "model", "--output-dir", "out", "--cpu", "generic", "--weights-file")
    assert built["weights_bytes"] < 0.55 * 512 * 512 and built["library_bytes"] < 32 << 10


def wide_convolution(dtype, zero_point):
    model = Onnx(21)
    x = model.op(
        "DequantizeLinear",
        model.input(values(I8, 1, 80, 5, 5).astype(dtype) * dtype(255)),
        F32(1e-4),
        dtype(zero_point),
    )
    weights = model.op("DequantizeLinear", values(I8, 6, 80, 3, 3), np.full(6, 1e-3, F32), axis=0)
    model.op("QuantizeLinear", model.op("Conv", x, weights, values(F32, 6), pads=[1] * 4), F32(1e-3), dtype(zero_point))
    return model


@pytest.mark.parametrize(("dtype", "zero_point"), [(I16, 0), (I16, -300), (np.uint16, 40000)])
def test_16_bit_activations_run_on_integer_tasks(hone, dtype, zero_point):
    check(hone, wide_convolution(dtype, zero_point), 1)
    assert keys(hone) == ["conv2d/2x7x7x80/o6/k3x3/u8-s32"]
    assert hone.json("inspect", "model")["float_nodes"] == []


def test_strict_asks_for_a_record_of_a_16_bit_layer(hone):
    hone.save(wide_convolution(I16, 0).bytes())
    (hone.folder / "empty.lock").write_text("")
    assert "u8-s32" in hone.refusal("build", "model", "--lock", "empty.lock", "--strict", "--output-dir", "out")
