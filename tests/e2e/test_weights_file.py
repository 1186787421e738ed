"""Weights that lie outside their library."""

import ctypes
import gc
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from libraries import Library, RunError
from models import Onnx, values

F32 = np.float32
NEEDS_WEIGHTS, OTHER_WEIGHTS, DAMAGED_WEIGHTS = 8, 9, 10


def lookup(seed=0):
    model = Onnx()
    rows = model.op("Gather", values(F32, 50, 32, seed=seed), model.input(np.int64([3, 49])))
    model.op("MatMul", rows, values(F32, 32, 40))
    return model


def built(hone, model):
    library = Library(hone, hone.save(model), "--weights-file")
    return library, Path(library.report["files"][-1])


def load(library, path):
    return library.code.net_load_weights(os.fsencode(path))


def test_library_runs_only_while_its_weights_are_loaded(hone):
    model = lookup()
    inside = Library(hone, hone.save(model))
    assert inside.report["weights_bytes"] == inside.code.net_weights_size() == load(inside, "nowhere") == 0
    library, weights = built(hone, model)
    assert weights.name == "net.weights"
    assert weights.stat().st_size == library.report["weights_bytes"] == library.code.net_weights_size()

    for _ in range(2):
        with pytest.raises(RunError, match="has not been loaded") as refusal:
            library(*model.inputs.values())
        assert refusal.value.code == NEEDS_WEIGHTS
        assert (load(library, weights), load(library, weights)) == (0, 0)
        library.code.net_unload_weights()
        np.testing.assert_equal(library(*model.inputs.values()), inside(*model.inputs.values()))
        with pytest.raises(RunError, match="index 50 is out of range"):
            library(np.int64([3, 50]))
        (mapping,) = (line for line in Path("/proc/self/maps").read_text().splitlines() if str(weights) in line)
        assert " r--s " in mapping
        library.code.net_unload_weights()
        assert str(weights) not in Path("/proc/self/maps").read_text()


def test_any_other_file_is_refused(hone):
    library, weights = built(hone, lookup())
    good, copy = weights.read_bytes(), hone.folder / "copy"

    def result_for(contents):
        copy.write_bytes(contents)
        return load(library, copy)

    assert load(library, built(hone, lookup(seed=1))[1]) == OTHER_WEIGHTS
    for contents in b"", good[:100], good[:-64], good[:-1], good + bytes(64), hone.example.read_bytes():
        assert result_for(contents) == DAMAGED_WEIGHTS
    for place in [*range(40), *range(40, len(good), 61), len(good) - 1]:
        flipped = good[:place] + bytes([good[place] ^ 1 << place % 8]) + good[place + 1 :]
        assert result_for(flipped) == (OTHER_WEIGHTS if 8 <= place < 32 else DAMAGED_WEIGHTS), place
    os.mkfifo(hone.folder / "pipe")
    assert {load(library, hone.folder / name) for name in ("missing", "pipe", ".")} == {NEEDS_WEIGHTS}
    assert library.code.net_load_weights(ctypes.c_char_p()) == 2
    assert result_for(good) == 0


def test_session_finds_the_weights_beside_a_library(hone, package):
    model = lookup()
    result = package.build(hone.save(model), "out", name="net", weights_file=True)
    first, second = (package.InferenceSession(result.library) for _ in range(2))
    del first
    gc.collect()
    np.testing.assert_allclose(second.run(None, model.inputs)[0], model.answer()[0], rtol=1e-4, atol=1e-4)

    (hone.folder / "moved").mkdir()
    moved = shutil.copy(result.library, hone.folder / "moved")
    with pytest.raises(package.HoneError, match=r"net\.weights.*is missing"):
        package.InferenceSession(moved)
    (hone.folder / "moved/net.weights").write_bytes(result.files[-1].read_bytes()[:-64])
    with pytest.raises(package.HoneError, match="truncated or damaged"):
        package.InferenceSession(moved)
