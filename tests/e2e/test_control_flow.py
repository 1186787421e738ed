"""Branches and loops, case by case. test_control_differential.py draws random ones."""

import os
import signal
import subprocess
import sys
import threading
import time
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
from libraries import Library, RunError, with_open_axes
from models import Onnx, Tflite, onnxruntime_answer, values
from onnx import TensorProto, helper
from quantizing import decibels, quantize

F32, I32, I64, YES, NO = np.float32, np.int32, np.int64, np.array(True), np.array(False)
MATRIX = (F32, 2)


def check(hone, m, tolerance=1e-5):
    hone.check(m, list(m.inputs.values()), m.answer(), tolerance, float_kernels=True)


def layer(m, x, seed, width=64):
    return m.op("Tanh", m.op("MatMul", x, values(F32, width, width, seed=seed) / width**0.5))


def two_networks(condition=True, same_weights=False, width=64):
    m = Onnx()
    x, is_first = m.input(values(F32, 8, width)), m.input(np.array(condition))
    one_row = np.array([0]), np.array([1])
    m.branches(
        is_first,
        lambda: [layer(m, x, 1, width)],
        lambda: [layer(m, m.op("Slice", x, *one_row), 1 if same_weights else 2, width)],
    )
    return m


def test_layers_in_branches_are_tuned(hone):
    name = hone.save(two_networks())
    assert len(hone.json("inspect", name)["tasks"]) == 2
    hone("tune", name, "--trials", "4")
    library = Library(hone, name)
    assert [task["source"] for task in library.report["float_tasks"]] == ["tuned", "tuned"]
    for condition in (True, False):
        m = two_networks(condition)
        np.testing.assert_allclose(library(*m.inputs.values())[0], m.answer()[0], atol=1e-5)


def test_branches_share_their_weights(hone):
    def library_bytes(same_weights):
        return Library(hone, hone.save(two_networks(same_weights=same_weights, width=512))).report["library_bytes"]

    assert library_bytes(False) - library_bytes(True) > 0.9 * 512 * 512 * 4


def test_a_settled_condition_is_folded_and_its_other_branch_may_be_unsupported(hone):
    m = Onnx()
    x = m.input(values(F32, 2, 3))
    is_wide = m.op("Greater", m.op("Size", x), np.array(4))
    m.branches(is_wide, lambda: [m.op("Relu", x)], lambda: [m.op("Acosh", x)])
    check(hone, m)
    assert "branch" not in hone("inspect", hone.save(m), "--graph").stdout


def test_an_unsupported_node_in_a_body_is_named(hone):
    m = Onnx()
    x = m.input(values(F32, 2, 3))
    m.branches(m.input(YES), lambda: [m.op("Relu", x)], lambda: [m.op("Det", x)])
    assert [(each["type"], each["nodes"]) for each in hone.json("inspect", hone.save(m))["blockers"]] == [
        ("Det", ["Det_4"])
    ]


def test_a_branch_for_other_shapes_fails_only_the_run_that_takes_it(hone):
    m = Onnx()
    x = m.input(values(F32, 2, 3))
    m.branches(m.input(YES), lambda: [m.op("Neg", x)], lambda: [m.op("Reshape", x, np.array([4, 2]))])
    library = Library(hone, hone.save(m))
    np.testing.assert_array_equal(library(m.inputs["x0"], YES)[0], -m.inputs["x0"])
    with pytest.raises(RunError, match=r"false condition cannot run: node 'Reshape_\d+'.*cannot be reshaped"):
        library(m.inputs["x0"], NO)


def test_what_a_branch_requires_of_sizes_binds_only_that_branch(hone):
    m = Onnx()
    x = m.input(values(F32, 4))
    m.branches(m.input(YES), lambda: [m.op("Add", x, np.ones(4, F32))], lambda: [m.op("Neg", x)])
    library = Library(hone, hone.save(with_open_axes(m, ["n"], [])), "--dim", "n=any")
    assert library(np.ones(7, F32), NO)[0].tolist() == [-1] * 7
    assert library(np.ones(4, F32), YES)[0].tolist() == [2] * 4
    with pytest.raises(RunError, match="n is 7"):
        library(np.ones(7, F32), YES)


def squeezed_if_one(then):
    """As PyTorch exports squeeze() of an open axis."""
    m = Onnx()
    x = m.input(values(F32, 2, 5, 1))
    is_one = m.op("Equal", m.op("Gather", m.op("Shape", x), np.array([2])), np.array([1]))
    then(m, m.branches(is_one, lambda: [m.op("Squeeze", x, np.array([2]))], lambda: [x]))
    return m, with_open_axes(m, [None, None, "length"])


