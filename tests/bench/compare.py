"""Tunes each model, then times hone and its peers in alternation on the same file; see docs/performance.md."""

import argparse
import hashlib
import json
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from make_models import MODELS, NAMES, make_model
from runtimes import PEERS, Arrays, Loader, Run, aligned_copy, load_hone, load_openvino, same_bytes

ROOT = Path(__file__).resolve().parents[2]
HONE = ROOT / "build/hone"
CACHE = ROOT / ".cache/bench"
# Rounding differences grow with depth. Outputs agree if they differ by less than this share of their own spread.
AGREEMENT = 0.25
SUITE = [name for name in MODELS if name != "mobilenet_v2.onnx"]
ONEDNN_ISAS = {"haswell": "AVX2", "skylake-avx512": "AVX512_CORE", "cascadelake": "AVX512_CORE_VNNI"}


def hone(*words: object, binary: Path = HONE) -> Any:
    command = [str(word) for word in (binary, *words, "--json")]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(done.stderr)
    return json.loads(done.stdout)


def make_inputs(model: Path, ports: list[dict[str, Any]]) -> Arrays:
    """From input_0.npy and so on beside the model, or else random."""
    random = np.random.RandomState(0)
    inputs = []
    for index, port in enumerate(ports):
        if (stored := model.with_name(f"input_{index}.npy")).exists():
            inputs.append(np.load(stored))
        elif port["type"] == "float32":
            inputs.append(random.uniform(-1, 1, port["shape"]).astype(np.float32))
        else:
            inputs.append(random.randint(0, 256, port["shape"]).astype(port["type"]))
    return [aligned_copy(array) for array in inputs]


def disagreement(got: Arrays, expected: Arrays) -> float:
    pairs = [(a.astype(float).ravel(), b.astype(float).ravel()) for a, b in zip(got, expected, strict=True)]
    return max(float(np.abs(a - b).mean() / (b.std() or np.abs(b).max() or 1)) for a, b in pairs)


def time_turn(run: Run, seconds: float = 0.1, rest: float = 0.06) -> float:
    """Median milliseconds over a short burst, which starts once the last runtime's threads have stopped spinning."""
    time.sleep(rest)
    run()
    times: list[float] = []
    end = time.perf_counter() + seconds
    while len(times) < 3 or time.perf_counter() < end:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times)


def with_spread(ratios: list[float]) -> str:
    return f"{statistics.median(ratios):.2f}x ({min(ratios):.2f}-{max(ratios):.2f})"


def load_float(model: Path, inputs: Arrays, threads: int) -> Run:
    return load_openvino(model.with_name(f"float_{model.name}"), inputs, threads)


def load_other_hone(binary: Path, log: Path, cpu: str, budget: str, model: Path, inputs: Arrays, threads: int) -> Run:
    flags = ["--threads", threads, "--cpu", cpu, "--db", log]
    hone("tune", model, *flags, "--budget", budget, binary=binary)
    with tempfile.TemporaryDirectory() as folder:
        hone("build", model, *flags, "--output-dir", folder, binary=binary)
        return load_hone(Path(folder) / "libmodel.so", hone("inspect", model, binary=binary)["outputs"], inputs)


def beyond_rounding(got: Arrays, expected: Arrays) -> str | None:
    apart = disagreement(got, expected)
    return f"by {apart:.0%}" if apart > AGREEMENT else None


def in_any_byte(got: Arrays, expected: Arrays) -> str | None:
    return None if same_bytes(got, expected) else f"in their bytes, by {disagreement(got, expected):.2%}"


@dataclass(frozen=True)
class Contest:
    """The CPU that hone builds for, its peers for each format, and what words a difference from a peer's outputs."""

    cpu: str
    peers: dict[str, dict[str, Loader]]
    difference: Callable[[Arrays, Arrays], str | None] = beyond_rounding


def only_peer(name: str, load: Loader) -> dict[str, dict[str, Loader]]:
    return {file_format: {name: load} for file_format in PEERS}


def against_openvino(cpu: str, precision: str, load: Loader) -> Contest:
    os.environ["ONEDNN_MAX_CPU_ISA"] = ONEDNN_ISAS[cpu]
    return Contest(cpu, only_peer(f"OpenVINO {precision}", load))


def against_hone(binary: Path, cpu: str, budget: str, db: Path) -> Contest:
    digest = hashlib.sha256(binary.read_bytes()).hexdigest()[:12]
    load = partial(load_other_hone, binary.absolute(), db.with_stem(f"{db.stem}_{digest}"), cpu, budget)
    return Contest(cpu, only_peer(f"hone {digest}", load), in_any_byte)


