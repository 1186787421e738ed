"""A library for two threads where it has fewer free cores, against one for one thread; see docs/performance.md."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from compare import CACHE, hone, make_inputs, with_spread
from make_models import make_model

from hone import InferenceSession

ROUNDS = 7
SECONDS_A_TURN = 0.3


def mean_milliseconds(run: Callable[[], object]) -> float:
    """A median would hide the few runs that wait a whole time slice."""
    runs, start = 0, time.perf_counter()
    while time.perf_counter() < start + SECONDS_A_TURN:
        run()
        runs += 1
    return 1000 * (time.perf_counter() - start) / runs


def move_all_threads(cpus: list[int]) -> None:
    for thread in os.listdir("/proc/self/task"):
        os.sched_setaffinity(int(thread), cpus)


@contextmanager
def busy_programs(count: int) -> Iterator[None]:
    programs = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(count)]
    try:
        yield
    finally:
        for program in programs:
            program.kill()
            program.wait()


def main() -> None:
    cpus = sorted(os.sched_getaffinity(0))[-2:]
    model = make_model("mobilenet_v2.tflite", CACHE)
    inputs = make_inputs(model, hone("inspect", model)["inputs"])
    one, two = (partial(InferenceSession(model, threads=n, lock=os.devnull).run, None, inputs) for n in (1, 2))
    two()  # Its threads start while it may still use both CPUs.
    print("| CPUs | Other busy programs | Two threads' time over one's |\n|---|---|---|")
    for allowed, others in (cpus, 0), (cpus[-1:], 0), (cpus, 1), (cpus, 2), (cpus[-1:], 1):
        move_all_threads(allowed)
        with busy_programs(others):
            ratios = [mean_milliseconds(two) / mean_milliseconds(one) for _ in range(ROUNDS)]
        print(f"| {len(allowed)} | {others} | {with_spread(ratios)} |", flush=True)


if __name__ == "__main__":
    main()
