"""What the ONNX node tests leave out, against onnxruntime: quantized forms, constant weights, newer opsets."""

import numpy as np
import pytest
from models import Onnx, values
from onnx import TensorProto, helper

F32, I8, U8, I32 = np.float32, np.int8, np.uint8, np.int32
IMAGE = (2, 6, 7, 9)
IN, OUT = (F32(0.04), U8(120)), (F32(0.05), U8(131))


def check(hone, model, tolerance, **options):
    hone.check(model.bytes(), list(model.inputs.values()), model.answer(), tolerance, **options)


def keys(hone):
    return [task["key"] for task in hone.json("inspect", "model", "--cpu", "haswell")["tasks"]]


def safe_weights(*shape):
    """Small enough that onnxruntime does not saturate on a CPU without VNNI."""
    return values(I8, *shape) // 2


def dequantized_weights(model, *shape, axis=0):
    scales = np.linspace(0.002, 0.004, shape[axis], dtype=F32)
    return model.op("DequantizeLinear", safe_weights(*shape), scales, np.zeros(shape[axis], I8), axis=axis), scales


@pytest.mark.parametrize(
    ("kind", "attributes"),
    [
        ("Sigmoid", {}),
        ("LeakyRelu", {"alpha": 0.3}),
        ("Softmax", {"axis": 1, "opset": 13}),
        ("GlobalAveragePool", {"channels_last": 0}),
        ("GlobalAveragePool", {"channels_last": 1}),
        ("AveragePool", {"kernel_shape": [3, 2], "pads": [1, 0, 1, 1], "count_include_pad": 1}),
        ("AveragePool", {"kernel_shape": [3, 3], "strides": [2, 2], "ceil_mode": 1, "channels_last": 1}),
    ],
)
def test_microsoft_unary(hone, kind, attributes):
    model = Onnx()
    out = (F32(1 / 256), U8(0)) if kind in ("Sigmoid", "Softmax") else OUT
    model.op(f"com.microsoft.QLinear{kind}", model.input(values(U8, *IMAGE)), *IN, *out, **attributes)
    check(hone, model, 1)


@pytest.mark.parametrize("kind", ["Add", "Mul", "Concat", "Where"])
def test_microsoft_binary(hone, kind):
    model = Onnx()
    left = (model.input(values(U8, *IMAGE)), *IN)
    right = (model.input(values(U8, *(IMAGE if kind == "Concat" else (6, 1, 1)), seed=1)), F32(0.02), U8(99))
    if kind == "Concat":
        model.op("com.microsoft.QLinearConcat", *OUT, *left, *right, axis=1)
    else:
        condition = [model.input(values(I8, 9) > 0)] if kind == "Where" else []
        model.op(f"com.microsoft.QLinear{kind}", *condition, *left, *right, *OUT)
    check(hone, model, 1)


