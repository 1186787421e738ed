"""Random operators."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from models import Onnx, Tflite, values
from quantizing import decibels

F32, COUNT = np.float32, 200_000
CHANCES = np.array([0.1, 0, 0.6, 0.3])
LOGITS = np.log(CHANCES + 1e-30)[None].astype(F32) + 5


def drawing(kind, *inputs, **attributes):
    m = Onnx()
    x = m.input(np.zeros(COUNT, F32))
    m.op(kind, *(inputs or [x] * kind.endswith("Like")), **attributes)
    return m


def in_tflite(kind, *inputs, dtype=F32):
    m = Tflite()
    m.input(np.zeros(COUNT, F32))
    m.op(kind, [m.constant(each) for each in inputs], [m.tensor(dtype)], ("Random", {}))
    return m


def draw(hone, model, *flags):
    return hone.run(hone.save(model), [np.zeros(COUNT, F32)], *flags)[0].ravel()


# With the mean, the spread and the kurtosis.
@pytest.mark.parametrize(
    ("model", "moments"),
    [
        (drawing("RandomUniform", shape=[COUNT], low=-1.0, high=5.0), (2, 3**0.5, 1.8)),
        (drawing("RandomUniformLike"), (0.5, 12**-0.5, 1.8)),
        (drawing("RandomNormal", shape=[2, COUNT // 2], mean=3.0, scale=2.0, dtype=11), (3, 2, 3)),
        (drawing("RandomNormalLike"), (0, 1, 3)),
        (drawing("Bernoulli", np.full(COUNT, 0.2, F32)), (0.2, 0.4, 3.25)),
        (in_tflite("RANDOM_UNIFORM", [COUNT]), (0.5, 12**-0.5, 1.8)),
        (in_tflite("RANDOM_STANDARD_NORMAL", [COUNT]), (0, 1, 3)),
    ],
)
def test_the_values_have_their_distribution(hone, model, moments):
    x = draw(hone, model, "--seed", "1").astype(float)
    standard = (x - x.mean()) / x.std()
    assert x.size == COUNT
    np.testing.assert_allclose([x.mean(), x.std(), np.mean(standard**4)], moments, rtol=0.015, atol=0.01)
    assert all(abs(np.mean(standard * np.roll(standard, step))) < 0.01 for step in (1, 2, COUNT // 2))


@pytest.mark.parametrize(
    "model",
    [
        drawing("Multinomial", LOGITS, sample_size=COUNT),
        in_tflite("MULTINOMIAL", LOGITS, np.array(COUNT, np.int32), dtype=np.int64),
    ],
)
def test_classes_are_drawn_by_their_chances(hone, model):
    shares = np.bincount(draw(hone, model, "--seed", "1"), minlength=4) / COUNT
    np.testing.assert_allclose(shares, CHANCES, rtol=0.03)


def test_a_seed_gives_the_same_bytes_everywhere_and_runs_without_one_differ(hone):
    model = drawing("RandomNormalLike")
    seeded = draw(hone, model, "--seed", "7")
    for flags in (["--reference"], ["--cpu", "generic"]):
        np.testing.assert_array_equal(draw(hone, model, "--seed", "7", *flags), seeded)
    others = [draw(hone, model, *flags) for flags in (["--seed", "8"], [], [], ["--reference"])]
    assert np.abs(np.corrcoef([seeded, *others]) - np.eye(5)).max() < 0.02


def test_a_session_draws_anew_in_each_run_thread_and_process(package):
    session, feed = package.InferenceSession(drawing("RandomUniform", shape=[4]).bytes()), [np.zeros(COUNT, F32)]

    def run(seed=None):
        return session.run(None, feed, seed=seed)[0].tobytes()

    with ThreadPoolExecutor(4) as pool:
        seeded, free = list(pool.map(run, [5, None] * 100))[::2], list(pool.map(run, [None] * 200))
    assert len(set(seeded)) == 1
    reader, writer = os.pipe()
    if (child := os.fork()) == 0:
        os._exit(os.write(writer, run()))
    free += [run(), os.read(reader, 16), seeded[0]]
    os.waitpid(child, 0)
    assert len(set(free)) == len(free)


def test_a_seed_in_the_file_repeats_the_series_of_runs(package):
    file, feed = drawing("RandomUniform", shape=[4], seed=3.0).bytes(), [np.zeros(COUNT, F32)]

    def series():
        session = package.InferenceSession(file)
        return [session.run(None, feed)[0].tobytes() for _ in range(3)]

    first = series()
    assert len(set(first)) == 3
    assert series() == first


def test_each_node_and_each_turn_has_noise_of_its_own(hone):
    m = Onnx()
    x = m.input(np.zeros(COUNT, F32))

    def turn(_, y):
        return [np.array(True), y, m.op("Concat", *(m.op("RandomUniform", shape=[1, 5000]) for _ in range(2)), axis=0)]

    m.op("Identity", m.loop(np.array(3), "", [x], [(F32, 1)], turn, stacks=1)[1])
    rows = draw(hone, m, "--seed", "2")
    np.testing.assert_array_equal(draw(hone, m, "--seed", "2", "--reference"), rows)
    assert np.abs(np.corrcoef(rows.reshape(6, -1)) - np.eye(6)).max() < 0.06


def noisy_layer():
    m = Onnx()
    x = m.input(values(F32, 32, 128))
    m.op("MatMul", m.op("Add", x, m.op("RandomNormalLike", x)), values(F32, 128, 128))
    return m


def test_a_model_with_noise_tunes(hone):
    report = hone.json("tune", hone.save(noisy_layer()), "--trials", "8")
    assert report["models"][0]["tuned_us"] > 0


def test_a_quantized_file_keeps_the_noise(hone):
    m = noisy_layer()
    np.savez(hone.folder / "samples.npz", values(F32, 20, 32, 128))
    hone("quantize", hone.save(m), "--data", "samples.npz", "--method", "minmax", "--output", "int8.onnx")
    exact, rounded = (hone.run(name, list(m.inputs.values()), "--seed", "4")[0] for name in ("model", "int8.onnx"))
    assert decibels(exact, rounded) > 25
