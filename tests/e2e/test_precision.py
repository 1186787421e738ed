"""`hone quantize` with its default method: what keeps a model accurate, and the search for each layer's precision."""

import itertools
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from farm import wait_for
from logs import editing
from models import Onnx, onnxruntime_answer
from quantizing import decibels, quantize

F32 = np.float32


def normal(*shape, seed=0):
    return np.random.RandomState(seed).standard_normal(shape).astype(F32)


def with_samples(hone, model, count=48):
    """Writes samples like the model's input, and gives the flags that name them."""
    (first,) = model.inputs.values()
    np.save(hone.folder / "x.npy", normal(count, *first.shape, seed=99))
    return "--data", "x.npy"


def run_search(hone, model, *flags):
    return quantize(hone, model.bytes(), list(model.inputs.values()), *with_samples(hone, model), *flags)


def precisions(report, parts="layers"):
    return [part["precision"] for part in sorted(report[parts], key=lambda part: part["index"])]


def set_times(hone, *rules):
    """Each rule is a pattern for keys, and their microseconds. Later ones win."""
    with editing(hone.folder / "hone.db") as log:
        for pattern, microseconds in rules:
            log.execute(
                "UPDATE best SET best_us = ? WHERE task_id IN (SELECT id FROM tasks WHERE key GLOB ?)",
                [microseconds, pattern],
            )


ACTIVATIONS = {
    "relu": lambda m, x: m.op("Relu", x),
    "relu6": lambda m, x: m.op("Clip", x, F32(0), F32(6)),
    "hard swish": lambda m, x: m.op("HardSwish", x),
    "swish": lambda m, x: m.op("Mul", x, m.op("Sigmoid", x)),
}


def uneven_block(activation, largest=2.0):
    """An inverted residual with a gate, whose inner channels differ by a factor of 300, which the next layer undoes."""
    gains = np.geomspace(largest / 300, largest, 32, dtype=F32).reshape(-1, 1, 1, 1)
    model = Onnx()
    x = model.input(normal(1, 8, 12, 12))
    y = ACTIVATIONS[activation](model, model.op("Conv", x, normal(32, 8, 1, 1) / 3 * gains))
    y = model.op("Conv", y, normal(32, 1, 3, 3, seed=1) / 3 / gains, group=32, pads=[1] * 4)
    y = ACTIVATIONS[activation](model, y)
    squeezed = model.op("Relu", model.op("Conv", model.op("GlobalAveragePool", y), normal(8, 32, 1, 1, seed=2) / 6))
    y = model.op("Mul", y, model.op("HardSigmoid", model.op("Conv", squeezed, normal(32, 8, 1, 1, seed=3))))
    y = model.op("Add", x, model.op("Conv", y, normal(8, 32, 1, 1, seed=4)))
    model.op("Conv", y, normal(4, 8, 1, 1, seed=5))
    return model


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_uneven_channels_keep_their_accuracy_in_int8(hone, activation):
    model = uneven_block(activation)
    (exact,) = model.answer()
    plain = decibels(exact, run_search(hone, model, "--method", "minmax")["results"][0])
    report = run_search(hone, model, "--min-snr", 1)
    assert set(precisions(report)) == {"int8"}
    assert plain < 16 and decibels(exact, report["results"][0]) > 27
    # Each activation and each factor is part of a layer, so only the gate's product is a kernel of its own.
    graph = hone("inspect", "int8.onnx", "--graph").stdout
    assert sum("1x12x12x32" in line and " = map(" in line for line in graph.splitlines()) == 1, graph


@pytest.mark.parametrize("activation", ["relu", "relu6"])
def test_factors_before_a_relu_go_into_the_weights(hone, activation):
    run_search(hone, uneven_block(activation), "--min-snr", 1)
    assert [task["key"].split("/")[-1] for task in hone.json("inspect", "int8.onnx")["tasks"][:2]] == ["u8-u8"] * 2


def test_outlier_channels_after_a_norm_are_equalized(hone):
    gains = np.ones(64, F32)
    gains[[5, 40]] = 80
    model = Onnx()
    x = model.op("LayerNormalization", model.input(normal(1, 24, 64)), gains)
    model.op("MatMul", x, normal(64, 32) / gains[:, None])
    (exact,) = model.answer()
    plain = decibels(exact, run_search(hone, model, "--method", "minmax")["results"][0])
    report = run_search(hone, model, "--min-snr", 1, "--activations", "uint8")
    assert precisions(report) == ["int8"] and decibels(exact, report["results"][0]) > plain + 15


