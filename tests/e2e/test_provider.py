"""hone as an execution provider of onnxruntime."""

import json
import os
import pickle
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnxruntime
import pytest
from conftest import ROOT
from decoder_models import Decoder, group_query, spelt_out
from hosting import (
    CPU,
    LIBRARY,
    ONNXRUNTIME,
    PROVIDER,
    host,
    left_to_host,
    needs_provider,
    operators_of,
    session_options,
)
from libraries import with_open_axes
from models import Onnx, onnxruntime_answer, values
from test_control_flow import layer, two_networks

pytestmark = needs_provider
F32, I8, U8 = np.float32, np.int8, np.uint8
IMAGE = values(F32, 1, 3, 96, 96)


def conv(m, x, channels, seed):
    weights = m.op("DequantizeLinear", values(I8, 16, channels, 3, 3, seed=seed), F32(0.001), I8(0))
    return m.qdq(m.op("Conv", x, weights, pads=[1] * 4), 0.03, U8(128))


def broken_network():
    """Quantized, with a node in its middle that hone cannot run, and a residual that passes it."""
    m = Onnx()
    first = conv(m, m.qdq(m.input(values(F32, 1, 3, 16, 16)), 0.03, U8(128)), 3, seed=1)
    middle = m.qdq(m.op("LRN", first, size=3), 0.03, U8(128))
    m.qdq(m.op("Add", conv(m, middle, 16, seed=2), first), 0.05, U8(128))
    return with_open_axes(m, ("batch",))


def dense(weights=None):
    m = Onnx()
    m.op("MatMul", m.input(values(F32, 1, 128)), values(F32, 128, 128) if weights is None else weights)
    return with_open_axes(m, ("batch",))


def check(session, model, feed, tolerance=1e-4):
    for got, wanted in zip(session.run(None, feed), onnxruntime_answer(model, feed), strict=True):
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
        np.testing.assert_allclose(got, wanted, atol=tolerance, rtol=1e-4)


def libraries(hone):
    return {path.name: path.stat().st_ino for path in (hone.folder / "cache").glob("*.so")}


def test_a_whole_model_gives_the_bytes_of_a_session_and_is_built_once(hone, package):
    session = host(package, hone.example)
    assert len(operators_of(session, PROVIDER)) == 1 and not left_to_host(session)
    built = libraries(hone)
    host(package, hone.example.read_bytes())
    assert len(built) == 1 and libraries(hone) == built
    images = np.concatenate([IMAGE, -IMAGE])
    (wanted,) = package.InferenceSession(hone.example).run(None, [images[:1]])
    np.testing.assert_array_equal(session.run(None, {session.get_inputs()[0].name: images[:1]})[0], wanted)


def test_an_unsupported_node_keeps_its_quantized_group(package, capfd):
    session = host(package, broken_network())
    assert len(operators_of(session, PROVIDER)) == 2
    assert left_to_host(session) == ["DequantizeLinear", "LRN", "QuantizeLinear"]
    for batch in (1, 3):
        check(session, broken_network(), {"x0": values(F32, batch, 3, 16, 16)}, tolerance=0.101)
    assert capfd.readouterr().err == ""


def test_a_scrap_is_left_to_the_host(package):
    m = Onnx()
    x = m.op("Acos", layer(m, m.input(values(F32, 8, 64)), seed=1))
    layer(m, m.op("Sinh", m.op("Neg", x)), seed=2)
    session = host(package, m.bytes())
    assert left_to_host(session) == ["Acos", "Neg", "Sinh"]
    check(session, m.bytes(), m.inputs, tolerance=2e-3)
    assert left_to_host(host(package, m.bytes(), scraps=1)) == ["Acos", "Sinh"]


def reshaped_across_a_cut():
    m = Onnx()
    x = m.input(values(F32, 2, 5, 64))
    heads = m.op("Concat", m.op("Shape", x, end=2), np.int64([4, 16]), axis=0)
    hidden = m.op("Sinh", layer(m, x, seed=1))
    m.op("MatMul", m.op("Reshape", hidden, heads), values(F32, 16, 16))
    return with_open_axes(m, ("batch", "length"))


def test_a_shape_crosses_from_one_part_to_the_next(hone, package, capfd):
    model = reshaped_across_a_cut()
    session = host(package, model)
    assert left_to_host(session) == ["Sinh"]
    for shape in [(1, 1), (3, 17), (2, 0)]:
        check(session, model, {"x0": values(F32, *shape, 64)} if all(shape) else {"x0": np.zeros((*shape, 64), F32)})
    keys = [task["key"] for task in hone.json("inspect", hone.save(model), "--shape", "2x9x64")["tasks"]]
    assert len(keys) == 2 and "72" in keys[1]


