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
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from make_models import MODELS, NAMES, make_model
from numpy.typing import NDArray
from runtimes import Arrays, aligned_copy, load_hone

from hone import InferenceSession, RuntimeResult
from hone import compare as compare_runtimes
from hone._peers import Loader, Runner, load_openvino, peers_for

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


def noise_like(array: NDArray[Any]) -> NDArray[Any]:
    return aligned_copy(np.random.RandomState(0).uniform(array.min(), array.max(), array.shape).astype(array.dtype))


def with_spread(ratios: list[float]) -> str:
    return f"{statistics.median(ratios):.2f}x ({min(ratios):.2f}-{max(ratios):.2f})"


def load_float(model: Path, samples: Sequence[Arrays], threads: int) -> Runner:
    return load_openvino(model.with_name(f"float_{model.name}"), samples, threads)


def load_untuned(cpu: str, model: Path, _samples: Sequence[Arrays], threads: int) -> Runner:
    return partial(InferenceSession(model, threads=threads, cpu=cpu, max_batch=1, lock=os.devnull).run, None)


def load_other_hone(
    binary: Path, log: Path, cpu: str, budget: str, model: Path, samples: Sequence[Arrays], threads: int
) -> Runner:
    """Through its C entry point, since it may be too old for a session."""
    flags = ["--threads", threads, "--cpu", cpu, "--db", log]
    hone("tune", model, *flags, "--budget", budget, binary=binary)
    with tempfile.TemporaryDirectory() as folder:
        hone("build", model, *flags, "--output-dir", folder, binary=binary)
        run = load_hone(Path(folder) / "libmodel.so", hone("inspect", model, binary=binary)["outputs"], samples[0])
    return lambda _the_only_sample: run()


@dataclass(frozen=True)
class Contest:
    """The CPU that hone builds for, its peers unless they are the usual ones, and how far their outputs may differ."""

    cpu: str
    peers: dict[str, Loader] | None = None
    tolerance: float = AGREEMENT


def against_openvino(cpu: str, precision: str, load: Loader) -> Contest:
    os.environ["ONEDNN_MAX_CPU_ISA"] = ONEDNN_ISAS[cpu]
    return Contest(cpu, {f"OpenVINO {precision}": load})


def against_hone(binary: Path, cpu: str, budget: str, db: Path) -> Contest:
    digest = hashlib.sha256(binary.read_bytes()).hexdigest()[:12]
    load = partial(load_other_hone, binary.absolute(), db.with_stem(f"{db.stem}_{digest}"), cpu, budget)
    return Contest(cpu, {f"hone {digest}": load}, tolerance=0)


def choose_contest(args: argparse.Namespace) -> Contest:
    if args.against_float:
        return against_openvino(args.against_float, "float32", load_float)
    if args.against_int8:
        return against_openvino(args.against_int8, "int8", load_openvino)
    if args.against_hone:
        return against_hone(args.against_hone, args.cpu or "native", args.budget, args.db)
    return Contest(args.cpu or "native")


def describe(peer: RuntimeResult) -> str:
    if peer.error is not None:
        return f"{peer.name} failed: {peer.error[-60:]}"
    return f"{peer.name} {peer.milliseconds:.3f}" + ("" if peer.agrees else f", outputs {peer.difference:.2%} apart")


def compare(model: Path, threads: int, contest: Contest, args: argparse.Namespace) -> float:
    """Prints one row, and gives the fastest peer's time over hone's."""
    facts = hone("inspect", model)
    samples = ["--input", traffic] if (traffic := model.with_name("traffic")).is_dir() else []
    flags = ["--threads", threads, "--cpu", contest.cpu, "--db", args.db, "--budget", args.budget]
    tuning = hone("tune", model, *flags, *samples)
    loaders = contest.peers or {peer.name: peer.load for peer in peers_for(model)}
    inputs = make_inputs(model, facts["inputs"])
    result = compare_runtimes(
        model,
        list(map(noise_like, inputs)) if args.noise else inputs,
        runtimes={"untuned": partial(load_untuned, contest.cpu), **loaders},
        tolerance=contest.tolerance,
        rounds=args.rounds,
        max_batch=1,
        threads=threads,
        cpu=contest.cpu,
        db=args.db,
    )
    untuned, *peers = result.runtimes
    timed = [peer for peer in peers if peer.error is None]
    if not timed or untuned.speedup is None:
        sys.exit(f"{model}:\n{result}")

    fastest = min(timed, key=lambda peer: peer.milliseconds or 0)
    peak = next(iter(tuning["peak_macs_per_second"].values()), float("nan")) * threads  # A short budget may give none.
    cells = [
        model.parent.name if model.stem == "model" else model.name,
        str(threads),
        f"{result.milliseconds:.3f}",
        f"{facts['macs'] / result.milliseconds * 1000 / peak:.0%}",
        f"{1 / untuned.speedup:.0%}",
        f"{sum(task['best_us'] * task['count'] for task in tuning['tasks'] if task['best_us']) / 1000:.3f}",
        "; ".join(map(describe, peers)),
        with_spread(fastest.speedups),
    ]
    print("| " + " | ".join(cells) + " |", flush=True)
    return statistics.median(fastest.speedups)


def compare_all(models: list[Path], threads: int, contest: Contest, args: argparse.Namespace) -> None:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-threads:])
    leads = [compare(model, threads, contest, args) for model in models]
    print(f"| Geometric mean | {threads} | | | | | | {statistics.geometric_mean(leads):.2f}x |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("models", nargs="*", default=SUITE, help=f"files, or of: {', '.join(NAMES)}")
    parser.add_argument("--threads", default="1,2", help="thread counts (default 1,2)")
    parser.add_argument("--budget", default="60s", help="tuning time for each model and thread count (default 60s)")
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--db", type=Path, default=CACHE / "hone.db")
    parser.add_argument("--photos", type=Path, metavar="FOLDER", help="JPEG pictures, for the trained_ models")
    against = parser.add_mutually_exclusive_group()
    against.add_argument("--against-float", choices=ONEDNN_ISAS, help="for this CPU, against float32 held to its ISA")
    against.add_argument("--against-int8", choices=ONEDNN_ISAS, help="for this CPU, against int8 held to its ISA")
    against.add_argument("--against-hone", type=Path, metavar="PATH", help="against this hone, with a log of its own")
    parser.add_argument("--cpu", help="what hone builds for (default native)")
    parser.add_argument("--noise", action="store_true", help="time on uniform noise over the range of each input")
    args = parser.parse_args()
    if args.cpu and (args.against_float or args.against_int8):
        parser.error("--against-float and --against-int8 name the CPU themselves")
    if args.against_hone and not (args.against_hone.is_file() and os.access(args.against_hone, os.X_OK)):
        parser.error(f"'{args.against_hone}' is not a program")
    contest = choose_contest(args)
    photos = sorted(args.photos.glob("*.jpg")) if args.photos else []
    models = [make_model(name, CACHE, photos) if name in NAMES else Path(name) for name in args.models]

    print("| Model | Threads | hone, ms | Of peak | Untuned speed | Sum of tasks, ms | Peers, ms | Lead |")
    print("|---|---|---|---|---|---|---|---|", flush=True)
    # A process for each count, because OpenVINO keeps to the CPUs that it first saw.
    for threads in map(int, args.threads.split(",")):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            fresh.submit(compare_all, models, threads, contest, args).result()


if __name__ == "__main__":
    main()
