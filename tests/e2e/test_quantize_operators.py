"""Each operator means the same in the file that `hone quantize` writes, in float and between integer layers."""

import ml_dtypes
import numpy as np
import pytest
import test_tflite_operators as tflite
from models import Onnx, Tflite, values
from quantizing import decibels, quantize

F32 = np.float32


def check_in_float(hone, model, answers):
    """A layer beside the operator gives hone something to quantize."""
    outputs = model.graph.outputs
    layer = [model.input(values(F32, 1, 4)), model.constant(values(F32, 2, 4)), -1]
    model.graph.outputs = [*outputs, model.op("FULLY_CONNECTED", layer, [model.tensor(F32)], ("FullyConnected", {}))]
    results = quantize(hone, model.bytes(), model.inputs)["results"]
    for got, expected in zip(results[:-1], answers, strict=True):
        np.testing.assert_allclose(got, expected, rtol=1e-5, atol=1e-5, strict=True)


@pytest.mark.parametrize("case", tflite.ONE_INPUT, ids=lambda case: case[0])
def test_tflite_operators(hone, case):
    model = tflite.single(case[0], F32, *case[1:3])
    check_in_float(hone, model, model.answer())


@pytest.mark.parametrize("regular", [False, True])
@pytest.mark.parametrize("threshold", [0.5, 2.97])
def test_ssd_post_processing(hone, regular, threshold):
    model = tflite.ssd_post_processing(regular, threshold)
    *lists, count = model.answer("BUILTIN_WITHOUT_DEFAULT_DELEGATES")
    for values_of_detections in lists:
        values_of_detections[:, int(count[0]) :] = 0  # LiteRT leaves the unused rows unwritten.
    check_in_float(hone, model, [*lists, count])


def ints(*numbers):
    return np.array(numbers)


WINDOW = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1, 1, 1, 1]}
# What comes between two convolutions, and whether it has an integer form.
BETWEEN = {
    "leaky": (lambda m, x: m.op("LeakyRelu", x, alpha=0.1), True),
    "swish": (lambda m, x: m.op("Mul", x, m.op("Sigmoid", x)), True),
    "mish": (lambda m, x: m.op("Mish", x), True),
    "narrow clip": (lambda m, x: m.op("Clip", x, F32(1), F32(2)), True),
    "excite": (lambda m, x: m.op("Mul", x, m.op("HardSigmoid", m.op("GlobalAveragePool", x))), True),
    "average": (lambda m, x: m.op("AveragePool", x, **WINDOW), True),
    "padded average": (lambda m, x: m.op("AveragePool", x, count_include_pad=1, **WINDOW), True),
    "ceiled average": (lambda m, x: m.op("AveragePool", x, count_include_pad=1, ceil_mode=1, **WINDOW), True),
    "ceiled maximum": (lambda m, x: m.op("MaxPool", x, ceil_mode=1, **WINDOW), True),
    "dilated maximum": (
        lambda m, x: m.op("MaxPool", x, kernel_shape=[2, 2], dilations=[3, 3], strides=[3, 3], ceil_mode=1),
        True,
    ),
    "spelt-out norm": (
        lambda m, x: m.op("Mul", x, m.op("Reciprocal", m.op("Sqrt", m.op("ReduceMean", m.op("Mul", x, x), ints(1))))),
        False,
    ),
    "mask": (
        lambda m, x: m.op("Sigmoid", m.op("Add", x, np.array([0] * 6 + [-1e4, -np.inf], F32).reshape(8, 1, 1))),
        False,
    ),
    "nearest": (lambda m, x: m.op("Resize", x, "", np.array([1, 1, 2, 2], F32)), True),
    "bilinear": (lambda m, x: m.op("Resize", x, "", np.array([1, 1, 2, 2], F32), mode="linear"), True),
    "odd bilinear": (lambda m, x: m.op("Resize", x, "", np.array([1, 1, 1.3, 0.7], F32), mode="linear"), True),
    "transposed": (lambda m, x: m.op("ConvTranspose", x, values(F32, 8, 8, 3, 3), strides=[2, 2]), True),
    "pad": (lambda m, x: m.op("Pad", x, ints(0, 0, 1, 2, 0, 0, 0, 1)), True),
    "shuffle": (
        lambda m, x: m.op(
            "Reshape",
            m.op("Transpose", m.op("Reshape", x, ints(1, 2, 4, 6, 8)), perm=[0, 2, 1, 3, 4]),
            ints(1, 8, 6, 8),
        ),
        True,
    ),
    "reverse": (lambda m, x: m.op("Slice", x, ints(-1), ints(-99), ints(3), ints(-2)), True),
    "slopes": (lambda m, x: m.op("PRelu", x, values(F32, 8, 1, 1)), False),
    "instance": (lambda m, x: m.op("InstanceNormalization", x, values(F32, 8), values(F32, 8)), False),
    "softmax": (lambda m, x: m.op("Softmax", m.op("Mul", x, F32(0.1)), axis=1), False),
    "product": (lambda m, x: m.op("MatMul", x, m.op("Transpose", x, perm=[0, 1, 3, 2])), False),
    "row mean": (lambda m, x: m.op("Sub", x, m.op("ReduceMean", x, ints(0, 1, 2), keepdims=0)), True),
}