def test_what_the_model_declares_may_be_untrue(package, capfd):
    m = Onnx()
    first, second = (layer(m, m.input(values(F32, 3, 64)), seed) for seed in (1, 2))
    m.op("Concat", first, second, axis=0)
    model = with_open_axes(m, ("length",), ("length",))
    session = host(package, model)
    check(session, model, m.inputs)
    assert not left_to_host(session) and capfd.readouterr().err == ""
    for _ in range(2):
        check(session, model, {"x0": values(F32, 3, 64), "x1": values(F32, 5, 64)})
    assert capfd.readouterr().err.count("the shape of 'x1' is not as the model declares it") == 1


def test_a_bad_index_is_onnxruntimes_error(package):
    m = Onnx()
    layer(m, m.op("Gather", values(F32, 10, 64), m.input(np.int64([1, 2, 3, 4]))), seed=1)
    session = host(package, m.bytes())
    with pytest.raises(Exception, match="out of data bounds"):
        session.run(None, {"x0": np.int64([1, 2, 3, 10])})
    check(session, m.bytes(), m.inputs)


def test_sizes_that_depend_on_data(package, capfd):
    m = Onnx()
    m.op("NonZero", m.op("Greater", layer(m, m.input(values(F32, 8, 64)), seed=1), F32(0.5)))
    model = with_open_axes(m, ("batch",))
    session = host(package, model)
    for x in (np.zeros((2, 64), F32), values(F32, 8, 64), np.tile(values(F32, 8, 64), (1000, 1))):
        check(session, model, {"x0": x})
    assert not left_to_host(session) and capfd.readouterr().err == ""


def test_branches_go_whole(package):
    session = host(package, two_networks().bytes())
    assert operators_of(session, PROVIDER) == [["If"]]
    for condition in (True, False):
        check(session, two_networks().bytes(), two_networks(condition).inputs)


def test_a_loop_that_never_ends_can_be_terminated(package):
    m = Onnx()
    x, yes = m.input(values(F32, 8, 64)), m.input(np.array(True))
    m.loop("", yes, [x], [(F32, 2)], lambda _, carried: [yes, layer(m, carried, seed=1)])
    session, options = host(package, m.bytes()), onnxruntime.RunOptions()
    threading.Timer(0.2, setattr, (options, "terminate", True)).start()
    with pytest.raises(Exception, match="terminate"):
        session.run(None, m.inputs, options)


@pytest.mark.parametrize("attend", [spelt_out, group_query])
def test_a_decoder(package, capfd, attend):
    decoder = Decoder(attend)
    session, pasts = host(package, decoder.file), decoder.empty_pasts()
    for tokens in (5, 1, 1):
        feed = decoder.feed(tokens, pasts)
        check(session, decoder.file, feed)
        pasts = session.run(None, feed)[1:]
    assert not left_to_host(session) and capfd.readouterr().err == ""


def test_a_cache_whose_present_is_bound_to_its_past(package):
    """As onnxruntime-genai runs GroupQueryAttention."""
    decoder = Decoder(group_query)
    results = []
    for session in (host(package, decoder.file), onnxruntime.InferenceSession(decoder.file)):
        caches = [onnxruntime.OrtValue.ortvalue_from_numpy(np.zeros((1, 2, 12, 16), F32)) for _ in range(4)]
        for seen, tokens in [(0, 5), (5, 1), (6, 1)]:
            binding = session.io_binding()
            binding.bind_cpu_input("x0", values(F32, 1, tokens, decoder.width, seed=seen))
            binding.bind_cpu_input("x1", np.ones((1, seen + tokens), np.int64))
            binding.bind_output(session.get_outputs()[0].name)
            for past, present, cache in zip(session.get_inputs()[2:], session.get_outputs()[1:], caches, strict=True):
                binding.bind_ortvalue_input(past.name, cache)
                binding.bind_ortvalue_output(present.name, cache)
            session.run_with_iobinding(binding)
            results.append(binding.copy_outputs_to_cpu()[0])
    for got, wanted in zip(results[:3], results[3:], strict=True):
        np.testing.assert_allclose(got, wanted, atol=1e-4)


def test_strings_and_odd_names_pass_by(package):
    m = Onnx()
    layer(m, m.op("Cast", m.input(np.full((8, 64), "0.25", object)), to=onnx.TensorProto.FLOAT), seed=1)
    session = host(package, m.bytes())
    assert left_to_host(session) == ["Cast"]
    check(session, m.bytes(), m.inputs)
    for name in ('größe "x"', "a\tb"):
        model = onnx.load_from_string(dense())
        model.graph.input[0].name = model.graph.node[0].input[0] = name
        check(host(package, model.SerializeToString()), model.SerializeToString(), {name: values(F32, 2, 128)})


