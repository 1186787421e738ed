"""How well the times of a model's tasks add up to the time of their layers in the built model; see docs/search.md."""

import argparse
import os
import tempfile
from pathlib import Path

import numpy as np
from compare import CACHE, SUITE, hone
from make_models import make_model


def time_both_ways(model: Path, threads: int) -> tuple[list[float], float]:
    """The microseconds of all uses of each task, and of all their layers in the built model.

    A job without trials times just the default schedules, and those are what is built.
    """
    with tempfile.TemporaryDirectory() as scratch:
        flags = ["--threads", threads, "--db", Path(scratch, "hone.db")]
        tasks = hone("tune", model, *flags, "--trials", 0, "--no-model-timing")["tasks"]
        layers = hone("bench", model, *flags, "--profile")["layers"]
    alone = {task["key"]: task["best_us"] * task["count"] for task in tasks}
    in_model = sum(layer["us"] for layer in layers if layer["kernel"].split(" + ")[0] in alone)
    return [alone[key] for key in sorted(alone)], in_model


def measure(name: str, threads: int, pairs: int) -> None:
    model = make_model(name, CACHE)
    timings = [time_both_ways(model, threads) for _ in range(pairs)]
    tasks = np.array([alone for alone, _ in timings])
    layers = np.array([in_model for _, in_model in timings])
    # A task is timed for milliseconds and the model for a second, so a neighbour's bursts show only in the former.
    typical = np.median(tasks, axis=0).sum() / np.median(layers)
    single = tasks.sum(axis=1) / layers
    print(f"| {name} | {threads} | {typical:.2f} | {single.min():.2f} to {single.max():.2f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench sums", description=__doc__)
    parser.add_argument("models", nargs="*", default=SUITE, help=f"of: {', '.join(SUITE)}")
    parser.add_argument("--threads", default="1,2", help="thread counts (default 1,2)")
    parser.add_argument("--pairs", type=int, default=7, help="how often both are timed, in alternation (default 7)")
    args = parser.parse_args()
    cpus = sorted(os.sched_getaffinity(0))
    print("| Model | Threads | Tasks over layers | In single pairs |\n|---|---|---|---|", flush=True)
    for threads in map(int, args.threads.split(",")):
        os.sched_setaffinity(0, cpus[-threads:])
        for name in args.models:
            measure(name, threads, args.pairs)


if __name__ == "__main__":
    main()
