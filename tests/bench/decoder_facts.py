"""What `./dev bench decoders` finds besides speed: accuracy, the time to open, and a model of 5 GB."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import onnx
from decoding import EXPORTERS, FOLDER, Session, Text, decode_merged, made
from onnx import helper
from sources import open_peer
from tokenizers import Tokenizer

import hone

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
MAKERS = ("genai", "optimum")


def tokenizer_in(folder: Path) -> Any:
    return Tokenizer.from_file(str(folder / "tokenizer.json")).compile()


def check_logits() -> None:
    """All follow the tokens that the float model chooses."""
    steps, folder = 200, made("smollm_float")
    prompt = tokenizer_in(folder).encode("The history of the bicycle begins").ids
    text = Text(open_peer(folder / "model.onnx", threads=1))
    exact = [text.add(prompt)]
    while len(exact) < steps:
        exact.append(text.add([int(exact[-1].argmax())]))
    chosen = np.argmax(exact, axis=1)

    def distance(session: Session) -> str:
        own = Text(session)
        logits = np.array([own.add(prompt), *(own.add([int(token)]) for token in chosen[:-1])])
        return f"{np.sqrt(np.mean((logits - exact) ** 2)):.4f}, {np.mean(logits.argmax(axis=1) == chosen):.1%}"

    print("\n| Root mean square from the float logits, and the same choices | hone | onnxruntime |\n|---|---|---|")
    for maker in MAKERS:
        model = made(f"smollm_{maker}") / "model.onnx"
        print(f"| {maker}'s file | {distance(hone.InferenceSession(model))} | {distance(open_peer(model, 1))} |")


def check_flan() -> None:
    folder = made("flan_t5")
    tokenizer = tokenizer_in(folder)
    ids = np.array([tokenizer.encode("Translate to German: The house is very old, and the garden is large.").ids])

    def translate(open_part: Callable[[Path], Session]) -> Any:
        encoder, decoder = (open_part(folder / f"{part}.onnx") for part in ("encoder_model", "decoder_model_merged"))
        read = encoder.run(None, {"input_ids": ids, "attention_mask": np.ones_like(ids)})[0]
        fixed = {"encoder_hidden_states": read, "encoder_attention_mask": np.ones_like(ids)}
        return np.array(list(decode_merged(decoder, fixed, [0], count=14)))

    got, wanted = translate(hone.InferenceSession), translate(lambda path: open_peer(path, threads=1))
    words = tokenizer.decode(got.argmax(axis=1).tolist())
    print(f"\nflan-t5-small says '{words}'. Its logits are within {np.abs(got - wanted).max():.1e} of onnxruntime's")


def time_opening() -> None:
    for maker in MAKERS:
        model, seconds = made(f"smollm_{maker}") / "model.onnx", []
        with tempfile.TemporaryDirectory() as cache, mock.patch.dict(os.environ, HONE_CACHE_DIR=cache):
            for _ in range(4):
                start = time.perf_counter()
                hone.InferenceSession(model)
                seconds.append(time.perf_counter() - start)
        print(f"{maker}'s file opens in {seconds[0]:.1f} s, and from the cache in {np.median(seconds[1:]):.2f} s")


def write_large_model(folder: Path, x: Any, layers: int) -> Any:
    """Dense layers on float32, with a tanh after each. It gives their result for `x`."""
    width, random, nodes, weights = x.size, np.random.default_rng(0), [], []
    with open(folder / "weights", "wb") as file:
        for layer in range(layers):
            values = (random.random((width, width), np.float32) - 0.5) * np.float32(4 / width**0.5)
            weights.append(onnx.TensorProto(name=f"w{layer}", data_type=onnx.TensorProto.FLOAT, dims=values.shape))
            weights[-1].data_location = onnx.TensorProto.EXTERNAL
            weights[-1].external_data.add(key="location", value="weights")
            weights[-1].external_data.add(key="offset", value=str(file.tell()))
            values.tofile(file)
            nodes.append(helper.make_node("MatMul", [f"x{layer}", f"w{layer}"], [f"y{layer}"]))
            nodes.append(helper.make_node("Tanh", [f"y{layer}"], [f"x{layer + 1}"]))
            x = np.tanh(x @ values)
    ports = [[helper.make_tensor_value_info(f"x{i}", onnx.TensorProto.FLOAT, x.shape)] for i in (0, layers)]
    graph = helper.make_graph(nodes, "large", ports[0], ports[1], weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), folder / "model.onnx")
    return x


def most_own_memory(command: list[Any]) -> int:
    """In bytes, without the pages of files, which the system takes back when it needs them."""
    most = 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(OSError):
                lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
                own = sum(int(line.split()[1]) for line in lines if line.startswith(("RssAnon", "RssShmem")))
                most = max(most, 1024 * own)
            time.sleep(0.005)
    assert process.returncode == 0
    return most


def check_large_model() -> None:
    with tempfile.TemporaryDirectory(dir=FOLDER) as scratch:
        folder, x = Path(scratch), np.random.RandomState(0).randn(1, 4096).astype(np.float32)
        wanted = write_large_model(folder, x, layers=75)
        start = time.perf_counter()
        memory = most_own_memory(
            [os.environ["HONE_EXECUTABLE"], "build", folder / "model.onnx", "--output-dir", folder]
        )
        seconds, size = time.perf_counter() - start, (folder / "model.weights").stat().st_size
        (got,) = hone.InferenceSession(folder / "libmodel.so").run(None, [x])
        print(
            f"\n{size / 1e9:.1f} GB of weights build in {seconds:.0f} s and {memory / 1e9:.2f} GB of memory.", end=" "
        )
        print(f"The result is within {np.abs(got - wanted).max():.1e} of numpy's")


def run_examples() -> None:
    subprocess.run(["espeak-ng", "-s", "140", "-w", "speech.wav", "The weather is very nice today."], check=True)
    only_hone = os.environ | {"PYTHONPATH": str(EXAMPLES.parent / "python")}
    subprocess.run([EXPORTERS, EXAMPLES / "transcribe.py", "speech.wav"], check=True, env=only_hone)
    subprocess.run([sys.executable, EXAMPLES / "generate_text.py", made("smollm_genai"), "Paris is"], check=True)


FACTS: dict[str, Callable[[], None]] = {
    "logits": check_logits,
    "flan": check_flan,
    "opening": time_opening,
    "large": check_large_model,
    "examples": run_examples,
}
