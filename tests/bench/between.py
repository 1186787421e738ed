"""What the search between layers gains over the rules; see docs/search.md."""

import argparse
import os
import shutil
import statistics
import tempfile
from pathlib import Path

from builds import median_ratio, time_builds
from compare import CACHE, SUITE, hone
from make_models import make_model


def measure(name: str, threads: int, args: argparse.Namespace, scratch: Path) -> float:
    model = make_model(name, CACHE)
    rules, searched = scratch / "rules.db", scratch / "searched.db"
    hone("tune", model, "--threads", threads, "--db", rules, "--budget", args.budget, "--no-model-timing")
    shutil.copy(rules, searched)
    job = hone("tune", model, "--threads", threads, "--db", searched, "--budget", args.search, "--trials", 0)
    changed = {*job["models"][0]["demoted"], *job["models"][0]["revised"]}
    choices = [task["between"] for task in job["tasks"] if task.get("between")]
    times = time_builds(model, {"rules": ["--db", rules], "searched": ["--db", searched]}, threads)
    ratio = median_ratio(times["searched"], times["rules"])
    cells = [
        name,
        str(threads),
        f"{len(changed)} of {len(job['tasks'])}",
        ", ".join(f"{choices.count(each)} × {each}" for each in sorted(set(choices))),
        f"{ratio:.3f}",
    ]
    print("| " + " | ".join(cells) + " |", flush=True)
    return ratio


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench between", description=__doc__)
    parser.add_argument("models", nargs="*", default=SUITE, help=f"of: {', '.join(SUITE)}")
    parser.add_argument("--threads", default="1,2", help="thread counts (default 1,2)")
    parser.add_argument("--budget", default="20s", help="for tuning each model's tasks (default 20s)")
    parser.add_argument("--search", default="15s", help="for the job that then searches between layers (default 15s)")
    args = parser.parse_args()
    cpus = sorted(os.sched_getaffinity(0))
    print("| Model | Threads | Tasks changed | Choices | Searched over rules |")
    print("|---|---|---|---|---|", flush=True)
    for threads in map(int, args.threads.split(",")):
        os.sched_setaffinity(0, cpus[-threads:])
        ratios = []
        for name in args.models:
            with tempfile.TemporaryDirectory() as scratch:
                ratios.append(measure(name, threads, args, Path(scratch)))
        print(f"| Geometric mean | {threads} | | | {statistics.geometric_mean(ratios):.3f} |", flush=True)


if __name__ == "__main__":
    main()
