"""For each encoder: its closeness to the float model, where its time goes, and times beside the usual comparison."""

import argparse
import os
import statistics
import tempfile
from pathlib import Path

import numpy as np
from compare import CACHE, hone, make_inputs
from encoders import ENCODERS, float_model, make_encoder
from runtimes import Arrays, Run, aligned_copy, load_hone, load_onnxruntime, load_openvino

from hone._timing import time_turn


def cosine(got: Arrays, expected: Arrays) -> float:
    a, b = got[0].astype(float).ravel(), expected[0].astype(float).ravel()
    return float(a @ b / np.linalg.norm(a) / np.linalg.norm(b))


def time_ratio(first: Run, second: Run, rounds: int = 5) -> float:
    return statistics.median(time_turn(first) / time_turn(second) for _ in range(rounds))


def describe(name: str, log: Path, scratch: Path) -> None:
    model = make_encoder(name, CACHE)
    facts = hone("inspect", model)
    inputs = make_inputs(model, facts["inputs"])
    built = hone("build", model, "--db", log, "--output-dir", scratch)
    exact = load_onnxruntime(float_model(name, CACHE), inputs, 1)()
    ours = load_hone(scratch / "libmodel.so", facts["outputs"], inputs)
    theirs = load_onnxruntime(model, inputs, 1)()
    in_its_own_precision = load_openvino(model, inputs, 1, in_float32=False)
    padding = ""
    if len(inputs) == 2:  # Tokens, and their mask.
        padded = [aligned_copy(array) for array in inputs]
        padded[1][:, 20:] = 0
        padding = f"{time_ratio(load_hone(scratch / 'libmodel.so', facts['outputs'], padded), ours):.2f}"

    given = [word for path in sorted(model.parent.glob("input_*.npy")) for word in ("--input", path)]
    layers = hone("bench", model, "--db", log, "--profile", *given)["layers"]
    keys = {task["key"] for task in facts["tasks"]}
    in_tasks = sum(layer["us"] for layer in layers if layer["kernel"] in keys) / sum(layer["us"] for layer in layers)
    cells = [
        name,
        *(f"{cosine(outputs, exact):.4f}" for outputs in (ours(), theirs, in_its_own_precision())),
        f"{time_ratio(in_its_own_precision, ours):.2f}x",
        padding,
        f"{in_tasks:.0%}",
        f"{built['workspace_bytes'] / 1e6:.1f}",
    ]
    print("| " + " | ".join(cells) + " |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench encoders", description=__doc__)
    parser.add_argument("--db", type=Path, default=CACHE / "hone.db")
    args, _for_compare = parser.parse_known_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-1:])
    print("| Model | Cosine with float32: hone | onnxruntime | OpenVINO's default | Lead over that ", end="")
    print("| Padded over unpadded | Time in tasks | Workspace, MB |\n|---|---|---|---|---|---|---|---|")
    for name in ENCODERS:
        with tempfile.TemporaryDirectory() as scratch:
            describe(name, args.db, Path(scratch))


if __name__ == "__main__":
    main()
