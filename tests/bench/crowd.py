"""Connects many simulated workers to a server with few descriptors, and runs a job; see docs/performance.md."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from compare import CACHE, HONE, ROOT, hone
from farm_load import peak_megabytes
from make_models import make_model

SERVERS_SOFT_LIMIT = 1024
MOST_SECONDS = 300


@contextmanager
def running(*words: object) -> Iterator[subprocess.Popen[bytes]]:
    with subprocess.Popen(list(map(str, words)), stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.kill()


def connected(address: str) -> int:
    return len(hone("jobs", "--server", address)["workers"])


def measure(address: str, args: argparse.Namespace) -> None:
    start = time.monotonic()
    while (count := connected(address)) < args.workers:
        if time.monotonic() - start > MOST_SECONDS:
            sys.exit(f"only {count} of {args.workers} workers have connected")
        time.sleep(1)
    print(f"{count} workers connected in {time.monotonic() - start:.0f} s")

    start = time.monotonic()
    model = make_model("resnet_50.onnx", CACHE)
    job = hone("tune", model, "--server", address, "--trials", args.trials, "--no-model-timing")
    print(f"A job of {job['trials']} trials finished in {time.monotonic() - start:.0f} s")
    print(f"{connected(address)} workers are still connected")


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench crowd", description=__doc__)
    parser.add_argument("--workers", type=int, default=2000)
    parser.add_argument("--trials", type=int, default=5000)
    parser.add_argument("--trial-ms", type=int, default=200)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        serve = [HONE, "serve", "--json", "--listen", "127.0.0.1:0", "--db", Path(scratch, "farm.db")]
        with running("prlimit", f"--nofile={SERVERS_SOFT_LIMIT}:", *serve) as server:
            assert server.stdout is not None
            address = json.loads(server.stdout.readline())["listen"]
            simulate = [ROOT / "build/tests/simulated_workers", address, args.workers, args.trial_ms, 0, MOST_SECONDS]
            with running("prlimit", f"--nofile={2 * args.workers + 100}:", *simulate):
                measure(address, args)
            print(f"The server's peak memory was {peak_megabytes(server.pid):.0f} MB")


if __name__ == "__main__":
    main()
