"""Whether `hone capacity` tells the truth, and whether other algorithms win under load; see docs/capacity.md."""

import argparse
import json
import multiprocessing
import os
import shlex
import sqlite3
import statistics
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from compare import CACHE, HONE, hone
from make_models import make_model

from hone import InferenceSession

CORES = len(os.sched_getaffinity(0))
LENGTH = 128  # Of an open axis that is no batch, as `hone capacity` takes it.
ROUNDS = 9
TURNS = 3


def serve(library: Path, batch: int, start: float, seconds: float) -> float:
    """One process's inferences a second."""
    session = InferenceSession(library)
    feed = []
    for port in session.get_inputs():
        shape = [size if isinstance(size, int) else LENGTH if axis else batch for axis, size in enumerate(port.shape)]
        kind = np.dtype(port.type.removeprefix("tensor(").removesuffix(")").replace("float", "float32"))
        values = np.random.RandomState(0).uniform(0, 1 if kind.kind == "f" else 256, shape)
        feed.append((np.ones(shape) if kind == np.int64 else values).astype(kind))
    while time.time() < start:
        session.run(None, feed)
    begun, runs = time.time(), 0
    while time.time() < start + seconds:
        session.run(None, feed)
        runs += 1
    return runs * batch / (time.time() - begun)


def in_processes(library: Path, instances: int, batch: int, seconds: float) -> float:
    work = partial(serve, batch=batch, start=time.time() + 0.4, seconds=seconds)
    with multiprocessing.get_context("fork").Pool(instances) as pool:
        return sum(pool.map(work, [library] * instances, chunksize=1))


@contextmanager
def farm_of(cpus: list[str], folder: Path) -> Iterator[str]:
    with ExitStack() as stack:

        def start(*words: object) -> subprocess.Popen[bytes]:
            command = list(map(str, (HONE, *words)))
            process = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL))
            stack.callback(process.terminate)
            return process

        server = start("serve", "--json", "--listen", "127.0.0.1:0", "--db", folder / "farm.db")
        assert server.stdout
        address = next(iter(json.loads(server.stdout.readline()).values()))
        for cpu in cpus:
            start("worker", "--server", address, "--cpu", cpu, "--threads", "all", "--no-pin")
        yield address


def ask_and_check(model: Path, flags: tuple[object, ...], folder: Path) -> Iterator[tuple[str, tuple[float, float]]]:
    """For each CPU, its row's throughput, and that of separate processes right afterwards."""
    for row in hone("capacity", model, *flags)["rows"]:
        built = hone(*shlex.split(row["build_command"])[1:])
        library = folder / next(file for file in built["files"] if file.endswith(".so"))
        yield row["cpu"], (row["inferences_per_second"], in_processes(library, row["instances"], row["batch"], 4))


def check_rows(args: argparse.Namespace, folder: Path) -> None:
    print("| Model | CPU | A second | Over separate processes |\n|---|---|---|---|")
    with farm_of(args.cpus, folder) as address:
        for name in args.models or ["mobilenet_v2.tflite", "resnet_50.onnx"]:
            flags = ("--latency", args.latency, "--cpu", ",".join(args.cpus), "--server", address)
            pairs = defaultdict(list)
            for _ in range(TURNS):
                for cpu, pair in ask_and_check(make_model(name, CACHE), flags, folder):
                    pairs[cpu].append(pair)
            for cpu, own in pairs.items():
                ratios = " ".join(f"{said / true:.2f}" for said, true in own)
                print(f"| {name} | {cpu} | {statistics.median(said for said, _ in own):.1f} | {ratios} |", flush=True)


def leading_schedules(log: Path) -> dict[str, list[str]]:
    """For each task, the fastest schedule of each algorithm, with the best first."""
    leaders: dict[str, dict[tuple[str | None, ...], str]] = defaultdict(dict)
    with closing(sqlite3.connect(log)) as database:
        best = database.execute("SELECT key, schedule FROM best JOIN tasks ON tasks.id = task_id").fetchall()
        tried = database.execute(
            "SELECT key, schedule FROM trials JOIN tasks ON tasks.id = task_id WHERE relative < 1.5 ORDER BY relative"
        ).fetchall()
    for key, schedule in best + tried:
        knobs = dict(knob.split("=") for knob in schedule.split(","))
        leaders[key].setdefault(tuple(map(knobs.get, ("algorithm", "patch_size", "compact_weights"))), schedule)
    return {key: list(by_algorithm.values()) for key, by_algorithm in leaders.items()}


