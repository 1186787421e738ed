"""Continues a text with a language model from optimum or from onnxruntime-genai's builder.

    pip install "tokenizers>=1"
    python generate_text.py FOLDER "The capital of France is"

FOLDER has model.onnx and tokenizer.json.
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Tokenizer

import hone

MOST_NEW_TOKENS = 40


def generate(folder: Path, prompt: str) -> str:
    session = hone.InferenceSession(folder / "model.onnx")
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json")).compile()
    pasts = {port.name.replace("present", "past_key_values"): port.shape for port in session.get_outputs()[1:]}
    takes_positions = any(port.name == "position_ids" for port in session.get_inputs())
    special = {number for number, token in tokenizer.added_tokens.items() if token.special}

    feed: dict[str, Any] = {
        name: np.zeros((1, int(heads or 0), 0, int(size or 0)), np.float32)
        for name, (_, heads, _, size) in pasts.items()
    }
    tokens, seen = tokenizer.encode(prompt).ids, 0
    for _ in range(MOST_NEW_TOKENS):
        feed["input_ids"] = np.array([tokens[seen:]])
        feed["attention_mask"] = np.ones((1, len(tokens)), np.int64)
        if takes_positions:
            feed["position_ids"] = np.arange(seen, len(tokens))[None]
        logits, *presents = session.run(None, feed)
        # Fed back as they are, the presents grow in place.
        feed.update(zip(pasts, presents, strict=True))
        seen = len(tokens)
        tokens.append(int(logits[0, -1].argmax()))
        if tokens[-1] in special:
            break
    return str(tokenizer.decode(tokens))


if __name__ == "__main__":
    print(generate(Path(sys.argv[1]), sys.argv[2]))
