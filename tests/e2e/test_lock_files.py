"""A lock file under version control changes only where it must."""

import os
from itertools import pairwise

import numpy as np
import pytest
from make_model import make_model
from models import Onnx, values


def chain(*widths):
    model = Onnx()
    x = model.qdq(model.input(values(np.float32, 4, widths[0])), 0.03, np.uint8(128))
    for depth, width in pairwise(widths):
        weights = model.op("DequantizeLinear", values(np.int8, depth, width), np.float32(0.002), np.int8(0))
        x = model.qdq(model.op("MatMul", x, weights), 0.03, np.uint8(128))
    model.op("QuantizeLinear", x, np.float32(0.03), np.uint8(128))
    return model.bytes()


def tune(hone, *flags):
    return hone.json("tune", "model", "--lock", "model.lock", "--trials", 2, "--no-model-timing", *flags)


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n", b"\r"])
def test_a_new_layer_adds_only_its_own_line(hone, line_end):
    hone.save(chain(16, 32, 64))
    tune(hone)
    lock = hone.folder / "model.lock"
    before = [b"\xef\xbb\xbf# Ours.", *lock.read_bytes().splitlines(), b"# The end."]
    lock.write_bytes(line_end.join(before))

    hone.save(chain(16, 32, 64, 16, 32, 24))
    strict = ("build", "model", "--lock", "model.lock", "--strict", "--output-dir", "out")
    assert "--lock model.lock" in hone.refusal(*strict)
    tuned = tune(hone, "--db", "colleague.db")
    after = lock.read_bytes().split(line_end)[:-1]
    assert [line for line in after if line in before] == before
    added = [line.split()[0].decode() for line in after if line not in before]
    assert added == sorted(task["key"] for task in tuned["tasks"]) and len(added) < 4
    hone(*strict)

    assert tune(hone)["trials"] == 0
    assert lock.read_bytes().split(line_end)[:-1] == after


def test_strict_means_that_every_task_is_tuned_and_tuning_fills_the_gaps(hone):
    model = Onnx()
    model.op("MatMul", model.input(values(np.float32, 4, 8)), values(np.float32, 8, 16))
    hone.save(model.bytes())
    assert hone("build", "model", "--output-dir", "out").stderr == ""
    (hone.folder / "model.lock").write_text("")
    strict = ("build", "model", "--lock", "model.lock", "--strict", "--output-dir", "out")
    assert "dense/4x8/o16/f32-f32" in hone.refusal(*strict) and "--lock model.lock" in hone.refusal(*strict)
    tune(hone)
    hone(*strict)


def test_a_damaged_lock_file_is_refused_before_any_tuning(hone):
    hone.save(chain(16, 32))
    (hone.folder / "model.lock").write_text("<<<<<<< ours\n")
    assert "line 1" in hone.refusal("tune", "model", "--lock", "model.lock")
    assert not (hone.folder / "hone.db").exists()


def test_a_farm_fills_a_lock_file(hone, farm):
    hone.save(chain(16, 32, 64))
    farm.serve().worker("only")
    tune(hone, "--server", farm.address)
    hone("build", "model", "--lock", "model.lock", "--strict", "--output-dir", "out")


def test_exporting_again_keeps_lines_whose_schedules_are_the_same(hone):
    hone.save(chain(16, 32, 64))
    texts = []
    for log in ("first.db", "second.db"):
        hone("tune", "model", "--trials", 0, "--no-model-timing", "--db", log)
        hone("log", "export", "--db", log, "--output", "model.lock")
        texts.append((hone.folder / "model.lock").read_text())
    assert texts[0] == texts[1]


def test_exporting_keeps_comments_choices_and_the_lines_of_other_models(hone):
    lock = hone.folder / "both.lock"
    hone("tune", hone.save(chain(16, 32), "other"), "--trials", 0, "--no-model-timing", "--db", "other.db")
    hone("log", "export", "--db", "other.db", "--output", lock)
    theirs = [*lock.read_text().splitlines(), "# Ours follow."]
    lock.write_text("\n".join(theirs))

    hone("tune", hone.save(chain(24, 40, 8)), "--trials", 0, "--no-model-timing")
    hone("log", "export", "model", "--output", lock)
    first, second = hone("log", "export").stdout.splitlines()[1:]
    assert sorted(lock.read_text().splitlines()) == sorted([*theirs, first, second])

    chosen, outdated = first.replace(" values=", " between=fuse=1 values="), second.replace("generator=", "generator=9")
    lock.write_text("\n".join([outdated, *theirs, chosen, outdated]))
    hone("log", "export", "--output", lock)
    assert lock.read_text().splitlines() == [second, *theirs, chosen]


@pytest.mark.parametrize("command", [("log", "export"), ("report",), ("quantize", "float", "--method", "dynamic")])
def test_no_command_writes_over_a_file_of_another_kind(hone, command):
    hone("tune", hone.save(chain(16, 32)), "--trials", 0, "--no-model-timing")
    model = Onnx()
    model.op("MatMul", model.input(values(np.float32, 4, 8)), values(np.float32, 8, 16))
    hone.save(model.bytes(), "float")
    hone.save(b"Remember the milk.\n", "notes.txt")
    hone.save(b"<!doctype html><title>Mine</title>", "index.html")
    for name in ("notes.txt", "index.html", "hone.db"):
        before = (hone.folder / name).read_bytes()
        assert "left untouched" in hone.refusal(*command, "--output", name)
        assert (hone.folder / name).read_bytes() == before
    hone.save(b"", "own")
    for _ in range(2):
        hone(*command, "--output", "own")


def test_choices_between_layers_reach_the_build_of_a_retrained_and_renamed_model(hone):
    hone("tune", hone.example, "--trials", 0, "--no-model-timing")
    lines = hone("log", "export").stdout.splitlines()
    chosen = [line.replace(" values=", " between=fuse=2,band_kb=8 values=") for line in lines]
    (hone.folder / "model.lock").write_text("\n".join(chosen) + "\n")
    hone("log", "import", "model.lock")
    hone("log", "merge", "hone.db", "--db", "merged.db")
    assert hone("log", "export", "--db", "merged.db").stdout.splitlines() == chosen

    retrained = make_model(seed=1)
    for number, node in enumerate(retrained.graph.node):
        node.name = f"renamed_{number}"
    image = [values(np.float32, 1, 3, 96, 96)]
    (expected,) = hone.run(hone.save(retrained), image, "--reference")
    for source, fuses in (
        (["--lock", os.devnull], False),
        (["--lock", "model.lock"], True),
        (["--db", "merged.db"], True),
    ):
        kernels = [layer["kernel"] for layer in hone.json("bench", "model", "--layers", *source)["layers"]]
        assert any(kernel.count("conv2d") + kernel.count("depthwise") > 1 for kernel in kernels) == fuses
        np.testing.assert_array_equal(hone.run("model", image, *source)[0], expected)

    (hone.folder / "model.lock").write_text(chosen[1].replace("fuse=2", "fuse=9"))
    assert "line 1" in hone.refusal("build", "model", "--lock", "model.lock", "--output-dir", "out")
