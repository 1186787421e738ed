"""Jobs, workers and faults."""

import base64
import os
import platform
import resource
import signal
import socket
import threading
import urllib.request
from contextlib import suppress
from pathlib import Path

import onnx
import pytest
from farm import Rpc, wait_for
from logs import check_gains_were_measured, plant_a_slow_best

BASELINE = "generic" if platform.machine() == "x86_64" else "generic-aarch64"
TRIALS = 120


@pytest.fixture
def cpus(hone):
    native = hone.json("log", "lookup", hone.example)["tasks"][0]["cpu"]
    if native == BASELINE:
        pytest.skip("this CPU runs only one target")
    return [native, BASELINE]


def check_log(farm, workers, trials):
    """Each candidate is there once, and so is each result that a worker was told is stored."""
    assert farm.query("PRAGMA integrity_check") == [("ok",)]
    searched = farm.query("SELECT task_id, target, threads, schedule FROM trials WHERE purpose = 'search'")
    assert len(searched) == len(set(searched)) == trials
    acknowledged = farm.acknowledged(*workers)
    assert len(acknowledged) == len(set(acknowledged)) > trials / 2
    # The only other results are the times of whole models, whose acknowledgement may still be on its way.
    uids = {uid for (uid,) in farm.query("SELECT uid FROM trials")}
    timings = farm.query("SELECT created FROM model_times UNION ALL SELECT created FROM model_history")
    wait_for(lambda: len(set(farm.acknowledged(*workers)) - uids) >= len(timings), seconds=10)
    assert len(set(farm.acknowledged(*workers)) - uids) == len(timings)


def kill_worker(farm, victim):
    victim.kill()
    farm.worker("spare", "--cpu", BASELINE)


def freeze_worker(farm, victim):
    victim.send_signal(signal.SIGSTOP)
    farm.worker("spare", "--cpu", BASELINE)
    wait_for(lambda: "worker second has been silent" in farm.messages("server"))
    victim.send_signal(signal.SIGCONT)


def kill_server(farm, victim):
    farm.server.kill()
    farm.server.wait()
    farm.serve()


def drain_server(farm, victim):
    farm.server.terminate()
    assert farm.server.wait(60) == 0
    farm.serve()


def drain_worker(farm, victim):
    victim.terminate()
    assert victim.wait(60) == 0
    assert "worker second left" in farm.messages("server")
    farm.worker("spare", "--cpu", BASELINE)


@pytest.mark.parametrize("fault", [None, kill_worker, freeze_worker, kill_server, drain_server, drain_worker])
def test_two_kinds_of_worker_tune_a_model_for_a_strict_build(hone, farm, cpus, fault):
    farm.serve()
    farm.worker("first")
    victim = farm.worker("second", "--cpu", BASELINE)
    wait_for(lambda: len(farm.workers()) == 2)
    # After a restart a worker may back off for over two of these short leases, and only a named CPU is waited for.
    named = ["--cpu", ",".join(cpus)] if fault in (kill_server, drain_server) else []
    client = farm.start("client", *farm.connect("tune", hone.example, "--trials", TRIALS, *named))
    if fault:
        wait_for(lambda: len(farm.acknowledged("second")) > 15)
        fault(farm, victim)
        assert client.poll() is None or fault is freeze_worker
    assert client.wait(300) == 0, farm.messages("client")
    assert f"{TRIALS} trials" in client.stdout.read()

    check_log(farm, [path.stem for path in hone.folder.glob("*.txt")], TRIALS)
    built = farm.json("build", hone.example, "--cpu", ",".join(cpus), "--strict", "--output-dir", "out")
    assert {(task["cpu"], task["source"]) for task in built["tasks"]} == {(cpus[0], "tuned"), (cpus[1], "stand-in")}
    assert hone(*farm.connect("log", "export")).stdout == hone("log", "export", "--db", "farm.db").stdout
    assert not (hone.folder / "hone.db").exists()


class Cable:
    """Carries connections to an address, and can drop all that passes without closing anything."""

    def __init__(self, address):
        host, port = address.split(":")
        self.far = (host, int(port))
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self.listener.getsockname()[1]}"
        self.cut = False
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self):
        with suppress(OSError):
            while True:
                ends = self.listener.accept()[0], socket.create_connection(self.far)
                for pair in (ends, ends[::-1]):
                    threading.Thread(target=self.carry, args=pair, daemon=True).start()

    def carry(self, source, sink):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                if not self.cut:
                    sink.sendall(data)


