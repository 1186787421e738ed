"""The benchmark's models, each quantized by the tool of its own format's runtime."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

import detector
import networks
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_quantizer import quantizer, recipe
from encoders import ENCODERS, Samples, make_encoder
from float_graph import Floats, OnnxGraph, Tensor, TfliteGraph, pack_tflite
from onnxruntime import quantization
from single_layers import SINGLE_LAYERS
from trained_networks import TRAINED, make_trained

MODELS: dict[str, Callable[[Any], list[Tensor]]] = {
    "mobilenet_v2.tflite": networks.mobilenet_v2,
    "mobilenet_v3_large.tflite": networks.mobilenet_v3_large,
    "inception_v3.onnx": networks.inception_v3,
    "mobilenet_v2.onnx": networks.mobilenet_v2,
    "resnet_18.onnx": networks.resnet_18,
    "resnet_50.onnx": networks.resnet_50,
    "ssd_512_mobilenet.onnx": networks.ssd_512_mobilenet,
    "unet.onnx": networks.unet,
    "bert_feed_forward.onnx": networks.bert_feed_forward,
    "yolo.onnx": detector.yolo,
}
NAMES = [*MODELS, *SINGLE_LAYERS, *ENCODERS, *TRAINED]


def samples(shape: tuple[int, ...]) -> list[dict[str, Floats]]:
    random = np.random.RandomState(1)
    return [{"t0": random.uniform(-1, 1, shape).astype(np.float32)} for _ in range(3)]


def with_inline_buffers(file: bytes) -> bytes:
    """The quantizer puts weights after the flatbuffer, where OpenVINO does not look for them."""
    model = schema.ModelT.InitFromPackedBuf(file, 0)
    for buffer in model.buffers:
        if buffer.offset > 1:
            buffer.data = np.frombuffer(file, np.uint8, buffer.size, buffer.offset)
            buffer.offset = buffer.size = 0
    return pack_tflite(model)


def make_model(name: str, folder: Path, photos: list[Path] | None = None) -> Path:
    """Leaves the float model beside the quantized one, and reuses what is there."""
    if name in ENCODERS:
        return make_encoder(name, folder)
    if name in TRAINED:
        return make_trained(name, folder, photos or [])
    path, float_path, draft = folder / name, folder / f"float_{name}", folder / f"draft_{name}"
    if path.exists():
        return path
    folder.mkdir(parents=True, exist_ok=True)
    if name in SINGLE_LAYERS:
        draft.write_bytes(SINGLE_LAYERS[name]())
        return draft.rename(path)
    logging.disable(logging.WARNING)
    graph = OnnxGraph() if name.endswith(".onnx") else TfliteGraph()
    float_path.write_bytes(graph.serialize(MODELS[name](graph)))
    if isinstance(graph, OnnxGraph):
        # uint8 activations and int8 weights are what onnxruntime is fastest with on x86-64.
        types = {"activation_type": quantization.QuantType.QUInt8, "weight_type": quantization.QuantType.QInt8}
        quantization.quantize_static(float_path, draft, Samples(samples(graph.input_shape)), per_channel=True, **types)
    else:
        tool = quantizer.Quantizer(str(float_path), recipe.static_wi8_ai8())
        ranges = tool.calibrate({"main": samples(tuple(graph.graph.tensors[0].shape))})
        draft.write_bytes(with_inline_buffers(bytes(tool.quantize(ranges).quantized_model)))
    return draft.rename(path)
