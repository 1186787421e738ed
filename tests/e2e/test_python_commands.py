"""The package's other functions, `hone compare`, and the wheel's sources."""

import dataclasses
import itertools
import json
import os
import platform
import pty
import signal
import subprocess
import sys
import typing
from types import SimpleNamespace

import numpy as np
import pytest
import tomllib
from conftest import ROOT
from models import Onnx, Tflite, values
from test_open_axes import encoder, with_open_axes
from test_tune import search_trials, wait_for_trials

F32 = np.float32
IMAGE = values(F32, 1, 3, 96, 96)


def float_model():
    model = Onnx()
    model.op("MatMul", model.input(values(F32, 1, 6)), values(F32, 6, 5))
    return with_open_axes(model, ("batch",))


def command(hone, *words, status=0):
    done = hone.shell(sys.executable, "-m", "hone", *words, check=False)
    assert done.returncode == status, done.stderr
    return done


def test_the_package_and_the_program_have_one_version(hone, package):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert command(hone, "--version").stdout == f"hone {package.__version__}\n" == f"hone {project['version']}\n"


def paths_of_fields(kind, path):
    for inner in (kind, *typing.get_args(kind)):
        for field in dataclasses.fields(inner) if dataclasses.is_dataclass(inner) else ():
            yield f"{path}.{field.name}"
            yield from paths_of_fields(field.type, f"{path}.{field.name}")


@pytest.mark.parametrize("name", ["inspect", "quantize", "tune", "capacity", "build"])
def test_a_result_has_every_key_of_its_commands_json(package, name):
    released = (ROOT / "tests/fixtures/surface.txt").read_text().splitlines()
    keys = {line for line in released if line.startswith(f"json {name}: ")}
    result = getattr(package, name).__annotations__["return"]
    assert keys and not keys - set(paths_of_fields(result, f"json {name}: "))


def test_inspect_tune_and_build_agree_on_the_tasks(hone, package):
    model, sizes = hone.save(encoder(), "-odd name"), {"dims": {"length": (1, 20)}}
    facts = package.inspect(model, **sizes)
    assert facts.builds and facts.inputs[0].shape == ["batch", "length", 32]
    assert {axis.name: axis.sizes for axis in facts.axes} == {"batch": "any", "length": "1..20"}
    with pytest.raises(package.HoneError, match="--strict"):
        package.build(model, "out", strict=True, **sizes)

    shown = []
    tuned = package.tune(model, trials=6, lock="my.lock", progress=lambda *step: shown.append(step), **sizes)
    assert tuned.trials == 6 and tuned.models[0].tuned_us > 0 and all(task.best_us > 0 for task in tuned.tasks)
    assert shown and all(0 <= done <= 1 and "trial" in text for done, text in shown)
    built = package.build(model, "out", lock="my.lock", strict=True, threads=tuned.tasks[0].threads, **sizes)
    assert built.library.is_file() and "tuned" in {task.source for task in built.tasks}


def test_refusals_are_exceptions_with_the_cause(hone, package):
    for call, words in [
        (lambda: package.inspect("missing.onnx"), "cannot read 'missing.onnx'"),
        (lambda: package.tune(hone.example, budget="soon"), "'soon' is not a length of time"),
        (lambda: package.build(hone.example, "out", cpu="haswel"), "Did you mean 'haswell'"),
        (lambda: package.InferenceSession(b"no model at all"), "ONNX"),
    ]:
        with pytest.raises(package.HoneError, match=words):
            call()


def test_a_program_is_told_of_notices_and_errors_in_json(hone):
    def events(*words, status):
        with open(hone.folder / "events", "w+") as file:
            options = {"env": {**os.environ, "HONE_EVENTS_FD": str(file.fileno())}, "pass_fds": [file.fileno()]}
            assert hone(*words, status=status, **options).stderr == ""
            file.seek(0)
            return [json.loads(line) for line in file]

    (notice,) = events("inspect", hone.save(float_model()), status=0)
    assert notice["event"] == "notice" and "unknown batch size" in notice["message"]
    assert {"event", "done", "text"} == set(events("tune", hone.example, "--trials", 2, status=0)[0])
    for words, status, code in [
        (["inspect", "missing"], 1, "not_found"),
        (["inspect", hone.save(b"hello", "text")], 1, "invalid"),
        (["inspect", hone.save(encoder(), "open")], 1, "sizes"),
        (["inspect", "--no-such-flag"], 2, "usage"),
    ]:
        error = events(*words, status=status)[-1]
        assert (error["event"], error["code"]) == ("error", code) and error["message"]