def test_quantized_products_give_onnxruntimes_bytes(hone):
    model = Onnx()
    scales = np.linspace(0.002, 0.004, 8, dtype=F32)
    weights = (safe_weights(8, 3, 3, 2), scales, np.zeros(8, I8))
    x = model.input(values(U8, *IMAGE))
    x = model.op(
        "QLinearConv", x, *IN, *weights, *IN, values(I32, 8) * 50, group=2, pads=[1, 0, 2, 1], dilations=[2, 1]
    )
    x = model.op("QLinearMatMul", x, *IN, values(U8, 9, 8), scales, values(U8, 8) // 8 + U8(110), *IN)
    x = model.op("Flatten", x, axis=3)
    model.op(
        "com.microsoft.QGemm", x, *IN, safe_weights(8, 8), *weights[1:], values(I32, 8) * 50, *OUT, transB=1, alpha=1.3
    )
    check(hone, model, 0)
    assert len(keys(hone)) == 3


@pytest.mark.parametrize("bias", ["other scale", "float", "huge"])
def test_a_bias_that_cannot_be_fused_still_counts(hone, bias):
    model = Onnx()
    weights, scales = dequantized_weights(model, 8, 6, 1, 1)
    if bias == "other scale":
        bias = model.op("DequantizeLinear", values(I32, 8), scales * 9, axis=0)
    else:
        bias = values(F32, 8) * F32(1e9 if bias == "huge" else 1)
    model.qdq(model.op("Conv", model.qdq(model.input(values(F32, *IMAGE)), *IN), weights, bias), *OUT)
    check(hone, model, 0.0501)
    assert len(keys(hone)) == 1


@pytest.mark.parametrize(("alpha", "beta", "shape"), [(0.5, 2.0, (7,)), (-1.5, -0.5, (4, 7)), (1.0, 1.0, (4, 1))])
def test_gemm_on_integer_kernels(hone, alpha, beta, shape):
    model = Onnx()
    x = model.qdq(model.input(values(F32, 20, 4)), 0.04, I8(-3))
    weights, _ = dequantized_weights(model, 20, 7, axis=1)
    model.qdq(model.op("Gemm", x, weights, values(F32, *shape), alpha=alpha, beta=beta, transA=1), *OUT)
    check(hone, model, 0.0501)
    assert len(keys(hone)) == 1


def test_pad_relu_residual_and_layouts_fold_into_tasks(hone):
    model = Onnx()
    x = model.op("DequantizeLinear", model.input(values(I8, *IMAGE)), F32(0.04), I8(-3))
    x = model.qdq(model.op("Pad", x, np.array([0, 0, 1, 0, 0, 0, 1, 2])), 0.04, I8(-3))
    x = model.qdq(model.op("Conv", x, dequantized_weights(model, 8, 6, 3, 3)[0]), 0.04, I8(0))
    x = model.qdq(model.op("Relu", x), 0.04, I8(0))
    y = model.qdq(model.op("Conv", x, dequantized_weights(model, 8, 8, 1, 1)[0]), 0.03, I8(9))
    model.op("QuantizeLinear", model.op("Relu", model.op("Add", x, y)), F32(0.05), I8(-50))
    check(hone, model, 1)
    expected = ["conv2d/2x7x9x6/o8/k3x3/p1.1.0.2/s8-u8/from-nchw", "conv2d/2x7x9x8/o8/k1x1/u8-s8/add-u8/to-nchw"]
    assert keys(hone) == expected
    assert len(hone.json("bench", "model", "--profile")["layers"]) == 2


@pytest.mark.parametrize("kind", ["ConvInteger", "MatMulInteger"])
@pytest.mark.parametrize("dynamic", [False, True])
def test_integer_products_are_exact_and_tuned(hone, kind, dynamic):
    model = Onnx()
    x, zero_point = model.input(values(F32 if dynamic else U8, *IMAGE)), U8(77)
    if dynamic:
        x, _, zero_point = model.op("DynamicQuantizeLinear", x, outputs=3)
    if kind == "ConvInteger":
        model.op(kind, x, values(U8, 5, 6, 3, 3), zero_point, U8(140), pads=[1, 1, 1, 1])
    else:
        model.op(kind, x, values(U8, 9, 5), zero_point, values(U8, 5))
    check(hone, model, 0)
    assert "-s32" in keys(hone)[0]


@pytest.mark.parametrize(
    "attributes",
    [
        {"strides": [2, 2], "pads": [1, 1, 1, 1], "output_padding": [1, 1]},
        {"strides": [3, 2], "group": 2, "dilations": [2, 1]},
        {"strides": [2, 2], "auto_pad": "SAME_UPPER", "group": 6},
        {"strides": [2, 1], "pads": [5, 0, 0, 3]},
    ],
)
def test_quantized_transposed_conv(hone, attributes):
    model = Onnx()
    x = model.qdq(model.input(values(F32, *IMAGE)), *IN)
    weights, _ = dequantized_weights(model, 6, 4, 3, 3, axis=1)
    model.qdq(model.op("ConvTranspose", x, weights, values(F32, 4 * attributes.get("group", 1)), **attributes), *OUT)
    check(hone, model, 0.0501)
    assert len(keys(hone)) == 1


def test_float_layers_with_constant_weights(hone):
    model = Onnx()
    x = model.op("Conv", model.input(values(F32, *IMAGE)), values(F32, 20, 6, 3, 3) / 7, strides=[1, 2])
    statistics = [values(F32, 20, seed=seed) for seed in range(4)]
    x = model.op("Relu", model.op("BatchNormalization", x, *statistics[:3], np.abs(statistics[3]) + 1))
    x = model.op("Conv", x, values(F32, 20, 1, 3, 3) / 3, values(F32, 20), group=20, auto_pad="SAME_LOWER")
    model.op("MatMul", values(F32, 3, 5), model.op("MatMul", x, values(F32, 4, 11)))
    check(hone, model, 1e-3, float_kernels=True)
    assert len(hone.json("build", "model", "--output-dir", "lib")["float_tasks"]) == 4


@pytest.mark.parametrize(
    "coordinates", ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]
)
@pytest.mark.parametrize("mode", ["linear", "round_prefer_floor", "round_prefer_ceil", "floor", "ceil"])
def test_resize(hone, mode, coordinates):
    model = Onnx(19)
    attributes = {"mode": mode} if mode == "linear" else {"nearest_mode": mode}
    x = model.input(values(F32, *IMAGE))
    model.op("Resize", x, "", F32([1, 1, 2, 0.6]), coordinate_transformation_mode=coordinates, **attributes)
    check(hone, model, 1e-5)


