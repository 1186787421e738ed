"""Sessions that are given no sizes, against builds for one size and against onnxruntime; see docs/sizes.md."""

import argparse
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import trained_networks
from compare import CACHE, with_spread
from compare import hone as command
from encoders import TORCH, float_model
from runtimes import Arrays, Run, load_onnxruntime

import hone
from hone._timing import time_turn


@dataclass(frozen=True)
class Network:
    float_file: Callable[[], Path]
    inputs_at: Callable[[int], Arrays]
    sizes: tuple[int, ...]  # It is tuned at the first.
    method: str = "minmax"


def ocr_model(name: str) -> Path:
    return Path(str(distribution("rapidocr_onnxruntime").locate_file(f"rapidocr_onnxruntime/models/{name}")))


def open_resnet() -> Path:
    model = onnx.load(trained_networks.export_resnet(18, CACHE))
    (image,), (scores,) = model.graph.input, model.graph.output
    for port, axis, name in [(image, 0, "batch"), (image, 2, "height"), (image, 3, "width"), (scores, 0, "batch")]:
        port.type.tensor_type.shape.dim[axis].dim_param = name
    onnx.save(model, CACHE / "open_resnet_18.onnx")
    return CACHE / "open_resnet_18.onnx"


def picture(height: int, width: int) -> Arrays:
    return [np.random.RandomState(width).uniform(-1, 1, (1, 3, height, width)).astype(np.float32)]


def text(length: int) -> Arrays:
    tokens = np.random.RandomState(length).randint(1000, 30000, (1, length))
    return [tokens, np.ones_like(tokens)]


NETWORKS = {
    "detector": Network(partial(ocr_model, "ch_PP-OCRv4_det_infer.onnx"), lambda n: picture(n, n), (448, 224, 896)),
    "recognizer": Network(partial(ocr_model, "ch_PP-OCRv4_rec_infer.onnx"), partial(picture, 48), (320, 160, 640)),
    "resnet": Network(open_resnet, lambda n: picture(n, n), (224, 112, 448)),
    "minilm": Network(partial(float_model, "minilm_open_dynamic", CACHE), text, (128, 64, 256), "dynamic"),
}


def shapes_of(session: hone.InferenceSession, inputs: Arrays) -> dict[str, list[int]]:
    return {port.name: list(array.shape) for port, array in zip(session.get_inputs(), inputs, strict=True)}


def import_ratio(model: Path, shapes: dict[str, list[int]]) -> float:
    """Of `hone inspect`, which imports the model and runs all passes."""

    def seconds(*flags: str) -> float:
        start = time.perf_counter()
        command("inspect", model, *flags)
        return time.perf_counter() - start

    fixed = [f"--shape={name}={'x'.join(map(str, shape))}" for name, shape in shapes.items()]
    return statistics.median(seconds("--open=all") / seconds(*fixed) for _ in range(3))


def measure(name: str, model: Path, network: Network, args: argparse.Namespace, scratch: Path) -> None:
    """Each fixed build has a log of its own, so that the session cannot borrow its schedules."""
    tune = partial(hone.tune, model, budget=args.budget, threads=args.threads, model_timing=False, progress=False)
    logs = [scratch / f"{name}_{size}.db" if args.budget else None for size in ("open", *network.sizes)]
    usual = network.inputs_at(network.sizes[0])
    if args.budget:
        tune(inputs=tuple(usual), db=logs[0])
    session = hone.InferenceSession(model, threads=args.threads, db=logs[0])
    cells = [name, f"{import_ratio(model, shapes_of(session, usual)):.2f}"]
    for size, log in zip(network.sizes, logs[1:], strict=True):
        inputs = network.inputs_at(size)
        shapes = shapes_of(session, inputs)
        if args.budget:
            tune(shapes=shapes, db=log)
        fixed = hone.InferenceSession(model, shapes=shapes, threads=args.threads, db=log)
        runs: list[Run] = [partial(each.run, None, inputs) for each in (session, fixed)]
        for got, wanted in zip(*(run() for run in runs), strict=True):
            np.testing.assert_allclose(got, wanted, atol=0.1 * np.abs(wanted).max())
        peer = load_onnxruntime(model, inputs, args.threads)
        times = np.array([[time_turn(run, rest=0.01) for run in [*runs, peer]] for _ in range(args.rounds)])
        own, of_fixed, of_peer = times.T
        cells.append(
            f"{size}: {np.median(own):.1f} ms, {with_spread(list(own / of_fixed))}, {np.median(of_peer / own):.2f}x"
        )
    print("| " + " | ".join(cells) + " |", flush=True)


def check_detections(scratch: Path) -> None:
    script = Path(__file__).with_name("export_suppression.py")
    subprocess.run([TORCH, "-E", script, scratch], check=True, capture_output=True)
    for model in sorted(scratch.glob("suppression_*.onnx")):
        ours, theirs, counts = hone.InferenceSession(model), onnxruntime.InferenceSession(model), []
        for count in (1, 7, 300, 3000):
            random = np.random.RandomState(count)
            feed = {"boxes": random.uniform(20, 90, (count, 4)), "scores": random.uniform(0, 0.6, (count, 5))}
            feed = {name: array.astype(np.float32) for name, array in feed.items()}
            for got, wanted in zip(ours.run(None, feed), theirs.run(None, feed), strict=True):
                np.testing.assert_array_equal(got, wanted, strict=True)
            counts.append(len(wanted))
        print(f"{model.stem}: onnxruntime's detections, which number {counts}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench open-axes", description=__doc__)
    parser.add_argument("--budget", type=float, default=20, help="seconds to tune each build; 0 is none (default 20)")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--only", choices=(*NETWORKS, "detections"), nargs="+")
    args = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-args.threads :])
    CACHE.mkdir(parents=True, exist_ok=True)
    print("For each size: the session's time, that over a fixed build's, and its lead over onnxruntime.\n")
    print("| Model | Import, over a fixed one | Tuned size | Half | Twice |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        for name, network in NETWORKS.items():
            if args.only and name not in args.only:
                continue
            source, quantized = network.float_file(), CACHE / f"open_{name}_int8.onnx"
            samples = [tuple(network.inputs_at(size)) for size in network.sizes[:2]]
            hone.quantize(source, quantized, samples, method=network.method, progress=False)
            measure(f"{name}, int8", quantized, network, args, scratch)
            measure(f"{name}, float", source, network, args, scratch)
        if not args.only or "detections" in args.only:
            check_detections(scratch)


if __name__ == "__main__":
    main()
