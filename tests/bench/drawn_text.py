"""Draws lines and pages of text for PP-OCR, and reads its outputs back as text."""

from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
from float_graph import Floats
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

FONTS = Path("/usr/share/fonts/truetype/dejavu")
FACES = ("DejaVuSans.ttf", "DejaVuSans-Bold.ttf", "DejaVuSerif.ttf", "DejaVuSansMono.ttf")
LINE_HEIGHT, LINE_WIDTH, PAGE_SIDE = 48, 320, 448


def as_input(picture: Image.Image) -> Floats:
    """NCHW, from -1 to 1."""
    return np.ascontiguousarray(np.asarray(picture, np.float32).transpose(2, 0, 1)[None] / np.float32(127.5) - 1)


class Scribe:
    """Writes words and numbers in random faces, sizes and colours."""

    def __init__(self, words: list[str], seed: int) -> None:
        self.words, self.random = words, np.random.RandomState(seed)

    def _sheet(self, width: int, height: int) -> Image.Image:
        paper = self.random.uniform(190, 255, 3) + self.random.normal(0, 3, (height, width, 1))
        return Image.fromarray(paper.clip(0, 255).astype(np.uint8))

    def _write(self, sheet: Image.Image, left: int, middle: int, size: int) -> None:
        font = ImageFont.truetype(FONTS / FACES[self.random.randint(len(FACES))], size)
        text = (
            str(self.random.randint(10, 9999)) if self.random.rand() < 0.3 else self.random.choice(self.words).title()
        )
        while font.getlength(longer := f"{text} {self.random.choice(self.words)}") < sheet.width - 2 * left:
            text = longer
        ImageDraw.Draw(sheet).text((left, middle), text, tuple(self.random.randint(0, 90, 3)), font, "lm")

    def line(self) -> Floats:
        sheet = self._sheet(LINE_WIDTH, LINE_HEIGHT)
        self._write(sheet, 6, LINE_HEIGHT // 2, self.random.randint(24, 35))
        return as_input(sheet)

    def page(self) -> Floats:
        sheet = self._sheet(PAGE_SIDE, PAGE_SIDE)
        for middle in range(35, PAGE_SIDE - 20, 54):
            self._write(sheet, self.random.randint(15, 80), middle, self.random.randint(18, 29))
        return as_input(sheet)


def decode(probabilities: NDArray[Any]) -> tuple[tuple[int, ...], ...]:
    """The words of one line: the likeliest character of each step, without repeats and blanks, and split at spaces.

    How many spaces the model reads into a margin is a matter of chance, in float too.
    """
    space = probabilities.shape[-1] - 1
    characters = (int(best) for best, _ in groupby(probabilities[0].argmax(-1)) if best != 0)
    return tuple(tuple(word) for is_space, word in groupby(characters, lambda each: each == space) if not is_space)


def cut_lines(page: Floats, heat: NDArray[Any]) -> list[Floats]:
    """The recognizer's input for each region of the detector's map, with PP-OCR's threshold and widening."""
    picture = Image.fromarray(((page[0].transpose(1, 2, 0) + 1) * 127.5).round().astype(np.uint8))
    lines = []
    for rows, columns in ndimage.find_objects(ndimage.label(heat[0, 0] > 0.3)[0]):
        height, width = rows.stop - rows.start, columns.stop - columns.start
        if min(height, width) < 3 or heat[0, 0, rows, columns].mean() < 0.5:
            continue
        margin = 1.6 * height * width / (2 * (height + width))
        box = np.clip(
            [columns.start - margin, rows.start - margin, columns.stop + margin, rows.stop + margin], 0, PAGE_SIDE
        )
        scaled_width = max(round(LINE_HEIGHT * (box[2] - box[0]) / (box[3] - box[1])), LINE_HEIGHT)
        lines.append(as_input(picture.resize((scaled_width, LINE_HEIGHT), Image.Resampling.BILINEAR, tuple(box))))
    return lines