def test_a_cut_off_workers_batch_goes_to_another(hone, farm):
    cable = Cable(farm.serve().address)
    farm.start("far", "worker", "--no-pin", "--verbose", "--server", cable.address)
    job = farm.submit(hone.example, "--trials", TRIALS)
    wait_for(lambda: len(farm.acknowledged("far")) > 15)
    cable.cut = True
    farm.worker("near")
    assert farm.json("jobs", "watch", job)["trials"] == TRIALS
    check_log(farm, ["far", "near"], TRIALS)
    cable.listener.close()


def test_a_full_disk_pauses_the_job_and_loses_nothing(hone, farm):
    farm.serve().worker("worker")
    job = farm.submit(hone.example, "--trials", TRIALS)
    wait_for(lambda: len(farm.acknowledged("worker")) > 15)
    before = resource.prlimit(farm.server.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(farm.server.pid, resource.RLIMIT_FSIZE, (4096, before[1]))
    wait_for(lambda: "waiting for the server's disk" in farm.job(job)["message"])
    assert "cannot store the upload" in hone.refusal(*farm.connect("tune", hone.example))
    assert "hone_log_writable 0" in fetch(farm.http + "/metrics")
    resource.prlimit(farm.server.pid, resource.RLIMIT_FSIZE, before)
    assert farm.json("jobs", "watch", job)["trials"] == TRIALS
    check_log(farm, ["worker"], TRIALS)


def fetch(url):
    return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url).read().decode()


def test_a_waiting_job_says_what_for_outlives_its_client_and_can_be_cancelled(hone, farm):
    farm.serve()
    client = farm.start("client", *farm.connect("tune", hone.example, "--cpu", "neoverse-v2", "--threads", "1,4"))
    wait_for(lambda: "hone worker --cpu neoverse-v2 --threads 4" in farm.messages("client"))
    client.send_signal(signal.SIGINT)
    assert client.wait(60) == 1
    assert f"hone jobs watch 1 --server {farm.address}" in farm.messages("client")
    assert (farm.job(1)["state"], farm.job(1)["progress"]) == ("waiting", 0)
    assert 'hone_jobs{state="waiting"} 1' in fetch(farm.http + "/metrics")
    assert farm.json("jobs", "cancel", 1)["state"] == "cancelled"
    assert "was cancelled" in hone.refusal(*farm.connect("jobs", "watch", 1))
    assert "there is no job 7" in hone.refusal(*farm.connect("jobs", "cancel", 7))
    farm.server.kill()
    farm.server.wait()
    assert farm.serve().job(1)["state"] == "cancelled"


def test_jobs_that_share_tasks_tune_them_once(hone, farm):
    farm.serve()
    jobs = [farm.submit(hone.example, "--trials", 40, "--seed", 1) for _ in range(2)]
    farm.worker("worker")
    reports = [farm.json("jobs", "watch", job) for job in jobs]
    check_log(farm, ["worker"], 80)
    assert farm.query("SELECT count(*) FROM trials WHERE purpose = 'default'") == [(len(reports[0]["tasks"]),)]
    for report in reports:
        check_gains_were_measured(hone.folder / "farm.db", report["tasks"])


def test_a_budget_ends_the_job_and_then_the_idle_worker(hone, farm):
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("timing two threads needs two CPUs")
    job = farm.serve().submit(hone.example, "--budget", "2s", "--threads", "1,2")
    worker = farm.worker("worker", "--threads", 2, "--exit-when-idle", "2s", "--alive-file", "alive")
    report = farm.json("jobs", "watch", job)
    assert report["ended_by"] == "budget"
    assert {task["threads"] for task in report["tasks"] if task["best_us"]} == {1, 2}
    assert worker.wait(60) == 0
    assert (hone.folder / "alive").exists()


