"""Trained encoders as PyTorch exports them, quantized by onnxruntime. Each gets a folder, with its inputs."""

import logging
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnxruntime import quantization

TORCH = Path(__file__).resolve().parents[2] / ".cache/torch/bin/python"
ENCODERS = [
    f"{network}_{kind}"
    for network in ("minilm", "distilbert", "vit_base", "whisper_tiny")
    for kind in ("dynamic", "static")
]


class Samples:
    def __init__(self, feeds: list[dict[str, Any]]) -> None:
        self.remaining = iter(feeds)

    def get_next(self) -> dict[str, Any] | None:
        return next(self.remaining, None)


def save_inputs(model: Path, stacks: list[Any]) -> None:
    """Each input has a stack of samples. The first sample is timed, and the others are the traffic to tune on."""
    first, *others = zip(*stacks, strict=True)
    for index, array in enumerate(first):
        np.save(model.with_name(f"input_{index}.npy"), array)
    model.with_name("traffic").mkdir(exist_ok=True)
    for number, sample in enumerate(others):
        np.savez(model.with_name("traffic") / f"{number}.npz", *sample)


def float_model(name: str, folder: Path) -> Path:
    network = name.rpartition("_")[0]
    path = folder / f"float_{network}.onnx"
    if not path.with_suffix(".npz").exists():
        # -E keeps out PYTHONPATH, which holds packages for another version of Python.
        subprocess.run([TORCH, "-E", Path(__file__).with_name("export_encoders.py"), network, path], check=True)
    return path


def make_encoder(name: str, folder: Path) -> Path:
    path = folder / name / "model.onnx"
    if path.exists():
        return path
    path.parent.mkdir(parents=True, exist_ok=True)
    source = float_model(name, folder)
    model = onnx.load(source)
    del model.graph.value_info[:]  # The quantizer transposes some weights, and then trips over their stated shapes.
    stacks = list(np.load(source.with_suffix(".npz")).values())
    save_inputs(path, stacks)

    logging.disable(logging.WARNING)
    draft, signed = path.with_name("draft.onnx"), quantization.QuantType.QInt8
    if name.endswith("dynamic"):
        quantization.quantize_dynamic(model, draft, ["MatMul", "Gather"], per_channel=True, weight_type=signed)
    else:
        names = [port.name for port in model.graph.input]
        feeds = [dict(zip(names, sample, strict=True)) for sample in zip(*stacks, strict=True)]
        # With every operator quantized, a mask's range would leave nothing of the scores.
        quantization.quantize_static(
            model,
            draft,
            Samples(feeds),
            op_types_to_quantize=["MatMul", "Gemm", "Conv"],
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
            weight_type=signed,
        )
    return draft.rename(path)
