"""Quantizes, tunes, predicts, compares, serves as a worker and as a provider, with an installed hone alone."""

import json
import subprocess
import urllib.parse
import urllib.request

import numpy as np
import onnx
import onnxruntime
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

if onnxruntime.__version__ < "1.24":
    print(f"skipped: the provider, since this Python's onnxruntime is {onnxruntime.__version__}")
else:
    hone.register_provider()
    session = onnxruntime.InferenceSession("int8.onnx", providers=[("HoneExecutionProvider", {"scraps": 1})])
    (own,) = hone.InferenceSession("int8.onnx").run(None, {"x": samples})
    np.testing.assert_array_equal(session.run(None, {"x": samples})[0], own)
    with open("/proc/self/maps") as maps:
        assert "/.cache/hone/" in maps.read()
    print("The provider ran the model.")

serve = ["hone", "serve", "--json", "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0", "--db", "farm.db"]
with subprocess.Popen(serve, stdout=subprocess.PIPE) as server:
    addresses = json.loads(server.stdout.readline())
    address = addresses["listen"]
    with subprocess.Popen(["hone", "worker", "--no-pin", "--server", address]) as worker:
        try:
            job = hone.tune("int8.onnx", trials=10, server=address)
            assert (
                b"int8.onnx" in urllib.request.urlopen(urllib.parse.urljoin(addresses["http"], "/api/overview")).read()
            )
        finally:
            worker.terminate()
            worker.wait()
            server.terminate()
assert job.trials == 10 and job.models[0].tuned_us > 0 and not job.failures
print("The wheel quantized, tuned, predicted, compared and worked for a farm.")
