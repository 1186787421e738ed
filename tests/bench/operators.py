"""Times single operators, and float16 encoders, against onnxruntime: untuned, on one thread, in alternation."""

import argparse
import os
import re
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import onnx
from compare import CACHE
from encoders import float_model
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.transformers.float16 import convert_float_to_float16
from onnxruntime.transformers.onnx_model import OnnxModel
from operator_cases import CASES, Case
from runtimes import Arrays, aligned_copy, load_onnxruntime

from hone import InferenceSession
from hone._timing import time_turn

LEAST_SPEED = 0.8
LONG_TEXT = 512

# Writes a model into the folder, or finds it elsewhere, and gives its inputs.
Maker = Callable[[Path], tuple[Path, Arrays]]


def make_case(case: Case, folder: Path) -> tuple[Path, Arrays]:
    model, inputs = case.make()
    (folder / "case.onnx").write_bytes(model.SerializeToString())
    return folder / "case.onnx", inputs


def make_encoder(four_bits: bool, _folder: Path) -> tuple[Path, Arrays]:
    """Converted by onnxruntime's own tools, as the published float16 and q4f16 files are."""
    path = CACHE / f"minilm_{'q4f16' if four_bits else 'float16'}.onnx"
    if not path.exists():
        model = convert_float_to_float16(onnx.load(float_model("minilm_open_float", CACHE)), keep_io_types=True)
        if four_bits:
            quantizer = MatMulNBitsQuantizer(model, block_size=32, is_symmetric=True)
            quantizer.process()
            model = quantizer.model.model
        OnnxModel.graph_topological_sort(model.graph)
        onnx.save(model, path)
    ids = np.random.RandomState(0).randint(1000, 20000, (1, LONG_TEXT))
    return path, [ids, np.ones_like(ids)]


def makers() -> Iterator[tuple[str, Maker]]:
    for case in CASES:
        yield str(case), partial(make_case, case)
    for precision in "float16", "q4f16":
        yield f"MiniLM {precision}, {LONG_TEXT} tokens", partial(make_encoder, precision == "q4f16")


def time_both(model: Path, inputs: Arrays, rounds: int) -> tuple[float, float]:
    """hone's median time in microseconds, and its median speed over onnxruntime's."""
    inputs = [aligned_copy(array) for array in inputs]
    ours = partial(InferenceSession(model, threads=1, lock=os.devnull).run, None, inputs)
    theirs = load_onnxruntime(model, inputs, 1)
    for got, expected in zip(ours(), theirs(), strict=True):
        error, size = (np.linalg.norm(each) for each in (got - expected.astype(float), expected.astype(float)))
        if not error <= 0.02 * size:
            sys.exit(f"the outputs differ by {error / size:.1%}")
    turn = partial(time_turn, seconds=0.01, rest=0)
    times = [(turn(ours), turn(theirs)) for _ in range(rounds)]
    return 1000 * statistics.median(own for own, _ in times), statistics.median(other / own for own, other in times)


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench operators", description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="only the rows that match this regular expression")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-1:])
    print("| Case | hone, µs | Over onnxruntime |\n|---|---|---|", flush=True)
    speeds = []
    for name, make in makers():
        if not re.search(args.pattern, name):
            continue
        with tempfile.TemporaryDirectory() as folder:
            microseconds, speed = time_both(*make(Path(folder)), args.rounds)
        speeds.append(speed)
        print(f"| {name} | {microseconds:.0f} | {speed:.2f}x{' (behind)' * (speed < LEAST_SPEED)} |", flush=True)
    if not speeds:
        parser.error("no row matches")
    behind = sum(speed < LEAST_SPEED for speed in speeds)
    print(
        f"\n{len(speeds)} rows, {behind} under {LEAST_SPEED}x; geometric mean {statistics.geometric_mean(speeds):.2f}x"
    )


if __name__ == "__main__":
    main()