@pytest.mark.parametrize("flag", ["--max-batch", "--open"])
def test_every_command_settles_an_automatic_batch_alike(hone, farm, flag):
    model = Onnx()
    model.op("MatMul", model.op("Squeeze", model.input(values(F32, 1, 2, 4))), values(F32, 4, 3))
    hone.save(with_open_axes(model, ("batch",)))
    farm.serve()
    for words in (["inspect"], ["tune", "--trials", 0], ["tune", "--server", farm.address, "--detach"], ["bench"]):
        assert "the batch is fixed at 1" in hone(words[0], "model", *words[1:], flag, "auto").stderr
    assert hone.json("inspect", hone.save(float_model()), "--max-batch", "auto")["axes"][0]["sizes"] == "1..32"


def test_quantize_takes_arrays_and_iterators(hone, package):
    model, x = hone.save(float_model()), values(F32, 12, 6)
    np.save("x.npy", x)
    files = set()
    for data in ("x.npy", x, np.asfortranarray(x), {"x0": x}, (x,), list(x), (x[i : i + 5] for i in (0, 5, 10))):
        result = package.quantize(model, "int8.onnx", data, labels=(x @ values(F32, 6, 5)).argmax(1))
        assert (result.samples, result.float_accuracy) == (12, 1) and result.outputs[0].snr_db > 30
        files.add(result.file.read_bytes())
    assert len(files) == 1
    assert package.quantize(model, "int8.onnx", itertools.repeat(x[0]), samples=7, keep_float=[]).samples == 7
    with pytest.raises(package.HoneError, match="no samples"):
        package.quantize(model, "int8.onnx", iter([]))


def test_ctrl_c_stops_tuning_and_keeps_its_results(hone, package):
    # A job in the background inherits an order to ignore the signal.
    listen = "import hone, signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    script = f"{listen}; hone.tune({str(hone.example)!r}, trials=100000, budget=120)"
    process = subprocess.Popen([sys.executable, "-c", script], stderr=subprocess.PIPE, text=True, process_group=0)
    wait_for_trials(hone, process, 5)
    os.killpg(process.pid, signal.SIGINT)
    assert "KeyboardInterrupt" in process.communicate(timeout=60)[1]
    # A log that was closed in good order has no write-ahead file.
    assert not (hone.folder / "hone.db-wal").exists() and len(search_trials(hone)) >= 5


def test_progress_in_a_terminal_and_in_a_notebook(hone, package, monkeypatch):
    ours, theirs = pty.openpty()
    script = f"import hone; hone.tune({str(hone.example)!r}, trials=2, model_timing=False)"
    subprocess.run([sys.executable, "-c", script], stderr=theirs, check=True)
    assert b"\r\x1b[K[" in os.read(ours, 1 << 16)

    shown = []
    place = SimpleNamespace(update=lambda bundle, raw: shown.append(bundle))
    display = SimpleNamespace(display=lambda bundle, raw, display_id: place)
    ipython = SimpleNamespace(get_ipython=lambda: SimpleNamespace(kernel=None), display=display)
    monkeypatch.setitem(sys.modules, "IPython", ipython)
    package.tune(hone.example, trials=2, model_timing=False)
    assert shown[0]["text/html"].startswith("<progress value=") and shown[-1] == {"text/plain": ""}


def test_compare_on_samples_of_several_lengths(hone, package):
    samples = [{"x0": values(F32, 1, length, 32)} for length in (3, 17)]
    result = package.compare(
        hone.save(encoder()), samples, dims={"length": (1, 20)}, runtimes=["onnxruntime"], rounds=2
    )
    (peer,) = result.runtimes
    assert result.agrees and result.samples == 2 and peer.max_difference < 1e-4
    assert len(peer.speedups) == 2 and min(peer.milliseconds, result.milliseconds) > 0
    assert "onnxruntime" in str(result) and "agrees" in str(result)


def test_compare_tells_a_difference_from_a_failure(hone, package):
    def loader(change):
        session = package.InferenceSession(hone.example)
        return lambda model, samples, threads: lambda inputs: [change(y) for y in session.run(None, inputs)]

    def refusing(model, samples, threads):
        raise RuntimeError("no such operator")

    runtimes = {"same": loader(np.copy), "off": loader(np.flip), "nan": loader(lambda y: y * np.nan), "no": refusing}
    result = package.compare(hone.example, IMAGE, runtimes=runtimes, rounds=1)
    assert [peer.agrees for peer in result.runtimes] == [True, False, False, None] and not result.agrees
    assert "failed: no such operator" in str(result)
    assert not package.compare(hone.example, IMAGE, runtimes={"no": refusing}, rounds=1).agrees


