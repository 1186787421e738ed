"""`hone quantize`: methods, control, the report and degenerate models."""

import re

import numpy as np
import onnx
import pytest
from conftest import ROOT
from models import Onnx, onnxruntime_answer, values
from quantizing import decibels, parameters, quantize

F32 = np.float32
SHARED = ROOT.parent / "shared"


def conv(model, x, inputs, outputs, size=3, seed=0, **attributes):
    weights = values(F32, outputs, inputs, size, size, seed=seed) / F32(size * inputs**0.5)
    return model.op("Conv", x, weights, values(F32, outputs, seed=seed) / 9, pads=[size // 2] * 4, **attributes)


def classifier():
    model = Onnx()
    x = conv(model, model.input(values(F32, 1, 3, 16, 16)), 3, 8)
    gain, variance = values(F32, 8, seed=1), np.abs(values(F32, 8, seed=2)) + F32(0.5)
    x = model.op("Relu", model.op("BatchNormalization", x, gain, values(F32, 8), values(F32, 8, seed=3), variance))
    y = model.op("Div", model.op("Sub", conv(model, x, 8, 8), values(F32, 8, 1, 1)), F32(4))
    x = model.op("Clip", model.op("Add", x, y), F32(0), F32(6))
    pooled = model.op("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2])
    x = model.op("Concat", pooled, conv(model, x, 8, 4, strides=[2, 2]), axis=1)
    x = model.op("Flatten", model.op("GlobalAveragePool", x))
    model.op("Softmax", model.op("Gemm", x, values(F32, 10, 12) / 9, values(F32, 10) / 9, transB=1))
    return model


def quantize_onnx(hone, model, *flags):
    return quantize(hone, model.bytes(), list(model.inputs.values()), *flags)


@pytest.mark.parametrize(
    ("flags", "least_decibels", "last_key"),
    [
        (["--weight-bits", 4], 12, "dense/1x12/o10/"),
        (["--weight-bits", 4, "--weight-block", 4], 12, "dense/1x12/o10/f32-f32/w4x4"),
        (["--activations", "int16"], 35, "dense/2x12/o10/u8-s32"),
        (["--activations", "uint16"], 35, "dense/2x12/o10/u8-s32"),
    ],
)
def test_other_widths(hone, flags, least_decibels, last_key):
    model = classifier()
    report = quantize_onnx(hone, model, *flags)
    assert decibels(model.answer()[0], report["results"][0]) > least_decibels
    assert {weights.dtype.name for weights, _, _ in parameters(report["file"], "Conv", 1)} == {
        "int4" if 4 in flags else "int8"
    }
    tasks = hone.json("inspect", "int8.onnx")["tasks"]
    assert sum(task["count"] for task in tasks) == 4 and tasks[-1]["key"].startswith(last_key)


@pytest.mark.parametrize(
    "flags",
    [
        [],
        ["--method", "minmax"],
        ["--method", "KL"],
        ["--method", "percentile"],
        ["--activations", "int8"],
        ["--weights", "per-tensor", "--weight-scale", "power2"],
    ],
    ids=" ".join,
)
def test_a_network_becomes_integer_tasks(hone, flags):
    model = classifier()
    report = quantize_onnx(hone, model, *flags)
    measured = decibels(model.answer()[0], report["results"][0])
    assert report["outputs"][0]["snr_db"] == pytest.approx(measured, abs=0.1) and measured > 25
    ratios = [layer["snr_db"] for layer in report["layers"]]
    assert ratios == sorted(ratios) and ratios[0] > 20
    assert [node["type"] for node in report["float_nodes"]] == ["Softmax"]
    graph = report["file"].graph
    assert not {"BatchNormalization", "Relu"} & {node.op_type for node in graph.node}
    factors = {name for node in graph.node if node.op_type == "Mul" for name in node.input}
    assert not factors & {constant.name for constant in graph.initializer}
    assert sum(task["count"] for task in hone.json("inspect", "int8.onnx")["tasks"]) == len(ratios) == 4

    assert {zero.dtype.name for _, _, zero in parameters(report["file"], "Conv", 0)} == {
        "int8" if "int8" in flags else "uint8"
    }
    for weights, scales, _ in parameters(report["file"], "Conv", 1):
        assert scales.size == (1 if "per-tensor" in flags else len(weights))
        assert (np.log2(scales) % 1 == 0).all() if "power2" in flags else (np.abs(weights).max((1, 2, 3)) == 127).all()


def test_the_global_method_needs_no_data(hone):
    name = hone.save(classifier().bytes())
    assert "--data" in hone.refusal("quantize", name, "-o", "int8.onnx")
    assert (
        hone.json("quantize", name, "-o", "int8.onnx", "--method", "global", "--global-scale", 16)["outputs"][0][
            "snr_db"
        ]
        is None
    )
    scales = [float(scale) for _, scale, _ in parameters(onnx.load(hone.folder / "int8.onnx"), "Conv", 0)]
    assert scales[:2] == pytest.approx([32 / 255, 16 / 255])


@pytest.mark.parametrize(("method", "clips"), [("minmax", False), ("percentile", True), ("kl", True)])
def test_an_outlier_is_clipped(hone, method, clips):
    samples = np.random.RandomState(0).standard_normal((4000, 256)).astype(F32)
    samples[7, 7] = 30
    np.save(hone.folder / "many.npy", samples)
    model = Onnx()
    model.op("MatMul", model.input(samples[:1]), values(F32, 256, 4))
    ((_, scale, zero),) = parameters(
        quantize_onnx(hone, model, "--data", "many.npy", "--method", method)["file"], "Gemm", 0
    )
    largest = (255 - int(zero)) * scale
    assert 3.5 < largest < 12 if clips else largest == pytest.approx(30, rel=0.01)


def test_layers_are_kept_by_number_and_by_name(hone):
    report = quantize_onnx(hone, classifier(), "--keep-float", "0,-1", "--keep-float", "Conv_3")
    kept = {"Conv_0", "Conv_3", "Gemm_13"}
    assert {layer["name"] for layer in report["layers"] if not layer["quantized"]} == kept
    assert {node["name"] for node in report["float_nodes"] if "--keep-float" in node["reason"]} == kept
    assert ["f32" in task["key"] for task in hone.json("inspect", "int8.onnx")["tasks"]] == [True, True, False, True]
    for wrong, complaint in (("4", "from 0 to 3"), ("conv", "'Conv_0'"), ("0,1,2,3", "no layer")):
        assert complaint in hone.refusal("quantize", "model", "-o", "x", "--data", "samples.npz", "--keep-float", wrong)


def test_agreement_and_accuracy_are_counted(hone):
    model = Onnx()
    model.op("MatMul", model.input(values(F32, 4, 6)), values(F32, 6, 5))  # The last batch is not full.
    samples = values(F32, 302, 6)
    exact = (samples @ values(F32, 6, 5)).argmax(1)
    labels = np.where(np.arange(302) % 3 == 0, 0, exact)
    np.save(hone.folder / "test.npy", samples)
    np.save(hone.folder / "one_hot.npy", np.eye(5)[labels])
    (hone.folder / "labels.txt").write_text("\ufeff" + "\r\n".join(map(str, labels)))
    np.savetxt(hone.folder / "saved.txt", labels, header="the classes")
    (hone.folder / "quoted.csv").write_text("\n".join(f'"{label}.0"' for label in labels))
    for name in ("one_hot.npy", "labels.txt", "saved.txt", "quoted.csv"):
        report = quantize_onnx(hone, model, "--test-data", "test.npy", "--labels", name)
        batches = np.resize(samples, (76, 4, 6))
        rounded = np.concatenate(
            [onnxruntime_answer(report["file"].SerializeToString(), {"x0": x})[0] for x in batches]
        )[:302].argmax(1)
        assert (report["samples"], report["test_samples"]) == (4, 302)
        assert (report["float_accuracy"], report["quantized_accuracy"], report["top1_agreement"]) == pytest.approx(
            ((exact == labels).mean(), (rounded == labels).mean(), (rounded == exact).mean())
        )
    assert "302 labels for 4 samples" in hone.refusal(
        "quantize", "model", "-o", "x", "--data", "samples.npz", "--labels", name
    )


@pytest.mark.parametrize("weights", ["per-channel", "per-tensor"])
def test_degenerate_filters_keep_their_biases(hone, weights):
    filters = values(F32, 5, 4, 1, 1) * np.array([0, 0, 1e-12, 1e-42, 1], F32).reshape(-1, 1, 1, 1)
    model = Onnx()
    model.op("Conv", model.input(values(F32, 1, 4, 6, 6) * F32(1e-7)), filters, np.array([0, 0.5, -900, 3, 1], F32))
    report = quantize_onnx(hone, model, "--weights", weights)
    np.testing.assert_allclose(report["results"][0], model.answer()[0], atol=903 / 255 / 2 + 0.01)
    ((bias, scales, _),) = parameters(report["file"], "Conv", 2)
    assert np.abs(bias).max() <= 2**30 and scales.min() > np.finfo(F32).tiny
    np.testing.assert_allclose(bias * scales, [0, 0.5, -900, 3, 1], atol=1e-4)


def test_a_dead_activation_is_named(hone):
    model = Onnx()
    dead = model.op(
        "Relu", model.op("Conv", model.input(values(F32, 1, 2, 4, 4)), values(F32, 3, 2, 1, 1), np.full(3, -99, F32))
    )
    conv(model, dead, 3, 4)
    assert decibels(model.answer()[0], quantize_onnx(hone, model)["results"][0]) > 35
    assert (
        "only zeros for all samples, first after node 'Relu_1'"
        in hone("quantize", "model", "-o", "x", "--data", "samples.npz").stderr
    )


@pytest.mark.parametrize(
    ("weight", "complaint"),
    [
        (np.nan, "a NaN in its weights"),
        (np.inf, "an infinity in its weights"),
        (3e38, "gives a NaN or an infinity for x.npy"),
    ],
)
def test_a_value_that_is_no_number_is_refused_by_name(hone, weight, complaint):
    model = Onnx()
    model.op("Conv", model.input(values(F32, 1, 2, 4, 4)), np.full((3, 2, 1, 1), weight, F32))
    np.save(hone.folder / "x.npy", model.inputs["x0"])
    hone.save(model.bytes(), "int8.onnx")
    message = hone.refusal("quantize", hone.save(model.bytes()), "--data", "x.npy", "-o", "int8.onnx")
    assert "'Conv_0'" in message and complaint in message
    assert {path.name for path in hone.folder.iterdir()} == {"model", "x.npy", "int8.onnx"}
    assert (hone.folder / "int8.onnx").read_bytes() == model.bytes()


def test_it_spares_its_input_and_knows_a_quantized_one(hone):
    name = hone.save(classifier().bytes())
    assert "would replace" in hone.refusal("quantize", name, "--method", "global", "-o", f"./{name}")
    assert "quantized already" in hone.refusal("quantize", hone.example, "--method", "global", "-o", "x")
    assert "hone quantize model --data SAMPLES --output model_int8.onnx" in hone("tune", name, "--trials", 1).stderr


def deep_chain():
    model = Onnx()
    x = model.input(values(F32, 1, 1, 12, 12))
    for depth in range(60):
        weights = values(F32, 1, 1, 3, 3, seed=depth) / 60
        weights[..., 1, 1] = 1
        x = model.op("Conv", x, weights, pads=[1] * 4)
    return model, model.bytes()


def flatten_dense():
    model = Onnx()
    x = model.input(values(F32, 1, 2, 5, 5))
    flat = model.op("Reshape", x, model.op("Concat", model.op("Shape", x, end=1), np.array([-1]), axis=0))
    model.op("Add", model.op("MatMul", flat, values(F32, 50, 7)), values(F32, 7))
    file = onnx.load_from_string(model.bytes())
    file.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "batch"
    return model, file


@pytest.mark.parametrize("make", [deep_chain, flatten_dense])
@pytest.mark.parametrize("cpu", ["haswell", "skylake-avx512", "cascadelake"])
def test_quantize_tune_build_and_run(hone, make, cpu):
    model, file = make()
    inputs = list(model.inputs.values())
    (expected,) = quantize(hone, file, inputs)["results"]
    assert decibels(model.answer()[0], expected) > 18
    if (
        "cannot run code"
        in hone("tune", "int8.onnx", "--cpu", cpu, "--trials", 3, "--no-model-timing", status=None).stderr
    ):
        pytest.skip(f"this CPU cannot run code for {cpu}")
    hone("build", "int8.onnx", "--cpu", cpu, "--strict", "--output-dir", "lib")
    np.testing.assert_array_equal(hone.run("int8.onnx", inputs, "--cpu", cpu)[0], expected)


@pytest.mark.skipif(not (SHARED / "data").exists(), reason="there is no ../shared")
@pytest.mark.parametrize("method", ["auto", "minmax", "percentile", "kl"])
def test_mnist_keeps_its_accuracy(hone, method):
    images, labels = (np.load(SHARED / f"data/mnist_{name}.npy") for name in ("images", "labels"))
    for name, array in {"some": images[:200], "others": images[200:], "labels": labels[200:]}.items():
        np.save(hone.folder / name, array)
    flags = (
        "--data",
        "some.npy",
        "--test-data",
        "others.npy",
        "--labels",
        "labels.npy",
        "--std",
        255,
        "--method",
        method,
    )
    model = (SHARED / "cases/real_onnx_mnist_float/model.onnx").read_bytes()
    report = quantize(hone, model, [images[:1, None] / F32(255)], *flags)
    assert report["quantized_accuracy"] >= report["float_accuracy"] - 0.005 > 0.97


@pytest.mark.parametrize(
    ("contents", "kind", "recipe"),
    [
        (b"PK\x03\x04 config.json", "Keras", "keras.models.load_model"),
        (b"\x89HDF\r\n", "Keras", "keras.models.load_model"),
        (b"PK\x03\x04 archive/data.pkl", "PyTorch", "torch.onnx.export"),
        (b"\x80\x02\x8a\x0al", "PyTorch", "torch.onnx.export"),
        (b"\x0a\x10\x0a\x01x\x12\x0bPlaceholder", "frozen TensorFlow graph", "from_frozen_graph"),
        (b'{"nodes": [], "arg_nodes": [0]}', "MXNet", "export_model"),
        (None, "SavedModel", "from_saved_model"),
    ],
)
def test_another_frameworks_file_gets_the_documented_recipe(hone, contents, kind, recipe):
    if contents is None:
        (hone.folder / "model").mkdir()
    hone.save(contents or b"", "model" if contents else "model/saved_model.pb")
    first, *lines, _ = hone.refusal("quantize", "model", "-o", "x").splitlines()
    assert kind in first and any(recipe in line for line in lines)
    assert "\n".join(line.strip() for line in lines) in (ROOT / "docs/models.md").read_text().replace("\n\n", "\n")


def test_a_divisor_that_is_rounded_to_zero_is_reported(hone):
    model = Onnx()
    model.op("Reciprocal", conv(model, model.input(values(F32, 1, 3, 32, 32)), 3, 8))
    np.save(hone.folder / "x.npy", model.inputs["x0"])
    command = ("quantize", hone.save(model.bytes()), "--data", "x.npy", "-o", "x")
    assert "output 'y1_0' has a NaN or an infinity" in hone(*command, "--method", "minmax").stderr
    assert hone(*command).returncode == 0 and np.isfinite(hone.run("x", list(model.inputs.values()))[0]).all()


def text_encoder():
    model = Onnx()
    rows = values(F32, 600, 32) * np.geomspace(0.01, 1, 600, dtype=F32)[:, None]
    x = model.op("LayerNormalization", model.op("Gather", rows, model.input(np.int64([[3, 599, 17]]))), values(F32, 32))
    model.op("MatMul", model.op("Relu", model.op("MatMul", x, values(F32, 32, 48) / 9)), values(F32, 48, 8) / 9)
    return model


@pytest.mark.parametrize("method", ["auto", "minmax", "dynamic"])
def test_embedding_tables_get_eight_bits_and_a_scale_for_each_row(hone, method):
    model = text_encoder()
    report = quantize_onnx(hone, model, "--method", method)
    assert decibels(model.answer()[0], report["results"][0]) > 30
    # A byte for each weight, and five for each row's or channel's scale and zero point: 29.3% of the float weights.
    weights = [
        sum(len(tensor.raw_data) for tensor in file.graph.initializer) for file in (report["file"], model.proto())
    ]
    assert weights[0] < 0.3 * weights[1] and report["file"].ByteSize() < 0.4 * len(model.bytes())


def test_dynamic_quantization_needs_no_samples(hone):
    model = text_encoder()
    hone("quantize", hone.save(model.bytes()), "--method", "dynamic", "--output", "int8.onnx")
    assert [task["key"] for task in hone.json("inspect", "int8.onnx")["tasks"]] == [
        "dense/3x32/o48/u8-s32",
        "dense/3x48/o8/u8-s32",
    ]
    (got,) = hone.run("int8.onnx", list(model.inputs.values()))
    assert decibels(model.answer()[0], got) > 30


def test_poor_results_come_with_advice_that_has_been_tried(hone):
    model = text_encoder()
    np.savez(hone.folder / "samples.npz", *model.inputs.values())
    command = ["quantize", hone.save(model.bytes()), "--data", "samples.npz", "--output", "int8.onnx"]
    advice = hone(*command, "--method", "global", "--global-scale", 0.1).stderr
    assert "far from the float model's" in advice and "Leave out --method" in advice
    assert not (hone.folder / "hone.db").exists()
    promised = float(re.search(r"on these samples: (\S+) dB", advice)[1])
    assert hone.json(*command)["outputs"][0]["snr_db"] == pytest.approx(promised, abs=0.1) and promised > 25


def test_the_models_properties_and_descriptions_are_kept(hone):
    model = Onnx()
    model.op("MatMul", model.input(values(F32, 1, 8)), values(F32, 8, 4))
    source = model.proto()
    onnx.helper.set_model_props(source, {"names": "{0: 'cat', 1: 'Hündin'}", "stride": "32"})
    source.doc_string, source.domain, source.model_version = "Tells pets apart.", "org.example", 7
    source.graph.doc_string = "One layer."
    source.graph.metadata_props.add(key="exporter", value="by hand")
    source.graph.input[0].doc_string, source.graph.output[0].doc_string = "Features.", "Scores."
    hone("quantize", hone.save(source), "--method", "dynamic", "--output", "int8.onnx")
    result = onnx.load(hone.folder / "int8.onnx")
    assert list(result.metadata_props) == list(source.metadata_props)
    assert (result.doc_string, result.domain, result.model_version) == ("Tells pets apart.", "org.example", 7)
    assert (result.graph.name, result.graph.doc_string) == ("test", "One layer.")
    assert list(result.graph.metadata_props) == list(source.graph.metadata_props)
    assert [port.doc_string for port in (*result.graph.input, *result.graph.output)] == ["Features.", "Scores."]
