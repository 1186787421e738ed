"""Which algorithm a layer gets, the room for its weights, the values that its trials run with, and its listing."""

import platform

import numpy as np
import pytest
from models import Onnx, values

F32, U8, I8 = np.float32, np.uint8, np.int8
IMAGE = values(U8, 1, 32, 28, 28)
# The baseline has no byte dot instruction on either architecture, so Winograd is its default.
CPU = ("--cpu", "generic")


def two_convolutions(last_zero_point=120):
    """The second has twice the weights of the first, and a quarter of its pixels to use them on."""
    model = Onnx()

    def convolve(x, inputs, outputs, zero_point):
        # Small, so that onnxruntime's own sums do not saturate on AVX2.
        weights = (values(I8, outputs, inputs, 3, 3) // I8(4), F32(0.001), I8(0))
        return model.op("QLinearConv", x, F32(0.1), U8(120), *weights, F32(0.1), U8(zero_point), pads=[1] * 4)

    x = convolve(model.input(IMAGE), 32, 32, 120)
    convolve(model.op("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2]), 32, 64, last_zero_point)
    return model


def build(hone, *flags, model="model"):
    return hone.json("build", model, *CPU, "--output-dir", "out", *flags)


def test_winograd_gives_onnxruntimes_bytes_whatever_room_it_has(hone):
    model = two_convolutions()
    name = hone.save(model.bytes())
    assert {task["algorithm"] for task in build(hone)["tasks"]} == {"winograd-4"}
    for flags in [CPU, (*CPU, "--max-extra-weights", 0), ("--threads", 2), ("--reference",)]:
        np.testing.assert_array_equal(hone.run(name, [IMAGE], *flags)[0], model.answer()[0])


def test_weights_stay_within_their_room_and_the_build_says_what_it_gave_up(hone):
    hone.save(two_convolutions().bytes())
    roomy = build(hone)
    wanted = 7 * 9 * 32 * (32 + 64)
    assert [(e["bytes"], e["wanted_bytes"], e["max_bytes"]) for e in roomy["extra_weights"]] == [(wanted, wanted, 16e6)]
    assert roomy["library_bytes"] == (hone.folder / "out/libmodel.so").stat().st_size

    tight = build(hone, "--max-extra-weights", "0.1 MB")
    assert 0 < tight["extra_weights"][0]["bytes"] <= 100_000
    assert [task["without_room"] for task in tight["tasks"]] == [{}, {"winograd-4-compact": 1}]
    none = build(hone, "--max-extra-weights", 0)
    assert none["extra_weights"][0]["bytes"] == 0
    assert none["library_bytes"] < roomy["library_bytes"] - 0.9 * wanted

    text = hone("build", "model", *CPU, "--output-dir", "out", "--max-extra-weights", "0").stdout
    assert "2 layers had no room for the fastest algorithm; --max-extra-weights 1MB makes room" in text


@pytest.mark.parametrize(("text", "size"), [("123", 123), ("2kb", 2000), ("1.5 G", 1.5e9), ("64MiB", 64 << 20)])
def test_a_size_is_taken_as_people_type_it(hone, text, size):
    assert build(hone, "--max-extra-weights", text, model=hone.example)["extra_weights"][0]["max_bytes"] == size


@pytest.mark.parametrize("text", ["-1", "much", "nan", "1e30", "5 MM", ""])
def test_what_is_no_size_is_refused(hone, text):
    refusal = hone("build", hone.example, "--output-dir", "out", "--max-extra-weights", text, status=2).stderr
    assert "is not a size" in refusal


def test_a_strict_build_passes_without_room(hone):
    name = hone.save(two_convolutions().bytes())
    hone("tune", name, *CPU, "--trials", 0, "--no-model-timing")
    assert all(task["without_room"] for task in build(hone, "--strict", "--max-extra-weights", 0)["tasks"])


def test_a_build_says_where_its_values_give_other_code_than_the_trials_ran(hone):
    name = hone.save(two_convolutions().bytes())
    retrained = hone.save(two_convolutions(last_zero_point=0).bytes(), "retrained")
    tuned = hone.json("tune", name, *CPU, "--trials", 8, "--no-model-timing")
    assert not tuned["failures"] and all(task["algorithm"] for task in tuned["tasks"])
    hone("log", "export", "--output", "m.lock")
    assert " values=no-clamp,no-overflow,seven-bit " in (hone.folder / "m.lock").read_text()

    def unlike(model, *flags):
        return [task["unlike_trial"] for task in build(hone, "--strict", *flags, model=model)["tasks"]]

    assert unlike(name) == [0, 0]
    assert unlike(retrained) == unlike(retrained, "--lock", "m.lock") == [0, 1]
    assert "timed with other values for 1" in hone("build", retrained, *CPU, "--output-dir", "out").stdout
    hone("tune", retrained, *CPU, "--trials", 0, "--no-model-timing")
    assert unlike(retrained) == [0, 0]


def test_a_farm_times_the_models_own_values(hone, farm):
    name = hone.save(two_convolutions(last_zero_point=0).bytes())
    farm.serve().worker("worker")
    assert not farm.json("tune", name, "--trials", 8, "--no-model-timing")["failures"]
    assert "values=no-clamp,output-at-0," in hone("log", "export", "--server", farm.address).stdout


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the baseline's instruction is x86-64's")
def test_inspect_lists_the_code_of_a_task(hone):
    name = hone.save(two_convolutions().bytes())
    key = hone.json("inspect", name)["tasks"][0]["key"]
    assert "\tpmaddwd" in hone("inspect", name, *CPU, "--emit", "asm", "--task", key).stdout
    listing = hone.json("inspect", name, "--cpu", "cascadelake", "--emit", "LLVM", "--task", "QLinearConv_0")
    assert (listing["cpu"], listing["kernel"]) == ("cascadelake", key)
    assert "define void @kernel" in listing["code"]
    assert key in hone.refusal("inspect", name, "--emit", "asm")
    assert "no task or layer 'conv9'" in hone.refusal("inspect", name, "--emit", "asm", "--task", "conv9")
    hone("inspect", name, "--task", key, status=2)
