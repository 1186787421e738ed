"""hone.InferenceSession."""

import fcntl
import gc
import os
import pickle
import re
import shutil
import signal
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime
import pytest
from farm import wait_for
from logs import plant_a_slow_best
from models import Onnx, onnxruntime_answer, values
from test_open_axes import convolution, encoder, with_open_axes
from test_recurrent import streaming_model

F32 = np.float32
TEXT = {"batch": (1, 4), "length": (1, 200)}
IMAGE = values(F32, 1, 3, 96, 96)


def scaling(factor):
    model = Onnx()
    model.op("Mul", model.input(values(F32, 1, 4)), np.full(4, factor, F32))
    return with_open_axes(model, ("batch",))


def two_inputs():
    model = Onnx()
    total = model.op("Add", model.input(values(np.int64, 1, 4)), model.input(values(np.int64, 1, 4)))
    model.op("Split", total, axis=1, outputs=2)
    return with_open_axes(model, ("batch",), ("batch",))


def libraries(hone):
    return sorted((hone.folder / "cache").glob("*.so"))


def test_it_stands_in_for_onnxruntimes(hone, package):
    path = hone.save(encoder())
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 2
    ours = package.InferenceSession(path, options, providers=["CPUExecutionProvider"], dims=TEXT)
    theirs = onnxruntime.InferenceSession(path)
    facts = [[(port.name, port.type, port.shape) for port in each.get_inputs()] for each in (ours, theirs)]
    assert facts[0] == facts[1]
    (output,) = ours.get_outputs()
    assert (output.name, output.shape) == (theirs.get_outputs()[0].name, ["batch", 32])
    for batch, length in [(1, 1), (4, 200), (2, 15), (1, 1)]:
        feed = {"x0": values(F32, batch, length, 32)}
        np.testing.assert_allclose(ours.run([output.name], feed)[0], theirs.run(None, feed)[0], atol=1e-4)


def test_a_sessions_batch_is_open_without_a_limit_and_a_librarys_up_to_the_default(hone, package):
    x = values(F32, package.DEFAULT_MAX_BATCH + 1, 4)
    np.testing.assert_array_equal(package.InferenceSession(scaling(2)).run(None, [x])[0], 2 * x)
    model = hone.save(scaling(2))
    for limited in (
        package.InferenceSession(package.build(model, "out").library),
        package.InferenceSession(model, max_batch=32),
    ):
        np.testing.assert_array_equal(limited.run(None, [x[:-1]])[0], 2 * x[:-1])
        with pytest.raises(package.InputError, match=r"shape \[33, 4\].*batch is 1 to 32"):
            limited.run(None, [x])
    assert package.InferenceSession(package.build(model, "out", open="all").library).run(None, [x])[0].shape == x.shape


def test_a_batch_that_cannot_be_open_is_1(package, caplog):
    model = Onnx()
    model.op("Squeeze", model.input(values(F32, 1, 4)))
    session = package.InferenceSession(with_open_axes(model, ("batch",)))
    assert session.get_inputs()[0].shape == [1, 4] and "the batch is fixed at 1" in caplog.text
    with pytest.raises(package.HoneError, match="Squeeze"):
        package.InferenceSession(with_open_axes(model, ("batch",)), max_batch=8)


def test_lists_of_sizes_and_the_hint_for_missing_ones(hone, package):
    with pytest.raises(package.HoneError, match="dims="):
        package.build(hone.save(convolution()), "out")
    session = package.InferenceSession(convolution(), dims={"batch": 1, "height": [8, 12], "width": 8})
    x = values(F32, 1, 3, 12, 8)
    np.testing.assert_allclose(session.run(None, [x])[0], onnxruntime_answer(convolution(), {"x0": x})[0], atol=0.031)
    with pytest.raises(package.InputError, match="height is 8, 12"):
        session.run(None, [x[:, :, :10]])


