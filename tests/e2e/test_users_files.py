"""Paths, links, permissions, locales and flag values as users have them."""

import json
import os
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from conftest import files, needs
from farm import Rpc
from logs import editing
from models import Onnx, values

ODD = "モデル é 'a' \"b\" 100% #1?"
# Root, too, then has to obey permissions.
UNPRIVILEGED = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []


@pytest.mark.parametrize("name", [ODD, os.fsdecode(b"latin-1 \xe9")])
def test_every_command_takes_odd_paths(hone, name):
    (folder := hone.folder / name).mkdir()
    model = shutil.copy(hone.example, folder / f"{name}.onnx")
    log, lock = folder / f"{name}.db", folder / f"{name}.lock"
    np.save(image := folder / f"{name}.npy", values(np.float32, 1, 3, 96, 96))
    assert hone.json("tune", model, "--trials", 0, "--no-model-timing", "--db", log)["tasks"]
    assert hone.json("log", "merge", log, "--db", folder / "copy")["best"] > 0
    hone.json("log", "export", "--db", log, "--output", lock)
    hone.json("report", "--db", log, "--output", folder / f"{name}.html")
    hone.json("build", model, "--lock", lock, "--strict", "--output-dir", folder / name)
    hone.json("run", model, "--db", log, "--input", image, "--output-dir", folder / name)
    assert set(files(folder / name)) == {"libmodel.a", "libmodel.so", "model.h", "output_0.npy"}


def test_links_are_read_and_written_through(hone):
    (real := hone.folder / "real").mkdir()
    (hone.folder / "model").symlink_to(hone.example)
    for name in "hone.db", "m.lock":
        (hone.folder / name).symlink_to(f"real/{name}")
    (hone.folder / "out").symlink_to("real")
    hone("tune", "model", "--trials", 0, "--no-model-timing")
    hone("log", "export", "--output", "m.lock")
    (real / "m.lock").chmod(0o600)
    hone("log", "export", "--output", "m.lock")
    hone("build", "model", "--lock", "m.lock", "--strict", "--output-dir", "out")
    assert set(files(real)) == {"hone.db", "m.lock", "libmodel.a", "libmodel.so", "model.h"}
    assert (real / "m.lock").stat().st_mode & 0o777 == 0o600


def save_with_external_data(path):
    model = Onnx()
    model.op("MatMulInteger", model.input(values(np.uint8, 1, 4)), values(np.int8, 4, 2))
    path.parent.mkdir()
    onnx.save(onnx.load_from_string(model.bytes()), path, save_as_external_data=True, location="w", size_threshold=0)


def test_external_data_stay_in_the_models_folder(hone, farm):
    save_with_external_data(path := hone.folder / "a b/m")
    assert len(hone.json("inspect", path)["tasks"]) == 1
    (hone.folder / "a b/w").rename(hone.folder / "w")
    assert "'w', is missing" in hone.refusal("inspect", path)
    (hone.folder / "a b/w").symlink_to("../w")
    for command in ["inspect", path], farm.serve().connect("tune", path, "--detach"):
        assert "leads out of the model's folder" in hone.refusal(*command)
    model = onnx.load(path, load_external_data=False)
    for location in "../w", str(hone.folder / "w"):
        model.graph.initializer[0].external_data[0].value = location
        assert "in the model's folder" in hone.refusal("inspect", hone.save(model, "a b/m"))


def test_external_data_of_a_linked_model(hone, farm):
    save_with_external_data(hone.folder / "blobs/m")
    (snapshot := hone.folder / "snapshot").mkdir()
    (snapshot / "model.onnx").symlink_to("../blobs/m")
    assert hone.json("inspect", snapshot / "model.onnx")["tasks"]
    (hone.folder / "blobs/w").rename(hone.folder / "blobs/5f3a")
    (snapshot / "w").symlink_to("../blobs/5f3a")
    assert hone.json("inspect", snapshot / "model.onnx")["tasks"]
    assert farm.serve().submit(snapshot / "model.onnx") == 1


def test_a_model_from_a_pipe(hone):
    done = hone.shell("bash", "-c", '"$0" inspect <(cat "$1")', hone.binary, hone.example)
    assert done.stdout == hone("inspect", hone.example).stdout


