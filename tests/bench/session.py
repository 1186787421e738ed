"""What Python's InferenceSession costs, and MiniLM through it against onnxruntime's; see docs/python.md."""

import argparse
import hashlib
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from compare import CACHE, ROOT
from encoders import make_encoder
from open_axes import text
from runtimes import load_hone

import hone
from hone._timing import time_turn

DIMS = {"batch": (1, 8), "length": (1, 512)}
ROUNDS = 15
TEXT_LENGTHS = (5, 9, 14, 21, 30, 43, 57, 78, 101, 128, 147, 160)


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def added_microseconds(model: Path, inputs: list[Any], sizes: tuple[int, ...] = (), **options: Any) -> float:
    """A call of the session, less one of the C entry point with its arguments made beforehand."""
    with tempfile.TemporaryDirectory() as folder:
        library = hone.build(model, folder, **options).library
        session = hone.InferenceSession(library)
        outputs = [{"shape": port.shape, "type": port.dtype} for port in session.get_outputs()]
        direct = load_hone(library, outputs, inputs, sizes)
    feed = {port.name: array for port, array in zip(session.get_inputs(), inputs, strict=True)}
    through_session = partial(session.run, None, feed)
    turns = (time_turn(through_session, 0.02, rest=0) - time_turn(direct, 0.02, rest=0) for _ in range(5 * ROUNDS))
    return 1000 * statistics.median(turns)


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench python", description=__doc__)
    parser.add_argument("--budget", default="60s", help="tuning time for MiniLM (default 60s)")
    parser.add_argument("--db", type=Path, default=CACHE / "hone.db")
    args = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-1:])
    model = make_encoder("minilm_open_dynamic", CACHE)
    hone.tune(model, dims=DIMS, db=args.db, budget=args.budget)

    open_session = partial(hone.InferenceSession, model, dims=DIMS, db=args.db)
    print(f"MiniLM's session opens in {seconds(open_session):.2f} s the first time")
    hashing = seconds(lambda: hashlib.sha256(model.read_bytes()))
    opening = statistics.median(seconds(open_session) for _ in range(ROUNDS))
    print(f"and then in {opening:.3f} s, of which hashing its file takes {hashing:.3f} s")

    image = np.zeros((1, 3, 96, 96), np.float32)
    print(f"A call adds {added_microseconds(ROOT / 'examples/tiny_mobilenet.onnx', [image]):.1f} µs with one input")
    added = added_microseconds(model, text(1), (1, 1), dims=DIMS, db=args.db)
    print(f"and {added:.1f} µs with MiniLM's two inputs and two open axes\n")

    samples = [text(length) for length in TEXT_LENGTHS]
    print(hone.compare(model, samples, dims=DIMS, db=args.db, rounds=ROUNDS, runtimes=["onnxruntime"]))


if __name__ == "__main__":
    main()
