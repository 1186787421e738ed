"""Files as people run them, in sessions that are given no arguments, against onnxruntime; see docs/performance.md."""

import argparse
import os
import statistics
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from compare import CACHE, with_spread
from encoders import TORCH
from optimized_files import check_optimized_files
from runtimes import Arrays

import hone
from hone._timing import time_turn

FOLDER = CACHE / "sources"
Session = Any  # hone's, or onnxruntime's.


def source(name: str) -> Path:
    FOLDER.mkdir(parents=True, exist_ok=True)
    if not (path := FOLDER / f"{name}.onnx").exists():
        script = Path(__file__).with_name("export_sources.py")
        subprocess.run([TORCH, "-E", script, FOLDER, name], check=True, capture_output=True)
    return path


def hummed_frames() -> Arrays:
    """Two seconds of a vowel that comes and goes, each frame with the 64 samples before it."""
    time = np.arange(2 * 16000) / 16000
    phase = 2 * np.pi * np.cumsum(120 + 25 * np.sin(5 * time)) / 16000
    formants = [np.exp(-(((120 * k - np.array([700, 1200, 2600])) / 200) ** 2)).sum() for k in range(1, 30)]
    voice = sum(weight * np.sin(k * phase) for k, weight in enumerate(formants, 1)) * (np.sin(7 * time) > 0)
    signal = (0.1 * voice + 0.002 * np.random.RandomState(0).randn(time.size)).astype(np.float32)
    return [signal[None, start : start + 576] for start in range(0, time.size - 576, 512)]


FRAMES = hummed_frames()
RATE = np.array(16000)
PHONEMES = np.random.RandomState(1).randint(14, 120, (1, 60))
STYLE = np.random.RandomState(2).normal(0, 0.1, (1, 256)).astype(np.float32)
HEARD = np.random.RandomState(3).randn(1, 1500, 384).astype(np.float32)
TOKENS = np.array([[50258, 50259, 50359, 50363, *np.random.RandomState(4).randint(200, 9000, 24)]])
PICTURE = np.random.RandomState(5).randn(1, 3, 224, 224).astype(np.float32)


def detect_voice(session: Session) -> Arrays:
    state, chances = np.zeros((2, 1, 128), np.float32), []
    for frame in FRAMES:
        chance, state = session.run(None, {"input": frame, "state": state, "sr": RATE})
        chances.append(chance)
    return [np.array(chances), state]


def speak_with_piper(session: Session) -> Arrays:
    no_noise = np.array([0, 1, 0], np.float32)
    return list(session.run(None, {"input": PHONEMES, "input_lengths": np.array([60]), "scales": no_noise}))


def speak_with_kokoro(session: Session) -> Arrays:
    """One rounding that falls the other way changes every sample, so this gives lengths, and mean spectra in dB."""
    lengths, spectra = [], []
    for text in PHONEMES.reshape(4, 1, -1):
        ids = np.pad(text, ((0, 0), (1, 1)))
        (wave,) = session.run(None, {"input_ids": ids, "style": STYLE, "speed": np.ones(1, np.float32)})
        frames = wave.reshape(-1, 600) * np.hanning(600)
        lengths.append(len(frames))
        spectra.append(10 * np.log10((np.abs(np.fft.rfft(frames))[:, :300] ** 2).reshape(-1, 30, 10).mean(axis=(0, 2))))
    return [np.array(lengths), np.array(spectra)]


def decode_with_whisper(session: Session) -> Arrays:
    """A prompt of four tokens, and then one token at a time from the cache."""
    names = [port.name.replace("present", "past_key_values") for port in session.get_outputs()[1:]]
    names = [name for name in names if name.startswith("past")]  # The attentions follow them.
    feed = dict.fromkeys(names, np.zeros((1, 6, 0, 64), np.float32)) | {"encoder_hidden_states": HEARD}
    logits = []
    for start in (0, *range(4, TOKENS.size)):
        feed |= {"input_ids": TOKENS[:, start : max(start + 1, 4)], "use_cache_branch": np.array([start > 0])}
        scores, *presents = session.run(None, feed)
        logits.append(scores[0, -1])
        feed |= {name: array for name, array in zip(names, presents, strict=False) if start == 0 or "decoder" in name}
    return [np.array(logits)]


def embed_with_dinov2(session: Session) -> Arrays:
    return list(session.run(None, {"pixel_values": PICTURE}))


