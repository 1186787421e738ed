"""How near a short tuning comes to a long one, and how well its figures hold when built; see docs/search.md."""

import argparse
import multiprocessing
import os
import statistics
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np
from compare import CACHE, hone, make_inputs, time_turn
from make_models import make_model
from runtimes import load_hone

BUDGETS = {"mobilenet_v2.tflite": "60s", "resnet_50.onnx": "120s"}
SEEDS = 5
# Each library is loaded this often, because where its pages happen to lie moves its time by a percent or two.
LOADS = 5
ROUNDS = 5
NEIGHBOUR_BYTES = 1 << 29


def long_run(model: Path, budget: str) -> Path:
    """Its log is kept. With a number of trials, a job goes on after it has converged."""
    log = CACHE / f"long_{budget}_{model.stem}.db"
    if not log.exists():
        draft = log.with_suffix(".draft")
        hone("tune", model, "--db", draft, "--budget", budget, "--trials", 10**9, "--seed", SEEDS)
        draft.rename(log)
    return log


def stream_memory(cpu: int) -> None:
    os.sched_setaffinity(0, [cpu])
    memory = np.zeros(NEIGHBOUR_BYTES, np.uint8)
    while True:
        memory += 1


@contextmanager
def hungry_neighbour(cpu: int) -> Iterator[None]:
    process = multiprocessing.Process(target=stream_memory, args=(cpu,), daemon=True)
    process.start()
    try:
        yield
    finally:
        process.kill()


def against_default(model: Path, logs: dict[str, Path], scratch: Path) -> dict[str, float]:
    """The time of the model as built from each log, over that of the default build."""
    facts = hone("inspect", model)
    inputs = make_inputs(model, facts["inputs"])
    sources = {"default": ["--lock", os.devnull], **{name: ["--db", str(log)] for name, log in logs.items()}}
    ratios: dict[str, list[float]] = {name: [] for name in logs}
    for _ in range(LOADS):
        runs = {}
        for name, flags in sources.items():
            folder = Path(tempfile.mkdtemp(dir=scratch))
            hone("build", model, *flags, "--output-dir", folder)
            runs[name] = load_hone(folder / "libmodel.so", facts["outputs"], inputs)
        for _ in range(ROUNDS):
            times = {name: time_turn(run, rest=0) for name, run in runs.items()}
            for name in logs:
                ratios[name].append(times[name] / times["default"])
    return {name: statistics.median(values) for name, values in ratios.items()}


def tasks_over_layers(model: Path, log: Path, report: Any) -> float:
    best = {task["key"]: task["best_us"] for task in report["tasks"]}
    layers = hone("bench", model, "--db", log, "--profile")["layers"]
    in_model = sum(layer["us"] for layer in layers if layer["kernel"].split(" + ")[0] in best)
    return float(sum(task["best_us"] * task["count"] for task in report["tasks"]) / in_model)


def measure(name: str, long_budget: str, other_cpu: int, scratch: Path) -> None:
    model = make_model(name, CACHE)
    logs = {f"{long_budget}, going on after convergence": long_run(model, long_budget)}
    cells = {}
    for seed in range(SEEDS if name == next(iter(BUDGETS)) else 1):
        disturbed = seed == SEEDS - 1
        run = f"{BUDGETS[name]}, seed {seed}" + (", beside a memory-hungry neighbour" if disturbed else "")
        logs[run] = scratch / f"{model.stem}_{seed}.db"
        with hungry_neighbour(other_cpu) if disturbed else nullcontext():
            report = hone("tune", model, "--db", logs[run], "--budget", BUDGETS[name], "--seed", seed)
        built = report["models"][0]
        cells[run] = [
            str(report["trials"]),
            f"{report['trials'] / report['seconds']:.1f}",
            str(len(built["demoted"])),
            f"{tasks_over_layers(model, logs[run], report):.2f}",
            f"{built['tuned_us'] / built['default_us']:.3f}",
        ]
    for run, ratio in against_default(model, logs, scratch).items():
        print("| " + " | ".join([name, run, *cells.get(run, [""] * 5), f"{ratio:.3f}"]) + " |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench tuning", description=__doc__)
    parser.add_argument("models", nargs="*", default=list(BUDGETS), help=f"of: {', '.join(BUDGETS)}")
    parser.add_argument("--long", default="20m", help="the budget of the long runs (default 20m)")
    args = parser.parse_args()
    cpus = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, cpus[-1:])
    print("| Model | Tuning | Trials | A second | Demoted | Tasks over layers | As the job reported | Retimed |")
    print("|---|---|---|---|---|---|---|---|", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        for name in args.models:
            measure(name, args.long, cpus[0], Path(scratch))


if __name__ == "__main__":
    main()