@pytest.mark.parametrize(
    ("script", "words"),
    [("kill -SEGV $$", "Segmentation fault"), ("echo no luck >&2; exit 3", "status 3 no luck"), (None, "cannot start")],
)
def test_if_hone_cannot_compile_the_model_still_runs(hone, package, monkeypatch, capfd, script, words):
    package.register_provider()
    monkeypatch.setenv("HONE_EXECUTABLE", str(hone.folder / "broken"))
    if script:
        (hone.folder / hone.save(f"#!/bin/sh\n{script}".encode(), "broken")).chmod(0o755)
    session = host(package, dense())
    assert words in capfd.readouterr().err and left_to_host(session) == ["MatMul"]
    check(session, dense(), {"x0": values(F32, 2, 128)})


def test_a_wrong_option_is_named(package, capfd):
    for options, words in [
        ({"thread": 2}, "no provider option 'thread'"),
        ({"threads": "many"}, "--threads"),
        ({"db": "missing.db"}, "there is no log"),
    ]:
        check(host(package, dense(), **options), dense(), {"x0": values(F32, 2, 128)})
        assert words in capfd.readouterr().err


def test_tuning_reaches_the_parts(hone, package, monkeypatch, capfd):
    name = hone.save(broken_network())
    assert "hone runs 8" in hone("inspect", name).stdout
    found = package.inspect(name)
    assert not found.builds and found.provider.parts == 2 and 0.8 < found.provider.share < 0.9
    done = hone("tune", name, "--trials", 4, "--db", "tuned.db", "--json")
    tuned = {task["key"] for task in json.loads(done.stdout)["tasks"]}
    assert "inside onnxruntime" in done.stderr and tuned == {task.key for task in found.tasks} and len(tuned) == 2
    hone("log", "export", name, "--db", "tuned.db", "--output", "tuned.lock")

    # The notice of a loan counts the schedules that each part has taken.
    host(package, name, db="tuned.db", threads=2)
    assert capfd.readouterr().err.count("1 schedule for") == 2
    monkeypatch.setenv("HONE_LOCK", "tuned.lock")
    monkeypatch.setenv("HONE_THREADS", "3")
    host(package, name)
    assert capfd.readouterr().err.count("tuning with --threads 3") == 2


def test_a_farm_tunes_the_parts(hone, farm):
    farm.serve()
    farm.worker("worker")
    job = farm.json("tune", hone.save(broken_network()), "--trials", 2)
    assert {task["key"] for task in job["tasks"]} == {task["key"] for task in hone.json("inspect", "model")["tasks"]}


def test_compare_offers_the_provider(hone, package):
    name, x = hone.save(broken_network()), values(F32, 1, 3, 16, 16)
    with pytest.raises(package.HoneError, match="register_provider"):
        package.InferenceSession(name)
    result = package.compare(name, {"x0": x}, runtimes=["onnxruntime"], rounds=1)
    assert result.through_provider and result.agrees and "register_provider" in str(result)


def test_threads_share_a_session_and_make_their_own(package):
    shared, inputs = host(package, broken_network()), [values(F32, 1 + seed % 3, 3, 16, 16) for seed in range(12)]
    expected = [shared.run(None, {"x0": x})[0].tobytes() for x in inputs]
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(lambda x: shared.run(None, {"x0": x})[0].tobytes(), inputs * 20)) == expected * 20
        own = pool.map(lambda x: host(package, broken_network(), threads=3).run(None, {"x0": x})[0].tobytes(), inputs)
        assert list(own) == expected


FORKING = """
import multiprocessing, signal, sys, numpy as np, onnxruntime, hone

def open_session():
    return onnxruntime.InferenceSession(sys.argv[1], providers=["HoneExecutionProvider", "CPUExecutionProvider"])

def inherited(x):
    return session.run(None, {session.get_inputs()[0].name: x})[0].tobytes()

def own(x):
    return open_session().run(None, {session.get_inputs()[0].name: x})[0].tobytes()

hone.register_provider()
signal.signal(signal.SIGCHLD, signal.SIG_IGN)
session = open_session()
signal.signal(signal.SIGCHLD, signal.SIG_DFL)
images = [np.full((1, 3, 96, 96), number / 4, np.float32) for number in range(4)]
with multiprocessing.get_context("fork").Pool(2) as pool:
    before_a_run = pool.map(inherited, images)
expected = list(map(inherited, images))
with multiprocessing.get_context("fork").Pool(2) as pool:
    assert pool.map(inherited, images * 20) == expected * 20 and pool.map(own, images) == expected == before_a_run
assert "hone/cache" in open("/proc/self/maps").read().replace(sys.argv[2], "hone")
"""


