"""Attention and dynamically quantized layers, as exporters write them, against onnxruntime."""

import json

import numpy as np
import pytest
from models import Onnx, Tflite, values

F32, I8, I32 = np.float32, np.int8, np.int32
TOKENS, HEADS, SIZE = 24, 2, 16
WIDTH = HEADS * SIZE
KEY = f"attention/{2 * HEADS}x{TOKENS}x{SIZE}/n{TOKENS}/o{SIZE}/f32-f32"


def tokens(model, count=3, length=TOKENS):
    return [model.input(values(F32, 2, length, WIDTH, seed=seed) / 2) for seed in range(count)]


def spelt_out(length=TOKENS):
    """PyTorch's default export. The first row is masked whole."""
    model, mask = Onnx(), np.tril(np.ones((length, length), bool), -1)
    heads = [model.op("Reshape", x, np.int64([2, length, HEADS, SIZE])) for x in tokens(model, length=length)]
    query, key, value = (model.op("Transpose", x, perm=[0, 2, 1, 3]) for x in heads)
    key = model.op("Transpose", model.op("Reshape", key, np.int64([-1, length, SIZE])), perm=[0, 2, 1])
    key = model.op("Reshape", key, np.int64([2, HEADS, SIZE, length]))
    scores = model.op("MatMul", model.op("Mul", query, F32(0.5)), model.op("Mul", key, F32(0.5)))
    bias = model.op("Where", model.input(mask), F32(0), F32(-np.inf))
    shares = model.op("Softmax", model.op("Add", scores, bias))
    shares = model.op("Where", model.op("IsNaN", shares), F32(0), shares)
    model.op("Transpose", model.op("MatMul", shares, value), perm=[0, 2, 1, 3])
    return model


def eager():
    """PyTorch's older export, which divides the scores and adds a mask."""
    model = Onnx()
    heads = [model.op("Reshape", x, np.int64([2, TOKENS, HEADS, SIZE])) for x in tokens(model)]
    orders = ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3])
    query, key, value = (model.op("Transpose", x, perm=order) for x, order in zip(heads, orders, strict=True))
    mask = model.input(np.where(values(F32, 2, 1, 1, TOKENS) > 1, np.finfo(F32).min, F32(0)))
    shares = model.op("Softmax", model.op("Add", model.op("Div", model.op("MatMul", query, key), F32(4)), mask))
    model.op("Transpose", model.op("MatMul", shares, value), perm=[0, 2, 1, 3])
    return model


def in_tflite():
    model = Tflite()
    query, key, value = (model.input(values(F32, 2, HEADS, TOKENS, SIZE, seed=seed) / 2) for seed in range(3))
    scores, shares = (model.tensor(F32, (2, HEADS, TOKENS, TOKENS)) for _ in range(2))
    model.op("BATCH_MATMUL", [query, key], [scores], ("BatchMatMul", {"adjY": True}))
    model.op("SOFTMAX", [scores], [shares], ("Softmax", {"beta": 0.25}))
    model.op("BATCH_MATMUL", [shares, value], [model.tensor(F32, (2, HEADS, TOKENS, SIZE))], ("BatchMatMul", {}))
    return model


def standard():
    model = Onnx(23)
    model.op("Attention", *tokens(model), q_num_heads=HEADS, kv_num_heads=HEADS, is_causal=1)
    return model


def microsoft():
    model = Onnx()
    model.op("com.microsoft.MultiHeadAttention", *tokens(model), "", model.input(I32([20, 7])), num_heads=HEADS)
    return model


def check(hone, model, tolerance, **options):
    hone.check(model.bytes(), list(model.inputs.values()), model.answer(), tolerance, **options)


def kernels(hone):
    return [layer["kernel"] for layer in hone.json("bench", "model", "--profile")["layers"]]


@pytest.mark.parametrize("make", [spelt_out, eager, standard, microsoft])
def test_attention_is_one_task(hone, make):
    check(hone, make(), 1e-5, float_kernels=True)
    spans_of_the_mask = [] if make is standard else ["rows"]
    assert [kernel for kernel in kernels(hone) if kernel != "map"] == [*spans_of_the_mask, KEY]


def test_tflites_attention_is_one_task(hone):
    model = in_tflite()
    hone.check(model.bytes(), model.inputs, model.answer(), 1e-5, float_kernels=True)
    assert kernels(hone) == [KEY]


def test_onnxruntimes_quantized_attention_is_a_dense_task_and_an_attention(hone):
    model = Onnx()
    x, weights = model.input(values(np.uint8, 2, TOKENS, WIDTH)), values(I8, WIDTH, 3 * WIDTH) // 2
    operands = (x, weights, values(F32, 3 * WIDTH), F32(0.01), F32(0.003), "", np.uint8(128), I8(0))
    model.op("com.microsoft.QAttention", *operands, num_heads=HEADS)
    check(hone, model, 1e-4, float_kernels=True)
    assert [kernel for kernel in kernels(hone) if "/" in kernel] == [f"dense/{2 * TOKENS}x{WIDTH}/o96/u8-s32", KEY]


def test_attention_is_tuned_and_strict_asks_for_that(hone):
    hone.save(standard().bytes())
    (hone.folder / "empty.lock").write_text("")
    assert "attention/" in hone.refusal("build", "model", "--lock", "empty.lock", "--strict", "--output-dir", "out")
    tuned = hone.json("tune", "model", "--trials", 10)
    assert tuned["trials"] == 10 and not tuned["failures"]
    hone("log", "export", "--output", "new.lock")
    built = hone.json("build", "model", "--lock", "new.lock", "--strict", "--output-dir", "out")
    assert [(task["key"], task["source"]) for task in built["tasks"]] == [(KEY, "tuned")]
    hone("report", "--output", "report.html")


