"""Transcribes up to 30 seconds of English with Whisper.

pip install transformers scipy
python transcribe.py speech.wav
"""

import sys
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download
from scipy import signal
from scipy.io import wavfile
from transformers import WhisperProcessor

import hone

RATE = 16000
MOST_TOKENS = 224


def open_part(name: str) -> hone.InferenceSession:
    return hone.InferenceSession(hf_hub_download("Xenova/whisper-tiny", f"onnx/{name}_quantized.onnx"))


def read_speech(path: str) -> Any:
    rate, samples = wavfile.read(path)
    mono = samples.reshape(len(samples), -1).mean(axis=1)
    mono -= mono.mean()
    return signal.resample_poly(mono / max(np.abs(mono).max(), 1e-9), RATE, rate)


def transcribe(path: str) -> str:
    processor = WhisperProcessor.from_pretrained("openai/whisper-tiny")
    encoder, decoder = open_part("encoder_model"), open_part("decoder_model_merged")
    features = processor(read_speech(path), sampling_rate=RATE, return_tensors="np").input_features
    heard = encoder.run(None, {"input_features": features})[0]

    pasts = [port.name for port in decoder.get_inputs() if port.name.startswith("past")]
    presents = [name.replace("past_key_values", "present") for name in pasts]
    feed = dict.fromkeys(pasts, np.zeros((1, 6, 0, 64), np.float32)) | {"encoder_hidden_states": heard}
    start = ["<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>"]
    tokens, seen = processor.tokenizer.convert_tokens_to_ids(start), 0
    while len(tokens) < MOST_TOKENS and tokens[-1] != processor.tokenizer.eos_token_id:
        feed |= {"input_ids": np.array([tokens[seen:]]), "use_cache_branch": np.array([seen > 0])}
        logits, *caches = decoder.run(["logits", *presents], feed)
        # The keys and values of what was heard come from the first step alone.
        feed |= {name: cache for name, cache in zip(pasts, caches, strict=True) if seen == 0 or "decoder" in name}
        seen = len(tokens)
        tokens.append(int(logits[0, -1].argmax()))
    return str(processor.decode(tokens, skip_special_tokens=True)).strip()


if __name__ == "__main__":
    print(transcribe(sys.argv[1]))
