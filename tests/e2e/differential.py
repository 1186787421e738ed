"""Draws single operators and short chains, and compares hone with the format's own runtime.

A refusal passes, and another answer or a crash fails.
For a long run: python differential.py onnx|tflite FIRST END [open]
"""

import multiprocessing
import sys
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

import numpy as np
import onnx
import onnx_draws
import tflite_draws
from ai_edge_litert import schema_py_generated as schema
from conftest import Hone

DRAWS = {"onnx": onnx_draws.draw, "tflite": tflite_draws.draw}


def difference(got, expected, tolerance):
    """`tolerance` is in steps for integers, and for floats a share of the largest value."""
    if (got.dtype, got.shape) != (expected.dtype, expected.shape):
        return f"{got.dtype}{got.shape}, not {expected.dtype}{expected.shape}"
    if expected.dtype.kind == "f":
        got, expected = got.astype(float), expected.astype(float)
        size = np.abs(expected[np.isfinite(expected)])
        close = np.isclose(got, expected, tolerance, tolerance * np.median([*size, 1]), equal_nan=True)
    else:
        close = np.abs(got.astype(np.int64) - expected.astype(np.int64)) <= int(tolerance)
    return None if close.all() else f"{got[~close][:4]}, not {expected[~close][:4]}, in {(~close).sum()} of {got.size}"


def cases(file_format, seeds):
    """The runtime is in a process of its own, because some models make it abort."""
    runtime = None
    for seed in seeds:
        runtime = runtime or ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        try:
            if case := runtime.submit(DRAWS[file_format], seed).result():
                yield seed, case
        except BrokenProcessPool:
            runtime = None
    if runtime:
        runtime.shutdown()


def open_shapes(file_format, model, inputs):
    """Flags that give each axis a range around its size, unless that is 1 and so may broadcast."""
    if file_format == "onnx":
        names = [port.name for port in onnx.load_from_string(model).graph.input]
    else:
        graph = schema.ModelT.InitFromPackedBuf(model).subgraphs[0]
        names = [graph.tensors[index].name.decode() for index in graph.inputs]
    return [
        f"--shape={name}=" + "x".join("1" if size == 1 else f"0..{size + 9}" for size in array.shape)
        for name, array in zip(names, inputs, strict=True)
        if array.ndim > 0
    ]


def compare(hone, file_format, seeds, opened=False):
    """Gives the failures, how many cases were compared, and the refusals."""
    failures, compared, refusals = [], 0, Counter()
    for seed, (words, model, inputs, expected, tolerance) in cases(file_format, seeds):
        flags = open_shapes(file_format, model, inputs) if opened else ["--reference"] if seed % 4 == 0 else []
        done = hone("run", hone.save(model), "--output-dir", "out", *hone.input_flags(inputs), *flags, status=None)
        if done.returncode == 1:
            refusals[f"{words.split('(')[0]}: {done.stderr.split('Export the')[0].strip()[-200:]}"] += 1
        elif done.returncode != 0:
            failures.append(f"seed {seed}: {words}: status {done.returncode}: {done.stderr}")
        else:
            compared += 1
            for index, wanted in enumerate(expected):
                if wrong := difference(np.load(hone.folder / f"out/output_{index}.npy"), wanted, tolerance):
                    failures.append(f"seed {seed}: {words}: output {index} is {wrong}")
    return failures, compared, refusals


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        wrong, count, refused = compare(
            Hone(Path(folder)), sys.argv[1], range(*map(int, sys.argv[2:4])), opened="open" in sys.argv
        )
    print(*(f"refused {times} times: {why}" for why, times in refused.most_common()), *wrong, sep="\n")
    print(f"{count} compared, {refused.total()} refused, {len(wrong)} wrong")
    sys.exit(1 if wrong else 0)
