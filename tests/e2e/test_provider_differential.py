"""Through the provider and without it: the ONNX node tests, and random graphs that have to be split.

By default every tenth node test runs. HONE_TEST_ROUNDS=10 runs them all, and ten times the graphs.
"""

import os
import warnings

import numpy as np
import onnx
import onnxruntime
import pytest
from hosting import CPU, PROVIDER, host, needs_provider, operators_of, session_options
from libraries import with_open_axes
from models import Onnx, onnxruntime_answer, values
from onnx.backend.test.case.node import collect_testcases
from test_onnx_node_tests import as_array

pytestmark = needs_provider
F32 = np.float32
ROUNDS = int(os.environ.get("HONE_TEST_ROUNDS", "1"))
FATAL = 4

with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    CASES = {case.name: case for case in collect_testcases(None)}


def as_feed(value):
    return value if isinstance(value, list) or value is None else as_array(value)


def passes(session, case):
    given, answers = case.data_sets[0]
    feed = {port.name: as_feed(value) for port, value in zip(case.model.graph.input, given, strict=False)}
    for got, answer in zip(session.run(None, feed), map(as_feed, answers), strict=True):
        if not isinstance(answer, np.ndarray) or answer.dtype.kind != "f":
            np.testing.assert_equal(got, answer)
            continue
        assert (got.dtype, got.shape) == (answer.dtype, answer.shape)
        np.testing.assert_allclose(got, answer, rtol=case.rtol, atol=case.atol)


@pytest.mark.parametrize("name", sorted(CASES)[:: max(10 // ROUNDS, 1)])
def test_node(package, name):
    case = CASES[name]
    file = case.model.SerializeToString()
    try:
        passes(onnxruntime.InferenceSession(file, session_options(log_severity_level=FATAL), providers=[CPU]), case)
    except Exception:
        pytest.skip("onnxruntime does not pass this one")
    passes(host(package, file, scraps=1), case)


def draw_graph(random):
    """All its values are [batch, length, 32], and at most 2 in size."""
    m = Onnx()
    x = m.input(values(F32, 2, 3, 32))
    pool, shared = [m.op("Tanh", x)], m.op("Neg", values(F32, 32))

    def pick():
        return pool[max(len(pool) - random.geometric(0.4), 0)]

    def reshaped():
        halves = m.op("Concat", m.op("Shape", pick(), end=2), np.int64([2, 16]), axis=0)
        return m.op("Reshape", m.op("Asinh", m.op("Reshape", pick(), halves)), m.op("Shape", x))

    def through_a_sequence():
        items = m.op("SplitToSequence", pick(), np.int64([16, 16]), axis=2)
        return m.op("ConcatFromSequence", m.op("SequenceErase", m.op("SequenceInsert", items, pick())), axis=2)

    def in_a_branch(kind):
        condition = m.op("Greater", m.op("Size", x), np.int64(100))
        return m.branches(condition, lambda: [m.op(kind, pick())], lambda: [m.op("Neg", pick())])

    steps = [
        lambda: m.op("Tanh", m.op("MatMul", pick(), values(F32, 32, 32, seed=random.randint(99)) / 8)),
        lambda: m.op("Mul", m.op("Add", pick(), pick()), F32(0.5)),
        lambda: m.op("Tanh", m.op("Mul", pick(), shared)),
        lambda: m.op("Asinh", pick()),
        lambda: m.qdq(pick(), 2**-14, np.int16(0)),
        lambda: in_a_branch(random.choice(["Abs", "Asinh"])),
        reshaped,
        through_a_sequence,
    ]
    m.opset = 21
    for _ in range(random.randint(6, 14)):
        pool.append(steps[random.randint(len(steps))]())
    model = onnx.load_from_string(with_open_axes(m, ("batch", "length")))
    model.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, sorted({pick(), pick()} - {pool[-1]})))
    return model.SerializeToString()


@pytest.mark.parametrize("seed", range(12 * ROUNDS))
def test_a_random_graph(hone, package, capfd, seed):
    model = draw_graph(np.random.RandomState(seed))
    levels = onnxruntime.GraphOptimizationLevel
    level = levels.ORT_DISABLE_ALL if seed % 2 else levels.ORT_ENABLE_ALL
    session = host(package, model, session_options(graph_optimization_level=level), scraps=int(seed % 3 > 0))
    assert operators_of(session, PROVIDER) or seed % 3 == 0
    for shape in [(1, 2), (3, 7)]:
        feed = {"x0": values(F32, *shape, 32)}
        for got, wanted in zip(session.run(None, feed), onnxruntime_answer(model, feed), strict=True):
            np.testing.assert_allclose(got, wanted, atol=2e-3)
    assert "itself" not in capfd.readouterr().err
    assert hone.json("inspect", hone.save(model), "--open", "all")["provider"]["share"] <= 1