def verdict(hone, package, ours, theirs, **options):
    """On a model that gives `ours`, beside a runtime that gives `theirs`."""
    model = Onnx()
    model.op("Identity", model.input(ours))
    runtimes = {"other": lambda model, samples, threads: lambda inputs: [theirs]}
    return package.compare(hone.save(model.bytes()), ours, runtimes=runtimes, rounds=1, **options).runtimes[0]


def peaked(winners, classes, height, noise=0):
    scores = values(F32, len(winners), classes) * F32(noise)
    scores[range(len(winners)), winners] = height
    return scores


def pixels(winner):
    """Class scores in NCHW, for a picture in which one pixel has a class."""
    scores = values(F32, 1, 21, 64, 64)
    scores[0, :, 5, 5] = 0
    scores[0, winner, 5, 5] = 12
    scores[0, [3, 7], 5, 6] = 20  # So that no row of the picture changes its winner.
    return scores


def detections(score):
    """Four rows of coordinates and two of probabilities, for 500 places."""
    rows = np.vstack([np.abs(values(F32, 4, 500)) * 300, np.full((2, 500), F32(0.01))])
    rows[4, 17] = score
    return rows[None]


WRONG = {
    "a pixel's class": (pixels(3), pixels(7)),
    "a lost detection": (detections(0.95), detections(0.02)),
    "two classes": (F32([[0.9, 0.1]]), F32([[0.1, 0.9]])),
    "probabilities": (peaked([3], 1000, 1), peaked([700], 1000, 1)),
    "bytes": (peaked([3], 1000, 255).astype(np.uint8), peaked([700], 1000, 255).astype(np.uint8)),
    "logits": (peaked([3], 50_000, 12, noise=1), peaked([700], 50_000, 12, noise=1)),
    "one of a batch": (peaked([3] * 64, 10, 1), peaked([3] * 63 + [4], 10, 1)),
    "classes": (np.int64([500]), np.int64([501])),
    "an embedding of a batch": (values(F32, 200, 64), np.vstack([values(F32, 200, 64)[:-1], np.zeros((1, 64), F32)])),
    "a scale": (values(F32, 1, 64), values(F32, 1, 64) * F32(1.05)),
    "a shape": (np.zeros((2, 3), F32), np.zeros((3, 2), F32)),
}
RIGHT = {
    "a tie of two": (F32([[0.503, 0.497]]), F32([[0.497, 0.503]])),
    "a tie of two logits": (F32([[10.05, 9.95]]), F32([[9.95, 10.05]])),
    "a tie of two bytes": (np.uint8([[129, 127]]), np.uint8([[127, 129]])),
    "a detection's score": (detections(0.95), detections(0.9)),
    "a near tie": (F32([[0.476, 0.474, 0.05, 0]]), F32([[0.474, 0.476, 0.05, 0]])),
    "rounding": (values(F32, 4, 384), values(F32, 4, 384) + values(F32, 4, 384, seed=1) / 100),
    "a pixel of a mask": (np.int64([[0] * 500 + [20] * 500]), np.int64([[0] * 501 + [20] * 499])),
    "masked scores": (F32([[-np.inf, 1, 2, 3]]), F32([[-np.inf, 1, 2, 3.01]])),
}


@pytest.mark.parametrize("case", [*WRONG, *RIGHT])
def test_compare_fails_what_a_user_would_notice(hone, package, case):
    assert verdict(hone, package, *{**WRONG, **RIGHT}[case]).agrees == (case in RIGHT)


def test_a_quantized_model_may_differ_by_more_than_a_float_one(hone, package):
    (answer,) = package.InferenceSession(hone.example).run(None, [IMAGE])
    for share, agrees in [(0.1, True), (0.2, False)]:
        other = [answer + answer.std() * F32(share)]
        runtimes = {"other": lambda model, samples, threads, other=other: lambda inputs: other}
        assert package.compare(hone.example, IMAGE, runtimes=runtimes, rounds=1).agrees == agrees


