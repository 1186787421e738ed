"""How `hone run` takes its arrays, and checks its outputs."""

import json

import numpy as np
import pytest
from models import Onnx, values
from test_open_axes import with_open_axes

A, B = values(np.float32, 3, 4), values(np.float32, 3, 4, seed=1)


@pytest.fixture(autouse=True)
def difference(hone):
    model = Onnx()
    model.op("Sub", model.input(A), model.input(B))
    hone.save(with_open_axes(model, ("batch",), ("batch",)))
    for name, array in {"a": A, "b=c": B, "y": A - B}.items():
        np.save(hone.folder / name, array)
    np.savez_compressed(hone.folder / "named", x1=B, notes=np.array(["unused"]), x0=A, y0_0=A - B)
    np.savez(hone.folder / "ordered", A, B)
    np.savez(hone.folder / "one", B)


def run(hone, *inputs, expect="y.npy", status=0, flags=()):
    given = [word for each in inputs for word in ("--input", each)]
    return hone("run", "model", *given, "--expect", expect, "--json", *flags, status=status)


@pytest.mark.parametrize(
    "inputs",
    [["named.npz"], ["ordered.npz"], ["x1=b=c.npy", "x0=a.npy"], ["x1=one.npz", "a.npy"], ["a.npy", "b=c.npy"]],
)
def test_arrays_by_name_and_by_place(hone, inputs):
    (output,) = json.loads(run(hone, *inputs).stdout)["outputs"]
    assert (output["shape"], output["mismatches"], output["file"]) == ([3, 4], 0, None)


@pytest.mark.parametrize(
    ("inputs", "words"),
    [
        (["z=a.npy", "x1=a.npy"], "names 'z', but the inputs are 'x0', 'x1'"),
        (["named.npz", "x0=a.npy"], "'x0' twice"),
        (["x0=a.npy"], "x1"),
        (["x0=ordered.npz"], "holds 2 arrays"),
    ],
)
def test_a_wrong_name_is_refused(hone, inputs, words):
    assert words in run(hone, *inputs, status=1).stderr


def test_expect_fails_beyond_its_tolerance(hone):
    run(hone, "named.npz", expect="named.npz")
    off = A - B
    off[1, 2] += 0.5
    np.save(hone.folder / "y.npy", off)
    assert "in 1 of 12 values, by up to 0.5" in run(hone, "named.npz", status=1).stderr
    run(hone, "named.npz", flags=("--atol", 0.6))
    off[0, 0] = np.nan
    np.save(hone.folder / "y.npy", off)
    assert "in 1 of 12" in run(hone, "named.npz", status=1, flags=("--atol", 0.6)).stderr
    np.save(hone.folder / "y.npy", off.T)
    assert "4x3, but output 'y0_0' is float32 3x4" in run(hone, "named.npz", status=1).stderr
