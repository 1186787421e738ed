"""Times things in alternation, so that a machine's changes of speed hit all of them alike."""

import statistics
import time
from collections.abc import Callable, Mapping

_FEWEST_RUNS = 3


def time_turn(run: Callable[[], object], seconds: float = 0.1, rest: float = 0.06) -> float:
    """Median milliseconds over a short burst, which starts once the last runtime's threads have stopped spinning."""
    time.sleep(rest)
    run()
    times: list[float] = []
    end = time.perf_counter() + seconds
    while len(times) < _FEWEST_RUNS or time.perf_counter() < end:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times)


def time_in_alternation(
    runs: Mapping[str, Callable[[], object]], rounds: int, on_round: Callable[[int], None]
) -> dict[str, list[float]]:
    """For each, its milliseconds in each round."""
    times: dict[str, list[float]] = {name: [] for name in runs}
    for number in range(rounds):
        on_round(number)
        for name, run in runs.items():
            times[name].append(time_turn(run))
    return times
