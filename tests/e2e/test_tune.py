import contextlib
import os
import pty
import signal
import sqlite3
import time

import numpy as np
import pytest
from logs import check_gains_were_measured, editing, plant_a_slow_best
from models import Onnx, values


def query(hone, sql):
    with contextlib.closing(sqlite3.connect(hone.folder / "hone.db", timeout=60)) as log:
        return log.execute(sql).fetchall()


def search_trials(hone):
    return query(hone, "SELECT task_id, schedule FROM trials WHERE purpose = 'search'")


def wait_for_trials(hone, process, count):
    while process.poll() is None:
        with contextlib.suppress(sqlite3.OperationalError):
            if (hone.folder / "hone.db-wal").exists() and len(search_trials(hone)) >= count:
                return
        time.sleep(0.05)
    pytest.fail(process.stderr.read())


def test_reports_and_logs_every_task(hone):
    tasks = hone.json("inspect", hone.example)["tasks"]
    assert {task["op"] for task in tasks} == {"conv2d", "depthwise", "dense"}
    assert sum(task["count"] for task in tasks) == 17 > len(tasks)
    assert not (hone.folder / "hone.db").exists()

    report = hone.json("tune", hone.example, "--trials", 50, "--no-model-timing")
    assert report["trials"] == 50 == len(set(search_trials(hone)))
    assert report["failures"] == {}
    assert [task["key"] for task in report["tasks"]] == [task["key"] for task in tasks]
    check_gains_were_measured(hone.folder / "hone.db", report["tasks"])
    assert query(hone, "SELECT count(*) FROM layers") == [(17,)]
    assert query(hone, "SELECT count(*) FROM trials WHERE json_array_length(samples_us) < 3") == [(0,)]


def test_several_models_and_cpus_share_one_job(hone):
    report = hone.json(
        "tune", hone.example, hone.example, "--cpu", "native,generic", "--trials", 4, "--search", "Random"
    )
    assert report["trials"] == 4
    assert sum(task["count"] for task in report["tasks"]) == 4 * 17
    assert {task["source"] for task in report["tasks"]} == {"tuned", "stand-in"}


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_job_loses_nothing_and_repeats_nothing(hone, how):
    process = hone.start("tune", hone.example, "--trials", 100000)
    wait_for_trials(hone, process, 10)
    seen = search_trials(hone)
    process.send_signal(how)
    _, messages = process.communicate(timeout=60)
    assert ("interrupted" in messages) == (how == signal.SIGINT)
    kept = search_trials(hone)
    assert set(seen) <= set(kept)
    assert hone.json("build", hone.example, "--output-dir", "lib", "--strict")["tasks"]

    hone("tune", hone.example, "--trials", 20)
    assert len(set(search_trials(hone))) == len(kept) + 20
    assert query(hone, "PRAGMA integrity_check") == [("ok",)]


def test_two_processes_share_a_new_log(hone):
    processes = [hone.start("tune", hone.example, "--trials", 20, "--seed", seed) for seed in (1, 2)]
    for process in processes:
        _, messages = process.communicate(timeout=300)
        assert process.returncode == 0, messages
    assert len(search_trials(hone)) == 40


def test_progress_is_a_bar_only_on_a_terminal(hone):
    assert "\r" not in hone("tune", hone.example, "--trials", 2).stderr
    ours, theirs = pty.openpty()
    hone("tune", hone.example, "--trials", 8, stderr=theirs, env={**os.environ, "TERM": "xterm"})
    assert b"\r\x1b[K[" in os.read(ours, 1 << 16)


def test_unknown_operators_stop_the_build_but_not_tuning(hone):
    model = Onnx()
    q = (np.float32(0.1), np.uint8(3))
    x = model.op("QuantizeLinear", model.op("Acos", model.input(values(np.float32, 2, 8))), *q)
    x = model.op("QLinearMatMul", x, *q, values(np.uint8, 8, 4), *q, *q)
    model.op("Relu", model.op("com.example.Mystery", x))
    name = hone.save(model.bytes())
    assert [node["name"] for node in hone.json("inspect", name)["unsupported_nodes"]] == ["Acos_0", "Mystery_3"]
    assert hone.json("tune", name, "--trials", 1)["tasks"][0]["best_us"] > 0
    message = hone.refusal("build", name, "--output-dir", "lib")
    assert "'Acos_0' (Acos)" in message and "'Mystery_3' (com.example.Mystery)" in message
    assert not (hone.folder / "lib").exists()


