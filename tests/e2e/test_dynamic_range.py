"""TFLite layers with 8-bit weights and float activations, against LiteRT's default kernels."""

import json

import numpy as np
import pytest
from models import Tflite, values

F32, I8 = np.float32, np.int8
CHANNELS, OUTPUTS = 24, 40
STEPS = {"strideH": 2, "strideW": 1, "dilationHFactor": 1, "dilationWFactor": 1, "fusedActivationFunction": 1}
# The operator, its weights' shape, the axis of their scales, and its options.
LAYERS = {
    "conv2d": ("CONV_2D", (OUTPUTS, 3, 3, CHANNELS), 0, ("Conv2D", STEPS)),
    "depthwise": ("DEPTHWISE_CONV_2D", (1, 3, 3, CHANNELS), 3, ("DepthwiseConv2D", {**STEPS, "depthMultiplier": 1})),
    "dense": ("FULLY_CONNECTED", (OUTPUTS, CHANNELS), 0, ("FullyConnected", {"asymmetricQuantizeInputs": True})),
}


def layer(kind, image):
    name, shape, axis, options = LAYERS[kind]
    model = Tflite()
    scales = np.linspace(0.001, 0.004, shape[axis])
    weights = model.constant(np.maximum(values(I8, *shape), -127), (scales, 0, axis))
    inputs = [model.input(image), weights, model.constant(values(F32, shape[axis]))]
    model.op(name, inputs, [model.tensor(F32)], options)
    return model


@pytest.mark.parametrize("batch", [1, 3])
@pytest.mark.parametrize("kind", LAYERS)
def test_each_image_or_row_is_rounded_by_its_own_range(hone, kind, batch):
    # One range for all would leave nothing of the last image.
    gains = F32([1, 0.1, 0.001])[:batch].reshape(-1, 1, 1, 1)
    model = layer(kind, (values(F32, batch, 7, 9, CHANNELS) + F32(1)) * gains)
    # An input that lies at a tie may round the other way, which moves a sum by one step times a weight.
    hone.check(model.bytes(), model.inputs, model.answer("AUTO"), 0.015)
    (got,), (wanted,) = hone.run("model", model.inputs), model.answer("AUTO")
    assert np.median(np.abs(got - wanted)) < 1e-5
    (task,) = hone.json("inspect", "model")["tasks"]
    assert task["key"].startswith(kind) and task["key"].endswith("u8-s32")


@pytest.mark.parametrize("kind", LAYERS)
def test_an_input_of_zeros_gives_the_bias(hone, kind):
    model = layer(kind, np.zeros((1, 4, 4, CHANNELS), F32))
    hone.check(model.bytes(), model.inputs, model.answer("AUTO"), 0)


def test_it_is_tuned_and_strict_asks_for_that(hone):
    hone.save(layer("conv2d", values(F32, 1, 7, 9, CHANNELS)).bytes())
    assert "only their default schedule" in hone.refusal("build", "model", "--strict", "--output-dir", "out")
    done = hone("tune", "model", "--trials", 6, "--json")
    assert "float" not in done.stderr and not json.loads(done.stdout)["failures"]
