"""Times the dashboard's views on a log of a million trials, and tuning with a view open; see docs/performance.md."""

import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

sys.path.append(str(Path(__file__).resolve().parents[1] / "e2e"))
from browser import Browser
from conftest import Hone
from farm import Farm, wait_for
from logs import repeat_trials

TRIALS = 1_000_000
LOADS = 5
TURNS = 12
TURN_SECONDS = 4


def load_milliseconds(browser: Any, url: str) -> float:
    """From the start of navigation until the view has been drawn."""
    browser.open(url)
    return float(browser.script("return performance.getEntriesByName('shown')[0].startTime"))


def results_a_second(farm: Any) -> float:
    before, start = farm.workers()["only"]["results"], time.monotonic()
    time.sleep(TURN_SECONDS)
    return float((farm.workers()["only"]["results"] - before) / (time.monotonic() - start))


def measure(hone: Any, farm: Any, browser: Any) -> None:
    hone("tune", hone.example, "--cpu", "native,generic", "--trials", 300, "--db", "farm.db")
    repeat_trials(hone.folder / "farm.db", TRIALS)
    busiest = "SELECT task_id, target, count(*) FROM trials GROUP BY 1, 2 ORDER BY 3 DESC"
    task, cpu, count = farm.query(busiest)[0]
    print(f"{farm.query('SELECT count(*) FROM trials')[0][0]:,} trials, {count:,} of them of the task shown.\n")
    farm.serve()
    views = {
        "Overview": "",
        "Model": f"model?id=1&cpu={cpu}",
        "Task": f"task?id={task}&cpu={cpu}",
        "Compare": "compare",
        "Farm": "farm",
    }
    print("| View | Median, ms | Slowest, ms |\n|---|---|---|")
    for name, address in views.items():
        times = [load_milliseconds(browser, f"{farm.http}/#/{address}") for _ in range(LOADS)]
        print(f"| {name} | {statistics.median(times):.0f} | {max(times):.0f} |", flush=True)

    farm.worker("only")
    job = farm.submit(hone.example, "--trials", TRIALS, "--search", "random")
    wait_for(lambda: farm.job(job)["trials"] > 20)
    ratios = []
    for _ in range(TURNS):
        browser.driver.get("about:blank")
        closed = results_a_second(farm)
        browser.open(f"{farm.http}/#/farm")
        ratios.append(results_a_second(farm) / closed)
    spread = f"{statistics.median(ratios):.2f} ({min(ratios):.2f}-{max(ratios):.2f})"
    print(f"\nTrial rate with the farm view open, over closed: {spread}")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        hone: Any = Hone(Path(folder))
        farm, browser = Farm(hone), Browser(folder)
        try:
            measure(hone, farm, browser)
        finally:
            browser.driver.quit()
            farm.close()


if __name__ == "__main__":
    main()
