"""Tokens, TLS, and what a server accepts."""

import base64
import random
import ssl
import threading
import urllib.error
import urllib.request

import grpc
import onnx
import pytest
from farm import Rpc, make_certificates, wait_for

TLS = ("--tls-cert", "server.crt", "--tls-key", "server.key")
TOKENS = ("--token-file", "client.token", "--worker-token-file", "worker.token")


@pytest.fixture(autouse=True)
def secrets(hone):
    make_certificates(hone.folder)
    for name, text in {
        "client": "the-clients-token\r\n",
        "worker": "the-workers-token\n",
        "wrong": "a-mere-guess",
    }.items():
        (hone.folder / f"{name}.token").write_bytes(text.encode())


def test_wrong_and_missing_tokens_are_refused(hone, farm):
    farm.serve(*TLS, *TOKENS).client_flags = ["--tls-ca", "ca.crt"]
    build = ("build", hone.example, "--output-dir", "out")
    commands = [
        ("tune", hone.example),
        ("jobs",),
        ("jobs", "cancel", 1),
        ("jobs", "watch", 1),
        build,
        ("log", "export"),
    ]
    for command in [*commands, ("worker", "--no-pin")]:
        assert "needs a token" in hone.refusal(*farm.connect(*command))
        assert "token is wrong" in hone.refusal(*farm.connect(*command, "--token-file", "wrong.token"))
    for command in commands:
        assert "can only take work" in hone.refusal(*farm.connect(*command, "--token-file", "worker.token"))

    farm.worker("worker", "--tls-ca", "ca.crt", "--token-file", "worker.token")
    assert farm.json("tune", hone.example, "--trials", 4, "--token-file", "client.token")["trials"] == 4
    assert "-token" not in farm.messages("server") + farm.messages("worker")


def test_metrics_follow_the_access_rules(hone, farm):
    farm.serve(*TLS, *TOKENS)
    trust = urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=hone.folder / "ca.crt"))
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), trust)

    def status(path, token=None):
        try:
            headers = {"Authorization": f"Bearer {token}"} if token else {}
            return opener.open(urllib.request.Request(farm.http + path, headers=headers)).status
        except urllib.error.HTTPError as error:
            return error.code

    tokens = [None, "a-mere-guess", "the-workers-token", "the-clients-token"]
    assert [status("/metrics", token) for token in tokens] == [401, 401, 403, 200]
    assert status("/healthz") == 200


def test_the_environment_serves_clients_and_leaves_the_server_alone(hone, farm, monkeypatch):
    monkeypatch.setenv("HONE_TLS_CA", "ca.crt")
    monkeypatch.setenv("HONE_TOKEN_FILE", "client.token")
    assert farm.serve(*TLS, *TOKENS).json("jobs")["jobs"] == []
    farm.server.kill()
    farm.server.wait()
    assert farm.serve(*TOKENS).json("jobs", "--insecure")["jobs"] == []


def test_stalled_uploads_make_room_for_others(hone, farm):
    rpc, never = Rpc(farm.serve().address), threading.Event()

    def stall():
        yield b"\x0a\x00"  # Empty options.
        never.wait()

    stalled = [rpc.channel.stream_unary("/hone.v1.Farm/Submit").future(stall()) for _ in range(16)]
    assert farm.submit(hone.example) == 1
    assert {call.exception(60).code() for call in stalled} == {grpc.StatusCode.CANCELLED}
    never.set()


def test_mutual_tls(hone, farm):
    farm.serve(*TLS, "--tls-client-ca", "ca.crt")
    as_client = ("--tls-cert", "client.crt", "--tls-key", "client.key")
    as_stranger = ("--tls-cert", "stranger.crt", "--tls-key", "stranger.key")
    assert farm.json("jobs", "--tls-ca", "ca.crt", *as_client) == {"jobs": [], "workers": []}
    for flags in [
        (),
        ("--tls-ca", "ca.crt"),
        ("--tls-ca", "ca.crt", *as_stranger),
        ("--tls-ca", "stranger.crt", *as_client),
    ]:
        assert "--tls-ca" in hone.refusal(*farm.connect("jobs", *flags))