def test_biases_make_up_for_rounded_weights(hone):
    model = Onnx()
    model.op("Conv", model.input(normal(1, 16, 20, 20) + 20), normal(8, 16, 3, 3))
    np.save(hone.folder / "x.npy", normal(16, 16, 20, 20) + 20)

    def shift_of_means(*flags):
        report = quantize(
            hone, model.bytes(), list(model.inputs.values()), "--data", "x.npy", "--weight-bits", 4, *flags
        )
        return np.abs((report["results"][0] - model.answer()[0]).mean((0, 2, 3))).mean()

    assert shift_of_means() < shift_of_means("--method", "minmax") / 20


def perceptron(widths=(96,) * 9, rows=40):
    model = Onnx()
    x = model.input(normal(1, rows, widths[0]))
    for seed, (inputs, outputs) in enumerate(itertools.pairwise(widths)):
        x = model.op(
            "MatMul", model.op("Relu", x) if seed else x, normal(inputs, outputs, seed=seed) * F32((2 / inputs) ** 0.5)
        )
    return model


def test_a_tighter_bound_is_more_accurate_and_a_looser_one_faster(hone):
    model = perceptron()
    run_search(hone, model)
    set_times(hone, ("*", 100), ("*f32-f32*", 400))
    reports = [run_search(hone, model, "--min-snr", least, "--activations", "uint8") for least in (10, 37, 41, 90)]
    ratios = [report["outputs"][0]["snr_db"] or np.inf for report in reports]
    times = [report["times"][0]["quantized_us"] for report in reports]
    assert all(a < b for series in (ratios, times) for a, b in itertools.pairwise(series)), (ratios, times)
    assert all(ratio >= least for ratio, least in zip(ratios, (10, 37, 41, 90), strict=True))
    assert set(precisions(reports[0])) == {"int8"} and set(precisions(reports[-1])) == {"float"}
    assert times[-1] == reports[-1]["times"][0]["float_us"]
    assert [report["confirmed_samples"] for report in reports] == [12] * 4
    assert all("of the noise" in layer["reason"] for layer in reports[1]["layers"] if layer["precision"] == "float")


def test_other_times_in_the_log_lead_to_another_mix(hone):
    model = perceptron((80, 96, 112))
    all_int8 = run_search(hone, model, "--min-snr", 1, "--activations", "uint8")["outputs"][0]["snr_db"]
    flags = ("--min-snr", all_int8 + 1, "--activations", "uint8")
    set_times(hone, ("*", 100), ("*f32-f32*", 9000), ("*/o96/f32-f32*", 200))
    assert precisions(run_search(hone, model, *flags)) == ["float", "int8"]
    set_times(hone, ("*f32-f32*", 9000), ("*/o112/f32-f32*", 200))
    assert precisions(run_search(hone, model, *flags)) == ["int8", "float"]


@pytest.mark.parametrize(
    ("precision", "fast_key", "node"),
    [
        ("int8", "*/2x512/o256/u8-s32", "QuantizeLinear"),
        ("int16", "*/4x512/*", "QuantizeLinear"),
        ("int4", "*w4x32", "Gemm"),
    ],
)
def test_the_fastest_precision_is_taken(hone, precision, fast_key, node):
    model = perceptron((512, 256), rows=2)
    run_search(hone, model)
    set_times(hone, ("*", 1000), (fast_key, 10))
    report = run_search(hone, model, "--min-snr", 1)
    assert precisions(report) == [precision] and node in {each.op_type for each in report["file"].graph.node}
    assert decibels(model.answer()[0], report["results"][0]) > (18 if precision == "int4" else 35)
    assert precisions(run_search(hone, model, "--min-snr", 1, "--activations", "int8")) == ["int8"]


def test_inputs_whose_range_varies_are_rounded_dynamically(hone):
    model = perceptron((96, 96))
    run_search(hone, model)
    set_times(hone, ("*", 1000), ("*/40x96/o96/u8-s32", 100))
    np.save(
        hone.folder / "wild.npy", normal(48, 40, 96) * np.resize(np.geomspace(0.01, 1, 7, dtype=F32), 48)[:, None, None]
    )
    report = quantize(hone, model.bytes(), list(model.inputs.values()), "--data", "wild.npy", "--min-cosine", 0.9995)
    assert precisions(report) == ["dynamic"] and report["outputs"][0]["cosine"] >= 0.9995


def test_attention_is_integer_where_that_is_faster(hone):
    model = Onnx()
    x = model.input(normal(1, 32, 64))
    split = [
        model.op("Reshape", model.op("MatMul", x, normal(64, 64, seed=s) / 8), np.array([1, 32, 2, 32]))
        for s in range(3)
    ]
    q, k, v = (
        model.op("Transpose", t, perm=p) for t, p in zip(split, ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3]), strict=True)
    )
    model.op("MatMul", model.op("Softmax", model.op("Mul", model.op("MatMul", q, k), F32(0.18))), v)
    run_search(hone, model)
    for float_us, expected, types in ((500, "int8", "u8-s32"), (5, "float", "f32-f32")):
        set_times(hone, ("*", 100), ("*f32-f32*", 400), ("attention*f32-f32", float_us))
        report = run_search(hone, model, "--min-snr", 1)
        assert precisions(report, "attention") == [expected] and decibels(model.answer()[0], report["results"][0]) > 25
        assert hone.json("inspect", "int8.onnx")["tasks"][-1]["key"] == f"attention/2x32x32/n32/o32/{types}"


