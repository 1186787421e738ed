"""What was stored with a release still opens whole, and what was written against one still works."""

import json
import platform
import re
import shutil
import sqlite3
import urllib.request
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import surface
from conftest import ROOT
from farm import wait_for
from logs import editing

FIXTURES = Path(__file__).parents[1] / "fixtures"
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="the log's records are for x86-64")
TABLES = {1: ["tasks", "machines", "peaks", "trials", "best", "models", "layers"]}
TABLES[2] = [*TABLES[1], "model_times"]
TABLES[3] = [*TABLES[2], "best_values"]
TABLES[4] = [*TABLES[3], "model_history", "model_layers"]
TABLES[5] = [*TABLES[4], "best_between"]
TABLES[6] = [*TABLES[5], "best_spreads", "model_spreads", "questions", "prices", "load_times"]


def rows(path, table):
    with closing(sqlite3.connect(path)) as log:
        return log.execute(f"SELECT * FROM {table}").fetchall()


def as_stored(text):
    """These files do not name the algorithms that were the only ones at first."""
    return re.sub(r",algorithm=[123]\b", "", text)


def old_log(hone, version):
    with closing(sqlite3.connect(hone.folder / "farm.db")) as log:
        log.executescript((FIXTURES / f"log_v{version}.sql").read_text())
    return hone.folder / "farm.db"


@on_x86
@pytest.mark.parametrize("version", TABLES)
def test_an_old_log_serves_a_build_unchanged(hone, version):
    before = (old := old_log(hone, version)).read_bytes()
    built = hone.json("build", hone.example, "--db", old, "--cpu", "generic", "--strict", "--output-dir", "out")
    assert {task["source"] for task in built["tasks"]} == {"stand-in"}
    assert version > 1 or all(task["stale"] for task in built["tasks"])
    assert hone.json("log", "merge", old) == {"trials": len(rows(old, "trials")), "best": len(rows(old, "best"))}
    hone("report", "--db", old, "--output", "report.html")
    assert old.read_bytes() == before


@on_x86
@pytest.mark.parametrize("version", TABLES)
def test_a_build_uses_each_record_of_an_old_log(hone, version):
    """Of two stand-ins for one task a build takes one, so those of each measuring CPU are tried alone."""
    old = old_log(hone, version)
    with closing(sqlite3.connect(old)) as log:
        groups = log.execute("SELECT DISTINCT target, threads, measured_on FROM best").fetchall()
    used = 0
    for cpu, threads, measured_on in groups:
        with editing(alone := shutil.copy(old, hone.folder / f"{cpu}-{threads}-{measured_on}.db")) as log:
            log.execute(
                "DELETE FROM best WHERE (target, threads, measured_on) != (?, ?, ?)", (cpu, threads, measured_on)
            )
            found = log.execute("SELECT key, schedule FROM best JOIN tasks ON tasks.id = task_id")
            stored = {(key, as_stored(schedule)) for key, schedule in found}
        tasks = hone.json("log", "lookup", hone.example, "--db", alone, "--cpu", cpu, "--threads", threads)["tasks"]
        assert {(task["key"], as_stored(task["schedule"])) for task in tasks if task["source"] != "default"} == stored
        used += len(stored)
    assert used == len(rows(old, "best")) > 0


@on_x86
def test_an_old_log_serves_other_thread_counts_but_not_a_strict_build(hone, package, caplog):
    flags = ["build", hone.example, "--db", old_log(hone, 5), "--cpu", "generic", "--output-dir", "out"]
    own = hone.json(*flags)["tasks"]
    lent = hone(*flags, "--threads", 2, "--json")
    facts = [
        [(task["key"], task["schedule"], task["tuned_threads"]) for task in tasks]
        for tasks in (own, json.loads(lent.stdout)["tasks"])
    ]
    assert facts[0] == facts[1] and "came from the nearest thread count" in lent.stderr
    assert "only their default schedule" in hone.refusal(*flags, "--threads", 2, "--strict")
    package.InferenceSession(hone.example, db="farm.db", cpu="generic", threads=2)
    assert f"{len(own)} schedules for generic" in caplog.text


@pytest.mark.parametrize("version", TABLES)
def test_a_server_upgrades_an_old_log_and_keeps_every_row(hone, farm, version):
    old = old_log(hone, version)
    before = [rows(old, table) for table in TABLES[version]]
    assert farm.serve().job(farm.submit(hone.example))["state"] == "waiting"
    assert all(before) and [rows(old, table) for table in TABLES[version]] == before


@on_x86
def test_a_job_that_an_old_server_left_open_is_finished(hone, farm):
    old_log(hone, 2)
    farm.serve()
    assert [farm.job(number)["state"] for number in (1, 2)] == ["done", "waiting"]
    farm.worker("worker", "--cpu", "generic")
    wait_for(lambda: farm.job(2)["state"] == "done")


