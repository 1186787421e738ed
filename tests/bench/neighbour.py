"""Tunes beside a neighbour that comes and goes, and times the builds once it has gone; see docs/search.md."""

import argparse
import multiprocessing
import os
import random
import sqlite3
import statistics
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path

import numpy as np
from builds import median_ratio, time_builds
from compare import CACHE, HONE, hone
from make_models import make_model

from hone import InferenceSession

SPELL_SECONDS = (0.3, 3.0)


def come_and_go(library: Path, core: int, seed: int) -> None:
    """It loads the multipliers, the L3 cache and the memory."""
    os.sched_setaffinity(0, [core])
    session, spells = InferenceSession(library), random.Random(seed)
    image, memory = np.ones((1, 3, 224, 224), np.float32), np.ones(64 << 20, np.uint8)
    while True:
        end = time.monotonic() + spells.uniform(*SPELL_SECONDS)
        while time.monotonic() < end:
            session.run(None, [image])
            memory += 1
        time.sleep(spells.uniform(*SPELL_SECONDS))


@contextmanager
def neighbour(library: Path, seed: int) -> Iterator[None]:
    process = multiprocessing.get_context("fork").Process(
        target=come_and_go, args=(library, min(os.sched_getaffinity(0)), seed)
    )
    process.start()
    try:
        yield
    finally:
        process.kill()
        process.join()


def disturbed_share(log: Path) -> float:
    with closing(sqlite3.connect(log)) as database:
        query = "SELECT avg(purpose = 'disturbed') FROM trials WHERE purpose IN ('retime', 'disturbed')"
        return float(database.execute(query).fetchone()[0] or 0)


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench neighbour", description=__doc__)
    parser.add_argument("model", nargs="?", default="mobilenet_v2.tflite")
    parser.add_argument("--tunings", type=int, default=10)
    parser.add_argument("--budget", default="15s")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--alone", action="store_true", help="without the neighbour")
    parser.add_argument("--against", type=Path, help="another hone, which tunes in alternation with this one")
    args = parser.parse_args()
    model = make_model(args.model, CACHE)
    binaries = {"this": HONE} | ({"other": args.against} if args.against else {})
    with tempfile.TemporaryDirectory() as scratch:
        hone("build", make_model("resnet_50.onnx", CACHE), "--lock", os.devnull, "--output-dir", scratch)
        logs = {(name, seed): Path(scratch, f"{name}-{seed}.db") for seed in range(args.tunings) for name in binaries}
        for (name, seed), log in logs.items():
            with nullcontext() if args.alone else neighbour(Path(scratch, "libmodel.so"), seed):
                flags = ("--db", log, "--budget", args.budget, "--seed", seed, "--threads", args.threads)
                hone("tune", model, *flags, binary=binaries[name])
        sources: dict[str, list[object]] = {log.stem: ["--db", log] for log in logs.values()}
        times = time_builds(model, {"default": ["--lock", os.devnull], **sources}, args.threads)
        print("| hone | Each build's time over the default's | Median | Retimings set aside |\n|---|---|---|---|")
        for name in binaries:
            own = [logs[name, seed] for seed in range(args.tunings)]
            ratios = sorted(median_ratio(times[log.stem], times["default"]) for log in own)
            listed, share = " ".join(f"{ratio:.3f}" for ratio in ratios), statistics.mean(map(disturbed_share, own))
            print(f"| {name} | {listed} | {statistics.median(ratios):.3f} | {share:.0%} |")


if __name__ == "__main__":
    main()
