"""Attention with a cache, step by step against onnxruntime, and caches that grow in place."""

import ctypes
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from decoder_models import Decoder, group_query, multi_head, spelt_out, standard
from libraries import BAD_INDEX, BAD_SIZE, Library, guarded, int64s
from models import Onnx, onnxruntime_answer, values

F32 = np.float32
# A prompt, single tokens across the end of a chunk of keys, a few at once, and a second prompt.
STEPS = (125, 1, 1, 1, 1, 3, 40, 1)
DECODERS = {
    "spelt out": lambda: Decoder(spelt_out),
    "spelt out, with a guard against NaN": lambda: Decoder(spelt_out, heads=5, groups=1, size=24, penalty=-np.inf),
    "spelt out, with a mild mask": lambda: Decoder(spelt_out, heads=2, groups=2, penalty=-3.0),
    "group query": lambda: Decoder(group_query, size=64, pairs=32, packed=True),
    "window and cap": lambda: Decoder(group_query, local_window_size=20, softcap=2.0, scale=0.4),
    "part of each head turned": lambda: Decoder(group_query, size=32, pairs=8, rotary_interleaved=1),
    "standard": lambda: Decoder(standard, opset=23),
    "multi-head": lambda: Decoder(multi_head, heads=3, groups=3),
}


def assert_close(got, wanted):
    for ours, theirs in zip(got, wanted, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-4, strict=True)


def follow(session, decoder, steps=STEPS):
    """Gives each step's outputs."""
    ours, theirs, results = decoder.empty_pasts(), decoder.empty_pasts(), []
    for tokens in steps:
        results.append(session.run(None, decoder.feed(tokens, ours)))
        wanted = onnxruntime_answer(decoder.file, decoder.feed(tokens, theirs))
        assert_close(results[-1], wanted)
        ours, theirs = results[-1][1:], wanted[1:]
    return results


@pytest.mark.parametrize("name", DECODERS)
def test_decoder_agrees_with_onnxruntime_and_never_copies_its_cache(hone, package, name):
    decoder = DECODERS[name]()
    results = follow(package.InferenceSession(decoder.file), decoder)
    assert all(np.shares_memory(results[0][1], later[1]) for later in results)
    graph = hone("inspect", hone.save(decoder.file), "--open", "all", "--graph").stdout
    assert (graph.count("products"), graph.count("append"), graph.count("matmul")) == (
        2,
        4 + ("append_only" in graph),
        0,
    )


@pytest.mark.parametrize(
    "make",
    [
        lambda: Decoder(group_query, sinks=True),
        lambda: Decoder(group_query, smooth_softmax=1),
        lambda: Decoder(spelt_out, threshold=0.003),
    ],
)
def test_weights_that_are_no_plain_softmax(package, make):
    decoder = make()
    follow(package.InferenceSession(decoder.file), decoder, (9, 1, 1))


@pytest.mark.parametrize("name", ["spelt out, with a guard against NaN", "window and cap"])
def test_threads_change_no_byte_and_other_cpus_agree(package, name):
    decoder = DECODERS[name]()
    alone, shared = (follow(package.InferenceSession(decoder.file, threads=n), decoder, (500, 1, 2)) for n in (1, 2))
    np.testing.assert_equal(alone, shared)
    follow(package.InferenceSession(decoder.file, cpu="generic"), decoder)


@pytest.mark.parametrize("name", ["spelt out", "group query"])
def test_reference_runs_a_step(hone, name):
    decoder = DECODERS[name]()
    feed = decoder.feed(1, [values(F32, 2, decoder.groups, 30, decoder.size, seed=seed) for seed in range(4)])
    wanted = onnxruntime_answer(decoder.file, feed)
    for flags in (), ("--reference",), ("--open", "all"):
        assert_close(hone.run(hone.save(decoder.file), list(feed.values()), *flags), wanted)