def test_a_later_run_times_nothing_and_gives_the_same_file(hone):
    def run_once():
        report = run_search(hone, uneven_block("swish"), "--min-snr", 36)
        with closing(sqlite3.connect(hone.folder / "hone.db")) as log:
            return (
                report["file"].SerializeToString(),
                report["times"],
                log.execute("SELECT count(*) FROM trials").fetchone(),
            )

    first = run_once()
    assert run_once() == first and first[2][0] > 0 and not first[1][0]["estimated"]


def fragile(model, x):
    """Its result is the small difference of two large values, so it does not survive the rounding of its input."""
    weights = normal(16, 8)
    twins = model.op("MatMul", x, np.concatenate([weights, weights + normal(16, 8, seed=1) / 200], 1))
    return model.op("MatMul", twins, np.concatenate([np.eye(8, dtype=F32), -np.eye(8, dtype=F32)]) * 200)


@pytest.mark.parametrize("hidden_by", ["nothing", "an offset", "larger values", "an index"])
def test_the_default_bound_lets_no_ruined_model_out(hone, hidden_by):
    model = Onnx()
    x = model.input(normal(1, 40, 16))
    y = fragile(model, x)
    if hidden_by == "an offset":
        model.op("Add", y, F32(3000))
    elif hidden_by == "larger values":
        model.op("Concat", model.op("MatMul", model.op("Neg", x), normal(16, 4) * 1000), y, axis=2)
    elif hidden_by == "an index":
        model.op("ArgMax", y, axis=2)
    (got,), (exact,) = run_search(hone, model)["results"], model.answer()
    if hidden_by == "an index":
        assert (got == exact).mean() > 0.9
    else:
        assert np.abs(got - exact)[..., -8:].mean() < 0.1 * exact[..., -8:].std()


def classifier_with_labels(hone):
    model = Onnx()
    fragile(model, model.input(normal(1, 16)))
    samples = normal(200, 16, seed=7)
    np.save(hone.folder / "test.npy", samples)
    np.save(
        hone.folder / "labels.npy", [onnxruntime_answer(model.bytes(), {"x0": x[None]})[0].argmax() for x in samples]
    )
    return model


def test_a_bound_on_accuracy_or_agreement_holds_on_other_samples(hone):
    model = classifier_with_labels(hone)
    marked = ("--test-data", "test.npy", "--labels", "labels.npy")
    assert run_search(hone, model, *marked, "--max-loss", 100)["quantized_accuracy"] < 0.9
    report = run_search(hone, model, *marked, "--max-loss", 2)
    assert report["float_accuracy"] == 1 and report["quantized_accuracy"] >= 0.98 and report["confirmed_samples"] == 100
    assert run_search(hone, model, "--test-data", "test.npy", "--min-agreement", 97)["top1_agreement"] >= 0.97


def test_a_bound_lets_layers_of_a_named_method_be_float(hone):
    model = classifier_with_labels(hone)
    assert precisions(run_search(hone, model, "--method", "dynamic")) == ["dynamic"] * 2
    assert not (hone.folder / "hone.db").exists()
    assert precisions(run_search(hone, model, "--method", "dynamic", "--min-snr", 20)) == ["float"] * 2


def test_python_scores_the_outputs(hone, package):
    model = hone.save(classifier_with_labels(hone).bytes())
    labels, asked = np.load("labels.npy"), set()

    def is_right(outputs, expected, sample):
        asked.add(sample)
        assert expected[0].argmax() == labels[sample]
        return outputs[0].argmax() == labels[sample]

    loose, tight = (package.quantize(model, "q.onnx", "test.npy", score=is_right, min_score=x) for x in (0.01, 0.98))
    assert loose.score < 0.9 and tight.score >= 0.98 and asked == set(range(200))
    assert {layer.precision for layer in loose.layers} == {"int8"} and tight.times[0].float_us > 0
    with pytest.raises(package.HoneError, match="not even the float model has a mean score of at least 2"):
        package.quantize(model, "other.onnx", "test.npy", score=is_right, min_score=2)
    with pytest.raises(ZeroDivisionError):
        package.quantize(model, "other.onnx", "test.npy", score=lambda *_: 1 / 0, min_score=1)
    assert not (hone.folder / "other.onnx").exists()


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--min-agreement", 0.99], "a percentage, such as 99"),
        (["--min-agreement", 99], "a list of scores"),
        (["--min-cosine", 99], "from 0 to 1"),
        (["--min-snr", "nan"], "takes decibels"),
        (["--method", "kl", "--html", "page.html"], "these flags fix the precision"),
        (["--html", "x.npy"], "x.npy"),
        (["--html", "q.onnx"], "name another file"),
    ],
)
def test_a_bound_that_cannot_be_meant_is_refused(hone, flags, complaint):
    model = perceptron((8, 8))
    assert complaint in hone.refusal(
        "quantize", hone.save(model.bytes()), *with_samples(hone, model), "-o", "q.onnx", *flags
    )
    assert {path.name for path in hone.folder.iterdir()} == {"model", "x.npy"}


