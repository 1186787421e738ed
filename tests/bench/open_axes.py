"""One library for many sizes: MiniLM against onnxruntime, and it and ResNet-50 against builds for one size."""

import argparse
import os
import statistics
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from compare import CACHE, hone, with_spread
from encoders import make_encoder
from make_models import make_model
from runtimes import Arrays, Run, aligned_copy, load_hone, load_onnxruntime, same_bytes

from hone._timing import time_turn

TEXT_LENGTHS = (5, 9, 14, 21, 30, 43, 57, 78, 101, 128, 147, 160)
# Batch and length.
TEXT_SIZES = ((1, 1), (1, 7), (1, 37), (1, 128), (1, 512), (8, 50), (32, 128))
BATCHES = (1, 3, 8, 32)


class Bench:
    def __init__(self, args: argparse.Namespace, scratch: Path) -> None:
        self.args, self.scratch = args, scratch
        self.flags = ("--db", args.db, "--threads", args.threads)

    def tune(self, model: Path, budget: str, *sizes: str) -> None:
        hone("tune", model, *sizes, *self.flags, "--budget", budget, "--no-model-timing")

    def build(self, model: Path, *sizes: str) -> Path:
        folder = Path(tempfile.mkdtemp(dir=self.scratch))
        hone("build", model, *sizes, *self.flags, "--output-dir", folder, "--name", "model")
        return folder / "libmodel.so"

    def build_open(self, model: Path, *sizes: str) -> Path:
        self.tune(model, self.args.budget, *sizes)
        start = time.perf_counter()
        library = self.build(model, *sizes)
        growth = library.stat().st_size / model.stat().st_size
        print(f"\n{' '.join(sizes)}: built in {time.perf_counter() - start:.1f} s, {growth:.2f} times the file\n")
        return library

    def fixed(self, model: Path, inputs: Arrays, *sizes: str) -> Run:
        self.tune(model, self.args.fixed_budget, *sizes)
        return load_hone(self.build(model, *sizes), hone("inspect", model, *sizes)["outputs"], inputs)

    def rounds(self, *runs: Run) -> list[list[float]]:
        return [[time_turn(run, rest=0.02) for run in runs] for _ in range(self.args.rounds)]


def texts(batch: int, length: int) -> Arrays:
    tokens = np.random.RandomState(length).randint(1000, 30000, (batch, length))
    return [aligned_copy(tokens), aligned_copy(np.ones_like(tokens))]


def measure_text(bench: Bench) -> None:
    model = make_encoder("minilm_open_dynamic", CACHE)
    dims = ("--dim", "batch=1..32", "--dim", "length=1..512")
    load = partial(load_hone, bench.build_open(model, *dims), hone("inspect", model, *dims)["outputs"])
    totals = np.zeros((bench.args.rounds, 2))
    for length in TEXT_LENGTHS:
        inputs = texts(1, length)
        totals += bench.rounds(load(inputs, sizes=(1, length)), load_onnxruntime(model, inputs, bench.args.threads))
    ours, theirs = np.median(totals, axis=0) / len(TEXT_LENGTHS)
    lead = with_spread(list(totals[:, 1] / totals[:, 0]))
    print(f"A text of 5 to 160 tokens: {ours:.2f} ms, onnxruntime {theirs:.2f} ms; lead {lead}\n")

    print("| Batch, length | ms | Over a fixed build's time | Largest difference |\n|---|---|---|---|")
    for batch, length in TEXT_SIZES:
        inputs = texts(batch, length)
        sized = load(inputs, sizes=(batch, length))
        fixed = bench.fixed(model, inputs, "--dim", f"batch={batch}", "--dim", f"length={length}")
        times = bench.rounds(sized, fixed)
        cells = f"{statistics.median(a for a, _ in times):.2f} | {with_spread([a / b for a, b in times])}"
        print(f"| {batch}, {length} | {cells} | {np.abs(sized()[0] - fixed()[0]).max():.1e} |", flush=True)


def measure_images(bench: Bench) -> None:
    model = make_model("resnet_50.onnx", CACHE)
    shape = ("--shape", "1..32x3x224x224")
    load = partial(load_hone, bench.build_open(model, *shape), hone("inspect", model, *shape)["outputs"])
    images = aligned_copy(np.random.RandomState(0).uniform(-1, 1, (max(BATCHES), 3, 224, 224)).astype(np.float32))
    single = bench.fixed(model, [images[:1]], "--shape", "1x3x224x224")
    print("| Batch | ms for each image | Over a fixed batch of 1 | A fixed build's bytes |\n|---|---|---|---|")
    for batch in BATCHES:
        inputs, own_shape = [images[:batch]], ("--shape", f"{batch}x3x224x224")
        sized = load(inputs, sizes=(batch,))
        fixed = load_hone(bench.build(model, *own_shape), hone("inspect", model, *own_shape)["outputs"], inputs)
        times = bench.rounds(sized, single)
        each = statistics.median(a for a, _ in times) / batch
        cells = f"{each:.2f} | {with_spread([a / batch / b for a, b in times])} | {same_bytes(sized(), fixed())}"
        print(f"| {batch} | {cells} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench open-axes", description=__doc__)
    parser.add_argument("--budget", default="60s", help="tuning time for each open model (default 60s)")
    parser.add_argument("--fixed-budget", default="6s", help="for each fixed size (default 6s)")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--only", choices=("text", "images"))
    parser.add_argument("--db", type=Path, default=CACHE / "hone.db")
    args = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-args.threads :])
    with tempfile.TemporaryDirectory() as scratch:
        if args.only != "images":
            measure_text(Bench(args, Path(scratch)))
        if args.only != "text":
            measure_images(Bench(args, Path(scratch)))


if __name__ == "__main__":
    main()
