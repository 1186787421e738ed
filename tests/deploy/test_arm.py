"""The cross-built hone under qemu, alone and beside this machine's. `./dev arm` runs these."""

import os

import numpy as np
import pytest
from conftest import ROOT, Hone
from farm import Farm

from hone import InferenceSession

CPU = "neoverse-n1"
IMAGE = np.random.RandomState(0).uniform(-1, 1, (1, 3, 96, 96)).astype(np.float32)


class ArmHone(Hone):
    binary = ROOT / "build-arm/hone"


@pytest.fixture
def x86(tmp_path):
    return Hone(tmp_path)


@pytest.fixture
def arm(tmp_path):
    return ArmHone(tmp_path)


def test_it_tunes_builds_and_gives_the_bytes_of_x86(arm, x86):
    job = arm.json("tune", arm.example, "--trials", 20)
    assert job["trials"] == 20 and job["failures"] == {} and job["models"][0]["tuned_us"] > 0
    built = arm.json("build", arm.example, "--strict", "--output-dir", "library")
    assert {task["source"] for task in built["tasks"]} == {"tuned"}

    expected = x86.run(x86.example, [IMAGE])[0]
    for flags in ([], ["--threads", 2], ["--reference"]):
        np.testing.assert_array_equal(arm.run(arm.example, [IMAGE], *flags)[0], expected)


def test_it_builds_a_library_for_x86(arm, x86):
    arm("build", arm.example, "--cpu", "x86-64", "--output-dir", "library")
    answer = InferenceSession(arm.folder / "library/libmodel.so").run(None, {"image": IMAGE})[0]
    np.testing.assert_array_equal(answer, x86.run(x86.example, [IMAGE], "--reference")[0])


def test_it_refuses_to_run_code_that_its_cpu_lacks(arm):
    older = {**os.environ, "QEMU_CPU": "cortex-a53"}
    assert f"cannot run code for {CPU}" in arm.refusal("bench", arm.example, "--cpu", CPU, env=older)


def test_it_works_for_an_x86_server(arm, x86):
    farm, workers = Farm(x86), Farm(arm)
    try:
        workers.address = farm.serve(lease="60s").address
        workers.worker("arm", "--cpu", CPU)
        job = farm.json("tune", x86.example, "--cpu", CPU, "--trials", 20)
        assert job["trials"] == 20 and job["failures"] == {} and job["models"][0]["tuned_us"] > 0
        farm.json("build", x86.example, "--cpu", CPU, "--strict", "--output-dir", "library")
    finally:
        workers.close()
        farm.close()