def test_workers_take_cores_of_their_own(hone, farm):
    siblings = "/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list"
    cores = {Path(siblings.format(cpu)).read_text(): cpu for cpu in os.sched_getaffinity(0)}
    two = set(list(cores.values())[:2])
    confined = {"under": ["taskset", "--cpu-list", ",".join(map(str, two))]}
    farm.serve()
    workers = [farm.start("worker", *farm.connect("worker"), **confined) for _ in two]
    wait_for(lambda: len(farm.workers()) == len(two))
    assert sorted(cpu for worker in workers for cpu in os.sched_getaffinity(worker.pid)) == sorted(two)
    assert all(worker["probe_us"] > 0 and worker["features"] for worker in farm.workers().values())
    assert "--no-pin" in hone(*farm.connect("worker"), status=1, **confined).stderr


def test_a_worker_that_fails_every_trial_is_set_aside(hone, farm):
    farm.serve().worker("sound")
    description = wait_for(lambda: Rpc(farm.address)("List", {}).get("workers"))[0]["worker"]
    farm.processes[-1].terminate()
    wait_for(lambda: not farm.workers())
    job = farm.submit(hone.example, "--trials", 8)
    rpc, response = Rpc(farm.address), {}
    while not response.get("set_aside"):
        results = [{"id": given["id"], "error": "no memory"} for given in response.get("assignments", [])]
        response = rpc("Work", {"worker": {**description, "name": "broken"}, "results": results, "wants_work": True})

    def waits():
        rpc("Work", {"worker": description})
        return farm.job(job)["message"]

    assert "broken is set aside, because its last" in wait_for(waits)
    assert "no memory" in farm.messages("server")
    farm.worker("sound")
    assert farm.json("jobs", "watch", job)["failures"] == {}


def test_a_second_server_gets_neither_the_port_nor_the_log(hone, farm):
    farm.serve()
    assert "the port is taken" in hone.refusal("serve", "--listen", farm.address)
    assert "another `hone serve`" in hone.refusal("serve", "--listen", "127.0.0.1:0", "--db", "farm.db")
    farm.server.kill()
    farm.server.wait()
    assert "Check that `hone serve` runs there" in hone.refusal(*farm.connect("jobs"))


def test_a_worker_times_the_built_model(farm, hone):
    farm.serve().worker("only")
    farm.json("tune", hone.example, "--trials", 0, "--no-model-timing")
    key = plant_a_slow_best(hone.folder / "farm.db")
    (model,) = farm.json("tune", hone.example, "--trials", 0)["models"]
    assert model["demoted"] == [key]
    assert farm.query("SELECT tuned_us FROM model_times") == [(model["tuned_us"],)]
    assert farm.query("SELECT count(*) FROM best WHERE best_us < default_us") == [(0,)]
    assert farm.json("tune", hone.example, "--trials", 0)["models"] == [{**model, "demoted": []}]


def test_no_weight_and_no_name_reaches_a_worker(hone, farm):
    farm.serve().worker("sound")
    farm.json("tune", hone.example, "--trials", 0, "--no-model-timing")
    description = Rpc(farm.address)("List", {})["workers"][0]["worker"]
    farm.processes[-1].terminate()
    wait_for(lambda: not farm.workers())
    job = farm.submit(hone.example, "--trials", 0)
    rpc, call = Rpc(farm.address), {"worker": {**description, "name": "curious"}, "wants_work": True}
    (assignment,) = wait_for(lambda: rpc("Work", call).get("assignments"))

    graph, structure = onnx.load(hone.example).graph, assignment["request"]["model"]["structure"]
    exact = [base64.b64decode(constant["exact"]) for constant in structure["constants"] if "exact" in constant]
    assert len(structure["constants"]) > len(exact) and all(len(values) <= 8 for values in exact)
    weights = sum(onnx.numpy_helper.to_array(tensor).size for tensor in graph.initializer)
    settings = str(structure["graphs"][0]["operators"]).count(",")  # About one for each number.
    assert settings < weights / 20
    assert not any(node.name in str(assignment) for node in graph.node if len(node.name) > 6)

    absurd = {"default_us": 1, "tuned_us": 1, "losers": [{"choice": 999, "relative": 2}]}
    rpc("Work", {**call, "results": [{"id": assignment["id"], "result": {"model": absurd}}]})
    assert "does not answer the request" in hone(*farm.connect("jobs", "watch", job)).stderr
    assert farm.query("SELECT count(*) FROM model_times") == [(0,)]