def test_of_two_ranks_the_one_that_later_nodes_take_is_chosen(hone, package):
    m, file = squeezed_if_one(lambda m, x: m.op("Transpose", x, perm=[1, 0]))
    session = package.InferenceSession(file)
    np.testing.assert_array_equal(session.run(None, m.inputs)[0], m.inputs["x0"][:, :, 0].T)
    with pytest.raises(package.InputError, match="length is 3"):
        session.run(None, [values(F32, 2, 5, 3)])


def test_two_ranks_that_both_work_need_the_size(hone):
    _, file = squeezed_if_one(lambda m, x: m.op("Relu", x))
    assert "--dim" in hone.refusal("build", "--output-dir", "out", hone.save(file), "--dim", "length=1..4")
    Library(hone, hone.save(file), "--dim", "length=4")


def counting_up(limit):
    """It stacks numbers until they reach the limit."""
    m = Onnx()
    end = m.input(np.array(limit, F32))

    def turn(_, total):
        total = m.op("Add", total, F32(1))
        return [m.op("Less", total, end), total, m.op("Expand", total, np.array([50]))]

    m.loop("", YES, [F32(0)], [(F32, 0)], turn, stacks=1)
    return m


def test_a_stack_grows_for_as_long_as_the_data_says(package):
    session = package.InferenceSession(counting_up(1).bytes())
    for limit in (1, 30000, 3):  # The second needs more than the first room.
        total, stack = session.run(None, [np.array(limit, F32)])
        assert total == limit
        np.testing.assert_array_equal(stack, np.broadcast_to(np.arange(1, limit + 1, dtype=F32)[:, None], (limit, 50)))


def test_a_loop_without_turns_gives_its_first_values(hone):
    m = Onnx()
    x = m.input(values(F32, 2, 3))
    m.loop(m.input(np.array(0)), "", [x], [MATRIX], lambda _, y: [YES, m.op("Neg", y), y], stacks=1)
    last, stack = hone.run(hone.save(m), list(m.inputs.values()))
    np.testing.assert_array_equal(last, m.inputs["x0"])
    assert stack.shape == (0, 2, 3)


def test_a_slice_at_the_turns_number_can_be_stacked(hone):
    m = Onnx()
    x = m.input(values(F32, 5, 64))

    def turn(number, state):
        start = m.op("Unsqueeze", number, np.array([0]))
        state = layer(m, m.op("Add", m.op("Slice", x, start, m.op("Add", start, np.array(1))), state), 1)
        return [YES, state, state]

    m.loop(np.array(5), YES, [np.zeros((1, 64), F32)], [MATRIX], turn, stacks=1)
    check(hone, m)


@pytest.mark.parametrize("turns", ["fixed", "open", "from data"])
def test_a_loop_appends_to_a_sequence(hone, turns):
    m = Onnx()
    x = m.input(values(F32, 4, 6))
    count = m.input(np.array(3)) if turns == "from data" else m.op("Gather", m.op("Shape", x), np.array(0))
    empty, rows = m.op("SequenceEmpty"), m.op("SplitToSequence", x, keepdims=0)

    def turn(number, _, so_far):
        return [YES, m.op("SequenceInsert", so_far, m.op("Neg", m.op("SequenceAt", rows, number)))]

    body = m.body(turn, (I64, 0), (bool, 0), (F32, 1))
    body.input[2].CopyFrom(helper.make_tensor_sequence_value_info(body.input[2].name, TensorProto.FLOAT, None))
    m.op("ConcatFromSequence", m.op("Loop", count, YES, empty, body=body), axis=1, new_axis=1)
    flags = ["--shape", "x0=1..9x6"] if turns == "open" else []
    np.testing.assert_array_equal(
        Library(hone, hone.save(m), *flags)(*m.inputs.values())[0], m.answer()[0], strict=True
    )


def test_a_sequence_is_no_tensor_and_no_output(hone):
    m = Onnx()
    sequence = m.op("SplitToSequence", m.input(values(F32, 4, 6)))
    assert "is a sequence" in hone.refusal("build", "--output-dir", "out", hone.save(m))
    m.op("Neg", sequence)
    assert "an input is a sequence" in hone.refusal("build", "--output-dir", "out", hone.save(m))


def test_functions_hold_bodies_and_bodies_call_functions(hone):
    text = """<ir_version: 9, opset_import: ["" : 17, "own" : 1]>
        main (float[3] x, bool c) => (float[3] y) { a = own.Pick(x, c)  y = own.Pick(a, c) }
        <domain: "own", opset_import: ["" : 17, "own" : 1]> Pick (v, flag) => (w) {
            w = If(flag) <then_branch = yes () => (float[3] t) { t = own.Twice(v) },
                          else_branch = no () => (float[3] t) { t = Neg(v) }> }
        <domain: "own", opset_import: ["" : 17]> Twice (v) => (w) { w = Add(v, v) }"""
    x = values(F32, 3)
    library = Library(hone, hone.save(onnx.parser.parse_model(text)))
    np.testing.assert_array_equal([library(x, YES)[0], library(x, NO)[0]], [4 * x, x])


