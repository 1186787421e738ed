"""Quantizes a model, and holds the file to what every one must meet."""

import numpy as np
import onnx
import onnxruntime
from models import onnxruntime_answer


def decibels(exact, rounded):
    exact, rounded = np.asarray(exact, float), np.asarray(rounded, float)
    with np.errstate(divide="ignore", invalid="ignore"):
        return (
            np.inf
            if np.array_equal(exact, rounded)
            else 10 * np.log10((exact**2).sum() / ((exact - rounded) ** 2).sum())
        )


def quantize(hone, model, inputs, *flags):
    """Calibrates on `inputs`, unless the flags name other data. Gives the report, with `results` for those inputs."""
    if "--data" not in flags:
        np.savez(hone.folder / "samples.npz", *inputs)
        flags = (*flags, "--data", "samples.npz")
    report = hone.json("quantize", hone.save(model), "--output", "int8.onnx", *flags)
    file = onnx.load(hone.folder / "int8.onnx")
    onnx.checker.check_model(file, full_check=True)
    assert {node.domain for node in file.graph.node} == {""}
    onnxruntime.InferenceSession(file.SerializeToString())  # With its fusions, which are picky.
    feed = {port.name: array for port, array in zip(file.graph.input, inputs, strict=True)}
    report["results"] = hone.run("int8.onnx", inputs)
    for ours, theirs in zip(report["results"], onnxruntime_answer(file.SerializeToString(), feed), strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        assert decibels(theirs, ours) > 35  # A value that lies at a tie may round the other way.
    report["file"] = file
    return report


def parameters(file, node_type, position):
    """The constants behind one input of each such node, through its DequantizeLinear: values, scale and zero point."""
    constants = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in file.graph.initializer}
    makers = {node.output[0]: node for node in file.graph.node}
    readers = [makers[node.input[position]] for node in file.graph.node if node.op_type == node_type]
    return [[constants.get(name) for name in reader.input] for reader in readers]
