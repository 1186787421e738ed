"""Loads one server with simulated workers over real gRPC, and prints how busy it keeps them."""

import argparse
import json
import os
import re
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

from compare import CACHE, SUITE, hone
from make_models import make_model

BUILD = Path(__file__).resolve().parents[2] / "build"
WARM_UP_SECONDS = 5


def cpu_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().split()[13:15]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def peak_megabytes(pid: int) -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) / 1000


def load(models: list[Path], workers: int, args: argparse.Namespace, db: Path) -> str:
    serve: list[str | Path] = [BUILD / "hone", "serve", "--json", "--listen", "127.0.0.1:0", "--db", db]
    with subprocess.Popen(serve, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        try:
            assert server.stdout is not None
            address = json.loads(server.stdout.readline())["listen"]
            hone("tune", *models, "--server", address, "--trials", "100000000", "--detach", "--no-model-timing")
            before = cpu_seconds(server.pid)
            numbers = map(str, (workers, args.trial_ms, WARM_UP_SECONDS, args.seconds))
            result = json.loads(subprocess.check_output([BUILD / "tests/simulated_workers", address, *numbers]))
            cores = (cpu_seconds(server.pid) - before) / (WARM_UP_SECONDS + args.seconds)
            megabytes = peak_megabytes(server.pid)
        finally:
            server.terminate()
    with closing(sqlite3.connect(db)) as log:
        trials, chosen = log.execute(
            "SELECT count(*), count(predicted) FROM trials WHERE purpose = 'search'"
        ).fetchone()
    return (
        f"| {workers} | {result['busy']:.1%} | {result['results_per_second']:.0f} | {chosen / trials:.0%} "
        f"| {megabytes:.0f} | {cores:.2f} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench farm", description=__doc__)
    parser.add_argument("--workers", default="200", help="counts to try (default 200)")
    parser.add_argument("--trial-ms", type=int, default=200)
    parser.add_argument("--seconds", type=int, default=60)
    args = parser.parse_args()
    models = [make_model(name, CACHE) for name in SUITE]
    print("| Workers | Busy | Results a second | Chosen by the model | Server's peak memory, MB | Server's cores |")
    print("|---|---|---|---|---|---|", flush=True)
    for workers in map(int, args.workers.split(",")):
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            print(load(models, workers, args, Path(scratch) / "farm.db"), flush=True)


if __name__ == "__main__":
    main()
