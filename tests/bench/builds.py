"""Times builds of one model against each other."""

import statistics
import tempfile
from pathlib import Path

from compare import hone, make_inputs
from runtimes import load_hone

from hone._timing import time_turn

# Each library is loaded this often, because where its pages happen to lie moves its time by a percent or two.
LOADS = 6
ROUNDS = 7
SECONDS_A_TURN = 0.03


def time_builds(model: Path, sources: dict[str, list[object]], threads: int) -> dict[str, list[float]]:
    """For the flags of each source of schedules, the model's milliseconds in each round of an alternation."""
    facts = hone("inspect", model)
    inputs = make_inputs(model, facts["inputs"])
    times: dict[str, list[float]] = {name: [] for name in sources}
    with tempfile.TemporaryDirectory() as scratch:
        for name, flags in sources.items():
            hone("build", model, *flags, "--threads", threads, "--output-dir", Path(scratch, name))
        for load in range(LOADS):
            runs = {}
            for name in sources:
                copy = Path(scratch, name, f"copy_{load}.so")
                copy.write_bytes(copy.with_name("libmodel.so").read_bytes())
                runs[name] = load_hone(copy, facts["outputs"], inputs)
            for number in range(ROUNDS):
                for name in list(runs)[:: -1 if (load + number) % 2 else 1]:
                    times[name].append(time_turn(runs[name], SECONDS_A_TURN, rest=0))
    return times


def median_ratio(first: list[float], second: list[float]) -> float:
    return statistics.median(a / b for a, b in zip(first, second, strict=True))
