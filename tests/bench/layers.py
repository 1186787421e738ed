"""Times single layers of ResNet-50 and MobileNetV2 against oneDNN, in alternation, on one thread with warm caches."""

import argparse
import os
import re
import statistics
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from compare import CACHE, hone, with_spread
from make_models import make_model
from onednn import OneDnn
from onnx import TensorProto, helper, numpy_helper
from runtimes import Arrays, aligned_copy, load_hone

from hone._timing import time_turn

# The model, and a pattern for its tasks' keys.
FAMILIES = {
    "ResNet-50 convs": ("resnet_50.onnx", r"conv2d/"),
    "MobileNetV2 1x1": ("mobilenet_v2.onnx", r"conv2d/.*/k1x1"),
    "MobileNetV2 depthwise": ("mobilenet_v2.onnx", r"depthwise/"),
}


@dataclass(frozen=True, order=True)
class Layer:
    size: int
    inputs: int
    outputs: int
    kernel: int
    stride: int
    groups: int

    @staticmethod
    def from_key(key: str) -> "Layer":
        size, inputs, outputs, kernel = map(int, re.findall(r"x(\d+)x(\d+)/o(\d+)/k(\d+)", key)[0])
        return Layer(size, inputs, outputs, kernel, 2 if "/s2x2" in key else 1, inputs if "depthwise" in key else 1)

    def values(self) -> Arrays:
        """Weights, multipliers and bias. The weights are small enough that oneDNN is exact without VNNI too."""
        random = np.random.RandomState(0)
        weights = random.randint(-63, 64, (self.outputs, self.inputs // self.groups, self.kernel, self.kernel))
        multipliers = random.uniform(0.01, 0.02, self.outputs) / np.sqrt(weights[0].size)
        return [
            weights.astype(np.int8),
            multipliers.astype(np.float32),
            random.randint(0, 9000, self.outputs).astype(np.int32),
        ]

    def write(self, path: Path) -> Path:
        weights, multipliers, bias = self.values()
        one, zero = np.array(1, np.float32), np.array(0, np.uint8)
        arrays: Arrays = [one, zero, weights, multipliers, np.array(0, np.int8), one, zero, bias]
        constants = [numpy_helper.from_array(array, f"c{i}") for i, array in enumerate(arrays)]
        node = helper.make_node(
            "QLinearConv",
            ["x", *(constant.name for constant in constants)],
            ["y"],
            domain="com.microsoft",
            channels_last=1,
            group=self.groups,
            strides=[self.stride] * 2,
            pads=[self.kernel // 2] * 4,
        )
        x = helper.make_tensor_value_info("x", TensorProto.UINT8, [1, self.size, self.size, self.inputs])
        graph = helper.make_graph([node], "layer", [x], [helper.make_empty_tensor_value_info("y")], constants)
        onnx.save(helper.make_model(graph), path)
        return path


def lead(layer: Layer, model: Path, onednn: OneDnn, args: argparse.Namespace) -> float:
    """Prints one row, and gives oneDNN's time over hone's."""
    facts = hone("inspect", model)
    hone("build", model, "--db", args.db, "--output-dir", model.with_suffix(""))
    x = aligned_copy(np.random.RandomState(1).randint(0, 256, facts["inputs"][0]["shape"]).astype(np.uint8))
    ours = load_hone(model.with_suffix("") / "libmodel.so", facts["outputs"], [x])
    weights, multipliers, bias = layer.values()
    values = [weights, multipliers, (bias * multipliers).astype(np.float32)]
    theirs = onednn.convolution(x, aligned_copy(np.zeros_like(ours()[0])), values, layer.stride, layer.groups)
    if np.abs(ours()[0].astype(int) - theirs()[0]).max() > 1:
        sys.exit(f"{layer}: the outputs differ")
    rounds = [(time_turn(ours, 0.01, rest=0), time_turn(theirs, 0.01, rest=0)) for _ in range(args.rounds)]
    ratios = sorted(b / a for a, b in rounds)
    times = " | ".join(f"{1000 * statistics.median(side):.1f}" for side in zip(*rounds, strict=True))
    print(f"| {facts['tasks'][0]['key']} | {times} | {with_spread(ratios)} |")
    return statistics.median(ratios)


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench layers", description=__doc__)
    parser.add_argument("onednn", help=argparse.SUPPRESS)
    parser.add_argument("--budget", default="60s", help="tuning time for each family (default 60s)")
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--db", type=Path, default=CACHE / "hone.db")
    args = parser.parse_args()
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    onednn = OneDnn(args.onednn)
    os.environ.pop("LD_PRELOAD", None)  # It is for oneDNN, not for hone.

    print("| Layer | hone, µs | oneDNN, µs | Lead |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        for family, (name, pattern) in FAMILIES.items():
            keys = [task["key"] for task in hone("inspect", make_model(name, CACHE))["tasks"]]
            layers = sorted({Layer.from_key(key) for key in keys if re.match(pattern, key)})
            models = [layer.write(Path(scratch) / f"{family} {i}.onnx") for i, layer in enumerate(layers)]
            hone("tune", *models, "--db", args.db, "--budget", args.budget)
            leads = [lead(layer, model, onednn, args) for layer, model in zip(layers, models, strict=True)]
            print(
                f"| {family}, geometric mean of {len(leads)} | | | {statistics.geometric_mean(leads):.2f}x |",
                flush=True,
            )


if __name__ == "__main__":
    main()
