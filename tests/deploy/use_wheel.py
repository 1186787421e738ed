"""Quantizes, tunes, predicts, compares and serves as a farm's worker, with an installed hone and no checkout."""

import json
import subprocess

import numpy as np
import onnx
from onnx import helper, numpy_helper

import hone

random = np.random.RandomState(0)
weights = random.normal(0, 0.1, (64, 32)).astype(np.float32)
x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["batch", n]) for name, n in (("x", 64), ("y", 32)))
nodes = [helper.make_node("MatMul", ["x", "w"], ["y"])]
graph = helper.make_graph(nodes, "dense", [x], [y], [numpy_helper.from_array(weights, "w")])
onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9), "float.onnx")
samples = random.normal(0, 1, (20, 64)).astype(np.float32)

assert hone.quantize("float.onnx", "int8.onnx", samples).outputs[0].snr_db > 30
assert hone.tune("int8.onnx", trials=20).trials == 20
np.testing.assert_allclose(hone.InferenceSession("int8.onnx").run(None, {"x": samples})[0], samples @ weights, atol=0.1)
np.savez("inputs.npz", x=samples[:1])
subprocess.run(["hone", "compare", "int8.onnx", "--input", "inputs.npz", "--rounds", "2"], check=True)

serve = ["hone", "serve", "--json", "--listen", "127.0.0.1:0", "--db", "farm.db"]
with subprocess.Popen(serve, stdout=subprocess.PIPE) as server:
    address = json.loads(server.stdout.readline())["listen"]
    with subprocess.Popen(["hone", "worker", "--no-pin", "--server", address]) as worker:
        try:
            job = hone.tune("int8.onnx", trials=10, server=address)
        finally:
            worker.terminate()
            worker.wait()
            server.terminate()
assert job.trials == 10 and job.models[0].tuned_us > 0 and not job.failures
print("The wheel quantized, tuned, predicted, compared and worked for a farm.")
