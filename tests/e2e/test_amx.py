"""Libraries and tuning for CPUs with AMX. A build of hone that emulates one runs them on any host with AVX2."""

import ctypes
import json
import os
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from conftest import Hone, files
from farm import wait_for
from models import Onnx, values

F32, U8, I8 = np.float32, np.uint8, np.int8
IMAGE = values(U8, 1, 64, 12, 12)
CPU = ("--cpu", "sapphirerapids")
REFUSED = {"env": {**os.environ, "HONE_REFUSE_TILES": "1"}}
QUICK = ("--no-model-timing",)
FLAGS = set(Path("/proc/cpuinfo").read_text().split())

pytestmark = pytest.mark.skipif("avx2" not in FLAGS, reason="emulating AMX needs AVX2")


@pytest.fixture
def emulated(hone):
    """It shares the folder of `hone`, which holds the model."""
    model = Onnx()
    x = model.input(IMAGE)
    for inputs, outputs in [(64, 96), (96, 32)]:
        # Small, so that onnxruntime's own sums do not saturate on AVX2.
        weights = (values(I8, outputs, inputs, 3, 3) // I8(4), F32(0.001), I8(0))
        x = model.op("QLinearConv", x, F32(0.1), U8(120), *weights, F32(0.1), U8(120), pads=[1] * 4)
    hone.save(model.bytes())
    other = Hone(hone.folder)
    other.binary = Hone.binary.parent / "tests/emulated_hone"
    other.answer = model.answer()[0]
    return other


def build(hone, *flags):
    done = hone("build", "model", *CPU, "--output-dir", "out", "--json", *flags)
    return json.loads(done.stdout)["tasks"], done.stderr


def tried(hone):
    with closing(sqlite3.connect(hone.folder / "hone.db")) as log:
        return [schedule for (schedule,) in log.execute("SELECT schedule FROM trials")]


@pytest.mark.parametrize(("options", "isa"), [({}, "amx"), (REFUSED, "avx512-vnni")])
def test_a_model_gives_onnxruntimes_bytes_with_tiles_and_without(emulated, options, isa):
    emulated("run", "model", *CPU, "--threads", 2, "--output-dir", "out", *emulated.input_flags([IMAGE]), **options)
    np.testing.assert_array_equal(np.load(emulated.folder / "out/output_0.npy"), emulated.answer)
    bench = emulated("bench", "model", *CPU, "--profile", "--json", **options)
    report = json.loads(bench.stdout)
    assert report["isa"] == isa
    assert ("no AMX to use" in bench.stderr) == (isa != "amx")
    assert [layer["algorithm"] or layer["kernel"] for layer in report["layers"]] == ["amx", "halo", "amx"]


def test_the_fallback_adds_no_weights(hone, emulated):
    weights = 9 * (64 * 96 + 128 * 32)
    assert weights < hone.json("build", "model", *CPU, "--output-dir", "out")["library_bytes"] < 1.5 * weights


def test_a_real_library_says_what_it_uses_on_this_machine(hone, emulated):
    hone("build", "model", "--cpu", "sapphirerapids,haswell", "--output-dir", "out")
    library = ctypes.CDLL(str(hone.folder / "out/libmodel.so"))
    library.model_isa.restype = ctypes.c_char_p
    library.model_forbid_tiles()
    assert library.model_isa() == (b"avx512-vnni" if {"avx512_vnni", "avx512vbmi"} <= FLAGS else b"avx2")


def test_tiles_compete_with_vnni_and_every_candidate_is_right(emulated):
    tuned = emulated.json("tune", "model", "--trials", 12, *QUICK)
    assert not tuned["failures"]
    assert {(task["cpu"], task["source"]) for task in tuned["tasks"]} == {("sapphirerapids", "tuned")}
    assert {"algorithm=5" in schedule for schedule in tried(emulated)} == {True, False}
    assert "AMX was not tried" not in build(emulated, "--strict")[1]


def test_a_machine_without_tiles_never_times_them_and_says_so(emulated):
    tuning = emulated("tune", "model", *CPU, "--trials", 8, *QUICK, **REFUSED)
    assert "only VNNI schedules are tried" in tuning.stderr
    assert tried(emulated) and not any("algorithm=5" in schedule for schedule in tried(emulated))
    tasks, notices = build(emulated)
    assert {task["source"] for task in tasks} == {"stand-in"}
    assert "AMX was not tried for 2 schedules" in notices


def test_a_farm_says_when_its_worker_or_its_client_has_no_tiles(emulated, farm):
    farm.hone = emulated
    farm.serve()
    farm.start("plain", *farm.connect("worker", "--no-pin", *CPU), **REFUSED)
    tuning = emulated(*farm.connect("tune", "model", *CPU, "--trials", 0, *QUICK))
    assert "only VNNI schedules are tried" in tuning.stderr
    assert "(amx)" not in tuning.stdout

    farm.worker("tiles")
    wait_for(lambda: "tiles" in farm.workers())
    tuning = emulated(*farm.connect("tune", "model", *CPU, "--trials", 0), **REFUSED)
    assert "only VNNI schedules are tried" not in tuning.stderr
    assert farm.query("SELECT measured_on FROM model_times") == [("sapphirerapids",)]
    if farm.query("SELECT 1 FROM best WHERE schedule LIKE '%algorithm=5%'"):  # Emulated tiles may lose to VNNI.
        tuning = emulated("tune", "model", *CPU, "--trials", 0, "--db", "farm.db", **REFUSED)
        assert "its schedules use AMX" in tuning.stderr


def test_records_from_before_tiles_build_vnni_and_are_tuned_further(hone, emulated):
    schedule = "vector_bits=512,tile_pixels=6,tile_vectors=2,unroll=2,stage_input=1"
    line = f"cpu=sapphirerapids threads=1 schedule={schedule} best_us=9 default_us=9 measured_on=sapphirerapids"
    keys = [task["key"] for task in hone.json("inspect", "model")["tasks"]]
    (hone.folder / "old.lock").write_text("".join(f"{key} {line} generator=2\n" for key in keys))
    tasks, notices = build(hone, "--lock", "old.lock", "--strict")
    assert [task["algorithm"] for task in tasks] == ["gemm", "gemm"]
    assert "AMX was not tried for 2 schedules" in notices
    assert b"amx" not in (hone.folder / "out/libmodel.so").read_bytes()

    hone("log", "import", "old.lock")
    emulated("tune", "model", "--budget", "8s", *QUICK)
    assert any("algorithm=5" in schedule for schedule in tried(emulated))


@pytest.mark.parametrize(
    ("bits", "block", "depth", "has_zero_points"),
    [(4, 32, 160, False), (4, 32, 72, True), (4, 128, 512, True), (8, 64, 64, False)],
)
def test_blocks_on_tiles_give_the_bytes_of_vectors(emulated, bits, block, depth, has_zero_points):
    model, blocks = Onnx(), -(-depth // block)
    x = values(F32, 53, depth)
    inputs = [model.input(x), values(U8, 70, blocks, block * bits // 8), values(F32, 70, blocks) / 2**bits]
    inputs += [values(U8, 70, -(-blocks // 2))] if has_zero_points else []
    model.op("com.microsoft.MatMulNBits", *inputs, K=depth, N=70, bits=bits, block_size=block, accuracy_level=4)
    emulated.check(model, [x], model.answer(), 0.5, float_kernels=True)
    for sizes in (), ("--shape", "1..99x" + str(depth)):
        assert [task["algorithm"] for task in build(emulated, *sizes)[0]] == ["blocked-amx"]
        words = ("run", "model", *CPU, *sizes, *emulated.input_flags([x]), "--output-dir")
        emulated(*words, "tiles")
        emulated(*words, "vectors", **REFUSED)
        assert files(emulated.folder / "tiles") == files(emulated.folder / "vectors")
