"""A decoder's weights: quantizing them in blocks, and storing tied embeddings once."""

import numpy as np
import onnx
import pytest
from decoder_models import Decoder, group_query, spelt_out
from models import Onnx, onnxruntime_answer, values

F32, U8 = np.float32, np.uint8
ROWS, WIDTH = 1003, 96
IDS = np.int64([[0, 1002, -1, 992, 17, -1003]])


def tied_floats(model, ids):
    table = model.op("Identity", values(F32, ROWS, WIDTH))
    return model.op("Gather", table, ids), lambda x: model.op("MatMul", x, model.op("Transpose", table)), 4


def tied_bytes(model, ids):
    table, scale = model.op("Identity", values(U8, ROWS, WIDTH)), (F32(0.01), U8(100))
    weights = model.op("DequantizeLinear", model.op("Transpose", table), *scale)
    rows = model.op("DequantizeLinear", model.op("Gather", table, ids), *scale)
    return rows, lambda x: model.op("MatMul", x, weights), 1


def tied_integers(model, ids):
    rows, times_weights, size = tied_bytes(model, ids)
    return rows, lambda x: times_weights(model.qdq(x, 0.01, U8(100))), size


def tied_blocks(model, ids):
    packed, scales = values(U8, ROWS, WIDTH // 32, 16), np.abs(values(F32, ROWS, WIDTH // 32)) / 20
    rows = model.op("com.microsoft.GatherBlockQuantized", packed.reshape(ROWS, -1), ids, scales, block_size=32)
    settings = {"K": WIDTH, "N": ROWS, "bits": 4, "block_size": 32}
    return rows, lambda x: model.op("com.microsoft.MatMulNBits", x, packed, scales, **settings), 0.5 + 9 / 32


@pytest.mark.parametrize("cpu", ["native", "generic"])
@pytest.mark.parametrize("tie", [tied_floats, tied_bytes, tied_integers, tied_blocks])
def test_tied_embeddings_are_stored_once(hone, tie, cpu):
    model = Onnx(21)
    rows, last_layer, bytes_of_a_weight = tie(model, model.input(IDS))
    model.op("Concat", rows, last_layer(rows), axis=2)
    (got,), (wanted,) = hone.run(hone.save(model), [IDS], "--cpu", cpu), model.answer()
    np.testing.assert_array_equal(got[..., :WIDTH], wanted[..., :WIDTH])
    np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-3)
    flags = ("--cpu", cpu, "--weights-file", "--output-dir", "out")
    assert hone.json("build", "model", *flags)["weights_bytes"] < 1.2 * bytes_of_a_weight * ROWS * WIDTH + 16_000


def decibels(got, wanted):
    return 20 * np.log10(np.linalg.norm(wanted) / np.linalg.norm(got - wanted))


def generated(run, decoder):
    pasts, logits = decoder.empty_pasts(), []
    for tokens in (20, 1, 1):
        scores, *pasts = run(decoder.feed(tokens, pasts, seed=99))
        logits.append(scores)
    return np.concatenate(logits, axis=1)


@pytest.mark.parametrize("attend", [spelt_out, group_query])
def test_four_bit_decoder_needs_no_samples(hone, package, attend):
    decoder = Decoder(attend, vocabulary=ROWS)
    report = hone.json("quantize", hone.save(decoder.file), "-o", "small.onnx", "--weight-bits", 4)
    assert report["method"] == "weights" and {layer["precision"] for layer in report["layers"]} == {"int4"}
    file = (hone.folder / "small.onnx").read_bytes()
    kinds = [node.op_type for node in onnx.load_from_string(file).graph.node]
    assert (kinds.count("MatMulNBits"), kinds.count("GatherBlockQuantized")) == (7, 1)
    assert len(file) < len(decoder.file) / 3

    session = package.InferenceSession(file)
    ours = generated(lambda feed: session.run(None, feed), decoder)
    assert decibels(ours, generated(lambda feed: onnxruntime_answer(decoder.file, feed), decoder)) > 15
    assert decibels(ours, generated(lambda feed: onnxruntime_answer(file, feed), decoder)) > 35
    with pytest.raises(package.InputError, match=f"index {ROWS} is out of range"):
        session.run(None, decoder.feed(1, decoder.empty_pasts()) | {"x0": np.int64([[ROWS]])})
    if attend is spelt_out:
        assert not session.run(None, decoder.feed(1, decoder.empty_pasts()))[1].flags.writeable


def test_samples_let_a_search_give_layers_more_bits(hone):
    decoder = Decoder(spelt_out, vocabulary=ROWS)
    (hone.folder / "samples").mkdir()
    for seed in range(10):
        np.savez(hone.folder / f"samples/{seed}.npz", **decoder.feed(12 + seed, decoder.empty_pasts(), seed=seed))

    def precisions(*flags):
        words = ("-o", "small.onnx", "--weight-bits", 4, "--data", "samples", *flags)
        report = hone.json("quantize", hone.save(decoder.file), *words)
        return {layer["precision"] for layer in report["layers"]}, min(each["snr_db"] for each in report["outputs"])

    assert "int4" in precisions("--min-snr", 5)[0]
    chosen, worst = precisions("--min-snr", 30)
    assert "int8" in chosen and worst >= 30


def test_method_weights_takes_any_dense_layer(hone):
    model = Onnx()
    model.op("Gemm", model.input(values(F32, 5, 70)), values(F32, 70, 9), values(F32, 9))
    hone("quantize", hone.save(model), "-o", "small.onnx", "--method", "weights", "--weight-block", 16)
    for (got,) in (
        hone.run("small.onnx", [model.inputs["x0"]]),
        onnxruntime_answer((hone.folder / "small.onnx").read_bytes(), model.inputs),
    ):
        assert decibels(got, model.answer()[0]) > 35
    assert "16, 32" in hone.refusal(
        "quantize", "model", "-o", "small.onnx", "--method", "weights", "--weight-block", 48
    )