def test_a_quantized_model_may_not_give_other_tokens(hone, package):
    model, x = Onnx(), values(F32, 1, 100, 8)
    model.op(
        "ArgMax",
        model.qdq(
            model.op(
                "MatMul",
                model.qdq(model.input(x), 0.05, np.uint8(128)),
                model.op("DequantizeLinear", values(np.int8, 8, 8), F32(0.01)),
            ),
            0.05,
            np.uint8(128),
        ),
        axis=2,
    )
    (tokens,) = package.InferenceSession(hone.save(model.bytes())).run(None, [x])
    tokens[0, :10] += 1
    runtimes = {"other": lambda model, samples, threads: lambda inputs: [tokens]}
    result = package.compare("model", x, runtimes=runtimes, rounds=1)
    assert result.tolerance > result.runtimes[0].difference and not result.agrees


def test_no_tolerance_excuses_another_class(hone, package):
    result = verdict(hone, package, *WRONG["probabilities"], tolerance=100)
    assert (result.agrees, result.other_classes) == (False, 1)


@pytest.mark.parametrize("form", ["operator", "uint8", "int8"])
def test_compare_judges_by_onnxruntimes_exact_sums(hone, package, form):
    """With such inputs and weights, each pair of products is beyond 16 bits."""
    model, x = Onnx(), np.linspace(200, 255, 4 * 64).reshape(4, 64)
    weights = np.where(np.arange(16) % 2 == 0, np.int8(127), np.int8(30)) * np.ones((64, 1), np.int8)
    if form == "operator":
        model.op("Cast", model.op("MatMulInteger", model.input(x.astype(np.uint8)), weights), to=1)
    else:
        zero_point = np.uint8(0) if form == "uint8" else np.int8(-128)
        real = model.op("DequantizeLinear", weights, F32(1 / 8192), np.int8(0))
        model.qdq(model.op("MatMul", model.qdq(model.input(x.astype(F32)), 1, zero_point), real), 1, zero_point)
    result = package.compare(hone.save(model.bytes()), model.inputs, runtimes=["onnxruntime"], rounds=1)
    assert result.agrees and result.runtimes[0].max_difference <= 1


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86-64 has sums that saturate")
@pytest.mark.parametrize("change", [np.copy, np.flip])
def test_compare_names_saturation_beside_a_difference_without_vnni(hone, package, change):
    (answer,) = package.InferenceSession(hone.example).run(None, [IMAGE])
    runtimes = {"other": lambda model, samples, threads: lambda inputs: [change(answer)]}
    result = package.compare(hone.example, IMAGE, runtimes=runtimes, rounds=1, cpu="generic")
    assert result.isa == "sse2" and ("can saturate" in str(result)) == (change is np.flip)


def test_compare_checks_the_example_against_onnxruntime(hone, package):
    """Its exact mode opens this model, and fails in the run."""
    result = package.compare(hone.example, IMAGE, runtimes=["onnxruntime"], rounds=1)
    assert result.runtimes[0].error is None and result.agrees


def test_compare_as_a_command(hone, package):
    model, x = Tflite(), values(F32, 4, 300)
    model.op("TANH", [model.input(x)], [model.tensor(F32, x.shape)])
    np.save("x.npy", x)
    np.savez("x.npz", t0=x / 2, notes=np.array(["unused"]))
    flags = ("compare", hone.save(model.bytes()), "--rounds", 1, "--runtime", "litert")
    answer = json.loads(command(hone, *flags, "--input", "t0=x.npy", "x.npz", "--json").stdout)
    assert answer["agrees"] and answer["samples"] == 2 and answer["runtimes"][0]["name"] == "LiteRT"
    # The two round tanh in their own ways.
    assert "by more than --tolerance" in command(hone, *flags, "--input", "x.npy", "--tolerance", 0, status=1).stderr
    for inputs, words in [("model", "cannot read 'model'"), ("x=x.npy", "names 'x'"), ("none.npy", "No such file")]:
        assert words in command(hone, *flags, "--input", inputs, status=1).stderr
    assert "--input" in command(hone, *flags, status=2).stderr
    assert "python -m hone compare" in hone.refusal(*flags)


def test_the_package_works_without_standard_streams(hone, package):
    script = f"""
import hone, os, pathlib
os.closerange(0, 3)
hone.InferenceSession(pathlib.Path({str(hone.example)!r}).read_bytes())
try:
    hone.InferenceSession(b"no model")
except hone.HoneError as error:
    pathlib.Path("error").write_text(str(error))
os._exit(0)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    assert "ONNX" in (hone.folder / "error").read_text()