@dataclass(frozen=True)
class Workload:
    run: Callable[[Session], Arrays]
    # If it rounds at run time: it may differ by twice what onnxruntime does when this constant moves by a hair.
    nudged: str | None = None


WORKLOADS = {
    "silero": Workload(detect_voice),
    "piper": Workload(speak_with_piper),
    "kokoro": Workload(speak_with_kokoro, nudged="encoder.bert.embeddings.LayerNorm.weight"),
    "whisper_decoder": Workload(decode_with_whisper),
    "dinov2": Workload(embed_with_dinov2),
}


def open_peer(model: Path | bytes, threads: int) -> Session:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    return onnxruntime.InferenceSession(model, options)


def with_nudge(model: Path, name: str) -> bytes:
    changed = onnx.load(model)
    (tensor,) = (each for each in changed.graph.initializer if each.name == name)
    values = onnx.numpy_helper.to_array(tensor)
    factors = np.random.RandomState(0).normal(1, 1e-4, values.shape)
    tensor.CopyFrom(onnx.numpy_helper.from_array((values * factors).astype(np.float32), name))
    return bytes(changed.SerializeToString())


def relative_error(got: Arrays, wanted: Arrays) -> float:
    """The largest of the outputs' root mean square differences, each over that output's own root mean square."""
    assert [array.shape for array in got] == [array.shape for array in wanted]
    return max(float(np.linalg.norm(a - b) / np.linalg.norm(b)) for a, b in zip(got, wanted, strict=True))


def measure(name: str, args: argparse.Namespace) -> float:
    model, workload = source(name), WORKLOADS[name]
    ours = hone.InferenceSession(model, threads=args.threads if args.threads > 1 else None)
    runs = [partial(workload.run, session) for session in (ours, open_peer(model, args.threads))]
    wanted = runs[1]()
    error, allowed = relative_error(runs[0](), wanted), 1e-3
    if workload.nudged:
        allowed = 2 * relative_error(workload.run(open_peer(with_nudge(model, workload.nudged), args.threads)), wanted)
    own, of_peer = np.array([[time_turn(run) for run in runs] for _ in range(args.rounds)]).T
    verdict = "agrees" if error <= allowed else "DIFFERS"
    cells = [name, f"{np.median(own):.1f}", f"{np.median(of_peer):.1f}", with_spread(list(of_peer / own))]
    print("| " + " | ".join([*cells, f"{verdict}: {error:.1e}, of {allowed:.1e} allowed"]) + " |", flush=True)
    return float(np.median(of_peer / own))


def check_older_detector() -> None:
    """It has branches inside branches, some of which give results of different ranks."""
    model = source("silero_5")
    error = relative_error(detect_voice(hone.InferenceSession(model)), detect_voice(open_peer(model, 1)))
    print(f"Silero VAD 5 differs from onnxruntime by {error:.1e}")
    assert error < 1e-3


def check_detections() -> None:
    model = source("batched_nms")
    ours, theirs, counts = hone.InferenceSession(model), open_peer(model, 1), []
    for count, best in (1, 0.4), (7, 0.6), (300, 0.6), (3000, 0.6):
        random = np.random.RandomState(count)
        corners = random.uniform(20, 90, (count, 2))
        feed = {"boxes": np.hstack([corners, corners + 15]), "scores": random.uniform(0, best, (count, 5))}
        feed = {name: array.astype(np.float32) for name, array in feed.items()}
        for got, wanted in zip(ours.run(None, feed), theirs.run(None, feed), strict=True):
            np.testing.assert_array_equal(got, wanted, strict=True)
        counts.append(len(wanted))
    print(f"batched_nms gives onnxruntime's detections, which number {counts}")


def main() -> None:
    checks: dict[str, Callable[[], None]] = {
        "silero_5": check_older_detector,
        "detections": check_detections,
        "optimized": partial(check_optimized_files, source),
    }
    parser = argparse.ArgumentParser(prog="./dev bench sources", description=__doc__)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", choices=(*WORKLOADS, *checks), nargs="+", default=[*WORKLOADS, *checks])
    args = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-args.threads :])
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)  # So that no log is found.
        if timed := [name for name in args.only if name in WORKLOADS]:
            print("| Model | hone, ms | onnxruntime, ms | Lead | Outputs |\n|---|---|---|---|---|")
            print(f"\nGeometric mean: {statistics.geometric_mean(measure(name, args) for name in timed):.2f}x")
        for name in args.only:
            if name in checks:
                checks[name]()


if __name__ == "__main__":
    main()
