"""What earlier releases stored still opens whole."""

import platform
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

FIXTURES = Path(__file__).parents[1] / "fixtures"


def rows(path, table):
    with closing(sqlite3.connect(path)) as log:
        return log.execute(f"SELECT * FROM {table}").fetchall()


@pytest.fixture
def old(hone):
    with closing(sqlite3.connect(hone.folder / "old.db")) as log:
        log.executescript((FIXTURES / "log_v1.sql").read_text())
    return hone.folder / "old.db"


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the log's records are for x86-64")
def test_a_log_of_version_1_serves_a_build_unchanged(hone, old):
    before = old.read_bytes()
    built = hone.json("build", hone.example, "--db", old, "--cpu", "generic", "--strict", "--output-dir", "out")
    assert {(task["source"], task["stale"]) for task in built["tasks"]} == {("stand-in", True)}
    assert hone.json("log", "merge", old) == {"trials": len(rows(old, "trials")), "best": len(rows(old, "best"))}
    assert old.read_bytes() == before


def test_a_server_upgrades_a_log_of_version_1_and_keeps_every_row(hone, farm, old):
    tables = ["tasks", "machines", "peaks", "trials", "best", "models", "layers"]
    before = [rows(old, table) for table in tables]
    new = old.rename(hone.folder / "farm.db")
    assert farm.serve().submit(hone.example) == 1
    assert all(before) and [rows(new, table) for table in tables] == before
