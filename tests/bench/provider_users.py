"""Libraries that call onnxruntime, with hone as its provider and without. docs/provider.md has these lines."""

import statistics
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from fastembed import TextEmbedding
from fastembed.common.model_description import ModelSource, PoolingType
from optimum.onnxruntime import ORTModelForFeatureExtraction
from PIL import Image, ImageDraw, ImageFont
from rapidocr import RapidOCR
from sentence_transformers import SentenceTransformer
from transformers import AutoTokenizer

import hone
from hone._timing import time_in_alternation

HONE, CPU = "HoneExecutionProvider", "CPUExecutionProvider"
MODEL, FILE = "Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"
TEXTS = ["A short one.", "The provider takes the largest parts that hone runs, and leaves the rest to onnxruntime."] * 4
LINES = ["Invoice 2041", "Total amount due", "Thank you for your order"]


def with_optimum(provider: str) -> Callable[[], Any]:
    model = ORTModelForFeatureExtraction.from_pretrained(
        MODEL, subfolder="onnx", file_name=Path(FILE).name, provider=provider
    )
    tokens = AutoTokenizer.from_pretrained(MODEL)(TEXTS, padding=True, return_tensors="pt")
    return lambda: model(**tokens).last_hidden_state.numpy().reshape(len(TEXTS), -1)


def with_sentence_transformers(provider: str) -> Callable[[], Any]:
    model = SentenceTransformer(MODEL, backend="onnx", model_kwargs={"provider": provider, "file_name": FILE})
    return lambda: model.encode(TEXTS)


def with_fastembed(provider: str) -> Callable[[], Any]:
    model = TextEmbedding(MODEL, providers=[provider])
    return lambda: np.array(list(model.embed(TEXTS)))


def with_rapidocr(provider: str) -> Callable[[], Any]:
    engine = RapidOCR(params={"Global.log_level": "error"})
    page = Image.new("RGB", (640, 300), "white")
    for number, line in enumerate(LINES):
        ImageDraw.Draw(page).text((30, 40 + 80 * number), line, "black", ImageFont.load_default(36))
    engine(np.array(page))
    for stage in (engine.text_det, engine.text_cls, engine.text_rec):
        stage.session.session.set_providers([provider])
    return lambda: list(engine(np.array(page)).txts)


def agreement(ours: Any, theirs: Any) -> str:
    if isinstance(ours, list):
        assert ours == theirs == LINES, (ours, theirs)
        return "the same text"
    cosine = float(np.min(np.sum(ours * theirs, 1) / np.linalg.norm(ours, axis=1) / np.linalg.norm(theirs, axis=1)))
    assert cosine > 0.99, cosine
    return f"cosine {cosine:.4f}"


def main() -> None:
    hone.register_provider()
    TextEmbedding.add_custom_model(MODEL, PoolingType.MEAN, True, ModelSource(hf=MODEL), dim=384, model_file=FILE)
    print("\n| Library | Against the CPU provider | Speed of a whole call |\n|---|---|---|")
    for use in (with_optimum, with_sentence_transformers, with_fastembed, with_rapidocr):
        runs = {provider: use(provider) for provider in (HONE, CPU)}
        verdict = agreement(runs[HONE](), runs[CPU]())
        times = time_in_alternation(runs, 7, lambda _: None)
        lead = statistics.median(theirs / ours for ours, theirs in zip(times[HONE], times[CPU], strict=True))
        print(f"| {use.__name__.removeprefix('with_')} | {verdict} | {lead:.2f}x |", flush=True)


if __name__ == "__main__":
    main()
