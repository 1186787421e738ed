"""Times commands at ten times the nodes, weights and log rows, and refusals; see docs/performance.md."""

import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from subprocess import DEVNULL
from typing import Any

import numpy as np

sys.path.append(str(Path(__file__).resolve().parents[1] / "e2e"))
from conftest import Hone
from logs import editing, repeat_trials
from models import Onnx, values
from oversized import OVERSIZED

ROUNDS = 3
COMMANDS = {"inspect": ["inspect"], "build": ["build", "--output-dir", "out"], "lookup": ["log", "lookup"]}


def layer(model: Any, x: str, inputs: int, outputs: int) -> str:
    """Four nodes."""
    weights = np.resize(values(np.int8, 257, seed=len(model.nodes)), (inputs, outputs))
    product = model.op("MatMul", x, model.op("DequantizeLinear", weights, np.float32(0.01)))
    return str(model.qdq(product, 0.1, np.uint8(3)))


def start(model: Any, width: int) -> str:
    return str(model.qdq(model.input(values(np.float32, 1, width)), 0.1, np.uint8(3)))


def through(widths: list[int]) -> Any:
    model = Onnx()
    x = start(model, widths[0])
    for index in range(1, len(widths)):
        x = layer(model, x, widths[index - 1], widths[index])
    return model


def fan(nodes: int) -> Any:
    model = Onnx()
    x = start(model, 8)
    model.op("Concat", *[layer(model, x, 8, 8) for _ in range(nodes // 4)], axis=1)
    return model


def with_model(make: Callable[[int], Any]) -> Callable[[Any, int], None]:
    return lambda hone, size: hone.save(make(size).bytes())


def tuned_example(hone: Any) -> Path:
    hone("tune", hone.save(hone.example.read_bytes()), "--trials", 50, "--no-model-timing")
    return Path(hone.folder / "hone.db")


def with_trials(hone: Any, rows: int) -> None:
    repeat_trials(tuned_example(hone), rows)


def with_best_schedules(hone: Any, rows: int) -> None:
    with editing(tuned_example(hone)) as log:
        for depth in range(1000, 1000 + rows):
            task = log.execute("INSERT INTO tasks VALUES (NULL, ?, 'dense', ?)", [f"dense/1x{depth}/o1/u8-u8", depth])
            log.execute(
                """INSERT INTO best SELECT NULL, ?, target, threads, measured_on, schedule, best_us, default_us,
                generator FROM best WHERE id = 1""",
                [task.lastrowid],
            )


SERIES: dict[str, tuple[Callable[[Any, int], None], int]] = {
    "Nodes in a chain": (with_model(lambda nodes: through([8] * (nodes // 4 + 1))), 20_000),
    "Nodes side by side": (with_model(fan), 20_000),
    "Distinct tasks": (with_model(lambda tasks: through([64 + index for index in range(tasks + 1)])), 50),
    "MB of weights": (with_model(lambda size: through([1000] * (size + 1))), 30),
    "Trials in the log": (with_trials, 100_000),
    "Best schedules in the log": (with_best_schedules, 10_000),
}


def measure(hone: Any, words: list[str], status: int = 0, under: Sequence[str] = ()) -> tuple[float, float]:
    """Seconds, and peak memory in MB. GNU time stands between, since a child starts with its parent's peak."""
    began = time.perf_counter()
    command = ["/usr/bin/time", "-q", "-f", "%M", "-o", "peak", *under, hone.binary, *words, "model"]
    done = hone.shell(*command, check=False, capture_output=False, stdout=DEVNULL, stderr=DEVNULL)
    if done.returncode != status:
        sys.exit(f"hone {' '.join(words)} ended with {done.returncode}")
    return time.perf_counter() - began, int((hone.folder / "peak").read_text()) / 1000


def compare(name: str, folder: Path) -> None:
    prepare, size = SERIES[name]
    sides = [Hone(Path(tempfile.mkdtemp(dir=folder))) for _ in range(2)]
    for hone, factor in zip(sides, (1, 10), strict=True):
        prepare(hone, size * factor)
    os.sync()
    cells = [name, f"{size:,} to {10 * size:,}"]
    peaks = [0.0, 0.0]
    for words in COMMANDS.values():
        rounds = [[measure(hone, words) for hone in sides] for _ in range(ROUNDS)]
        small, large = (statistics.median(turn[side][0] for turn in rounds) for side in (0, 1))
        peaks = [max(peak, taken[1]) for peak, taken in zip(peaks, rounds[0], strict=True)]
        cells.append(f"{small:.2f} to {large:.2f} ({large / small:.1f}x)")
    print("|", " | ".join(cells), f"| {peaks[0]:.0f} to {peaks[1]:.0f} |", flush=True)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        print(
            "| What grows | Size |", " | ".join(f"{name}, s" for name in COMMANDS), "| Peak MB |\n" + "|---" * 6 + "|"
        )
        for name in SERIES:
            compare(name, Path(folder))
        print("\n| Beyond the limit on | Refused in, s | Peak MB |\n|---|---|---|")
        hone = Hone(Path(folder))
        for name, (write, _) in OVERSIZED.items():
            write(hone.folder / "model")
            cap = hone.capped("as", 2_000_000_000)
            seconds, peak = max(measure(hone, COMMANDS["build"], 1, **cap) for _ in range(ROUNDS))
            print(f"| {name} | {seconds:.2f} | {peak:.0f} |", flush=True)


if __name__ == "__main__":
    main()