def test_a_read_only_log_serves_a_build(hone):
    hone("tune", hone.example, "--trials", 0, "--no-model-timing", "--db", "logs/hone.db")
    before = files(logs := hone.folder / "logs")
    (logs / "hone.db").chmod(0o444)
    logs.chmod(0o555)
    flags = [hone.example, "--db", logs / "hone.db"]
    hone("build", *flags, "--strict", "--output-dir", "out", under=UNPRIVILEGED)
    assert "hone.db" in hone.refusal("tune", *flags, "--trials", 1, under=UNPRIVILEGED)
    assert files(logs) == before
    logs.chmod(0o755)


@pytest.mark.parametrize("files_beside_it", [("-wal",), ("-wal", "-shm")])
def test_a_read_only_copy_of_a_log_in_use_has_all_its_results(hone, files_beside_it):
    hone("tune", hone.example, "--trials", 0, "--no-model-timing")
    (logs := hone.folder / "logs").mkdir()
    with editing(hone.folder / "hone.db") as log:
        log.execute("UPDATE best SET best_us = 0.125")
        log.commit()
        for suffix in ("", *files_beside_it):
            os.chmod(shutil.copy(hone.folder / f"hone.db{suffix}", logs), 0o444)
    logs.chmod(0o555)
    before = files(logs)
    hone("log", "merge", "logs/hone.db", "--db", "merged.db", under=UNPRIVILEGED)
    for path in ("logs/hone.db", "merged.db"):
        lines = hone("log", "export", "--db", path, under=UNPRIVILEGED).stdout.splitlines()[1:]
        assert lines and all("best_us=0.125" in line for line in lines)
    assert files(logs) == before
    logs.chmod(0o755)


def make_another_users_log(hone):
    """Makes hone.db, which UNPRIVILEGED cannot write to, and its copy merged.db. Gives the number of trials."""
    if not UNPRIVILEGED:
        pytest.skip("only root can write to a log that another of its processes cannot")
    hone("tune", hone.example, "--trials", 30, "--no-model-timing")
    (hone.folder / "hone.db").chmod(0o444)
    return hone.json("log", "merge", "hone.db", "--db", "merged.db")["trials"]


def test_a_log_may_grow_under_a_reader_without_write_access(hone):
    trials = make_another_users_log(hone)
    with editing(hone.folder / "merged.db") as merged:
        merged.execute("DELETE FROM trials")  # Its lock halts the merge between opening its source and copying it.
        merge = hone.start("log", "merge", "hone.db", "--db", "merged.db", "--json", under=UNPRIVILEGED)
        time.sleep(3)
        with editing(hone.folder / "hone.db") as log:
            log.execute("UPDATE trials SET message = hex(randomblob(4000))")
    out, err = merge.communicate(timeout=60)
    assert merge.returncode == 0, err
    assert json.loads(out)["trials"] == trials


def test_a_reader_without_write_access_is_not_misled_by_a_later_writer(hone):
    trials = make_another_users_log(hone)
    stop = threading.Event()

    def rewrite():
        while not stop.is_set():
            with editing(hone.folder / "hone.db") as log:
                log.execute("UPDATE trials SET message = hex(randomblob(abs(random()) % 4000))")
                log.commit()
                log.execute("VACUUM")
            stop.wait(0.02)

    with ThreadPoolExecutor(1) as pool:
        writer = pool.submit(rewrite)
        try:
            for number in range(20):
                done = hone("log", "merge", "hone.db", "--db", f"{number}.db", "--json", under=UNPRIVILEGED)
                assert json.loads(done.stdout)["trials"] == trials
        finally:
            stop.set()
        writer.result()


@pytest.mark.parametrize("obstacle", ["a limit on file size", "a folder"])
def test_a_failed_build_leaves_the_last_one_whole(hone, obstacle):
    hone("build", hone.example, "--output-dir", "out", "--cpu", "generic")
    before = files(out := hone.folder / "out")
    options = {}
    if obstacle == "a folder":
        (out / "model.h").unlink()
        (out / "model.h").mkdir()
    else:
        options = hone.capped("fsize", 4096)
    assert "error" in hone.refusal("build", hone.example, "--output-dir", "out", "--threads", 2, **options)
    assert sorted(os.listdir(out)) == sorted(before)
    assert all(path.is_dir() or path.read_bytes() == before[path.name] for path in out.iterdir())


