"""Values at the edges of operators, and the fused operators of transformers, against the format's own runtime."""

import numpy as np
import pytest
from models import Onnx, Tflite, values

F32, I8, U8, I32 = np.float32, np.int8, np.uint8, np.int32
EDGES = np.array([np.nan, np.inf, -np.inf, 0, -0.0, 1, -1, 0.1, -2.5, 3, 1e10, -3e38, 1e-40, 16777216], F32)


def check(hone, model, tolerance=0, **options):
    hone.check(model.bytes(), list(model.inputs.values()), model.answer(), tolerance, **options)


@pytest.mark.parametrize(("kind", "attributes"), [("Mod", {"fmod": 1}), ("Max", {}), ("Min", {}), ("Pow", {})])
def test_every_pair_of_edge_values(hone, kind, attributes):
    model = Onnx()
    model.op(kind, model.input(np.repeat(EDGES, len(EDGES))), model.input(np.tile(EDGES, len(EDGES))), **attributes)
    check(hone, model)


def test_whole_powers_are_exact(hone):
    model = Onnx()
    model.op("Cast", model.op("Pow", np.array([[2], [3], [10]], F32), model.input(np.arange(8, dtype=F32))), to=7)
    check(hone, model)


@pytest.mark.parametrize("kind", ["Relu", "Clip", "Sin", "Cos", "IsNaN", "IsInf"])
def test_functions_of_edge_values(hone, kind):
    model = Onnx()
    model.op(kind, model.input(EDGES), *[F32(-1)] * (kind == "Clip"))
    check(hone, model, 1e-7)


def test_an_integer_mean_whose_sum_overflows(hone):
    model = Onnx()
    model.op("ReduceMean", model.input(np.array([[-1, -2], [2**30 + 1] * 2], I32)), axes=[1])
    check(hone, model)


def test_a_beta_of_0_leaves_c_out(hone):
    model = Onnx()
    model.op("Gemm", model.input(values(F32, 2, 4)), values(F32, 4, 3), EDGES[:3], beta=0.0)
    check(hone, model, 1e-5, float_kernels=True)


def test_a_slice_with_an_offset_and_a_negative_start(hone):
    model = Tflite()
    inputs = [model.input(values(F32, 8)), *map(model.constant, ([-3], [3], [1]))]
    model.op("STRIDED_SLICE", inputs, [model.tensor(F32)], ("StridedSlice", {"offset": True}))
    hone.check(model.bytes(), model.inputs, [model.inputs[0][5:]], 0)


def test_an_offset_beyond_the_input_is_refused(hone):
    model = Tflite()
    inputs = [model.input(values(F32, 8)), *map(model.constant, ([6], [5], [1]))]
    model.op("STRIDED_SLICE", inputs, [model.tensor(F32)], ("StridedSlice", {"offset": True}))
    assert "offset of 5 does not fit" in hone.refusal("build", hone.save(model.bytes()), "--output-dir", "out")


@pytest.mark.parametrize("masks", [{"ellipsisMask": 1}, {"ellipsisMask": 2}, {"ellipsisMask": 1, "shrinkAxisMask": 2}])
def test_more_slices_than_axes_around_an_ellipsis_are_refused(hone, masks):
    model = Tflite()
    inputs = [model.input(values(F32, 8)), *map(model.constant, ([0] * 3, [4] * 3, [1] * 3))]
    model.op("STRIDED_SLICE", inputs, [model.tensor(F32)], ("StridedSlice", masks))
    assert "more axes than its input has" in hone.refusal("build", hone.save(model.bytes()), "--output-dir", "out")


def test_quantizing_integers_without_a_scale_is_refused(hone):
    model = Tflite()
    model.op("QUANTIZE", [model.input(values(I32, 8))], [model.tensor(I8, q=(0.5, 0))])
    assert "int32 without a scale" in hone.refusal("build", hone.save(model.bytes()), "--output-dir", "out")


