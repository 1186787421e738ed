"""Which layers get sums in 16 bits, and what tuning learns of a model's values from the user's samples."""

from pathlib import Path

import numpy as np
import pytest
from models import Onnx

F32, U8 = np.float32, np.uint8
CPU = ("--cpu", "haswell")
QUICK = ("--trials", 0, "--no-model-timing")
RANDOM = np.random.RandomState(0)
QUIET = RANDOM.normal(120, 5, (40, 256)).astype(U8)
NOISE = RANDOM.randint(0, 256, QUIET.shape).astype(U8)

pytestmark = pytest.mark.skipif("avx2" not in Path("/proc/cpuinfo").read_text().split(), reason="it needs AVX2")


def two_layers():
    """The first layer's outputs stay near their zero point, whatever its inputs are."""
    model = Onnx()
    x = model.input(QUIET)
    for depth, channels in (256, 128), (128, 96):
        # Unsigned, so that onnxruntime's own sums do not saturate.
        weights = np.clip(np.random.RandomState(depth).normal(128, 35, (depth, channels)), 0, 255).astype(U8)
        x = model.op("QLinearMatMul", x, F32(0.1), U8(120), weights, F32(0.0002), U8(128), F32(0.1), U8(120))
    return model


def outliers(hone, *source):
    """The last word of each task's class of values, by its depth."""
    hone("log", "export", "--output", "model.lock", *source)
    lines = [line for line in (hone.folder / "model.lock").read_text().splitlines() if line.startswith("dense")]
    return {int(line.split("/")[1].split("x")[1]): line.split("values=")[1].split()[0].split(",")[-1] for line in lines}


@pytest.mark.parametrize("rows", [QUIET, NOISE, QUIET // 20, 255 - QUIET // 20])
def test_the_default_gives_onnxruntimes_bytes_for_any_values(hone, rows):
    model = two_layers()
    model.inputs["x0"] = rows
    name = hone.save(model.bytes())
    assert {task["algorithm"] for task in hone.json("build", name, "--output-dir", "out", *CPU)["tasks"]} == {
        "short-sums"
    }
    np.testing.assert_array_equal(hone.run(name, [rows], *CPU)[0], model.answer()[0])


def test_cpus_with_a_dot_instruction_keep_to_it(hone):
    name = hone.save(two_layers().bytes())
    for cpu in "cascadelake", "alderlake", "neoverse-n1":
        assert {
            task["algorithm"] for task in hone.json("build", name, "--output-dir", "out", "--cpu", cpu)["tasks"]
        } == {"gemm"}


def test_samples_give_each_layer_its_outliers_and_a_later_job_keeps_them(hone):
    name = hone.save(two_layers().bytes())
    hone("tune", name, *CPU, *QUICK)
    assert not any("outliers" in word or word == "noise" for word in outliers(hone).values())
    hone("tune", name, *CPU, *QUICK, *hone.input_flags([NOISE]))
    assert outliers(hone) == {256: "noise", 128: "rare-outliers"}
    hone("tune", name, *CPU, "--trials", 4, "--no-model-timing")
    assert outliers(hone) == {256: "noise", 128: "rare-outliers"}
    hone("tune", name, *CPU, *QUICK, *hone.input_flags([QUIET]))
    assert outliers(hone) == {256: "rare-outliers", 128: "rare-outliers"}
    assert [
        task["unlike_trial"] for task in hone.json("build", name, "--output-dir", "out", *CPU, "--strict")["tasks"]
    ] == [0, 0]


def test_samples_that_do_not_run_give_a_notice_and_the_job_goes_on(hone):
    done = hone("tune", hone.save(two_layers().bytes()), *CPU, *QUICK, *hone.input_flags([NOISE.astype(F32)]))
    assert "does not run on the samples" in done.stderr and "float32" in done.stderr
    assert len(outliers(hone)) == 2


def test_a_farm_gets_the_outliers(hone, farm):
    farm.serve().worker("worker", *CPU)
    hone(*farm.connect("tune", hone.save(two_layers().bytes()), *CPU, *QUICK, *hone.input_flags([NOISE])))
    assert outliers(hone, "--db", "farm.db") == {256: "noise", 128: "rare-outliers"}