def test_after_fork(hone, package):
    script = hone.save(FORKING.encode(), "forking.py")
    assert "hone" not in hone.shell(sys.executable, script, hone.example, hone.folder, timeout=120).stderr


def test_a_c_program(hone, package, monkeypatch):
    (wanted,) = package.InferenceSession(hone.example).run(None, [np.full((1, 3, 96, 96), 0.5, F32)])
    monkeypatch.delenv("HONE_EXECUTABLE")
    headers = ONNXRUNTIME / "include/onnxruntime/core/session"
    (newest,) = (
        path for path in os.scandir(onnxruntime.__path__[0] + "/capi") if path.name.startswith("libonnxruntime.so")
    )
    (hone.folder / "libonnxruntime.so.1").symlink_to(newest.path)
    source = ROOT / "examples/in_onnxruntime.c"
    hone.shell("gcc", "-Wall", "-Wextra", "-Werror", source, "-I", headers, newest.path, "-o", "program")
    printed = hone.shell("./program", LIBRARY, hone.example, env=os.environ | {"LD_LIBRARY_PATH": str(hone.folder)})
    np.testing.assert_array_equal(np.array(printed.stdout.split(), F32), wanted.ravel())
    assert printed.stderr == "" and len(libraries(hone)) == 2


def test_the_library_needs_only_libc_and_shows_only_its_entry_points(hone):
    needed = {line.split()[1] for line in hone.shell("objdump", "-p", LIBRARY).stdout.splitlines() if "NEEDED" in line}
    assert all(name.startswith(("libc.", "libm.", "libdl.", "ld-linux")) for name in needed)
    exported = hone.shell("nm", "--dynamic", "--defined-only", "--just-symbols", LIBRARY).stdout.split()
    assert exported == ["CreateEpFactories", "ReleaseEpFactory"]


@pytest.mark.parametrize("method", ["add_initializer", "add_external_initializers"])
def test_a_weight_that_the_options_replace(hone, package, capfd, method):
    x, weights = values(F32, 3, 128), values(F32, 128, 128, seed=7)
    onnx.save(onnx.load_from_string(dense()), "model", save_as_external_data=True, location="w")
    options, replacement = session_options(), onnxruntime.OrtValue.ortvalue_from_numpy(weights)
    getattr(options, method)(*(("c0", replacement) if method == "add_initializer" else (["c0"], [replacement])))
    for session in (host(package, "model", options), package.InferenceSession("model", options)):
        np.testing.assert_allclose(session.run(None, {"x0": x})[0], x @ weights, atol=1e-3)
        assert session.get_providers() == [PROVIDER, CPU]
    assert capfd.readouterr().err == ""


def test_a_weight_that_a_run_replaces(package):
    model, x, weights = onnx.load_from_string(dense()), values(F32, 3, 128), values(F32, 128, 128, seed=7)
    model.graph.input.append(onnx.helper.make_tensor_value_info("c0", onnx.TensorProto.FLOAT, [128, 128]))
    file = model.SerializeToString()
    session = host(package, file)
    check(session, file, {"x0": x}, tolerance=1e-3)
    check(session, file, {"x0": x, "c0": weights}, tolerance=1e-3)

    adapter = onnxruntime.AdapterFormat()
    adapter.set_parameters({"c0": onnxruntime.OrtValue.ortvalue_from_numpy(weights)})
    adapter.export_adapter("lora.onnx_adapter")
    loaded, options = onnxruntime.LoraAdapter(), onnxruntime.RunOptions()
    loaded.Load("lora.onnx_adapter")
    options.add_active_adapter(loaded)
    np.testing.assert_allclose(package.InferenceSession(file).run(None, [x], options)[0], x @ weights, atol=1e-3)


def test_a_session_with_onnxruntimes_options(hone, package):
    m = Onnx()
    layer(m, m.op("DequantizeLinear", m.input(values(U8, 8, 64)), F32(0.5), U8(3)), seed=1)
    options = session_options(enable_profiling=True)
    session = package.InferenceSession(m.bytes(), options)
    (port,) = session.get_inputs()
    assert (port.dtype, port.scale, port.zero_point) == (U8, 0.5, 3) and session.cpu and session.state == b""
    np.testing.assert_allclose(session.run(None, [m.inputs["x0"].tolist()])[0], m.answer()[0], atol=1e-4)
    assert list(hone.folder.glob("onnxruntime_profile*"))
    with pytest.raises(package.InputError):
        session.run(None, [values(U8, 8, 63)])
    with pytest.raises(TypeError, match="threads"):
        pickle.dumps(session)