@pytest.mark.parametrize(
    ("kind", "constants", "attributes"),
    [
        ("Gelu", [], {}),
        ("Gelu", [], {"approximate": "tanh"}),
        ("Mish", [], {}),
        ("ReduceMean", [np.array([1, 3])], {"keepdims": 0}),
        ("Pad", [np.array([2, 1]), "", np.array([-2])], {"mode": "wrap"}),
        ("Pad", [np.array([0, -1, 2, 0, 0, 0, -3, 1])], {}),
        ("Split", [], {"axis": 2, "num_outputs": 3, "outputs": 3}),
        ("AveragePool", [], {"kernel_shape": [2, 2], "dilations": [2, 3], "pads": [1, 1, 1, 1]}),
    ],
)
def test_newer_opsets(hone, kind, constants, attributes):
    model = Onnx(20)
    model.op(kind, model.input(values(F32, *IMAGE)), *constants, **attributes)
    check(hone, model, 1e-5)


def test_quantized_attention(hone):
    model = Onnx()
    x = model.op("LayerNormalization", model.input(values(F32, 2, 10, 24)), values(F32, 24), values(F32, 24, seed=1))
    x = model.qdq(x, 0.08, U8(128))
    scores = model.qdq(model.op("MatMul", x, model.op("Transpose", x, perm=[0, 2, 1])), 1.5, U8(90))
    model.qdq(model.op("Softmax", model.op("Mul", scores, F32(0.01))), 1 / 256, U8(0))
    check(hone, model, 2.01 / 256)
    facts = hone.json("inspect", "model")
    assert facts["untuned_nodes"] == [] and [task["op"] for task in facts["tasks"]] == ["matmul"]


def library_bytes(hone):
    hone("build", "model", "--output-dir", ".")
    return (hone.folder / "libmodel.so").stat().st_size


def test_a_dynamically_quantized_conv_stores_only_its_weights(hone):
    model = Onnx()
    x, _, zero_point = model.op("DynamicQuantizeLinear", model.input(values(F32, 1, 4, 64, 64)), outputs=3)
    model.op("ConvInteger", x, values(U8, 32, 4, 3, 3), zero_point, U8(140), auto_pad="SAME_UPPER", strides=[1, 2])
    check(hone, model, 0)
    assert library_bytes(hone) < 50_000


@pytest.mark.parametrize("kind", ["DynamicQuantizeMatMul", "MatMulIntegerToFloat"])
def test_microsoft_float_products(hone, kind):
    model = Onnx()
    weights, scales, bias = values(U8, 9, 5), np.linspace(0.01, 0.02, 5, dtype=F32), values(F32, 5)
    if kind == "DynamicQuantizeMatMul":
        inputs = [model.input(values(F32, *IMAGE)), weights, scales, values(U8, 5), bias]
    else:
        inputs = [model.input(values(U8, *IMAGE)), weights, IN[0], scales, IN[1], values(U8, 5), bias]
    model.op(f"com.microsoft.{kind}", *inputs)
    check(hone, model, 1e-4)
    assert len(keys(hone)) == 1


