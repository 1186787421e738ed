"""TFLite's signatures."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from models import Tflite, values

F32 = np.float32
A, B = values(F32, 2, 3), values(F32, 2, 3, seed=1)


def signed():
    m = Tflite()
    m.model.signatureDefs = []
    for subgraph, (key, operator) in enumerate([("difference", "SUB"), ("quotient", "DIV")]):
        if subgraph > 0:
            m.subgraph()
        left, right = m.input(A), m.input(B)
        result = m.op(operator, [left, right], [m.tensor(F32, (2, 3))])
        inputs = [schema.TensorMapT(name="right", tensorIndex=right), schema.TensorMapT(name="left", tensorIndex=left)]
        outputs = [schema.TensorMapT(name=key, tensorIndex=result)]
        m.model.signatureDefs.append(
            schema.SignatureDefT(inputs=inputs, outputs=outputs, signatureKey=key, subgraphIndex=subgraph)
        )
    return m


def names(ports):
    return [(port["name"], port["alias"]) for port in ports]


def test_both_names_work_on_the_command_line(hone):
    model = hone.save(signed())
    assert "--signature picks another" in hone("inspect", model).stderr
    assert names(hone.json("inspect", model)["inputs"]) == [("t0", "left"), ("t1", "right")]
    assert names(hone.json("inspect", model, "--signature", "quotient")["outputs"]) == [("quotient", "t2")]
    np.savez(hone.folder / "in.npz", right=B, t0=A)
    np.savez(hone.folder / "out.npz", difference=A - B, quotient=A / B)
    for flags in (
        [],
        ["--signature", "quotient"],
        ["--signature", "quotient", "--reference", "--shape", "left=1..4x3"],
    ):
        hone("run", model, "--input", "in.npz", "--expect", "out.npz", *flags)


def test_both_names_work_in_a_session(hone, package):
    model = hone.save(signed())
    first, second = package.InferenceSession(model), package.InferenceSession(model, signature="quotient")
    assert [(port.name, port.alias) for port in first.get_inputs()] == [("t0", "left"), ("t1", "right")]
    for feed, outputs in [({"t0": A, "t1": B}, ["t2"]), ({"right": B, "left": A}, None)]:
        np.testing.assert_array_equal(first.run(outputs, feed)[0], A - B)
        np.testing.assert_array_equal(second.run(outputs, feed)[0], A / B)
    np.testing.assert_array_equal(first.run(["difference"], [A, B])[0], A - B)
    with pytest.raises(package.InputError, match="takes 't0', 't1'"):
        first.run(None, {"left": A, "t0": A})


def test_an_unknown_signature_is_refused_with_the_known_ones(hone):
    assert "'difference', 'quotient'" in hone.refusal("inspect", hone.save(signed()), "--signature", "sum")
