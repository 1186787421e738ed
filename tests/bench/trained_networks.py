"""timm's trained networks as ONNX files, with their batch normalizations unfolded, and inputs for them."""

import sys
import urllib.request
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from encoders import Samples, save_inputs
from float_graph import Floats
from onnx import NodeProto, TensorProto, helper, numpy_helper
from onnxruntime import quantization
from PIL import Image
from safetensors.numpy import load_file

WEIGHTS = "https://huggingface.co/timm/{}/resolve/main/model.safetensors"
# By depth: the blocks of each stage, and the convolutions of each block.
LAYOUTS = {18: ((2, 2, 2, 2), 2), 50: ((3, 4, 6, 3), 3)}
CALIBRATION_CROPS = 32
MEAN, DEVIATION = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)


def random_crops(photos: list[Path], count: int, seed: int) -> Floats:
    """Normalized and NCHW, from each photo in turn."""
    random = np.random.RandomState(seed)
    crops = []
    for index in range(count):
        photo = Image.open(photos[index % len(photos)]).convert("RGB")
        side = min(photo.size) * random.uniform(0.4, 1)
        left, top = (random.uniform(0, size - side) for size in photo.size)
        crop = np.asarray(photo.resize((224, 224), Image.Resampling.BILINEAR, (left, top, left + side, top + side)))
        crops.append((crop[:, :: random.choice([-1, 1])] - MEAN) / DEVIATION)
    return np.ascontiguousarray(np.transpose(crops, (0, 3, 1, 2)), np.float32)


class Writer:
    """Builds a classifier's graph on the weights of one of timm's releases, which it downloads once."""

    def __init__(self, release: str, folder: Path) -> None:
        stored = folder / f"{release}.safetensors"
        if not stored.exists():
            folder.mkdir(parents=True, exist_ok=True)
            with urllib.request.urlopen(WEIGHTS.format(release)) as reply:
                stored.write_bytes(reply.read())
        self.weights = {name: array for name, array in load_file(stored).items() if "num_batches" not in name}
        self.nodes: list[NodeProto] = []

    def add(self, kind: str, name: str, *inputs: str, **attributes: Any) -> str:
        self.nodes.append(helper.make_node(kind, inputs, [name], name, **attributes))
        return name

    def conv(self, x: str, name: str, norm: str, stride: int = 1, depthwise: bool = False) -> str:
        channels, _, _, size = self.weights[f"{name}.weight"].shape
        window = {"strides": [stride] * 2, "pads": [size // 2] * 4, "group": channels if depthwise else 1}
        parts = [f"{norm}.{part}" for part in ("weight", "bias", "running_mean", "running_var")]
        return self.add("BatchNormalization", norm, self.add("Conv", name, x, f"{name}.weight", **window), *parts)

    def relu(self, x: str) -> str:
        return self.add("Relu", f"{x}.relu", x)

    def relu6(self, x: str) -> str:
        self.weights |= {"zero": np.array(0, np.float32), "six": np.array(6, np.float32)}
        return self.add("Clip", f"{x}.relu6", x, "zero", "six")

    def classify(self, x: str, head: str, path: Path) -> Path:
        features = self.add("Flatten", "flat", self.add("GlobalAveragePool", "mean", x))
        self.add("Gemm", head, features, f"{head}.weight", f"{head}.bias", transB=1)
        graph = helper.make_graph(
            self.nodes,
            path.stem,
            [helper.make_tensor_value_info("image", TensorProto.FLOAT, [1, 3, 224, 224])],
            [helper.make_tensor_value_info(head, TensorProto.FLOAT, [1, 1000])],
            [numpy_helper.from_array(array, name) for name, array in self.weights.items()],
        )
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
        path.write_bytes(model.SerializeToString())
        return path


def export_resnet(depth: int, folder: Path) -> Path:
    blocks, convs = LAYOUTS[depth]
    g = Writer(f"resnet{depth}.a1_in1k", folder)
    x = g.relu(g.conv("image", "conv1", "bn1", 2))
    x = g.add("MaxPool", "pool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for stage, count in enumerate(blocks, 1):
        for index in range(count):
            block, stride = f"layer{stage}.{index}", 2 if index == 0 and stage > 1 else 1
            y = x
            for n in range(1, convs + 1):
                # The last convolution but one strides: it is the first 3x3 in both kinds of block.
                y = g.conv(y, f"{block}.conv{n}", f"{block}.bn{n}", stride if n == convs - 1 else 1)
                y = g.relu(y) if n < convs else y
            if f"{block}.downsample.0.weight" in g.weights:
                x = g.conv(x, f"{block}.downsample.0", f"{block}.downsample.1", stride)
            x = g.relu(g.add("Add", f"{block}.add", x, y))
    return g.classify(x, "fc", folder / f"trained_resnet_{depth}.onnx")


def export_mobilenet_v2(folder: Path) -> Path:
    g = Writer("mobilenetv2_100.ra_in1k", folder)
    x = g.relu6(g.conv("image", "conv_stem", "bn1", 2))
    x = g.relu6(g.conv(x, "blocks.0.0.conv_dw", "blocks.0.0.bn1", depthwise=True))
    x = g.conv(x, "blocks.0.0.conv_pw", "blocks.0.0.bn2")
    for stage, (count, stride) in enumerate([(2, 2), (3, 2), (4, 2), (3, 1), (3, 2), (1, 1)], 1):
        for index in range(count):
            block = f"blocks.{stage}.{index}"
            y = g.relu6(g.conv(x, f"{block}.conv_pw", f"{block}.bn1"))
            y = g.relu6(g.conv(y, f"{block}.conv_dw", f"{block}.bn2", 1 if index else stride, depthwise=True))
            y = g.conv(y, f"{block}.conv_pwl", f"{block}.bn3")
            x = g.add("Add", f"{block}.add", x, y) if index else y
    return g.classify(g.relu6(g.conv(x, "conv_head", "bn2")), "classifier", folder / "trained_mobilenet_v2.onnx")


TRAINED: dict[str, Callable[[Path], Path]] = {
    "trained_resnet_18": partial(export_resnet, 18),
    "trained_resnet_50": partial(export_resnet, 50),
    "trained_mobilenet_v2": export_mobilenet_v2,
}


def make_trained(name: str, folder: Path, photos: list[Path]) -> Path:
    """Quantized by onnxruntime on crops of the photos, with others beside it: its input, and samples to tune on."""
    path = folder / name / "model.onnx"
    if path.exists():
        return path
    if not photos:
        sys.exit(f"{name} is calibrated and timed on real pictures; give a folder of them with --photos")
    path.parent.mkdir(parents=True, exist_ok=True)
    save_inputs(path, [random_crops(photos, 5, seed=1)[:, None]])
    folded, draft = path.with_name("folded.onnx"), path.with_name("draft.onnx")
    quantization.quant_pre_process(TRAINED[name](folder), folded, skip_symbolic_shape=True)
    feeds = Samples([{"image": crop[None]} for crop in random_crops(photos, CALIBRATION_CROPS, seed=0)])
    types = {"activation_type": quantization.QuantType.QUInt8, "weight_type": quantization.QuantType.QInt8}
    quantization.quantize_static(folded, draft, feeds, per_channel=True, **types)
    folded.unlink()
    return draft.rename(path)