def choose_contest(args: argparse.Namespace) -> Contest:
    if args.against_float:
        return against_openvino(args.against_float, "float32", load_float)
    if args.against_int8:
        return against_openvino(args.against_int8, "int8", load_openvino)
    if args.against_hone:
        return against_hone(args.against_hone, args.cpu or "native", args.budget, args.db)
    return Contest("native", PEERS)


def compare(model: Path, threads: int, contest: Contest, args: argparse.Namespace, scratch: Path) -> float:
    """Prints one row, and gives the fastest peer's time over hone's."""
    target = ["--threads", threads, "--cpu", contest.cpu]
    flags = [*target, "--db", args.db]
    facts = hone("inspect", model)
    tuning = hone("tune", model, *flags, "--budget", args.budget)
    hone("build", model, *flags, "--output-dir", scratch / "tuned")
    hone("build", model, *target, "--lock", os.devnull, "--output-dir", scratch / "untuned")

    inputs = make_inputs(model, facts["inputs"])
    runs = {name: load_hone(scratch / name / "libmodel.so", facts["outputs"], inputs) for name in ("tuned", "untuned")}
    peers, notes = [], []
    for name, load in contest.peers[facts["format"]].items():
        try:
            runs[name] = load(model, inputs, threads)
            difference = contest.difference(runs["tuned"](), runs[name]())
        except (RuntimeError, ValueError) as error:
            runs.pop(name, None)
            notes.append(f"{name} failed: {str(error).strip().splitlines()[-1][:60]}")
            continue
        peers.append(name)
        if difference:
            notes.append(f"outputs differ from {name}'s {difference}")
    if not peers:
        sys.exit(f"{model}: {notes}")

    rounds = [{name: time_turn(run) for name, run in runs.items()} for _ in range(args.rounds)]
    median = {name: statistics.median(times[name] for times in rounds) for name in runs}
    fastest = min(peers, key=median.__getitem__)
    ratios = sorted(times[fastest] / times["tuned"] for times in rounds)
    peak = next(iter(tuning["peak_macs_per_second"].values()), float("nan")) * threads  # A short budget may give none.
    cells = [
        model.parent.name if model.stem == "model" else model.name,
        str(threads),
        f"{median['tuned']:.3f}",
        f"{facts['macs'] / median['tuned'] * 1000 / peak:.0%}",
        f"{statistics.median(times['tuned'] / times['untuned'] for times in rounds):.0%}",
        f"{sum(task['best_us'] * task['count'] for task in tuning['tasks'] if task['best_us']) / 1000:.3f}",
        "; ".join([*(f"{name} {median[name]:.3f}" for name in peers), *notes]),
        with_spread(ratios),
    ]
    print("| " + " | ".join(cells) + " |", flush=True)
    return statistics.median(ratios)


def compare_all(models: list[Path], threads: int, contest: Contest, args: argparse.Namespace) -> None:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-threads:])
    with tempfile.TemporaryDirectory() as scratch:
        leads = [compare(model, threads, contest, args, Path(scratch) / str(i)) for i, model in enumerate(models)]
    print(f"| Geometric mean | {threads} | | | | | | {statistics.geometric_mean(leads):.2f}x |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("models", nargs="*", default=SUITE, help=f"files, or of: {', '.join(NAMES)}")
    parser.add_argument("--threads", default="1,2", help="thread counts (default 1,2)")
    parser.add_argument("--budget", default="60s", help="tuning time for each model and thread count (default 60s)")
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--db", type=Path, default=CACHE / "hone.db")
    against = parser.add_mutually_exclusive_group()
    against.add_argument("--against-float", choices=ONEDNN_ISAS, help="for this CPU, against float32 held to its ISA")
    against.add_argument("--against-int8", choices=ONEDNN_ISAS, help="for this CPU, against int8 held to its ISA")
    against.add_argument("--against-hone", type=Path, metavar="PATH", help="against this hone, with a log of its own")
    parser.add_argument("--cpu", help="what both build for, with --against-hone (default native)")
    args = parser.parse_args()
    if args.cpu and not args.against_hone:
        parser.error("--cpu needs --against-hone")
    if args.against_hone and not (args.against_hone.is_file() and os.access(args.against_hone, os.X_OK)):
        parser.error(f"'{args.against_hone}' is not a program")
    contest = choose_contest(args)
    models = [make_model(name, CACHE) if name in NAMES else Path(name) for name in args.models]

    print("| Model | Threads | hone, ms | Of peak | Untuned speed | Sum of tasks, ms | Peers, ms | Lead |")
    print("|---|---|---|---|---|---|---|---|", flush=True)
    # A process for each count, because OpenVINO keeps to the CPUs that it first saw.
    for threads in map(int, args.threads.split(",")):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            fresh.submit(compare_all, models, threads, contest, args).result()


if __name__ == "__main__":
    main()