def test_a_mistake_is_named_with_both_sides(package):
    session, x = package.InferenceSession(two_inputs()), values(np.int64, 2, 4)
    for names, feed, words in [
        (None, {"x0": x, "mask": x}, "named 'x0', 'mask', but the model takes 'x0', 'x1'"),
        (None, {"x0": x}, "named 'x0', but the model takes 'x0', 'x1'"),
        (None, {"x0": x, "x1": x, "x2": x}, "'x2', but"),
        (None, [x], "1 arrays, but the model takes 2"),
        (None, x, "ndarray; give a dict"),
        (None, [x, x.astype(np.int32)], "'x1' has type int32, but the model takes int64"),
        (None, [x, [[0.5] * 4] * 2], "'x1' has type float64"),
        (None, [x, x[:, :3]], "'x1' has shape [2, 3], but the model takes ['batch', 4]"),
        (None, [x, x[0]], "'x1' has shape [4]"),
        (None, [x, x[:1]], "batch is 2 in 'x0'"),
        (["z"], [x, x], "['z'] are asked for, but the model has ['y1_0', 'y1_1']"),
    ]:
        with pytest.raises(package.InputError) as caught:
            session.run(names, feed)
        assert words in str(caught.value)
    np.testing.assert_array_equal(session.run(["y1_1"], {"x1": x.tolist(), "x0": x})[0], 2 * x[:, 2:])


def test_arrays_of_any_layout(package):
    session, x = package.InferenceSession(scaling(2)), values(F32, 6, 4)
    unaligned = np.frombuffer(b"-" + x.tobytes(), F32, offset=1).reshape(6, 4)
    for given in (np.asfortranarray(x), x[::-2], x.astype(">f4"), unaligned, np.broadcast_to(x[0], (3, 4))):
        np.testing.assert_array_equal(session.run(None, [given])[0], 2 * given)


def test_a_contiguous_input_is_not_copied_and_outputs_are_new(package):
    model, x = Onnx(), values(F32, 1000, 1000)
    model.op("ReduceMax", model.input(x))
    session = package.InferenceSession(model.bytes())
    (first,) = session.run(None, [x])
    smaller = x / 2
    smaller.flags.writeable = False
    tracemalloc.start()
    (second,) = session.run(None, [smaller])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 10 and (first, second) == (x.max(), x.max() / 2)