@pytest.mark.parametrize("flag", ["--listen", "--http"])
def test_any_address_but_loopback_needs_tls_and_a_token(hone, flag):
    # An address from the range for documentation: no machine has it, so nothing is ever opened.
    serve = ("serve", flag, "192.0.2.1:7711", *(("--listen", "127.0.0.1:0") if flag == "--http" else ()))
    assert "needs --tls-cert and --tls-key, and --token-file" in hone.refusal(*serve)
    assert "needs --token-file" in hone.refusal(*serve, *TLS)
    assert "needs --tls-cert and --tls-key." in hone.refusal(*serve, *TOKENS)
    assert not (hone.folder / "hone.db").exists()
    for enough in [(*TLS, *TOKENS), ("--insecure",)]:
        assert "not this machine's" in hone.refusal(*serve, *enough)


def test_health_and_reflection(farm):
    rpc = Rpc(farm.serve(*TOKENS).address)
    for service in ("", "hone.v1.Farm"):
        assert rpc("Check", {"service": service}, service="grpc.health.v1.Health") == {"status": "SERVING"}


def refusal(rpc, *call):
    with pytest.raises(grpc.RpcError) as caught:
        rpc(*call)
    return caught.value.details()


def test_a_worker_with_another_generator_is_turned_away(farm):
    worker = {"name": "old", "generator": 1, "hone_version": "0.1.0"}
    assert "code generator 1 (hone 0.1.0)" in refusal(Rpc(farm.serve().address), "Work", {"worker": worker})
    assert farm.workers() == {}


def with_external_data(hone, location):
    onnx.save(onnx.load(hone.example), hone.folder / "split.onnx", save_as_external_data=True, location="weights.bin")
    model = onnx.load(hone.folder / "split.onnx", load_external_data=False)
    for entry in (entry for tensor in model.graph.initializer for entry in tensor.external_data):
        entry.value = location if entry.key == "location" else entry.value
    return hone.save(model, "split.onnx")


def test_external_data_are_uploaded_and_name_no_file_of_the_servers(hone, farm):
    farm.serve()
    (hone.folder / "data").mkdir()
    model = with_external_data(hone, "data/weights.bin")
    assert "put that file beside the model" in hone.refusal(*farm.connect("tune", model))
    (hone.folder / "data/weights.bin").write_bytes((hone.folder / "weights.bin").read_bytes())
    assert farm.submit(model) == 1
    for location in (str(hone.folder / "weights.bin"), "../../../weights.bin"):
        assert "must be a file in the model's folder" in hone.refusal(
            *farm.connect("tune", with_external_data(hone, location))
        )
    # The client refuses these itself, and may be gone before the server learns that the upload was cancelled.
    wait_for(lambda: not any((hone.folder / "farm.db-uploads").iterdir()), seconds=20)


def test_bad_uploads_are_refused_and_the_server_goes_on(hone, farm):
    rpc = Rpc(farm.serve("--max-upload", 1).address)
    start = {"options": {}}
    for parts, words in [
        ([], "first message"),
        ([start], "needs a model"),
        ([start, start], "come once"),
        ([start, {"data": "AAAA"}], "must follow"),
        ([start, {"external_data": "a"}], "must follow"),
        ([start, {"model": "../escaped"}], "folder"),
        ([start, {"model": ".."}], "no new file"),
        ([start, {"model": "m"}, {"external_data": "m"}], "no new file"),
        ([start, {"model": "m"}, {"external_data": "../../../escaped"}], "no new file"),
        ([start, {"model": "m"}, {"external_data": str(hone.folder / "escaped")}], "no new file"),
        ([start, {"model": "m"}], "empty"),
        ([{"options": {"cpus": ["haswel"]}}], "Did you mean 'haswell'"),
        ([{"options": {"threads": [0]}}], "threads"),
        ([{"options": {"budget_seconds": "NaN"}}], "budget"),
    ]:
        assert words in refusal(rpc, "Submit", *parts)
    assert not (hone.folder / "escaped").exists()
    assert "--max-upload" in hone.refusal(*farm.connect("tune", hone.save(bytes(8 << 20))))

    whole = hone.example.read_bytes()
    for length in random.Random(1).sample(range(1, len(whole) - 100), 5):
        cut = {"model": "cut.onnx", "data": base64.b64encode(whole[:length]).decode()}
        assert refusal(rpc, "Submit", start, cut).startswith("cut.onnx: ")
    job = farm.submit(hone.example)
    assert job == 1
    assert "waiting for a worker" in wait_for(lambda: farm.job(job)["message"])