def test_the_scores_are_never_in_memory_whole(hone):
    model = Onnx(23)
    model.op("Attention", *tokens(model, length=1000), q_num_heads=HEADS, kv_num_heads=HEADS)
    hone.save(model.bytes())
    one_head = 1000 * 1000 * 4
    assert hone.json("build", "model", "--output-dir", "out")["workspace_bytes"] < one_head / 2


def test_tokens_that_arrive_transposed_are_turned_once(hone):
    model = Onnx()
    x = model.op("Transpose", model.input(values(F32, 1, WIDTH, TOKENS)), perm=[0, 2, 1])
    for _ in range(3):
        normalized = model.op("LayerNormalization", x, values(F32, WIDTH))
        x = model.op("Add", x, model.op("MatMul", normalized, values(F32, WIDTH, WIDTH) / 16))
    check(hone, model, 1e-4, float_kernels=True)
    assert [kernels(hone).count(kind) for kind in ("transpose", "rows")] == [1, 3]


def test_a_dynamically_quantized_layer_does_the_rest_in_its_tail(hone):
    model = Onnx(20)
    (x,) = tokens(model, 1)
    stored, scale, zero_point = model.op("DynamicQuantizeLinear", x, outputs=3)
    # Small, so that onnxruntime's own sums do not saturate on AVX2.
    sums = model.op("MatMulInteger", stored, values(I8, WIDTH, WIDTH) // I8(2), zero_point)
    y = model.op("Mul", model.op("Cast", sums, to=1), model.op("Mul", scale, np.full(WIDTH, 0.003, F32)))
    model.op("Add", model.op("Gelu", model.op("Add", y, values(F32, WIDTH))), x)
    check(hone, model, 1e-5)
    assert kernels(hone)[-1] == f"dense/{2 * TOKENS}x{WIDTH}/o{WIDTH}/u8-s32"


def test_a_float_model_is_tuned_and_strict_asks_for_that(hone):
    model = Onnx()
    x = model.op("Conv", model.input(values(F32, 1, 8, 12, 12)), values(F32, 24, 8, 3, 3) / 9, pads=[1] * 4)
    model.op("MatMul", model.op("Flatten", model.op("GlobalMaxPool", x)), values(F32, 24, 10) / 9)
    hone.save(model.bytes())
    assert "only their default schedule" in hone.refusal("build", "model", "--strict", "--output-dir", "out")
    done = hone("tune", "model", "--trials", 12, "--json")
    assert "hone quantize model" in done.stderr and not json.loads(done.stdout)["failures"]
    built = hone.json("build", "model", "--strict", "--output-dir", "out")
    assert [task["source"] for task in built["float_tasks"]] == ["tuned", "tuned"]
    check(hone, model, 1e-4, float_kernels=True)


def test_a_split_and_a_concat_of_channels_copy_nothing(hone):
    model, q = Onnx(18), (0.05, np.uint8(100))

    def layer(x, inputs, outputs):
        weights = model.op("DequantizeLinear", values(I8, outputs, inputs, 1, 1), F32(0.002))
        return model.qdq(model.op("Conv", x, weights), *q)

    x = layer(model.qdq(model.input(values(F32, 1, 8, 6, 6)), *q), 8, 32)
    first, second = (model.qdq(half, *q) for half in model.op("Split", x, outputs=2, num_outputs=2, axis=1))
    gated = model.qdq(model.op("Mul", first, second), *q)
    layer(model.qdq(model.op("Concat", gated, model.qdq(model.op("Sigmoid", second), *q), axis=1), *q), 32, 8)
    check(hone, model, 0.051)
    assert not {"copy", "slice"} & set(kernels(hone))


@pytest.mark.parametrize("queries", [1, 2, TOKENS])
def test_the_last_causal_query_sees_all_its_keys(hone, queries):
    model = Onnx()
    query = model.input(values(F32, 2, queries, WIDTH))
    model.op("com.microsoft.MultiHeadAttention", query, *tokens(model, 2), num_heads=HEADS, unidirectional=1)
    check(hone, model, 1e-5, float_kernels=True)
    file = model.proto()
    file.graph.input[0].type.tensor_type.shape.dim[1].dim_param = "queries"
    (result,) = hone.run(hone.save(file), model.inputs.values(), "--dim", f"queries=1..{TOKENS}")
    np.testing.assert_allclose(result, model.answer()[0], atol=1e-5)


@pytest.mark.parametrize("length", [5, TOKENS])
@pytest.mark.parametrize("masking", ["filter", "lowest filter", "bias"])
def test_padding_on_the_left_of_a_causal_text_makes_no_nan(hone, masking, length):
    model = Onnx()
    is_word = np.arange(length) >= np.array([[3], [0]])
    if masking == "bias":
        bias = np.broadcast_to(np.where(is_word, F32(0), F32(-np.inf))[:, None, None], (2, HEADS, length, length))
        masks, attributes = ["", model.input(bias.copy())], {}
    else:
        value = -np.inf if masking == "filter" else float(np.finfo(F32).min)
        masks, attributes = [model.input(is_word.astype(I32))], {"mask_filter_value": value}
    (x,) = tokens(model, 1, length)
    for _ in range(2):
        x = model.op(
            "com.microsoft.MultiHeadAttention", x, x, x, "", *masks, num_heads=HEADS, unidirectional=1, **attributes
        )
    assert np.isfinite(model.answer()[0]).all()
    check(hone, model, 1e-5, float_kernels=True)
