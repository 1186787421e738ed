"""The cross-built hone under qemu, alone and beside this machine's. `./dev arm` runs these."""

import numpy as np
import pytest
from conftest import ROOT, Hone, files
from farm import Farm

CPU = "neoverse-n1"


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

    image = np.random.RandomState(0).uniform(-1, 1, (1, 3, 96, 96)).astype(np.float32)
    expected = x86.run(x86.example, [image])[0]
    for flags in ([], ["--threads", 2], ["--reference"]):
        np.testing.assert_array_equal(arm.run(arm.example, [image], *flags)[0], expected)


@pytest.mark.parametrize("cpu", [CPU, "haswell"])
def test_it_builds_the_same_library_as_x86(arm, x86, cpu):
    for hone, folder in ((arm, "on_arm"), (x86, "on_x86")):
        hone("build", hone.example, "--cpu", cpu, "--output-dir", folder)
    assert files(arm.folder / "on_arm") == files(arm.folder / "on_x86")


def test_it_works_for_an_x86_server(arm, x86):
    farm, workers = Farm(x86), Farm(arm)
    try:
        workers.address = farm.serve("--lease", "60s").address
        workers.worker("arm", "--cpu", CPU)
        job = farm.json("tune", x86.example, "--cpu", CPU, "--trials", 20)
        assert job["trials"] == 20 and job["failures"] == {} and job["models"][0]["tuned_us"] > 0
        farm.json("build", x86.example, "--cpu", CPU, "--strict", "--output-dir", "library")
    finally:
        workers.close()
        farm.close()
