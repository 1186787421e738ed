"""One bad row costs that row, and no more."""

import pytest
from farm import wait_for
from logs import editing

DAMAGE = [
    "UPDATE best SET schedule = 'knob_of_a_newer_hone=1' WHERE id = 1",
    "UPDATE best SET measured_on = 'a b' WHERE id = 1",
    "UPDATE best SET threads = 0 WHERE id = 1; UPDATE trials SET threads = 0",
    "UPDATE best SET best_us = -1 WHERE id = 1; UPDATE trials SET schedule = 'x' WHERE id % 2",
    "UPDATE tasks SET key = 'x' WHERE id = (SELECT task_id FROM best WHERE id = 1)",
]


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_record_is_passed_over_and_tuned_again(hone, damage):
    tune = ["tune", hone.example, "--trials", 15, "--no-model-timing"]
    hone(*tune)
    with editing(hone.folder / "hone.db") as log:
        log.executescript(damage)
    build = ["build", hone.example, "--output-dir", "out"]
    assert "passing over 1 best schedule in the log, such as row 1" in hone(*build).stderr
    hone("log", "export", "--output", "m.lock")
    hone(*build, "--lock", "m.lock")
    hone(*tune)
    hone(*build, "--strict")


def test_a_record_without_times_is_timed_again(hone):
    hone("tune", hone.example, "--trials", 0, "--no-model-timing")
    with editing(hone.folder / "hone.db") as log:
        log.execute("UPDATE best SET best_us = 0, default_us = 0")
    report = hone.json("tune", hone.example, "--trials", 5, "--no-model-timing")
    assert report["trials"] == 5 and all(task["best_us"] > 0 for task in report["tasks"])


@pytest.mark.parametrize("column", ["status", "spec"])
def test_a_damaged_job_fails_alone(hone, farm, column):
    farm.serve()
    damaged, sound = farm.submit(hone.example), farm.submit(hone.example)
    farm.server.kill()
    farm.server.wait()
    with editing(hone.folder / "farm.db") as log:
        log.execute(f"UPDATE jobs SET {column} = x'ff' WHERE id = ?", [damaged])
    farm.serve()
    wait_for(lambda: farm.job(damaged)["state"] == "failed")
    assert farm.job(sound)["state"] == "waiting"
