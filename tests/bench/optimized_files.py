"""Passes models through onnxruntime's optimizers and quantizers, and runs all that comes out in hone."""

import logging
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnxruntime import quantization
from onnxruntime.transformers.optimizer import optimize_model

import hone

Feed = dict[str, Any]
# For the transformers' optimizer: the kind, the heads and the width.
KINDS = {"bert": ("bert", 12, 384), "roberta": ("bert", 12, 768), "clip": ("clip", 8, 512), "cnn": None}


def feed_for(model: Path, seed: int) -> Feed:
    """The optimizer may change the types of the inputs."""
    random, feed = np.random.RandomState(seed), {}
    for port in onnx.load(model).graph.input:
        dtype = onnx.helper.tensor_dtype_to_np_dtype(port.type.tensor_type.elem_type)
        if port.name == "image":
            feed[port.name] = random.rand(1, 3, 224, 224).astype(dtype)
        else:
            is_mask = port.name == "attention_mask"
            values = np.arange(20) < np.array([[20], [13]]) if is_mask else random.randint(5, 9000, (2, 20))
            feed[port.name] = values.astype(dtype)
    return feed


class Samples(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, model: Path) -> None:
        self.feeds = iter([feed_for(model, seed) for seed in (1, 2)])

    def get_next(self) -> Feed | None:
        return next(self.feeds, None)


def open_peer(model: Path, level: Any, saves_to: Path | None = None) -> Any:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level, options.log_severity_level = level, 3
    options.optimized_model_filepath = str(saves_to or "")
    return onnxruntime.InferenceSession(model, options)


def variants(name: str, model: Path, folder: Path) -> Iterator[tuple[str, Path]]:
    """Each is overwritten by a later one."""
    extended = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    saved, fused, rounded = folder / "saved.onnx", folder / "fused.onnx", folder / "rounded.onnx"
    floats = {"exported": model}
    if kind := KINDS[name]:
        optimize_model(str(model), kind[0], kind[1], kind[2], opt_level=0).save_model_to_file(str(fused))
        floats["fused"] = fused
        yield "fused", fused
    unknown_types = {"DefaultTensorType": onnx.TensorProto.FLOAT}
    for label, start in floats.items():
        open_peer(start, extended, saved)
        yield f"{label}, saved", saved
        for method in ("dynamic", "QDQ", "QOperator"):
            if method == "dynamic":
                quantization.quantize_dynamic(start, rounded, extra_options=unknown_types)
            else:
                types = {"activation_type": quantization.QuantType.QUInt8, "extra_options": unknown_types}
                try:
                    quantization.quantize_static(
                        start, rounded, Samples(start), quantization.QuantFormat[method], **types
                    )
                except (AttributeError, ValueError):
                    print(f"| {name} | {label}, {method} | onnxruntime's quantizer fails | | |")
                    continue
            yield f"{label}, {method}", rounded
            open_peer(rounded, extended, saved)
            yield f"{label}, {method}, saved", saved


def check_optimized_files(source: Callable[[str], Path]) -> None:
    """Rounding sends deep models apart by chance, so the figure stands beside onnxruntime's distance from float."""
    logging.disable(logging.WARNING)
    plain = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    print(
        "\n| Model | File | hone from onnxruntime | onnxruntime from float | Its own operators |\n|---|---|---|---|---|"
    )
    for name in KINDS:
        model = source(name)
        exact = open_peer(model, plain).run(None, feed_for(model, 0))[0]
        with tempfile.TemporaryDirectory() as folder:
            for label, path in variants(name, model, Path(folder)):
                feed = feed_for(path, 0)
                wanted = open_peer(path, plain).run(None, feed)[0]
                got = hone.InferenceSession(path).run(None, feed)[0]
                error, harm = (np.sqrt(np.mean((each - wanted) ** 2)) / exact.std() for each in (got, exact))
                own = sorted({node.op_type for node in onnx.load(path).graph.node if node.domain})
                verdict = "" if error <= max(1.5 * harm, 1e-4) else " DIFFERS"
                print(f"| {name} | {label} | {error:.1e}{verdict} | {harm:.1e} | {' '.join(own)} |", flush=True)