def nested(depth):
    """Loops of one turn, and branches, in each other. It is built from the inside, since protobuf limits copies."""
    file = onnx.parser.parse_model('<ir_version: 9, opset_import: ["" : 17]> main (float[3] x, bool c) => (y) {}')
    graph, value, result = file.graph, "x", "y"
    for level in range(depth):
        node = graph.node.add(op_type="Loop", input=["", "c", value], output=[result])
        graph = node.attribute.add(name="body", type=onnx.AttributeProto.GRAPH).g
        value, result = f"v{level}", f"r{level}"
        graph.input.extend(map(helper.make_empty_tensor_value_info, [f"i{level}", f"c{level}", value]))
        graph.output.extend(map(helper.make_empty_tensor_value_info, [f"n{level}", result]))
        graph.node.add(op_type="Not", input=["c"], output=[f"n{level}"])
    graph.node.add(op_type="Neg", input=[value], output=[result])
    return file.SerializeToString()


def test_nesting_has_a_limit(hone):
    x = values(F32, 3)
    name = hone.save(nested(24))
    np.testing.assert_array_equal(hone.run(name, [x, YES])[0], -x)
    hone("tune", name, "--trials", "1", status=None)
    for depth in (25, 60):
        assert "the limit is 24" in hone.refusal("build", "--output-dir", "out", hone.save(nested(depth)))


def endless():
    m = Onnx()
    x = m.input(values(F32, 1, 64))
    m.loop(
        "", YES, [x], [MATRIX], lambda _, y: [m.op("Less", m.op("ReduceMax", y, keepdims=0), F32(5)), layer(m, y, 1)]
    )
    return m