def test_a_library_that_was_built_before_and_then_again(hone, package):
    sessions = []
    for factor in (2, 3):
        built = package.build(hone.save(scaling(factor)), "out", name="my_net", threads=2)
        sessions.append(package.InferenceSession(built.library))
    assert [session.run(None, [[[1, 1, 1, 1]]])[0][0, 0] for session in sessions] == [2, 3]
    assert not (hone.folder / "cache").exists()
    with pytest.raises(ValueError, match="fixed by its build"):
        package.InferenceSession(built.library, threads=2)

    whole = built.library.read_bytes()
    other_cpu = "generic-aarch64" if os.uname().machine == "x86_64" else "haswell"
    for path, words in [
        (hone.save(whole[: len(whole) // 2], "cut.so"), "truncated"),
        ("/bin/sh", "no library of hone's"),
        (package.build("model", "other", cpu=other_cpu).library, "another architecture"),
    ]:
        with pytest.raises(package.HoneError, match=words):
            package.InferenceSession(path)


def test_the_cache_follows_contents(hone, package):
    def factor(**options):
        return package.InferenceSession("model", **options).run(None, [np.ones((1, 4), F32)])[0][0, 0]

    hone.save(scaling(2))
    assert factor() == 2
    (first,) = libraries(hone)
    inode = first.stat().st_ino
    hone.save(scaling(3))
    assert factor() == 3 and factor(threads=255) == 3
    hone.save(scaling(2))
    assert factor() == 2 and first.stat().st_ino == inode and len(libraries(hone)) == 3

    onnx.save(onnx.load_from_string(scaling(5)), "model", save_as_external_data=True, location="w", size_threshold=0)
    assert factor() == 5
    (hone.folder / "w").write_bytes(np.full(4, 7, F32).tobytes())
    assert factor() == 7
    for library in libraries(hone):
        library.unlink()
    assert factor() == 7


def test_the_cache_follows_the_models_own_schedules(hone, package):
    (expected,) = package.InferenceSession(hone.example, threads=1).run(None, [IMAGE])
    hone("tune", hone.example, "--trials", 0, "--no-model-timing")
    package.InferenceSession(hone.example, threads=1)
    hone("tune", hone.save(encoder()), "--dim", "length=9", "--trials", 0, "--no-model-timing")
    package.InferenceSession(hone.example, threads=1)
    assert len(libraries(hone)) == 2

    plant_a_slow_best(hone.folder / "hone.db")
    hone("log", "export", "--output", "model.lock")
    for options in ({"threads": 1}, {"threads": 1, "lock": "model.lock"}):
        np.testing.assert_array_equal(package.InferenceSession(hone.example, **options).run(None, [IMAGE])[0], expected)
    assert len(libraries(hone)) == 3 and len({library.read_bytes() for library in libraries(hone)}) == 2
    with pytest.raises(package.HoneError, match="there is no log"):
        package.InferenceSession(hone.example, db="missing.db")


def test_of_several_processes_one_builds(hone, package):
    """Only a build gives notices."""
    model = Onnx()
    model.op("Squeeze", model.input(values(F32, 1, 4)))
    script = f"import hone; hone.InferenceSession({hone.save(with_open_axes(model, ('batch',)))!r})"
    processes = [subprocess.Popen([sys.executable, "-c", script], stderr=subprocess.PIPE, text=True) for _ in range(4)]
    notices = "".join(process.communicate(timeout=120)[1] for process in processes)
    assert [process.returncode for process in processes] == [0] * 4 and notices.count("the batch is fixed") == 1


def open_with_a_pause(hone, package, model, meanwhile):
    """Calls `meanwhile` after the program has read the model for its key, and before it builds that."""
    package.InferenceSession(model)
    (lock,) = (hone.folder / "cache").glob("*.lock")
    for library in libraries(hone):
        library.unlink()
    with ThreadPoolExecutor(1) as pool:
        with open(lock) as held:
            fcntl.flock(held, fcntl.LOCK_EX)
            session = pool.submit(package.InferenceSession, model)
            waiting = re.compile(rf"-> FLOCK +ADVISORY +WRITE (\d+) \S+:{lock.stat().st_ino} ")
            wait_for(lambda: waiting.search(Path("/proc/locks").read_text()))
            meanwhile(int(waiting.search(Path("/proc/locks").read_text())[1]))
        return session.result()


def factor_of(session):
    return session.run(None, [np.ones((1, 4), F32)])[0][0, 0]


def write_weights(path, factor):
    path.write_bytes(np.full(4, factor, F32).tobytes())


def save_with_external_data(path, factor):
    onnx.save(onnx.load_from_string(scaling(factor)), path, save_as_external_data=True, location="w", size_threshold=0)


def test_weights_that_change_before_a_build_are_not_taken_for_others(hone, package):
    save_with_external_data("model", 5)
    assert factor_of(open_with_a_pause(hone, package, "model", lambda _: write_weights(hone.folder / "w", 7))) == 7
    for later in (5, 7):
        write_weights(hone.folder / "w", later)
        assert factor_of(package.InferenceSession("model")) == later


def test_weights_that_change_and_come_back_during_builds_are_not_taken_for_others(hone, package):
    def change_over_and_over():
        with open(hone.folder / "w", "r+b", buffering=0) as file:
            while not done.wait(0.001):
                os.pwrite(file.fileno(), np.full(4, np.random.choice([5, 7]), F32).tobytes(), 0)

    save_with_external_data("model", 5)
    done = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(change_over_and_over)
        try:
            with pytest.raises(package.HoneError, match="changed while it was being built"):
                package.InferenceSession("model")
        finally:
            done.set()
    assert not libraries(hone)


def test_the_cache_follows_external_data_in_a_local_function(hone, package):
    weights = onnx.TensorProto(dims=[4], data_type=onnx.TensorProto.FLOAT, data_location=onnx.TensorProto.EXTERNAL)
    weights.external_data.add(key="location", value="w")
    body = [
        onnx.helper.make_node("Constant", [], ["w"], value=weights),
        onnx.helper.make_node("Mul", ["x", "w"], ["y"]),
    ]
    model = Onnx()
    model.op("local.Scale", model.input(values(F32, 1, 4)))
    file = model.proto()
    file.functions.append(onnx.helper.make_function("local", "Scale", ["x"], ["y"], body, file.opset_import))
    hone.save(file)
    for factor in (5, 7):
        write_weights(hone.folder / "w", factor)
        assert factor_of(package.InferenceSession("model")) == factor


def test_a_linked_model_finds_its_external_data(hone, package):
    (store := hone.folder / "store").mkdir()
    save_with_external_data(store / "model", 5)
    (hone.folder / "link").symlink_to("store/model")
    assert factor_of(package.InferenceSession("link")) == 5
    write_weights(store / "w", 7)
    assert factor_of(package.InferenceSession("link")) == 7


def test_a_build_that_is_killed_leaves_the_batch_open(hone, package):
    with pytest.raises(package.HoneError, match="Killed"):
        open_with_a_pause(hone, package, scaling(2), lambda program: os.kill(program, signal.SIGKILL))
    assert package.InferenceSession(scaling(2)).get_inputs()[0].shape == ["batch", 4]


@pytest.mark.parametrize("pattern", ["*.so", "*.json"])
@pytest.mark.parametrize(
    "damage", [lambda old: b"", lambda old: old[: len(old) // 2], lambda old: old[:1] + bytes(len(old) - 1)]
)
def test_a_damaged_entry_is_built_again(hone, package, pattern, damage):
    package.InferenceSession(scaling(2))
    (entry,) = (hone.folder / "cache").glob(pattern)
    whole = entry.read_bytes()
    entry.unlink()  # The session may still have it mapped.
    entry.write_bytes(damage(whole))
    assert factor_of(package.InferenceSession(scaling(2))) == 2 and entry.read_bytes() == whole


def test_the_cache_may_be_deleted_at_any_time(hone, package):
    session = open_with_a_pause(hone, package, scaling(2), lambda _: shutil.rmtree(hone.folder / "cache"))
    assert factor_of(session) == 2 and libraries(hone) and (hone.folder / "cache").stat().st_mode & 0o77 == 0

    def delete_over_and_over():
        while not done.is_set():
            shutil.rmtree(hone.folder / "cache", ignore_errors=True)

    done = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(delete_over_and_over)
        try:
            assert [factor_of(package.InferenceSession(scaling(factor))) for factor in range(8)] == list(range(8))
        finally:
            done.set()


def test_a_cache_that_cannot_be_made_is_named(hone, package):
    hone.save(b"", "cache")
    with pytest.raises(package.HoneError, match="HONE_CACHE_DIR"):
        package.InferenceSession(scaling(2))


def test_unpickling_needs_a_log_only_if_that_was_named(hone, package):
    hone("tune", hone.example, "--trials", 0, "--no-model-timing")
    implicit, named = (pickle.dumps(package.InferenceSession(scaling(2), db=db)) for db in (None, "hone.db"))
    (hone.folder / "hone.db").unlink()
    assert factor_of(pickle.loads(implicit)) == 2
    with pytest.raises(package.HoneError, match="there is no log"):
        pickle.loads(named)


def test_numbers_may_be_numpys(hone, package):
    two = np.int64(2)
    for sizes in ({"max_batch": two}, {"dims": {"batch": (np.int32(1), two)}}, {"dims": {"batch": np.array([1, 2])}}):
        assert factor_of(package.InferenceSession(scaling(2), threads=two, **sizes)) == 2


def test_no_name_in_a_model_passes_for_the_librarys(hone, package):
    model = onnx.load_from_string(scaling(2))
    model.graph.input[0].name = model.graph.node[0].input[0] = "a_describe_axis"
    assert factor_of(package.InferenceSession(package.build(hone.save(model), "out", name="net").library)) == 2


@pytest.mark.parametrize("threads", [1, 2])
def test_many_threads_share_a_session(package, threads):
    session = package.InferenceSession(encoder(), dims=TEXT, threads=threads)
    inputs = [values(F32, 1 + number % 4, 1 + 7 * number, 32) for number in range(24)]
    expected = [session.run(None, [x])[0].tobytes() for x in inputs]
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(lambda x: session.run(None, [x])[0].tobytes(), inputs * 20)) == expected * 20


def test_a_run_releases_the_gil(hone, package):
    """With switching put off, this thread gets the interpreter back only when the other lets go of it."""
    session = package.InferenceSession(hone.example)
    session.run(None, [IMAGE])
    runs, most = [], 20_000
    stop, interval = threading.Event(), sys.getswitchinterval()

    def predict():
        while not stop.is_set() and len(runs) < most:
            runs.append(len(session.run(None, [IMAGE])))

    sys.setswitchinterval(1000)
    try:
        (thread := threading.Thread(target=predict)).start()
        stop.set()
        thread.join()
    finally:
        sys.setswitchinterval(interval)
    assert len(runs) < most


WORKERS = """
import multiprocessing, sys, numpy as np, hone

def inherited(x):
    return session.run(None, [x])[0].tobytes()

def pickled(own, x):
    return own.run(None, [x])[0].tobytes()

if __name__ == "__main__":
    session = hone.InferenceSession(sys.argv[1], threads=2)
    images = [np.full((1, 3, 96, 96), number / 8, np.float32) for number in range(8)]
    expected = list(map(inherited, images))
    assert len(set(expected)) > 1
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert pool.map(inherited, images * 20) == expected * 20
    with multiprocessing.get_context("spawn").Pool(2) as pool:
        assert pool.starmap(pickled, [(session, x) for x in images]) == expected
    assert list(map(inherited, images)) == expected
"""


def test_forked_and_spawned_workers(hone, package):
    hone.shell(sys.executable, hone.save(WORKERS.encode(), "workers.py"), hone.example, timeout=120)


def test_a_streaming_model_keeps_its_state_through_pickling(hone, package):
    model = streaming_model()
    steps = [[values(np.int8, 1, 1, 1, 16, seed=seed)] for seed in range(4)]
    session = package.InferenceSession(hone.save(model.bytes()))
    assert session.get_inputs()[0].zero_point == 3
    answers = []
    for step, expected in zip(steps, model.answers(steps), strict=True):
        session = pickle.loads(pickle.dumps(session))
        answers.append(session.run(None, step))
        np.testing.assert_allclose(answers[-1][0].astype(int), expected[0], atol=1)
        assert answers[-1][2] == expected[2]
    session.reset_state()
    np.testing.assert_equal(session.run(None, steps[0]), answers[0])

    saved = pickle.dumps(session)
    hone.save(scaling(2))
    with pytest.raises(package.HoneError, match="has changed"):
        pickle.loads(saved)


def test_a_session_that_is_dropped_leaves_no_thread_and_no_mapping(hone, package):
    threads = set(os.listdir("/proc/self/task"))
    package.InferenceSession(hone.example, threads=2).run(None, [IMAGE])
    gc.collect()
    with open("/proc/self/maps") as maps:
        assert str(hone.folder) not in maps.read()
    wait_for(lambda: set(os.listdir("/proc/self/task")) <= threads, seconds=10)


def test_a_session_takes_the_cores_that_it_may_have_and_that_its_model_can_use(hone, package):
    model, x = Onnx(), values(F32, 256, 256)
    model.op("MatMul", model.input(x), x)
    script = """if True:
        import os, sys, numpy, hone
        session = hone.InferenceSession(sys.argv[1])
        before = len(os.listdir("/proc/self/task"))
        session.run(None, [numpy.ones(session.get_inputs()[0].shape, "f")])
        print(len(os.listdir("/proc/self/task")) - before + 1)"""
    large, small = hone.save(model, "large"), Onnx()
    small.op("MatMul", small.input(x[:1, :8]), x[:8, :8])
    cores = hone.json("tune", large, "--trials", 0, "--no-model-timing", "--threads", "all")["tasks"][0]["threads"]
    assert package.tune(large, trials=0, model_timing=False).tasks[0].threads == cores <= len(os.sched_getaffinity(0))
    assert min(cores, 2) <= int(hone.shell(sys.executable, "-c", script, large).stdout) <= cores
    one_cpu = ["taskset", "--cpu-list", min(os.sched_getaffinity(0))]
    assert int(hone.shell(*one_cpu, sys.executable, "-c", script, large).stdout) == 1
    assert int(hone.shell(sys.executable, "-c", script, hone.save(small, "small")).stdout) == 1


def test_metadata_is_onnxruntimes(package):
    model = onnx.load_from_string(scaling(2))
    model.producer_name, model.domain, model.doc_string, model.graph.doc_string = "maker", "a.b", "größe", "one\ntwo"
    onnx.helper.set_model_props(model, {"character": "a\nb\n字", "": ""})
    for _ in ("without a version", "with one"):
        file = model.SerializeToString()
        theirs = onnxruntime.InferenceSession(file).get_modelmeta()
        for _ in ("built", "from the cache"):
            ours = vars(package.InferenceSession(file).get_modelmeta())
            assert ours == {name: getattr(theirs, name) for name in dir(theirs) if not name.startswith("_")}
        model.model_version = 3


def test_options_that_do_nothing_get_a_notice(package, caplog):
    package.InferenceSession(scaling(2), providers=["CPUExecutionProvider"])
    assert not caplog.text
    package.InferenceSession(scaling(2), providers=["CUDAExecutionProvider", "CPUExecutionProvider"])
    assert "ignores CUDAExecutionProvider" in caplog.text
    package.InferenceSession(streaming_model().bytes(), onnxruntime.SessionOptions())
    package.InferenceSession(scaling(2), SimpleNamespace(intra_op_num_threads=1))
    assert caplog.text.count("only intra_op_num_threads counts") == 2