@pytest.mark.parametrize("name", ["spelt out", "spelt out, with a guard against NaN", "group query", "window and cap"])
def test_batch_with_padding(package, name):
    """Spelt-out models pad before the text, and GroupQueryAttention after it. Padding's own results mean nothing."""
    decoder = DECODERS[name]()
    session = package.InferenceSession(decoder.file)
    mask = (np.arange(150) < np.array([[150], [4], [131]])).astype(np.int64)
    mask = mask[:, ::-1].copy() if name.startswith("spelt") else mask
    ours, theirs, kept = decoder.empty_pasts(3), decoder.empty_pasts(3), []
    for tokens in (150, 1, 1):
        y, *ours = session.run(None, decoder.feed(tokens, ours, mask))
        wanted, *theirs = onnxruntime_answer(decoder.file, decoder.feed(tokens, theirs, mask))
        is_real = mask[:, -tokens:] == 1
        assert_close([y[is_real]], [wanted[is_real]])
        kept.append((ours, [array.copy() for array in ours]))
        mask = np.pad(mask, ((0, 0), (0, 1)), constant_values=1)
    for arrays, copies in kept:
        np.testing.assert_equal(arrays, copies)


@pytest.mark.parametrize("name", ["spelt out", "group query"])
def test_returned_arrays_never_change(package, name):
    decoder = DECODERS[name]()
    session = package.InferenceSession(decoder.file)

    def step(pasts, seed):
        feed = decoder.feed(1, pasts, seed=seed)
        results = session.run(None, feed)
        assert_close(results, onnxruntime_answer(decoder.file, feed))
        return results[1:]

    root = session.run(None, decoder.feed(5, decoder.empty_pasts()))[1:]
    with pytest.raises(ValueError, match="read-only"):
        root[0][...] = 0
    last_cells = step(step(root, 1), 2)[3][:, :, 5:]  # Only a view of a grandchild stays alive.
    before = last_cells.copy()
    assert not np.shares_memory(step(root, 3)[3], root[3])
    np.testing.assert_array_equal(last_cells, before)
    del last_cells
    assert np.shares_memory(step(root, 4)[3], root[3])

    with ThreadPoolExecutor(4) as pool:
        branches = list(pool.map(lambda seed: (step(root, seed), seed), range(12)))
    for presents, seed in branches:
        np.testing.assert_equal(presents, step([np.array(past) for past in root], seed))
    step([root[1], root[0], *root[2:]], 5)
    step([past[:, :, :3] for past in root], 6)
    step(pickle.loads(pickle.dumps(root)), 7)


def test_cache_outgrows_its_first_block(package):
    decoder = DECODERS["spelt out"]()
    results = follow(package.InferenceSession(decoder.file), decoder, (2, 127, 1, 1, 1))
    assert [np.shares_memory(results[0][1], later[1]) for later in results] == [True, True, True, False, False]


def test_mask_that_does_not_fit_the_cache_is_refused(package):
    decoder = DECODERS["window and cap"]()
    session = package.InferenceSession(decoder.file)
    pasts = session.run(None, decoder.feed(5, decoder.empty_pasts()))[1:]
    for mask in np.zeros((1, 6), np.int64), np.ones((1, 9), np.int64):
        with pytest.raises(package.InputError, match=r"GroupQueryAttention.*length does not fit its cache"):
            session.run(None, decoder.feed(1, pasts, mask))
    with pytest.raises(package.InputError, match="batch"):
        session.run(None, decoder.feed(1, pasts) | {"x0": values(F32, 2, 1, decoder.width)})


def test_output_that_no_attention_reads_is_no_cache(package):
    model = Onnx()
    model.op("Concat", model.input(values(F32, 1, 2, 3)), model.input(values(F32, 1, 2, 3)), axis=1)
    session = package.InferenceSession(model.bytes(), shapes={"x0": [1, (1, 8), 3]})
    assert session.run(None, model.inputs)[0].flags.writeable


