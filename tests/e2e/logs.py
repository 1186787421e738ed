"""Looks into logs, and makes changes that hone itself would not."""

import math
import sqlite3
from contextlib import closing, contextmanager


@contextmanager
def editing(path):
    with closing(sqlite3.connect(path, timeout=60)) as log, log:
        yield log


def plant_a_slow_best(path):
    """Gives the task. The schedule is several times slower than the default, so that no noise can hide it."""
    slow = "vector_bits=128,tile_pixels=1,tile_vectors=1,unroll=1"
    with editing(path) as log:
        task, key = log.execute("SELECT id, key FROM tasks WHERE op = 'conv2d' ORDER BY macs DESC").fetchone()
        log.execute("UPDATE best SET schedule = ?, best_us = default_us / 2 WHERE task_id = ?", [slow, task])
    return key


def repeat_trials(path, total):
    """All then belong to the same models, which is the worst case for their views."""
    with editing(path) as log:
        ((real,),) = log.execute("SELECT count(*) FROM trials")
        log.execute(
            """WITH RECURSIVE copies(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copies WHERE n < ?)
            INSERT INTO trials SELECT NULL, random(), task_id, machine_id, target, threads, schedule, purpose, outcome,
              message, samples_us, median_us, relative, predicted, generator, llvm, created + n
            FROM copies CROSS JOIN (SELECT * FROM trials WHERE id <= ?)""",
            [total // real, real],
        )


def check_gains_were_measured(path, tasks):
    """Each task has its default at the default's time, or a schedule whose gain is that of a retiming in the log."""
    with closing(sqlite3.connect(path, timeout=60)) as log:
        trials = log.execute(
            "SELECT key, schedule, purpose, relative FROM trials JOIN tasks ON tasks.id = task_id WHERE outcome = 'ok'"
        ).fetchall()
    for task in tasks:
        own = [(purpose, relative) for *which, purpose, relative in trials if which == [task["key"], task["schedule"]]]
        gain = task["best_us"] / task["default_us"]
        if any(purpose == "default" for purpose, _ in own):
            assert gain == 1, task
        else:
            assert any(purpose == "retime" and math.isclose(relative, gain) for purpose, relative in own), task
