"""Trained float models, each with samples to quantize on and others to test on."""

import json
import subprocess
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from compare import CACHE
from drawn_text import Scribe, cut_lines, decode
from encoders import TORCH
from open_axes import ocr_model
from PIL import Image
from runtimes import Arrays
from trained_networks import DEVIATION, MEAN

from hone._peers import Runner

FOLDER = CACHE / "precision"
CALIBRATION_SAMPLES = 100
# From the runners of one quantizer's models, by name, and one sample: the answers, such as its class or its lines.
Reader = Callable[[dict[str, Runner], Arrays], list[Hashable]]


@dataclass(frozen=True)
class Case:
    model: Path
    calibration: list[Arrays]
    test: list[Arrays]
    read: Reader
    labels: list[int] | None = None  # Without any, the float model's answers are the truth.
    is_transformer: bool = False
    # What of an answer must be the truth's, for it to be right.
    gist: Callable[[Any], Hashable] = lambda answer: answer


def exported(name: str, *more: Path) -> Path:
    path = FOLDER / f"{name}.onnx"
    if not path.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        subprocess.run([TORCH, "-E", Path(__file__).with_name("export_classifiers.py"), name, path, *more], check=True)
    return path


def best_class(name: str, runners: dict[str, Runner], sample: Arrays) -> list[Hashable]:
    return [int(runners[name](sample)[0].argmax())]


def classifier(name: str, data: Path) -> Case:
    mean, deviation = ((127.5,) * 3, (127.5,) * 3) if name == "vit_base" else (MEAN, DEVIATION)

    def prepared(folder: str) -> list[Arrays]:
        pictures = (Image.open(path).convert("RGB") for path in sorted((data / "pictures" / folder).glob("*.jpg")))
        scaled = ((np.asarray(picture) - mean) / deviation for picture in pictures)
        return [[np.ascontiguousarray(each.transpose(2, 0, 1)[None], np.float32)] for each in scaled]

    labels = [int(word) for word in (data / "pictures/test_labels.txt").read_text().split()]
    read = partial(best_class, name)
    return Case(exported(name), prepared("calibration"), prepared("test"), read, labels, name == "vit_base")


def sentiment(data: Path) -> Case:
    model = exported("distilbert_sst2", data / "sst2_dev.tsv")
    rows = json.loads(model.with_suffix(".json").read_text())
    samples: list[Arrays] = [[np.array([tokens]), np.ones((1, len(tokens)), np.int64)] for tokens, _ in rows]
    labels = [label for _, label in rows[CALIBRATION_SAMPLES:]]
    read = partial(best_class, "distilbert_sst2")
    return Case(model, samples[:CALIBRATION_SAMPLES], samples[CALIBRATION_SAMPLES:], read, labels, is_transformer=True)


def scribe_for(data: Path) -> Scribe:
    words = {word for word in (data / "sst2_dev.tsv").read_text().split() if word.isascii() and word.isalpha()}
    return Scribe(sorted(word for word in words if len(word) < 11), seed=0)


def without_spaces(words: tuple[tuple[int, ...], ...]) -> Hashable:
    """The float recognizer drops some spaces by chance, and a crop that moves by a pixel changes which."""
    return tuple(character for word in words for character in word)


def read_line(runners: dict[str, Runner], line: Arrays) -> list[Hashable]:
    return [decode(runners["recognizer"](line)[0])]


def read_page(runners: dict[str, Runner], page: Arrays) -> list[Hashable]:
    lines = cut_lines(page[0], runners["detector"](page)[0])
    return [text for line in lines for text in read_line(runners, [line])]


def recognizer(data: Path) -> Case:
    scribe = scribe_for(data)
    lines: list[Arrays] = [[scribe.line()] for _ in range(CALIBRATION_SAMPLES + 500)]
    model = ocr_model("ch_PP-OCRv4_rec_infer.onnx")
    return Case(model, lines[:CALIBRATION_SAMPLES], lines[CALIBRATION_SAMPLES:], read_line, gist=without_spaces)


def detector(data: Path) -> Case:
    scribe = scribe_for(data)
    pages: list[Arrays] = [[scribe.page()] for _ in range(CALIBRATION_SAMPLES + 60)]
    model = ocr_model("ch_PP-OCRv4_det_infer.onnx")
    return Case(model, pages[:CALIBRATION_SAMPLES], pages[CALIBRATION_SAMPLES:], read_page, gist=without_spaces)


# A page is read with the same quantizer's recognizer, which therefore comes before the detector.
CASES: dict[str, Callable[[Path], Case]] = {
    **{name: partial(classifier, name) for name in ("mobilenet_v3_small", "efficientnet_b0", "resnet_50", "vit_base")},
    "distilbert_sst2": sentiment,
    "recognizer": recognizer,
    "detector": detector,
}