def write_lock(path: Path, cpu: str, schedules: dict[str, str], generator: str) -> list[object]:
    """Gives the flags that build with just these. The times claim a gain so large that no rule overrides them."""
    facts = f"best_us=1 default_us=1000 measured_on={cpu} generator={generator}"
    path.write_text("".join(f"{key} cpu={cpu} threads=1 schedule={text} {facts}\n" for key, text in schedules.items()))
    return ["--lock", path, "--cpu", cpu, "--max-extra-weights", "10GB"]


def shares_under_load(model: Path, flags: list[object], folder: Path) -> dict[str, float]:
    """Each task's time in the model, while the other cores run the same library."""
    hone("build", model, *flags, "--output-dir", folder / "neighbours")
    work = partial(serve, batch=1, start=0, seconds=time.time() + 3600)
    with multiprocessing.get_context("fork").Pool(CORES - 1) as pool:
        pool.map_async(work, [folder / "neighbours/libmodel.so"] * (CORES - 1), chunksize=1)
        layers = hone("bench", model, *flags, "--layers")["layers"]
    times: dict[str, float] = defaultdict(float)
    for layer in layers:
        times[layer["kernel"]] += layer["us"]
    return times


def choose_under_load(model: Path, cpu: str, log: Path, folder: Path) -> tuple[list[object], int]:
    """The flags of the build that the loaded model picks, and how many tasks it changes."""
    leaders = leading_schedules(log)
    with closing(sqlite3.connect(log)) as database:
        ((generator,),) = database.execute("SELECT DISTINCT generator FROM best")
    timed: dict[str, list[tuple[float, int]]] = defaultdict(list)
    # The ranks take turns, and each task's fastest turn counts, since the machine drifts by more than they differ.
    for rank in list(range(min(3, max(map(len, leaders.values()))))) * TURNS:
        ranked = {key: schedules[min(rank, len(schedules) - 1)] for key, schedules in leaders.items()}
        times = shares_under_load(model, write_lock(folder / "rank.lock", cpu, ranked, generator), folder)
        for key in leaders:
            timed[key].append((times[key] or float("inf"), min(rank, len(leaders[key]) - 1)))
    picks = {key: min(timed[key])[1] for key in leaders}
    schedules = {key: leaders[key][rank] for key, rank in picks.items()}
    return write_lock(folder / "loaded.lock", cpu, schedules, generator), sum(rank > 0 for rank in picks.values())


def try_algorithms(args: argparse.Namespace, folder: Path) -> None:
    print("| Model | CPU | Tasks that change | Throughput over the usual build's |\n|---|---|---|---|")
    for name in args.models or ["resnet_50.onnx", "resnet_18.onnx"]:
        model = make_model(name, CACHE)
        for wanted in args.cpus:
            log = folder / f"{name}-{wanted}.db"
            flags = ("--cpu", wanted, "--db", log)
            cpu = hone("tune", model, *flags, "--budget", args.budget, "--no-model-timing")["tasks"][0]["cpu"]
            loaded, changed = choose_under_load(model, cpu, log, folder)
            sources: dict[str, Any] = {"usual": flags, "loaded": loaded}
            for source, words in sources.items():
                hone("build", model, *words, "--output-dir", folder / source)
            ratios = []
            for _ in range(ROUNDS):
                usual, chosen = (in_processes(folder / each / "libmodel.so", CORES, 1, 0.6) for each in sources)
                ratios.append(chosen / usual)
            low, middle, high = statistics.quantiles(ratios, n=4)
            print(f"| {name} | {cpu} | {changed} | {middle:.3f} ({low:.2f}-{high:.2f}) |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench capacity", description=__doc__)
    parser.add_argument("models", nargs="*")
    parser.add_argument("--algorithms", action="store_true", help="let the loaded model choose each task's algorithm")
    parser.add_argument("--cpus", type=lambda text: text.split(","), default=["native", "haswell"])
    parser.add_argument("--latency", default="60ms")
    parser.add_argument("--budget", default="15s", help="tuning time for --algorithms (default 15s)")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)  # The build commands write to a relative folder.
        (try_algorithms if args.algorithms else check_rows)(args, Path(scratch))


if __name__ == "__main__":
    main()