@needs("localedef")
def test_the_locale_changes_nothing(hone):
    (locales := hone.folder / "locales").mkdir()
    for name in "de_DE", "tr_TR":
        hone.shell("localedef", "-i", name, "-f", "UTF-8", locales / f"{name}.UTF-8")
    german = {**os.environ, "LOCPATH": str(locales), "LC_ALL": "de_DE.UTF-8"}
    assert hone.shell("printf", "%.1f", "1", env=german).stdout == "1,0"
    hone("tune", hone.example, "--trials", 20, "--budget", "1.5m", "--cpu", "GENERIC", env=german)
    seen = set()
    for name in "C", "de_DE.UTF-8", "tr_TR.UTF-8", "not-installed":
        environment = {**german, "LC_ALL": name}
        lock = hone("log", "export", "--cpu", "GENERIC", env=environment).stdout
        hone(
            "build",
            hone.example,
            "--cpu",
            "GENERIC",
            "--strict",
            "--name",
            "mini",
            "--output-dir",
            "out",
            env=environment,
        )
        seen.add((lock, *sorted(files(hone.folder / "out").items())))
    assert len(seen) == 1


@pytest.mark.parametrize(
    "shape", ["image=2x3x96x96", "image=2,3,96,96", "2,3,96,96", "2X3X96X96", "image=[2, 3, 96, 96]", "(2, 3, 96, 96,)"]
)
def test_shapes(hone, shape):
    assert hone.json("inspect", hone.example, "--shape", shape)["inputs"][0]["shape"] == [2, 3, 96, 96]


def test_a_shape_needs_its_name_where_there_are_several_inputs(hone):
    model = Onnx()
    model.op("Add", model.input(values(np.float32, 3)), model.input(values(np.float32, 3)))
    assert "'x0', 'x1'" in hone.refusal("inspect", hone.save(model.bytes()), "--shape", "3")


def test_budgets(hone, farm):
    farm.serve()
    for budget in "90", "90s", "1.5m", "1m30s", "1.5 MIN":
        farm.submit(hone.example, "--budget", budget)
    assert [job["options"]["budget_seconds"] for job in Rpc(farm.address)("List", {})["jobs"]] == [90] * 5


def test_cpu_names(hone):
    assert hone.json("build", hone.example, "--cpu", "IceLake-Server", "--output-dir", ".")["cpus"] == [
        "icelake-server"
    ]
    assert "Did you mean 'cascadelake'?" in hone.refusal("inspect", hone.example, "--cpu", "cascade-lake")


def test_names_from_a_model_stay_text_for_a_c_program(hone):
    name = '*/ ??/ \\" $name %s\n#error é\0</b>'
    model = Onnx()
    model.inputs[name] = values(np.float32, 1)
    model.op("Relu", name)
    hone("build", hone.save(model.bytes()), "--output-dir", ".")
    source = (
        '#include <stdio.h>\n#include "model.h"\nint main(void) { return fputs(model_input(0)->name, stdout) < 0; }'
    )
    hone.shell(
        "cc", "-std=c99", "-Wall", "-Werror", "-x", "c", "-", "-x", "none", "libmodel.a", "-o", "show", input=source
    )
    assert hone.shell("./show").stdout == name.replace("\n", "\\x0a").replace("\0", "\\x00")


def test_standard_output_as_a_file_is_added_to(hone):
    hone("tune", hone.example, "--trials", 0, "--no-model-timing")
    hone.shell("bash", "-c", 'echo "# mine" >all; "$0" log export --output /dev/stdout >>all', hone.binary)
    assert (hone.folder / "all").read_text().startswith("# mine\n# Tuned schedules")


def test_linked_folders_of_samples_are_read_once(hone):
    model = Onnx()
    model.op("MatMul", model.input(values(np.float32, 1, 8)), values(np.float32, 8, 4))
    for name in "data", "more":
        (hone.folder / name).mkdir()
        np.save(hone.folder / name / "x.npy", values(np.float32, 3, 8))
    (hone.folder / "data/linked").symlink_to("../more")
    (hone.folder / "more/back").symlink_to("../data")
    assert hone.json("quantize", hone.save(model.bytes()), "--data", "data", "--output", "q.onnx")["samples"] == 6
