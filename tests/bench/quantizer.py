"""`hone quantize` against onnxruntime's quantizer on trained ResNet-50, and on SSD-512; see docs/models.md."""

import argparse
import contextlib
import io
import logging
import os
import resource
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import trained_networks
from compare import CACHE, hone, with_spread
from float_graph import Floats
from make_models import make_model
from onnxruntime import quantization
from runtimes import aligned_copy, load_hone, load_onnxruntime

from hone._timing import time_turn

SAMPLES = 100
METHODS = {"kl": "Entropy", "minmax": "MinMax", "percentile": "Percentile"}
# onnxruntime's histogram methods keep every activation of so many samples at once.
SAMPLES_AT_ONCE = 10


class Feed:
    def __init__(self, samples: Floats) -> None:
        self.samples = samples
        self.set_range(0, len(samples))

    def __len__(self) -> int:
        return len(self.samples)

    def set_range(self, start_index: int, end_index: int) -> None:
        self.remaining = iter(self.samples[start_index:end_index])

    def get_next(self) -> dict[str, Any] | None:
        return next(({"image": sample[None]} for sample in self.remaining), None)


def quantize_with_onnxruntime(model: Path, samples: Floats, method: str, output: Path) -> None:
    logging.disable(logging.WARNING)
    quantization.quant_pre_process(model, output, skip_symbolic_shape=True)
    with contextlib.redirect_stdout(io.StringIO()):
        quantization.quantize_static(
            output,
            output,
            Feed(samples),
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
            calibrate_method=quantization.CalibrationMethod[METHODS[method]],
            extra_options={"CalibStridedMinMax": SAMPLES_AT_ONCE},
        )


def answers(model: Path, samples: Floats) -> Floats:
    image = samples[:1].copy()
    run = load_onnxruntime(model, [image], 1)
    results = []
    for image[0] in samples:
        results.append(run()[0][0])
    return np.array(results)


def decibels(exact: Any, rounded: Any) -> float:
    return float(10 * np.log10(np.square(exact).sum() / max(np.square(exact - rounded).sum(), 1e-30)))


def compare_quality(model: Path, photos: list[Path], methods: list[str], scratch: Path) -> None:
    samples, others = (trained_networks.random_crops(photos, SAMPLES, seed) for seed in (0, 1))
    np.save(scratch / "samples.npy", samples)
    exact = answers(model, others)
    print("| Method | Time | Memory | hone's file | onnxruntime's file |\n|---|---|---|---|---|")
    for method in methods:
        ours, theirs = scratch / f"{method}.onnx", scratch / "theirs.onnx"
        start = time.monotonic()
        hone("quantize", model, "--data", scratch / "samples.npy", "--method", method, "--output", ours)
        seconds, megabytes = time.monotonic() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1000
        onnx.checker.check_model(ours, full_check=True)
        quantize_with_onnxruntime(model, samples, method, theirs)
        ratios = [f"{decibels(exact, answers(file, others)):.1f} dB" for file in (ours, theirs)]
        print(f"| `{method}` | {seconds:.0f} s | {megabytes:.0f} MB | {' | '.join(ratios)} |", flush=True)


def compare_speed(model: Path, quantized: Path, scratch: Path) -> None:
    inputs = [aligned_copy(np.load(scratch / "samples.npy")[:1])]
    hone("tune", quantized, "--db", scratch / "hone.db", "--budget", "30s")
    hone("build", quantized, "--db", scratch / "hone.db", "--output-dir", scratch)
    ours = load_hone(scratch / "libmodel.so", hone("inspect", quantized)["outputs"], inputs)
    theirs = load_onnxruntime(model, inputs, 1)
    lead = with_spread([time_turn(theirs) / time_turn(ours) for _ in range(9)])
    apart = decibels(load_onnxruntime(quantized, inputs, 1)()[0], ours()[0])
    print(
        f"\nTuned, it is {lead} as fast as onnxruntime's float32, and {apart:.0f} dB from onnxruntime on the same file."
    )


def try_ssd(scratch: Path) -> None:
    name = make_model("ssd_512_mobilenet.onnx", CACHE).name
    model, quantized = CACHE / f"float_{name}", scratch / "ssd.onnx"
    samples = np.random.RandomState(0).uniform(-1, 1, (4, 3, 512, 512)).astype(np.float32)
    np.save(scratch / "ssd.npy", samples)
    report = hone("quantize", model, "--data", scratch / "ssd.npy", "--output", quantized)
    onnx.checker.check_model(quantized, full_check=True)
    inputs = [aligned_copy(samples[:1])]
    theirs = load_onnxruntime(quantized, inputs, 1)()
    print(f"SSD-512-MobileNet's worse output has {min(output['snr_db'] for output in report['outputs']):.1f} dB.")
    for cpu in ("haswell", "skylake-avx512", "cascadelake"):
        flags = ["--cpu", cpu, "--db", scratch / "hone.db"]
        hone("tune", quantized, *flags, "--trials", 20, "--no-model-timing")
        hone("build", quantized, *flags, "--strict", "--output-dir", scratch / cpu)
        ours = load_hone(scratch / cpu / "libmodel.so", hone("inspect", quantized)["outputs"], inputs)()
        different = sum(int((a != b).sum()) for a, b in zip(ours, theirs, strict=True))
        print(f"Tuned and built for {cpu}, {different} of its output values differ from onnxruntime's.", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench quantize", description=__doc__)
    parser.add_argument("photos", nargs="+", type=Path, help="samples are random crops of these")
    parser.add_argument("--methods", default="kl", help=f"with commas, of: {', '.join(METHODS)} (default kl)")
    args = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-1:])
    model, methods = trained_networks.export_resnet(50, CACHE), args.methods.split(",")
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        compare_quality(model, args.photos, methods, scratch)
        compare_speed(model, scratch / f"{methods[0]}.onnx", scratch)
        try_ssd(scratch)


if __name__ == "__main__":
    main()