@pytest.mark.parametrize("weight_scale", [2e-8, 1e-3])
def test_a_saturated_bias_does_not_wrap_around(hone, weight_scale):
    model = Onnx()
    weights = model.op("DequantizeLinear", safe_weights(2, 6, 1, 1), F32(weight_scale))
    bias = model.op("DequantizeLinear", I32([2**31 - 1, -(2**31)]), F32(weight_scale) * IN[0])
    model.qdq(model.op("Conv", model.qdq(model.input(values(F32, *IMAGE)), *IN), weights, bias), *OUT)
    check(hone, model, 0)


@pytest.mark.parametrize(
    "shapes", [((4, 8), (1, 8, 5)), ((2, 3, 4, 8), (3, 8, 5)), ((4, 8), (2, 3, 8, 5)), ((8,), (8, 5))]
)
@pytest.mark.parametrize("weights_first", [False, True])
def test_constant_matmul_of_any_rank_is_a_task(hone, shapes, weights_first):
    model = Onnx()
    left, right = [(*shape[:-2], *shape[:-3:-1]) if weights_first else shape for shape in shapes]
    x = model.qdq(model.input(values(F32, *left)), *IN)
    weights, _ = dequantized_weights(model, *right, axis=-2 if weights_first else -1)
    model.qdq(model.op("MatMul", *([weights, x] if weights_first else [x, weights])), *OUT)
    check(hone, model, 0.0501)
    assert len(keys(hone)) == 1


def test_a_relu_after_dequantize_keeps_the_conv_quantized(hone):
    model = Onnx()
    x = model.op("Relu", model.qdq(model.input(values(F32, *IMAGE)), *IN))
    model.qdq(model.op("Conv", x, dequantized_weights(model, 8, 6, 1, 1)[0]), *OUT)
    check(hone, model, 0.0501)
    assert len(keys(hone)) == 1


@pytest.mark.parametrize("axis", [0, 1])
def test_embeddings_and_broadcasts_do_not_grow_the_library(hone, axis):
    model = Onnx()
    rows = model.op("Gather", dequantized_weights(model, 1000, 200, axis=axis)[0], model.input(values(I32, 2, 3)))
    model.op("Add", rows, model.op("Expand", values(F32, 200), np.array([500, 2, 3, 200])))
    check(hone, model, 0)
    assert library_bytes(hone) < 250_000


def test_exporters_leftovers(hone):
    model = Onnx()
    pooled, _unread = model.op("MaxPool", model.input(values(F32, *IMAGE)), kernel_shape=[2, 2], outputs=2)
    start = model.op("Cast", model.op("Mul", model.op("Cast", np.array([-9]), to=11), np.float64(2)), to=7)
    model.op("Slice", pooled, start, np.array([-99]), np.array([1]), np.array([-1]))
    check(hone, model, 0)


@pytest.mark.parametrize("zero_point", [U8(120), np.int16(-300), np.uint16(30000)])
def test_microsofts_own_quantizing_and_gelu(hone, zero_point):
    model = Onnx()
    x = model.op("com.microsoft.QuantizeLinear", model.input(values(F32, *IMAGE)), F32(0.04), zero_point)
    model.op("com.microsoft.Gelu", model.op("com.microsoft.DequantizeLinear", x, F32(0.04), zero_point))
    check(hone, model, 1e-5)


@pytest.mark.parametrize(("kind", "offset"), [(TensorProto.INT4, -8), (TensorProto.UINT4, 0)])
def test_four_bit_weights(hone, kind, offset):
    model = Onnx(21)
    weights = values(U8, 9, 5).astype(int) % 16 + offset
    model.constants.append(helper.make_tensor("w", kind, weights.shape, weights.ravel().tolist()))
    x = model.qdq(model.input(values(F32, *IMAGE)), *IN)
    model.qdq(model.op("MatMul", x, model.op("DequantizeLinear", "w", F32(0.03))), *OUT)
    check(hone, model, 0.0501)
    assert len(keys(hone)) == 1