@pytest.mark.parametrize("cpu", ["x86-64", "haswell", "cascadelake"])
def test_an_old_lock_file_serves_a_strict_build_with_its_own_schedules(hone, cpu):
    lock = FIXTURES / "0.1.lock"
    built = hone.json("build", hone.example, "--lock", lock, "--cpu", cpu, "--strict", "--output-dir", "out")
    for task in built["tasks"]:
        assert f"{task['key']} cpu={task['cpu']} threads=1 schedule={as_stored(task['schedule'])} " in lock.read_text()
    hone("log", "import", lock)
    assert as_stored(hone("log", "export").stdout).splitlines()[1:] == lock.read_text().splitlines()[1:]


@on_x86
def test_an_old_lock_file_keeps_its_choices_between_layers(hone):
    lock = FIXTURES / "v5.lock"
    flags = ["--lock", lock, "--cpu", "generic"]
    built = hone.json("build", hone.example, *flags, "--strict", "--output-dir", "out")
    assert all(f" schedule={as_stored(task['schedule'])} " in lock.read_text() for task in built["tasks"])
    layers = hone.json("bench", hone.example, *flags, "--profile")["layers"]
    fused = {key for layer in layers for key in layer["kernel"].split(" + ")[1:]}
    chosen = {line.split()[0] for line in lock.read_text().splitlines() if "between=fuse=2" in line}
    assert chosen and chosen <= fused
    hone("log", "import", lock)
    assert as_stored(hone("log", "export").stdout).splitlines()[1:] == lock.read_text().splitlines()[1:]


@on_x86
def test_the_lock_file_of_version_6_builds_and_reads_back(hone):
    lock = FIXTURES / "v6.lock"
    built = hone.json("build", hone.example, "--lock", lock, "--cpu", "haswell", "--strict", "--output-dir", "out")
    assert all(f" schedule={task['schedule']} " in lock.read_text() for task in built["tasks"])
    assert "short-sums" in {task["algorithm"] for task in built["tasks"]}
    hone("log", "import", lock)
    assert hone("log", "export").stdout == lock.read_text()


def test_an_old_logs_times_under_load_still_give_their_rows(hone, farm):
    old = old_log(hone, 6)
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"{farm.serve().http}/api/capacity") as answer:
        (row,) = [row for row in json.load(answer)["rows"] if row["name"] == "old-xeon"]
    assert (row["cpu"], row["cores"], row["price"], row["extrapolated"]) == ("haswell", 8, 0.39, True)
    assert any(row["inferences_per_second"] == pytest.approx(4 * time[10]) for time in rows(old, "load_times"))


PROGRAMS = {"program_0.1.c": [], "program_v5.c": ["--shape", "image=1..4x3x96x96"]}
PROGRAMS["program_v6.c"] = [*PROGRAMS["program_v5.c"], "--weights-file"]


@pytest.mark.parametrize("program", PROGRAMS)
@pytest.mark.parametrize("library", ["libnet.a", "./libnet.so"])
def test_an_old_program_links_and_runs(hone, library, program):
    flags = ["--name", "net", "--lock", FIXTURES / "0.1.lock", "--threads", 2, *PROGRAMS[program]]
    hone("build", hone.example, *flags, "--output-dir", ".")
    strict = ["-std=c11", "-Wall", "-Wextra", "-Werror", "-pedantic", "-I."]
    hone.shell("cc", *strict, FIXTURES / program, library, "-pthread", "-Wl,-rpath,.", "-o", "program")
    image = (np.arange(3 * 96 * 96) % 64 / 32 - 1).astype(np.float32).reshape(1, 3, 96, 96)
    answer = np.float32([float.fromhex(word) for word in hone.shell("./program").stdout.split()])
    np.testing.assert_array_equal(answer, hone.run(hone.example, [image], "--reference")[0][0])


def missing(kind, present):
    released = {line for line in (FIXTURES / "surface.txt").read_text().splitlines() if line.startswith(kind)}
    assert released
    return released - set(present)


@pytest.mark.parametrize("kind", ["proto", "symbol", "flag", "json", "python"])
def test_nothing_released_has_disappeared(hone, kind):
    find = {"proto": surface.protocol, "symbol": surface.symbols, "flag": surface.flags, "json": surface.json_keys}
    find["python"] = surface.python_names
    assert not missing(kind, find[kind](hone))


def test_no_answer_of_a_farm_has_disappeared(farm):
    assert not missing("farm", surface.farm_answers(farm))


def test_a_renumbered_field_would_be_noticed(hone):
    task = (folder := shutil.copytree(ROOT / "proto", hone.folder / "proto")) / "hone/v1/task.proto"
    task.write_text(task.read_text().replace("groups = 7", "groups = 70"))
    assert missing("proto", surface.protocol(hone, folder)) == {
        "proto hone.v1.Task.groups = 7: LABEL_OPTIONAL TYPE_INT64"
    }