def test_same_padding_adds_no_cells_after_a_kernel_shorter_than_its_stride(hone):
    model = Onnx()
    x = model.input(values(F32, 1, 2, 3, 4))
    model.op("ConvTranspose", x, values(F32, 2, 3, 2, 1), values(F32, 3), auto_pad="SAME_UPPER", strides=[3, 2])
    check(hone, model, 1e-5, float_kernels=True)


@pytest.mark.parametrize("auto_pad", ["SAME_UPPER", "SAME_LOWER"])
@pytest.mark.parametrize("stride", range(2, 7))
def test_same_padding_that_would_be_negative_is_the_runtimes_or_refused(hone, auto_pad, stride):
    model = Onnx()
    model.op("Conv", model.input(values(F32, 1, 1, 2 * stride)), F32([[[1]]]), strides=[stride], auto_pad=auto_pad)
    if np.array_equal(model.answer()[0], model.inputs["x0"][..., ::stride]):
        check(hone, model)
    else:
        assert "give pads instead" in hone.refusal("build", hone.save(model.bytes()), "--output-dir", "out")


def test_a_fused_transformer(hone):
    model = Onnx()
    words, mask = model.input(np.array([[3, 9, 1, 0], [7, 2, 0, 0]], I32)), np.array([[1, 1, 1, 0], [1, 1, 0, 0]], I32)
    tables = [values(F32, rows, 16) for rows in (10, 6, 2)]
    norm = [values(F32, 16, seed=1), values(F32, 16, seed=2)]
    x, lengths = model.op(
        "com.microsoft.EmbedLayerNormalization", words, mask * 0, *tables, *norm, model.input(mask), outputs=2
    )
    stored = model.op("QuantizeLinear", x, F32(0.06), U8(128))
    # Small, so that onnxruntime's own sums do not saturate on AVX2.
    weights = [values(I8, 16, 48) // I8(2), values(F32, 48), F32(0.06), F32(0.002)]
    y = model.op("com.microsoft.QAttention", stored, *weights, lengths, U8(128), I8(0), num_heads=4)
    y = model.op("com.microsoft.SkipLayerNormalization", y, x, *norm, values(F32, 16))
    model.op("com.microsoft.BiasGelu", y, values(F32, 16))
    check(hone, model, 1e-4)
    assert len(hone.json("inspect", "model")["tasks"]) == 1


@pytest.mark.parametrize("align_corners", [0, 1])
@pytest.mark.parametrize("padding", ["border", "zeros", "reflection"])
@pytest.mark.parametrize("mode", ["linear", "nearest", "cubic"])
def test_a_sample_far_outside_equals_one_just_outside(hone, mode, padding, align_corners):
    def sampling(xs):
        model = Onnx(20)
        grid = F32([[[[x, 0.3] for x in xs]]])
        attributes = {"mode": mode, "padding_mode": padding, "align_corners": align_corners}
        model.op("GridSample", model.input(values(F32, 1, 2, 4, 5)), model.input(grid), **attributes)
        return model

    # A reflection repeats every 4, and these are multiples of that.
    far = [2**25, -(2**25), 1e12, -3e38] + ([] if padding == "reflection" else [np.inf, -np.inf])
    model = sampling(far)
    hone.check(model.bytes(), list(model.inputs.values()), sampling(4 * np.sign(far)).answer(), 1e-5)


@pytest.mark.parametrize("length", [3, 40])
@pytest.mark.parametrize("kind", ["MaxPool", "GlobalMaxPool", "ReduceMax", "ReduceMin", "ReduceMax across"])
def test_an_extreme_is_nan_wherever_the_nan_lies(hone, kind, length):
    """The runtimes pass over some places, each in its own way, so the answer is numpy's."""
    model, x = Onnx(), values(F32, 1, length + 1, length)
    x[0, range(length), range(length)] = np.nan
    axis = 1 if kind.endswith("across") else 2
    attributes = {"MaxPool": {"kernel_shape": [length]}, "GlobalMaxPool": {}}.get(kind, {"axes": [axis]})
    model.op(kind.split()[0], model.op("Neg", model.input(x)), **attributes)
    hone.check(model.bytes(), [x], [(np.min if kind == "ReduceMin" else np.max)(-x, axis, keepdims=True)], 0)