def test_a_float_model_is_called_that(hone):
    model = Onnx()
    model.op("Relu", model.op("MatMul", model.input(values(np.float32, 2, 8)), values(np.float32, 8, 4)))
    name = hone.save(model.bytes())
    assert [node["name"] for node in hone.json("inspect", name)["float_nodes"]] == ["MatMul_0", "Relu_1"]
    assert "quantize" in hone("tune", name, "--trials", 1).stderr
    assert [task["key"] for task in hone.json("log", "list")["tasks"]] == ["dense/2x8/o4/f32-f32"]


@pytest.mark.parametrize(
    "flags", [["--budget", "soon"], ["--budget", "-1"], ["--threads", "0"], ["--shape", "1x"], ["--fast"]]
)
def test_wrong_usage_is_status_2(hone, flags):
    assert flags[0] in hone("tune", hone.example, *flags, status=2).stderr


def test_a_job_ends_by_timing_the_built_model_and_only_once(hone):
    assert hone.json("tune", hone.example, "--trials", 4, "--no-model-timing")["models"] == []
    (model,) = hone.json("tune", hone.example, "--trials", 0)["models"]
    assert model["name"] == hone.example.name and model["cpu"] == model["measured_on"]
    assert query(hone, "SELECT default_us, tuned_us FROM model_times") == [(model["default_us"], model["tuned_us"])]
    assert hone.json("tune", hone.example, "--trials", 0)["models"] == [{**model, "demoted": []}]

    hone("log", "merge", "hone.db", "--db", "merged.db")
    assert hone.json("tune", hone.example, "--trials", 0, "--db", "merged.db")["models"] == [{**model, "demoted": []}]

    for tuned_us, spread, printed in ((80, 0.04, "1.25x ±0.05"), (97, 0.04, "no difference beyond the spread of 4.0%")):
        with editing(hone.folder / "hone.db") as log:
            log.execute("UPDATE model_times SET default_us = 100, tuned_us = ?", [tuned_us])
            log.execute("UPDATE model_spreads SET spread = ?", [spread])
        assert f" tuned ({printed})" in hone("tune", hone.example, "--trials", 0).stdout


def test_a_schedule_that_loses_in_the_model_is_not_built(hone):
    hone("tune", hone.example, "--trials", 0)
    key = plant_a_slow_best(hone.folder / "hone.db")
    report = hone.json("tune", hone.example, "--trials", 0)
    assert report["models"][0]["demoted"] == [key]
    for tasks in (report["tasks"], hone.json("log", "list")["tasks"]):
        (task,) = [task for task in tasks if task["key"] == key]
        assert task["best_us"] == task["default_us"] and "tile_pixels=1,tile_vectors=1," not in task["schedule"]
    assert query(hone, "SELECT relative > 1 FROM trials WHERE purpose = 'demotion'") == [(1,)]


def test_a_short_job_still_times_the_model_and_each_of_its_layers(hone):
    (model,) = hone.json("tune", hone.example, "--budget", "1s")["models"]
    assert model["tuned_us"] > 0
    profile = hone.json("bench", hone.example, "--profile")["layers"]
    logged = query(hone, "SELECT name, kernel, algorithm, share FROM model_layers ORDER BY position")
    calls = [(layer["name"], layer["kernel"], layer["algorithm"]) for layer in profile]
    assert [row[:3] for row in logged] == list(dict.fromkeys(calls))
    assert sum(row[3] for row in logged) == pytest.approx(1)


def test_a_brief_time_does_not_keep_a_loser_from_being_found(hone):
    hone("tune", hone.example, "--trials", 0, "--no-model-timing")
    key = plant_a_slow_best(hone.folder / "hone.db")
    assert hone.json("tune", hone.example, "--trials", 0, "--budget", "1s")["models"][0]["demoted"] == []
    assert hone.json("tune", hone.example, "--trials", 0)["models"][0]["demoted"] == [key]
