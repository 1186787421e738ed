"""How near a short tuning comes to one that is ten times as long; see docs/search.md."""

import argparse
import json
import os
from pathlib import Path
from typing import Any

from builds import median_ratio, time_builds
from compare import CACHE, SUITE, hone
from make_models import make_model

BUDGET_SECONDS = 120
TIMES_AS_LONG = 10


def kept_run(model: Path, kind: str, *flags: object) -> tuple[Path, Any]:
    """The log and the report of a job on an empty log. Both are kept, since the long ones take hours together."""
    log = CACHE / "tunings" / f"{model.stem}_{kind}.db"
    report = log.with_suffix(".json")
    if not report.exists():
        for unfinished in log.parent.glob(f"{log.name}*"):
            unfinished.unlink()
        report.write_text(json.dumps(hone("tune", model, "--db", log, *flags)))
    return log, json.loads(report.read_text())


def short_run(model: Path) -> tuple[Path, Any]:
    return kept_run(model, "short", "--budget", BUDGET_SECONDS)


def long_run(model: Path, seconds: float) -> tuple[Path, Any]:
    """With a number of trials, a job goes on after it has converged."""
    return kept_run(model, "long", "--budget", round(seconds), "--trials", 10**9, "--seed", 1)


def measure(name: str) -> None:
    model = make_model(name, CACHE)
    short_log, short = short_run(model)
    long_log, long = long_run(model, TIMES_AS_LONG * short["seconds"])
    sources: dict[str, list[object]] = {
        "default": ["--lock", os.devnull],
        "short": ["--db", short_log],
        "long": ["--db", long_log],
    }
    times = time_builds(model, sources, threads=1)
    cells = [
        name,
        *(f"{report['seconds']:.0f} s, {report['trials']:,} trials" for report in (short, long)),
        f"{median_ratio(times['short'], times['default']):.3f}",
        f"{median_ratio(times['short'], times['long']):.3f}",
    ]
    print("| " + " | ".join(cells) + " |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench tuning", description=__doc__)
    parser.add_argument("models", nargs="*", default=SUITE, help=f"of: {', '.join(SUITE)}")
    args = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-1:])
    print("| Model | Short job | Long job | Short over default | Short over long |\n|---|---|---|---|---|", flush=True)
    for name in args.models:
        measure(name)


if __name__ == "__main__":
    main()
