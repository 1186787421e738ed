"""Writes a trained encoder as PyTorch exports it by default, with inputs for it. It needs torch and transformers."""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

TOKENS = 128
# The first is the one that is timed, and it fills all the tokens.
TEXTS = [
    "The harbour was quiet that morning, and the ferry left twenty minutes late because of the fog. Most of the "
    "passengers stayed inside, where a woman sold coffee and yesterday's newspapers from a folding table. Two "
    "engineers argued about a bridge that would never be built, and a boy counted the gulls that followed the ship. "
    "Halfway across, the sun came through, and the island appeared all at once: a church, a row of red sheds, and "
    "sheep on the hill behind them. The captain apologised for the delay over the loudspeaker, first in one language "
    "and then in another. Nobody minded much. The bus on the other side always waited, since its driver was the "
    "captain's brother, and the only shop did not open before ten in any case.",
    "A compiler turns a program into machine code, and a tuner searches for the fastest way to do so.",
    "Please send the invoice again; the first one had the wrong address and an old tax number on it.",
    "Bees find their way home by the sun, by landmarks, and by the smell of their own hive.",
]
PITCHES = (900, 1500, 2600, 4000)
Sample = dict[str, torch.Tensor]


def padded_texts(release: str) -> list[Sample]:
    tokenizer = transformers.AutoTokenizer.from_pretrained(release)
    length = {"padding": "max_length", "truncation": True, "max_length": TOKENS}
    encoded = [tokenizer(text, **length, return_tensors="pt") for text in TEXTS]
    return [{name: each[name] for name in ("input_ids", "attention_mask")} for each in encoded]


def smooth_pictures(_release: str) -> list[Sample]:
    coarse = [torch.rand(1, 3, side, side) * 2 - 1 for side in (7, 12, 20, 32)]
    return [{"pixel_values": torch.nn.functional.interpolate(each, (224, 224), mode="bicubic")} for each in coarse]


def chirps(release: str) -> list[Sample]:
    extractor, rate = transformers.AutoFeatureExtractor.from_pretrained(release), 16000
    seconds, random = np.arange(12 * rate) / rate, np.random.RandomState(0)
    sounds = [np.sin(pitch * (seconds + np.sin(seconds))) + random.normal(0, 0.05, len(seconds)) for pitch in PITCHES]
    return [dict(extractor(sound / 4, sampling_rate=rate, return_tensors="pt")) for sound in sounds]


ENCODERS = {
    "minilm": ("sentence-transformers/all-MiniLM-L6-v2", padded_texts),
    "minilm_open": ("sentence-transformers/all-MiniLM-L6-v2", padded_texts),
    "distilbert": ("distilbert/distilbert-base-uncased", padded_texts),
    "vit_base": ("google/vit-base-patch16-224", smooth_pictures),
    "whisper_tiny": ("openai/whisper-tiny", chirps),
}


class HiddenStates(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, encoder: Any) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, values: torch.Tensor, attention_mask: torch.Tensor | None = None) -> torch.Tensor:
        return self.encoder(values, attention_mask=attention_mask).last_hidden_state


def main() -> None:
    name, path = sys.argv[1], Path(sys.argv[2])
    release, make_samples = ENCODERS[name]
    torch.manual_seed(0)
    samples = make_samples(release)
    model = transformers.AutoModel.from_pretrained(release)
    net = HiddenStates(model.encoder if model.config.is_encoder_decoder else model)
    example = tuple(samples[0].values())
    if name.endswith("open"):
        # The exporter would take a batch of 1 for a fixed one.
        pair = tuple(torch.cat([each, each]) for each in example)
        torch.onnx.export(net.eval(), pair, path, dynamic_shapes=[{0: "batch", 1: "length"}] * len(pair))
    else:
        torch.onnx.export(net.eval(), example, path)
    stacks = [np.stack([sample[key].numpy() for sample in samples]) for key in samples[0]]
    np.savez(path.with_suffix(".npz"), *stacks)


if __name__ == "__main__":
    main()