def test_the_page_has_the_curve_and_keeps_names_as_text(hone):
    model = perceptron()
    model.nodes[0].name = '<script>alert("x")</script>'
    run_search(hone, model)
    set_times(hone, ("*", 100), ("*f32-f32*", 400))
    flags = ("--min-snr", 38, "--activations", "uint8")
    without_page = run_search(hone, model, *flags)["file"]
    for _ in range(2):  # The second replaces the first.
        report = run_search(hone, model, *flags, "--html", "page.html")
    curve, page = report["curve"], (hone.folder / "page.html").read_text()
    assert report["file"] == without_page and sum(point["chosen"] for point in curve) == 1 and len(curve) > 4
    assert (
        curve[0]["time_share"] < 0.3 and curve[-1]["time_share"] == 1 and curve[0]["snr_db"] < 38 < curve[-2]["snr_db"]
    )
    assert "<script" not in page and "&lt;script&gt;" in page
    assert page.count('class="strip"') == len(curve) and page.count("<circle") == len(curve) - 1


def test_a_budget_that_is_too_short_still_gives_a_model_within_the_bound(hone):
    model = uneven_block("swish")
    done = hone(
        "quantize",
        hone.save(model.bytes()),
        *with_samples(hone, model),
        "-o",
        "q.onnx",
        "--min-snr",
        25,
        "--budget",
        "1ms",
    )
    assert "--budget cut these short" in done.stderr and "estimates" in done.stdout
    assert decibels(model.answer()[0], hone.run("q.onnx", list(model.inputs.values()))[0]) > 22


def test_each_cpu_has_its_times_and_one_that_cannot_be_timed_is_estimated(hone):
    other = "haswell" if hone.json("inspect", hone.example)["tasks"][1]["key"].count("s8") else "neoverse-n1"
    times = run_search(hone, perceptron((64, 64)), "--cpu", f"generic,{other}")["times"]
    assert [time["estimated"] for time in times] == [False, True] and times[1]["cpu"] == other
    assert all(time["float_us"] > 0 for time in times)


def test_a_farm_takes_the_times(hone, farm):
    farm.serve().worker("only")
    wait_for(farm.workers)
    model = perceptron((64, 48))
    first = run_search(hone, model, "--server", farm.address)
    jobs = len(farm.json("jobs")["jobs"])
    assert jobs > 1 and not first["times"][0]["estimated"] and not (hone.folder / "hone.db").exists()
    assert run_search(hone, model, "--server", farm.address)["file"] == first["file"]
    assert len(farm.json("jobs")["jobs"]) == jobs


@pytest.mark.parametrize(("kind", "gates"), [("LSTM", 4), ("GRU", 3), ("RNN", 1)])
@pytest.mark.parametrize("method", ["auto", "minmax", "dynamic"])
def test_recurrent_layers_are_quantized_at_any_length(hone, kind, gates, method):
    model = Onnx()
    weights, recurrent = normal(2, gates * 12, 20) / 5, normal(2, gates * 12, 12, seed=1) / 5
    y = model.op(kind, model.input(normal(9, 1, 20)), weights, recurrent, hidden_size=12, direction="bidirectional")
    model.op("MatMul", y, normal(12, 5))
    file = model.proto()
    file.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "steps"
    (hone.folder / "samples").mkdir()
    for number in range(8):
        np.save(hone.folder / f"samples/{number}.npy", normal(5 + number, 1, 20, seed=number))
    report = quantize(hone, file, list(model.inputs.values()), "--data", "samples", "--method", method)
    # Each direction has a layer for its input, and one in its loop; a GRU has two there.
    assert all(layer["quantized"] for layer in report["layers"]) and len(report["layers"]) == (
        7 if kind == "GRU" else 5
    )
    assert decibels(model.answer()[0], report["results"][0]) > 28
    longer = normal(30, 1, 20)
    (exact,) = onnxruntime_answer(file.SerializeToString(), {"x0": longer})
    assert decibels(exact, hone.run("int8.onnx", [longer])[0]) > 28