@pytest.mark.parametrize("name", ["spelt out", "group query"])
def test_c_caller_gives_buffers_with_a_capacity(hone, name):
    decoder, capacity = DECODERS[name](), 131
    library = Library(hone, hone.save(decoder.file), "--open", "all")
    assert "#define NET_CACHE_COUNT 4" in library.header
    names = [axis.name.decode() for axis in library.axes]
    shape = (1, decoder.groups, capacity, decoder.size)
    buffers = [guarded(4 * int(np.prod(shape))).view(F32).reshape(shape) for _ in range(4)]

    def run(x, mask, past, append_only=0):
        given = {"batch": 1, "tokens": x.shape[1], "total": mask.shape[1], "past": past, "capacity": capacity}
        sizes, y = int64s([given.get(name, append_only) for name in names]), np.empty_like(x)
        workspace = guarded(max(library.code.net_workspace_size_at(sizes), 1024))
        sides = [x, mask, *buffers], [y, *buffers]
        pointers = [(ctypes.c_void_p * len(side))(*(each.ctypes.data for each in side)) for side in sides]
        code = library.code.net_run_sized(sizes, *pointers, ctypes.c_void_p(workspace.ctypes.data), None, None, None)
        return code, y, sizes

    theirs = decoder.empty_pasts()
    for tokens in (127, 1, 2, 1):
        feed, past = decoder.feed(tokens, theirs), theirs[0].shape[2]
        code, y, _ = run(feed["x0"], feed["x1"], past)
        wanted, *theirs = onnxruntime_answer(decoder.file, feed)
        assert code == 0
        assert_close([y, *(buffer[:, :, : past + tokens] for buffer in buffers)], [wanted, *theirs])
    code, _, sizes = run(feed["x0"], np.ones((1, capacity + 1), np.int64), capacity)
    assert code == BAD_SIZE and "larger capacity" in str(library.failure(code, sizes))
    if "append_only" in names:
        before, padded = [buffer.copy() for buffer in buffers], (np.arange(50) < 20).astype(np.int64)[None]
        assert run(feed["x0"], padded, 49, append_only=1)[0] == BAD_INDEX
        np.testing.assert_equal(buffers, before)
        assert run(feed["x0"], padded, 49)[0] == 0 and not np.array_equal(buffers[0], before[0])


def test_cross_attention_reads_keys_where_they_lie(hone):
    model = Onnx()
    query, key, value = (model.input(values(F32, 2, 3, rows, 40, seed=rows) / 3) for rows in (1, 300, 300))
    scores = model.op("MatMul", query, model.op("Transpose", key, perm=[0, 1, 3, 2]))
    model.op("MatMul", model.op("Softmax", scores), value)
    hone.check(model, list(model.inputs.values()), model.answer(), 1e-5, float_kernels=True)
    assert hone.json("build", "model", "--output-dir", "out")["workspace_bytes"] < 300 * 40 * 4


@pytest.mark.parametrize("past", [0, 6])
def test_group_query_with_given_positions_and_a_bias(hone, past):
    """The inputs say how long the texts are, so the presents' sizes depend on data."""
    model, tokens = Onnx(), 1 if past else 5
    parts = [model.input(values(F32, 2, tokens, width, seed=width) / 2) for width in (64, 32, 32)]
    pasts = [model.input(values(F32, 2, 2, past, 16, seed=seed) / 2) for seed in (1, 2)]
    lengths = [model.input(np.int32([past + tokens - 1] * 2)), model.input(np.array(past + tokens, np.int32))]
    tables = [values(F32, 40, 8, seed=seed) / 3 for seed in (3, 4)]
    positions = model.input(np.int64([[7, 9, 4, 0, 1], [20, 21, 22, 23, 24]])[:, :tokens])
    bias = model.input(values(F32, 2, 1, tokens, past + tokens))
    inputs = [*parts, *pasts, *lengths, *tables, positions, bias]
    model.op("com.microsoft.GroupQueryAttention", *inputs, outputs=3, num_heads=4, kv_num_heads=2, do_rotary=1)
    hone.check(model, list(model.inputs.values()), model.answer(), 1e-4, float_kernels=True)


def test_group_query_normalizes_its_heads(hone):
    """onnxruntime's CPU kernel does not, so it gets the norms as nodes."""

    def attention(is_fused):
        model, scales = Onnx(23), [values(F32, 16, seed=seed) / 2 for seed in (1, 2)]
        parts = [model.input(values(F32, 1, 5, 32, seed=seed)) for seed in range(3)]
        for i, scale in enumerate([] if is_fused else scales):
            by_head = model.op("Reshape", parts[i], np.int64([1, 5, 2, 16]))
            parts[i] = model.op(
                "Reshape", model.op("RMSNormalization", by_head, scale, epsilon=1e-6), np.int64([1, 5, 32])
            )
        inputs = [*parts, "", "", np.int32([4]), np.int32(5), *([""] * 7 + scales if is_fused else [])]
        model.op("com.microsoft.GroupQueryAttention", *inputs, outputs=3, num_heads=2, kv_num_heads=2)
        return model

    model = attention(is_fused=True)
    hone.check(model, list(model.inputs.values()), attention(is_fused=False).answer(), 1e-4, float_kernels=True)