@pytest.mark.parametrize("channels", [1, 3, 20])
@pytest.mark.parametrize("kind", ["MaxPool", "AveragePool"])
@pytest.mark.parametrize(
    "window",
    [
        {"kernel_shape": [2, 2], "strides": [2, 2]},
        {"kernel_shape": [3, 3], "strides": [2, 3], "pads": [1, 1, 1, 1], "ceil_mode": 1},
        {"kernel_shape": [9, 19], "pads": [4, 9, 4, 9]},
    ],
)
def test_pools_of_few_channels_in_either_layout(hone, channels, kind, window):
    for channels_last in False, True:
        model = Onnx()
        x = model.input(values(F32, 2, 11, 41, channels) if channels_last else values(F32, 2, channels, 11, 41))
        model.op(kind, model.op("Transpose", x, perm=[0, 3, 1, 2]) if channels_last else x, **window)
        check(hone, model, 1e-6)
        if not channels_last:  # Its planes are pooled where they lie, unless they are many and their rows short.
            is_transposed = "transpose" in hone("inspect", "model", "--graph").stdout
            assert is_transposed == (channels >= 16 and "strides" in window)


@pytest.mark.parametrize(
    ("filters", "attributes"),
    [
        ((10, 6, 3, 3), {"pads": [1, 1, 1, 1]}),
        ((6, 1, 3, 2), {"group": 6}),
        ((4, 3, 1, 1), {"group": 2, "strides": [2, 1]}),
    ],
)
@pytest.mark.parametrize("arriving", ["weights", "bias", "both"])
def test_float_weights_that_arrive_at_run_time_make_a_task(hone, filters, attributes, arriving):
    model = Onnx()
    x, weights, bias = model.input(values(F32, *IMAGE)), values(F32, *filters), values(F32, filters[0])
    weights = weights if arriving == "bias" else model.input(weights)
    bias = bias if arriving == "weights" else model.input(bias)
    model.op("Relu", model.op("Conv", x, weights, bias, **attributes))
    check(hone, model, 1e-4, float_kernels=True)
    assert len(keys(hone)) == 1
    np.testing.assert_allclose(
        hone.run("model", list(model.inputs.values()), "--threads", 2)[0], model.answer()[0], atol=1e-4
    )


@pytest.mark.parametrize("kind", ["ConvInteger", "MatMulInteger"])
@pytest.mark.parametrize("zero_points", ["none", "constant", "arriving"])
def test_bytes_that_arrive_at_run_time_are_multiplied_as_bytes(hone, kind, zero_points):
    model = Onnx()
    x = model.input(values(U8, *IMAGE))
    weights = model.input(values(U8, 12, 6, 3, 2) if kind == "ConvInteger" else values(U8, 6, 9, 12))
    zeros = [] if zero_points == "none" else [np.array(77, U8), np.array(140, U8)]
    zeros = [model.input(each) if zero_points == "arriving" else each for each in zeros]
    window = {"pads": [1, 0, 2, 1], "strides": [1, 2], "dilations": [2, 1]} if kind == "ConvInteger" else {}
    model.op(kind, x, weights, *zeros, **window)
    check(hone, model, 0)
    assert [key.split("/")[0] for key in keys(hone)] == ["matmul"]


def test_an_instance_norm_is_one_pass_over_each_plane(hone):
    model = Onnx()
    model.op("InstanceNormalization", model.input(values(F32, 2, 3, 300, 301)), values(F32, 3), values(F32, 3, seed=1))
    check(hone, model, 1e-4)
    graph = hone("inspect", "model", "--graph").stdout
    assert graph.count("= rows(") == 1 and "= map(" not in graph and "= reduce(" not in graph


@pytest.mark.parametrize("length", [600, 1031])
def test_a_long_fourier_transform_is_numpys(hone, length):
    m, x = Onnx(20), values(np.float32, 2, length, 2)
    m.op("DFT", m.input(x), "", np.array(1))
    exact = np.fft.fft(x.astype(float) @ [1, 1j])
    hone.check(m, [x], [np.stack([exact.real, exact.imag], -1).astype(np.float32)], 3e-4, float_kernels=True)