@pytest.mark.parametrize("name", BETWEEN)
def test_between_layers(hone, name):
    between, is_integer = BETWEEN[name]
    model = Onnx(18)
    x = model.op("Conv", model.input(values(F32, 1, 3, 6, 8)), values(F32, 8, 3, 1, 1) / 3)
    model.op("Conv", between(model, x), values(F32, 5, 8, 1, 1))
    report = quantize(hone, model.bytes(), list(model.inputs.values()), "--method", "minmax")
    assert decibels(model.answer()[0], report["results"][0]) > 25
    assert (report["float_nodes"] == []) == is_integer
    assert sum(task["count"] for task in hone.json("inspect", "int8.onnx")["tasks"]) == len(report["layers"])


CHANNELS_MOVED = {
    "halves": lambda m, x: m.op("Concat", *reversed(m.op("Split", x, axis=1, num_outputs=2, outputs=2)), axis=1),
    "one above the other": lambda m, x: m.op("Concat", x, m.op("Relu", x), axis=2),
    "residual": lambda m, x: m.op("Relu", m.op("Add", x, m.op("Conv", x, values(F32, 8, 8, 1, 1) / 30))),
    "more channels": lambda m, x: m.op(
        "Pad", m.op("Slice", x, ints(1), ints(7), ints(1)), ints(0, 2, 0, 0, 0, 0, 0, 0)
    ),
    "relu6": lambda m, x: m.op("Clip", m.op("Mul", x, F32(3)), F32(0), F32(6)),
}


@pytest.mark.parametrize("name", [*BETWEEN, *CHANNELS_MOVED])
@pytest.mark.parametrize("kept", [[], ["--keep-float", "0"], ["--keep-float", "-1"]], ids=["none", "first", "last"])
def test_between_layers_whose_channels_are_uneven(hone, name, kept):
    between = CHANNELS_MOVED[name] if name in CHANNELS_MOVED else BETWEEN[name][0]
    gains = np.geomspace(0.05, 1, 8, dtype=F32)
    model = Onnx(18)
    x = model.op("Conv", model.input(values(F32, 1, 3, 6, 8)), values(F32, 8, 3, 1, 1) / 3 * gains.reshape(8, 1, 1, 1))
    model.op("Conv", between(model, x), values(F32, 5, 8, 1, 1) / gains.reshape(8, 1, 1))
    np.save(hone.folder / "x.npy", np.concatenate([model.inputs["x0"], values(F32, 15, 3, 6, 8, seed=5)]))
    flags = ("--data", "x.npy", "--min-snr", 0, "--activations", "uint8", *kept)
    report = quantize(hone, model.bytes(), list(model.inputs.values()), *flags)
    assert sum(not layer["quantized"] for layer in report["layers"]) == len(kept) // 2
    assert decibels(model.answer()[0], report["results"][0]) > 22


def test_normalization_folds_into_a_1d_convolution_and_a_sequence_stays_a_task(hone):
    model = Onnx()
    x = model.op("Conv", model.input(values(F32, 2, 3, 20)), values(F32, 6, 3, 5), strides=[2])
    x = model.op("BatchNormalization", x, values(F32, 6), values(F32, 6), values(F32, 6), np.ones(6, F32))
    x = model.op("MatMul", model.op("Relu", x), values(F32, 8, 7))
    model.op("MatMul", model.op("Relu", model.op("Add", x, values(F32, 7))), values(F32, 7, 4))
    report = quantize(hone, model.bytes(), list(model.inputs.values()))
    assert report["float_nodes"] == [] and decibels(model.answer()[0], report["results"][0]) > 25
    assert [task["key"].split("/")[-1][-3:] for task in hone.json("inspect", "int8.onnx")["tasks"]].count("s32") == 1


def test_float16_weights(hone):
    model = Tflite()
    weights = model.op("DEQUANTIZE", [model.constant(values(F32, 5, 12).astype(np.float16))], [model.tensor(F32)])
    model.op(
        "FULLY_CONNECTED", [model.input(values(F32, 3, 12)), weights, -1], [model.tensor(F32)], ("FullyConnected", {})
    )
    assert decibels(model.answer()[0], quantize(hone, model.bytes(), model.inputs)["results"][0]) > 35


def test_a_part_of_a_concatenation_keeps_its_scale_for_other_readers(hone):
    model = Onnx()
    x = model.op("Conv", model.input(values(F32, 1, 3, 6, 8)), values(F32, 4, 3, 1, 1))
    small = model.op("Sigmoid", model.op("Mul", x, F32(0.1)))
    joined = model.op("Conv", model.op("Concat", small, model.op("Mul", x, F32(50)), axis=1), values(F32, 4, 8, 1, 1))
    model.op("Add", model.op("Mul", joined, F32(1e-9)), small)
    assert decibels(model.answer()[0], quantize(hone, model.bytes(), list(model.inputs.values()))["results"][0]) > 35


def test_inputs_of_integer_types(hone):
    model = Onnx()
    image = model.op("DequantizeLinear", model.input(values(np.uint8, 1, 3, 6, 8)), F32(0.01), np.uint8(128))
    offsets = model.op("Cast", model.op("Abs", model.input(values(np.int16, 1, 4, 1, 1))), to=1)
    model.op("Add", model.op("Conv", image, values(F32, 4, 3, 1, 1)), offsets)
    assert decibels(model.answer()[0], quantize(hone, model.bytes(), list(model.inputs.values()))["results"][0]) > 35


def test_values_that_the_model_rounds_to_four_bits_keep_their_range(hone):
    model = Onnx(21)
    x = model.op("MatMul", model.input(values(F32, 8, 16)), values(F32, 16, 4))
    model.op("Add", x, model.qdq(model.input(values(F32, 8, 4) * 50), 1, np.array(0, ml_dtypes.int4)))
    assert decibels(model.answer()[0], quantize(hone, model.bytes(), list(model.inputs.values()))["results"][0]) > 30
