"""The decoders of `./dev bench decoders`, and the loops that users write around them."""

import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from compare import CACHE

FOLDER = CACHE / "decoders"
EXPORTERS = CACHE.parent / "exporters/bin/python"
Session = Any  # hone's, or onnxruntime's.
EMPTY_PAST = (1, 3, 0, 64)  # Of SmolLM2-135M.
WHISPER_START = [50258, 50259, 50359, 50363]


def made(name: str) -> Path:
    if not (folder := FOLDER / name).exists():
        script = Path(__file__).with_name("export_decoders.py")
        subprocess.run([EXPORTERS, "-E", script, FOLDER, name], check=True, capture_output=True)
    return folder


class Text:
    """One text in a language model, which starts with an empty cache."""

    def __init__(self, session: Session) -> None:
        self._session, self._length = session, 0
        self._takes_positions = any(port.name == "position_ids" for port in session.get_inputs())
        presents = session.get_outputs()[1:]
        self._pasts = [port.name.replace("present", "past_key_values") for port in presents]
        self._feed: dict[str, Any] = dict.fromkeys(self._pasts, np.zeros(EMPTY_PAST, np.float32))

    def add(self, tokens: Sequence[int]) -> Any:
        """Gives the logits after the last."""
        start, feed = self._length, self._feed
        self._length += len(tokens)
        feed["input_ids"], feed["attention_mask"] = np.array([tokens]), np.ones((1, self._length), np.int64)
        if self._takes_positions:
            feed["position_ids"] = np.arange(start, self._length)[None]
        logits, *presents = self._session.run(None, feed)
        feed.update(zip(self._pasts, presents, strict=True))
        return logits[0, -1]


def decode_merged(decoder: Session, fixed: dict[str, Any], start: list[int], count: int) -> Iterator[Any]:
    """The logits of each greedy step of an encoder-decoder model's merged decoder."""
    ports = {port.name: port.shape for port in decoder.get_inputs() if port.name.startswith("past")}
    wanted = ["logits", *(name.replace("past_key_values", "present") for name in ports)]
    feed = fixed | {name: np.zeros((1, shape[1], 0, shape[3]), np.float32) for name, shape in ports.items()}
    tokens = start
    for step in range(count):
        feed |= {"input_ids": np.array([tokens]), "use_cache_branch": np.array([step > 0])}
        logits, *presents = decoder.run(wanted, feed)
        feed |= {name: array for name, array in zip(ports, presents, strict=True) if step == 0 or "decoder" in name}
        tokens = [int(logits[0, -1].argmax())]
        yield logits[0, -1]


def transcribe(encoder: Session, decoder: Session, features: Any, count: int) -> list[int]:
    heard = encoder.run(None, {"input_features": features})[0]
    steps = decode_merged(decoder, {"encoder_hidden_states": heard}, WHISPER_START, count)
    return [int(logits.argmax()) for logits in steps]