def test_ctrl_c_interrupts_a_loop_that_never_ends(hone, package):
    package.InferenceSession(hone.save(endless()))
    script = """if True:
        import hone, numpy as np, signal
        signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job starts with it ignored.
        session = hone.InferenceSession("model")
        try:
            print("running", flush=True)
            session.run(None, [np.zeros((1, 64), np.float32)])
        except KeyboardInterrupt:
            print(session.run(None, [np.full((1, 64), 9, np.float32)])[0].shape)"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True) as child:
        try:
            assert child.stdout.readline() == "running\n"
            time.sleep(0.3)
            os.kill(child.pid, signal.SIGINT)
            assert child.communicate(timeout=60)[0] == "(1, 64)\n"
        finally:
            child.kill()


def test_terminate_stops_it_too(package):
    session, options = package.InferenceSession(endless().bytes()), SimpleNamespace(terminate=False)
    threading.Timer(0.1, setattr, [options, "terminate", True]).start()
    with pytest.raises(package.HoneError, match="stopped"):
        session.run(None, [np.zeros((1, 64), F32)], options)


def test_a_loop_that_never_ends_is_timed_and_tuned(hone):
    name = hone.save(endless())
    assert hone.json("bench", name, "--layers")["median_ms"] > 0
    assert "whole model" not in hone("tune", name, "--trials", "4").stderr


@pytest.mark.parametrize("method", ["auto", "minmax", "dynamic"])
def test_the_quantizer_reaches_layers_in_branches_and_loops(hone, method):
    m = Onnx()
    x, is_first = m.input(values(F32, 16, 256)), m.input(YES)

    def in_a_loop():
        def turn(number, y):
            return [m.op("Less", number, np.array(2)), layer(m, y, 2, 256)]

        return [m.loop("", YES, [x], [MATRIX], turn)]

    m.branches(is_first, lambda: [layer(m, x, 1, 256)], in_a_loop)
    samples = {"x0": values(F32, 40, 16, 256), "x1": np.arange(40) % 2 == 0}
    np.savez(hone.folder / "both.npz", **samples)
    flags = ["--data", "both.npz", "--method", method, *(["--min-snr", "20"] if method == "auto" else [])]
    report = quantize(hone, m, [samples["x0"][0], NO], *flags)
    assert [each["precision"] != "float" for each in report["layers"]] == [True, True]
    assert decibels(onnxruntime_answer(m.bytes(), {"x0": samples["x0"][0], "x1": NO})[0], report["results"][0]) > 19


def test_the_quantizer_leaves_a_branch_that_no_sample_takes(hone):
    m = two_networks()
    np.savez(hone.folder / "first.npz", x0=values(F32, 9, 8, 64), x1=np.ones(9, bool))
    inputs = list(two_networks(False).inputs.values())
    report = quantize(hone, m, inputs, "--data", "first.npz", "--method", "minmax")
    assert [each["precision"] for each in report["layers"]] == ["int8", "float"]
    assert "no sample runs" in report["layers"][1]["reason"]
    assert decibels(two_networks(False).answer()[0], report["results"][0]) > 35


def add_subgraph(m, types, write):
    """`write` takes the tensors of these types and shapes, and gives the outputs."""
    outer, number = m.graph, m.subgraph()
    m.graph.inputs = [m.tensor(*each) for each in types]
    m.graph.outputs = write(*m.graph.inputs)
    m.graph = outer
    return number


def test_tflite_while_keeps_the_weights_that_it_hands_round_constant(hone):
    m, q = Tflite(), (0.05, 3)
    types = [(I32, ()), (np.int8, (2, 32), q), (np.int8, (32, 32), (0.002, 0)), (I32, ())]

    def goes_on(number, _x, _weights, end):
        return [m.op("LESS", [number, end], [m.tensor(bool)])]

    def turn(number, x, weights, end):
        def negated(value):
            return [m.op("MUL", [value, m.constant(np.array(-100, np.int8), (0.01, 0))], [m.tensor(*types[1])])]

        sides = {"thenSubgraphIndex": add_subgraph(m, types[1:2], negated)}
        sides["elseSubgraphIndex"] = add_subgraph(m, types[1:2], lambda value: [value])
        y = m.op("FULLY_CONNECTED", [x, weights, -1], [m.tensor(*types[1])], ("FullyConnected", {}))
        is_second = m.op("EQUAL", [number, m.constant(np.array(1, I32))], [m.tensor(bool)])
        y = m.op("IF", [is_second, y], [m.tensor(*types[1])], ("If", sides))
        return [m.op("ADD", [number, m.constant(np.array(1, I32))], [m.tensor(I32)]), y, weights, end]

    subgraphs = {
        "condSubgraphIndex": add_subgraph(m, types, goes_on),
        "bodySubgraphIndex": add_subgraph(m, types, turn),
    }
    first = [m.constant(np.array(0, I32)), m.input(values(np.int8, 2, 32), q)]
    first += [m.constant(values(np.int8, 32, 32).clip(-127), (0.002, 0)), m.input(np.array(3, I32))]
    m.op("WHILE", first, [m.tensor(*each) for each in types], ("While", subgraphs))
    m.graph.outputs = m.graph.outputs[:2]
    hone.check(m, m.inputs, m.answer(), tolerance=2)
    assert [task["key"].split("/")[0] for task in hone.json("inspect", hone.save(m))["tasks"]] == ["dense"]


def test_tflite_while_grows_a_value(hone):
    m = Tflite()
    types = [(F32, (1,))]

    def goes_on(x):
        total = m.op("SUM", [x, m.constant([0])], [m.tensor(F32)], ("Reducer", {}))
        return [m.op("LESS", [total, m.constant(np.array(40, F32))], [m.tensor(bool)])]

    def turn(x):
        return [m.op("CONCATENATION", [x, x], [m.tensor(F32, (2,))], ("Concatenation", {"axis": 0}))]

    subgraphs = {
        "condSubgraphIndex": add_subgraph(m, types, goes_on),
        "bodySubgraphIndex": add_subgraph(m, types, turn),
    }
    m.op("WHILE", [m.input(np.array([3], F32))], [m.tensor(F32, (1,))], ("While", subgraphs))
    hone.check(m, m.inputs, [np.full(16, 3, F32)], tolerance=0)


def test_a_tflite_loop_that_calls_itself_is_refused(hone):
    m = Tflite()
    m.op("WHILE", [m.input(YES)], [m.tensor(bool)], ("While", {"condSubgraphIndex": 0, "bodySubgraphIndex": 0}))
    assert "the limit is 24" in hone.refusal("build", "--output-dir", "out", hone.save(m))


def test_what_only_the_other_branch_reads_may_have_another_size(package):
    """A merged decoder's first step is given empty caches, under the name of the encoder's length."""
    m = Onnx()
    fresh, cached, mask = (m.input(values(F32, 1, 5, seed=seed)) for seed in range(3))
    m.branches(m.input(YES), lambda: [m.op("Add", cached, mask)], lambda: [m.op("Mul", fresh, mask)])
    session = package.InferenceSession(with_open_axes(m, *[(None, "length")] * 3, ()))
    x, nothing = values(F32, 1, 7), np.zeros((1, 0), F32)
    np.testing.assert_array_equal(session.run(None, [x, nothing, x, NO])[0], x * x)
    np.testing.assert_array_equal(session.run(None, [x, 2 * x, x, YES])[0], 3 * x)
    with pytest.raises(package.InputError, match="Add"):
        session.run(None, [x, x[:, :3], x, YES])