@pytest.mark.parametrize("rows", [1, 3, 21])
def test_attention_that_returns_its_weights_is_one_task(hone, rows):
    """As Whisper's exports do, for the times of words."""
    model = Onnx()
    query, key, value = (model.input(values(F32, 4, count, 24, seed=count) / 3) for count in (rows, 141, 141))
    weights = model.op("Softmax", model.op("MatMul", query, model.op("Transpose", key, perm=[0, 2, 1])))
    by_head = model.op("Reshape", weights, np.int64([2, 2, rows, 141]))
    model.op("MatMul", model.op("Reshape", by_head, np.int64([4, rows, 141])), value)
    proto = model.proto()
    proto.graph.output.append(onnx.helper.make_empty_tensor_value_info(by_head))
    file = proto.SerializeToString()
    wanted = onnxruntime_answer(file, model.inputs)
    hone.check(file, list(model.inputs.values()), wanted, 1e-5, float_kernels=True)
    assert_close(hone.run("model", list(model.inputs.values()), "--threads", 2), wanted)
    assert [task["key"] for task in hone.json("inspect", "model")["tasks"]] == [
        f"attention/4x{rows}x24/n141/o24/f32-f32"
    ]


def test_work_for_one_branch_is_done_inside_it(hone):
    model = Onnx()
    x, condition = model.input(values(F32, 4, 20)), model.input(np.array(False))
    costly, shared = model.op("Exp", model.op("MatMul", x, values(F32, 20, 20) / 9)), model.op("Tanh", x)
    model.branches(condition, lambda: [model.op("Add", costly, shared)], lambda: [model.op("Neg", shared)])
    for takes_first in True, False:
        model.inputs[condition] = np.array(takes_first)
        hone.check(model, list(model.inputs.values()), model.answer(), 1e-5, float_kernels=True)
        timed = hone.json("bench", "model", "--layers", *hone.input_flags(list(model.inputs.values())))
        assert any(layer["kernel"].startswith("dense") for layer in timed["layers"]) == takes_first


@pytest.mark.parametrize(("interleaved", "by_head", "turned"), [(0, False, 0), (1, True, 0), (0, False, 8)])
@pytest.mark.parametrize("positions", [np.int64([3]), np.int64([[4, 0, 2], [1, 1, 7]])])
def test_rotary_embedding_of_onnxruntime(hone, interleaved, by_head, turned, positions):
    model = Onnx()
    x = model.input(values(F32, 2, 2, 3, 16) if by_head else values(F32, 2, 3, 32))
    tables = [values(F32, 9, (turned or 16) // 2, seed=seed) for seed in (1, 2)]
    settings = {"rotary_embedding_dim": turned, "num_heads": 2} if turned else {}
    model.op("com.microsoft.RotaryEmbedding", x, model.input(positions), *tables, interleaved=interleaved, **settings)
    hone.check(model, list(model.inputs.values()), model.answer(), 1e-5)


@pytest.mark.parametrize("name", ["spelt out", "group query"])
def test_bench_times_a_prompt_and_tokens_and_a_decoder_tunes(hone, name):
    model = hone.save(Decoder(spelt_out).file if name == "spelt out" else Decoder(group_query).file)
    tuned = hone.json("tune", model, "--open", "all", "--budget", "3s")
    assert any(task["key"].startswith("attention/") for task in tuned["tasks"])
    timed = hone.json("bench", model, "--open", "all")
    assert [(step["past"], step["tokens"]) for step in timed["steps"]] == [(0, 256), (64, 1), (1000, 1)]
    first, last = timed["steps"][1:]
    assert last["bytes"] - first["bytes"] == 4 * (1000 - 64) * 2 * 16 * 4
    assert last["bandwidth_share"] == pytest.approx(last["bytes"] / last["median_ms"] * 1e3 / timed["bytes_per_second"])
