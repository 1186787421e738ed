"""The error of a float sum does not grow with its length. Values near 100 would add up in float32 to nonsense."""

import numpy as np
import pytest
from models import Onnx, values

F32 = np.float32
LONG = 1_500_007


def near_100(*shape):
    return values(F32, *shape) + F32(100.1)


def check(hone, model, exact, tolerance, flags=()):
    """The reference, and the code for two CPUs, give the same bytes, and those are near the exact answer."""
    file = model.proto()
    if flags:
        file.graph.input[0].type.tensor_type.shape.dim[-1].dim_param = "length"
    name, inputs = hone.save(file), list(model.inputs.values())
    (reference,) = hone.run(name, inputs, "--reference", *flags)
    np.testing.assert_allclose(reference, exact, **tolerance)
    for cpu in ("native", "generic"):
        np.testing.assert_array_equal(hone.run(name, inputs, "--cpu", cpu, *flags)[0], reference)


CLOSE = {"rtol": 2e-6}


@pytest.mark.parametrize(("shape", "axis"), [((2, LONG), 1), ((LONG, 3), 0), ((3, 1025), 1), ((65, 2), 0)])
@pytest.mark.parametrize("kind", ["Mean", "L1"])
def test_a_reduction(hone, kind, shape, axis):
    model, x = Onnx(), near_100(*shape)
    model.op(f"Reduce{kind}", model.input(x), axes=[axis], keepdims=0)
    check(hone, model, (np.mean if kind == "Mean" else np.sum)(x.astype(float), axis), CLOSE)


@pytest.mark.parametrize("length", [5, 1024, 1041, 32_001])
def test_an_open_length_gives_the_same_sums(hone, length):
    model, x = Onnx(), near_100(2, length)
    model.op("ReduceMean", model.op("Abs", model.input(x)), axes=[1], keepdims=0)
    check(hone, model, x.astype(float).mean(1), CLOSE, ["--dim", "length=1..32768"])


@pytest.mark.parametrize("length", [65_536, LONG])
def test_a_softmax(hone, length):
    model, x = Onnx(), np.full((2, length), -0.3, F32)
    x[:, 7] = 0
    model.op("Softmax", model.input(x))
    powers = np.exp(x.astype(float))
    check(hone, model, powers / powers.sum(1, keepdims=True), CLOSE)


def test_an_instance_norm_between_layers_that_keep_channels_last(hone):
    model, x = Onnx(), near_100(1, 2, 1080, 1920)
    pooled = model.op("MaxPool", model.input(x), kernel_shape=[1, 2])
    model.op("InstanceNormalization", pooled, F32([1, 1]), F32([0, 0]))
    wide = np.maximum(x[..., 1:], x[..., :-1]).astype(float)
    check(hone, model, (wide - wide.mean((2, 3), keepdims=True)) / wide.std((2, 3), keepdims=True), {"atol": 1e-4})


def test_an_average_pool(hone):
    model, x = Onnx(), near_100(1, 2, 1000, 1001)
    model.op("AveragePool", model.input(x), kernel_shape=[1000, 1000])
    means = [x[..., first : first + 1000].astype(float).mean((2, 3)) for first in (0, 1)]
    check(hone, model, np.stack(means, -1)[:, :, None], CLOSE)


def test_a_cumulative_sum(hone):
    model, x = Onnx(), near_100(LONG, 2)
    model.op("CumSum", model.input(x), np.int64(0))
    check(hone, model, x.astype(float).cumsum(0), CLOSE)


def test_a_convolution_of_two_inputs(hone):
    model, x = Onnx(), near_100(1, 4, 500, 500)
    model.op("Conv", model.input(x), model.input(np.ones_like(x)))
    check(hone, model, x.astype(float).sum(keepdims=True), CLOSE)


@pytest.mark.parametrize(("rows", "depth"), [(1, LONG), (8, 100_003), (8, 4097)])
def test_a_product_of_two_inputs(hone, rows, depth):
    model, x, y = Onnx(), near_100(rows, depth), np.ones((depth, rows), F32)
    model.op("MatMul", model.input(x), model.input(y))
    check(hone, model, x.astype(float) @ y, {"rtol": 1e-5})
    assert len(hone.json("inspect", "model")["tasks"]) == (rows > 1)
