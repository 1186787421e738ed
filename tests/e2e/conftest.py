import importlib
import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from farm import Farm

ROOT = Path(__file__).resolve().parents[2]


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"needs {program}")


def files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


class Hone:
    """The binary, run in a folder of its own."""

    binary = Path(os.environ.get("HONE", ROOT / "build/hone")).resolve()
    example = ROOT / "examples/tiny_mobilenet.onnx"
    sanitized = binary.exists() and b"__asan_init" in binary.read_bytes()

    def __init__(self, folder):
        self.folder = folder

    def start(self, *args, under=(), **options):
        """`under` is a command such as taskset. A preexec_fn would run gRPC's fork handlers, which can abort."""
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
        return subprocess.Popen([*under, self.binary, *map(str, args)], cwd=self.folder, text=True, **options)

    def __call__(self, *args, status=0, **options):
        process = self.start(*args, **options)
        out, err = process.communicate(timeout=600)
        assert status is None or process.returncode == status, err
        return subprocess.CompletedProcess(args, process.returncode, out, err)

    def json(self, *args):
        return json.loads(self(*args, "--json").stdout)

    def refusal(self, *args, **options):
        return self(*args, status=1, **options).stderr

    def capped(self, limit, size):
        """Options that set one of prlimit's limits. ASan's shadow memory fits under no cap on addresses."""
        if self.sanitized and limit == "as":
            return {}
        return {"under": ["prlimit", f"--{limit}={size}"]}

    def shell(self, *command, check=True, **options):
        """Another program, in the same folder."""
        options = {"cwd": self.folder, "capture_output": True, "text": True, **options}
        done = subprocess.run(list(map(str, command)), check=False, **options)
        assert not check or done.returncode == 0, done.stdout + done.stderr
        return done

    def save(self, model, name="model"):
        """Takes bytes, a proto, or a model of models.py."""
        model = model.bytes() if hasattr(model, "bytes") else model
        (self.folder / name).write_bytes(model if isinstance(model, bytes) else model.SerializeToString())
        return name

    def input_flags(self, inputs):
        for index, array in enumerate(inputs):
            np.save(self.folder / f"input_{index}.npy", array)
        return [word for index in range(len(inputs)) for word in ("--input", f"input_{index}.npy")]

    def run(self, model, inputs, *flags):
        report = self.json("run", model, "--output-dir", "out", *self.input_flags(inputs), *flags)
        return [np.load(self.folder / output["file"]) for output in report["outputs"]]

    def check(self, model, inputs, expected, tolerance, float_kernels=False):
        """Compares the built model with another runtime's answer, and with the reference."""
        name = self.save(model)
        built = self.run(name, inputs)
        for got, reference, wanted in zip(built, self.run(name, inputs, "--reference"), expected, strict=True):
            assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
            np.testing.assert_allclose(got.astype(float), wanted.astype(float), rtol=1e-5, atol=tolerance)
            if not float_kernels:
                np.testing.assert_array_equal(got, reference)


@pytest.fixture
def hone(tmp_path):
    return Hone(tmp_path)


@pytest.fixture
def package(hone, monkeypatch):
    """The Python package, working in the same folder and with a cache of its own. Children inherit all of that."""
    monkeypatch.chdir(hone.folder)
    monkeypatch.setenv("HONE_EXECUTABLE", str(hone.binary))
    monkeypatch.setenv("HONE_CACHE_DIR", str(hone.folder / "cache"))
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "python"))
    return importlib.import_module("hone")


@pytest.fixture
def farm(hone):
    started = Farm(hone)
    yield started
    started.close()
