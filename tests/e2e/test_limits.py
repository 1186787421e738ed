"""The limits of docs/limits.md, from both sides."""

import numpy as np
import pytest
from models import Onnx, Tflite, values
from oversized import OVERSIZED


@pytest.mark.parametrize("kind", OVERSIZED)
def test_beyond_a_limit_the_message_gives_it(hone, kind):
    write, limit = OVERSIZED[kind]
    write(hone.folder / "model")
    assert f"the limit is {limit}" in hone.refusal("inspect", "model", **hone.capped("as", 2 << 30))


def test_the_highest_rank_runs(hone):
    model = Onnx()
    x = values(np.float32, *[2] * 12)
    model.op("Relu", model.op("Transpose", model.input(x)))
    hone.check(model.bytes(), [x], [np.maximum(x.T, 0)], 0)


def test_a_quantized_tensor_is_held_to_its_own_size(hone):
    """As float32, which is how the file spells it, this result would have 2.4 GB."""
    model = Onnx()
    x = model.op("DequantizeLinear", model.input(np.zeros((600_000, 4), np.uint8)), np.float32(0.1))
    product = model.op("MatMul", x, model.op("DequantizeLinear", values(np.int8, 4, 1000), np.float32(0.1)))
    assert "600000x1000 is too large" in hone.refusal("inspect", hone.save(model.bytes()))
    model.op("QuantizeLinear", model.op("Relu", product), np.float32(1))
    hone("build", hone.save(model.bytes()), "--output-dir", "out")
    assert "OUTPUT_0_BYTES 600000000" in (hone.folder / "out/model.h").read_text()


def test_running_out_of_memory_is_a_message(hone):
    if hone.sanitized:
        pytest.skip("ASan cannot start under a cap on memory")
    model = Onnx()
    model.op("Expand", model.input(np.float32([1])), np.array([500_000_000]))
    flags = [*hone.input_flags([np.float32([1])]), "--output-dir", "out"]
    refusal = hone("run", hone.save(model.bytes()), *flags, status=1, **hone.capped("as", 2 << 30))
    assert "memory" in refusal.stderr


@pytest.mark.parametrize("constant_weights", [True, False])
def test_a_dense_sum_beyond_int32_is_exact(hone, constant_weights):
    depth = 100_001
    x = np.stack([np.full(depth, 127, np.int8), values(np.int8, depth)])
    weights = np.stack([np.full(depth, 127, np.int8), np.full(depth, -127, np.int8), values(np.int8, depth)])
    bias = np.int32([2**31 - 1, -(2**30), 7])
    model = Tflite()
    operands = [model.input(x, (1, -128)), (model.constant if constant_weights else model.input)(weights, (1, 0))]
    model.op("FULLY_CONNECTED", [*operands, model.constant(bias, (1, 0))], [model.tensor(np.int8, q=(2**26, 0))])
    sums = (x.astype(np.int64) + 128) @ weights.astype(np.int64).T + bias
    assert sums.max() > 2**32
    hone.check(model.bytes(), model.inputs, [np.rint(sums.astype(np.float32) / 2**26).astype(np.int8)], 0)


def test_a_grouped_convolution_beyond_int32_with_a_float_result(hone):
    x = np.full((1, 2 * 8000, 3, 4), 255, np.uint8)
    x[:, 8000:] = values(np.uint8, 1, 8000, 3, 4)
    weights = np.full((4, 8000, 3, 3), 127, np.int8)
    weights[1::2] = values(np.int8, 2, 8000, 3, 3)
    model = Onnx()
    real = model.op("DequantizeLinear", model.input(x), np.float32(0.5))
    model.op("Conv", real, model.op("DequantizeLinear", weights, np.float32(2)), group=2)
    windows = np.lib.stride_tricks.sliding_window_view(x.reshape(2, 8000, 3, 4).astype(np.int64), 3, axis=3)
    sums = np.einsum("gchxw,gochw->gox", windows, weights.reshape(2, 2, 8000, 3, 3)).reshape(1, 4, 1, 2)
    assert sums.max() > 2**31
    hone.check(model.bytes(), [x], [sums.astype(np.float32)], 0)
    assert hone.json("inspect", "model")["tasks"]


def test_a_deep_layer_that_cannot_overflow_stays_whole(hone):
    model = Tflite()
    x = model.input(values(np.int8, 1, 100_000), (1, -128))
    weights = model.constant(values(np.int8, 2, 100_000) // 4, (1, 0))
    model.op("FULLY_CONNECTED", [x, weights, -1], [model.tensor(np.int8, q=(2**20, 0))])
    assert [task["key"] for task in hone.json("inspect", hone.save(model.bytes()))["tasks"]] == [
        "dense/1x100000/o2/s8-s8"
    ]


def test_a_constant_added_to_very_many_channels_is_kept(hone):
    model = Onnx()
    x = values(np.float32, 1, 2)
    product = model.op("Gemm", model.input(x), values(np.float32, 2, 70_000), values(np.float32, 70_000))
    model.op("Mul", model.op("Add", product, np.float32(5)), np.float32(2))
    hone.check(model.bytes(), [x], model.answer(), 1e-4, float_kernels=True)


def padded_scalar(model, cells, **attributes):
    return model.op("Pad", np.ones((1, 1, 1, 1), np.float32), np.array([0, 0, 0, 0, 0, 0, *cells]), **attributes)


# Small files that ask for work or memory out of all proportion.
GREEDY = {
    "pool": lambda m: m.op(
        "MaxPool", padded_scalar(m, [0, 0]), kernel_shape=[1 << 20] * 2, pads=[(1 << 20) - 1] * 2 + [0, 0]
    ),
    "conv": lambda m: m.op("Conv", padded_scalar(m, [4000, 4000]), padded_scalar(m, [2000, 2000])),
    "pads": lambda m: m.op("Concat", *[padded_scalar(m, [4000, 4000]) for _ in range(32)], axis=0),
    "edge": lambda m: m.op("Pad", m.input(np.uint8([1])), np.array([0, (1 << 31) - 2]), mode="edge"),
}


@pytest.mark.parametrize("kind", GREEDY)
def test_a_small_file_is_read_in_little_memory(hone, kind):
    GREEDY[kind](model := Onnx())
    done = hone("inspect", hone.save(model.bytes()), status=None, **hone.capped("as", 2 << 30))
    assert done.returncode == 0 or "the limit is" in done.stderr
