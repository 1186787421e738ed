"""The machine runs short of something: disk, descriptors, memory or patience."""

import json
import os
import resource
import signal
import socket
import ssl
import threading
import time
import urllib.error
import urllib.request
from contextlib import ExitStack
from pathlib import Path

import pytest
from farm import Rpc, make_certificates, wait_for
from logs import editing
from test_tune import query, search_trials, wait_for_trials

QUICK = ("--no-model-timing", "--trials")


def test_tuning_and_building_need_no_temporary_folder(hone):
    """Nothing can be made in /proc, not even by root."""
    options = {"env": {**os.environ, "TMPDIR": "/proc"}}
    report = json.loads(hone("tune", hone.example, "--trials", 20, "--json", **options).stdout)
    assert report["failures"] == {} and report["models"]
    hone("build", hone.example, "--strict", "--output-dir", "out", **options)


def test_few_descriptors_cost_no_candidate(hone):
    hone("tune", hone.example, *QUICK, 60, **hone.capped("nofile", 32))
    assert query(hone, "SELECT DISTINCT outcome FROM trials") == [("ok",)]


def test_a_killed_trial_child_costs_no_candidate(hone):
    process = hone.start("tune", hone.example, *QUICK, 80)
    for trials in (5, 15, 25, 35):
        wait_for_trials(hone, process, trials)
        for child in Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split():
            os.kill(int(child), signal.SIGKILL)
    assert process.wait(120) == 0, process.stderr.read()
    assert query(hone, "SELECT DISTINCT outcome FROM trials") == [("ok",)] and len(search_trials(hone)) == 80


def test_retry_lets_tuning_try_what_failed(hone):
    hone("tune", hone.example, *QUICK, 10)
    with editing(hone.folder / "hone.db") as log:
        log.execute("UPDATE trials SET outcome = 'compile_error', relative = NULL WHERE purpose = 'search'")
    best = hone("log", "export").stdout
    assert hone.json("log", "retry") == {"trials": 10, "best": 0}
    assert search_trials(hone) == [] and hone("log", "export").stdout == best


def test_a_full_disk_is_named_with_its_folder(hone):
    (hone.folder / "small").mkdir()
    mounted = ["unshare", "--mount", "--map-root-user", "sh", "-c", 'mount -t tmpfs -o size=200k x small && "$@"', "-"]
    if hone.shell(*mounted, "true", check=False).returncode != 0:
        pytest.skip("this user cannot mount a small file system")
    message = hone.refusal("tune", hone.example, *QUICK, 500, "--db", "small/hone.db", under=mounted)
    assert f"The disk of the folder '{hone.folder / 'small'}' is full" in message


def health(farm, context=None):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=context))
    try:
        return opener.open(f"{farm.http}/healthz", timeout=60).status
    except urllib.error.HTTPError as error:
        return error.code


def connect(address):
    host, _, port = address.rpartition("/")[2].partition(":")
    return socket.create_connection((host, int(port)))


def test_a_server_raises_its_limit_on_descriptors(hone, farm):
    farm.serve(**hone.capped("nofile", "64:900"))
    assert resource.prlimit(farm.server.pid, resource.RLIMIT_NOFILE) == (900, 900)


def test_a_full_server_says_so_and_recovers(hone, farm):
    farm.serve(**hone.capped("nofile", 256))
    with ExitStack() as connections:

        def occupy(places):
            """Waits for each greeting, or a slow server's backlog would also take the places for turning away."""
            for _ in range(places):
                connection = connections.enter_context(connect(farm.address))
                connection.settimeout(60)
                assert connection.recv(1)

        while health(farm) == 200:
            occupy(4)
        occupy(4)  # The probe's own connection has left a gap.
        assert "its limit of 256 open files" in hone.refusal(*farm.connect("jobs"))
        assert "no room for more connections" in farm.messages("server")
        for _ in range(300):
            connections.enter_context(connect(farm.address))
        assert "no room for more connections" in hone.refusal(*farm.connect("jobs"))
        assert health(farm) == 503
    wait_for(lambda: health(farm) == 200)
    farm.worker("late")
    assert farm.json("tune", hone.example, *QUICK, 4)["trials"] == 4


def test_watchers_take_no_descriptors_of_their_own(hone, farm):
    job = farm.serve(**hone.capped("nofile", 256)).submit(hone.example)
    watch = Rpc(farm.address).channel.unary_stream("/hone.v1.Farm/Watch")
    watchers = [watch(bytes([8, job])) for _ in range(200)]
    assert all(next(watcher) for watcher in watchers) and health(farm) == 200
    for watcher in watchers:
        watcher.cancel()


def test_health_answers_while_silent_tls_connections_are_still_open(hone, farm):
    make_certificates(hone.folder)
    farm.serve("--tls-cert", "server.crt", "--tls-key", "server.key")
    with ExitStack() as connections:
        silent = [connections.enter_context(connect(farm.http)) for _ in range(40)]
        assert health(farm, ssl.create_default_context(cafile=hone.folder / "ca.crt")) == 200
        # The server has not had to give up on any of them first.
        with pytest.raises(BlockingIOError):
            silent[0].recv(1, socket.MSG_DONTWAIT)


def test_trickling_uploads_make_room_for_others(hone, farm):
    rpc, done = Rpc(farm.serve().address), threading.Event()
    submit = rpc.pool.FindMessageTypeByName("hone.v1.SubmitRequest").fields_by_name

    def field(name, value):
        return bytes([submit[name].number << 3 | 2, len(value)]) + value

    def trickle():
        yield from (field("options", b""), field("model", b"m"))
        while not done.wait(0.2):
            yield field("data", b"x")

    slow = [rpc.channel.stream_unary("/hone.v1.Farm/Submit").future(trickle()) for _ in range(16)]
    wait_for(lambda: len(list((hone.folder / "farm.db-uploads").iterdir())) == 16)
    time.sleep(0.5)
    assert not any(call.done() for call in slow)
    assert farm.submit(hone.example) == 1
    done.set()
