"""timm's trained ResNet-50 as an ONNX file, with its batch normalizations unfolded."""

import urllib.request
from pathlib import Path
from typing import Any

from onnx import NodeProto, TensorProto, helper, numpy_helper
from safetensors.numpy import load_file

WEIGHTS = "https://huggingface.co/timm/resnet50.a1_in1k/resolve/main/model.safetensors"
BLOCKS = (3, 4, 6, 3)
MEAN, DEVIATION = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)


def export(folder: Path) -> Path:
    path, stored = folder / "trained_resnet_50.onnx", folder / "resnet50.a1_in1k.safetensors"
    if not stored.exists():
        folder.mkdir(parents=True, exist_ok=True)
        with urllib.request.urlopen(WEIGHTS) as reply:
            stored.write_bytes(reply.read())
    weights = {name: array for name, array in load_file(stored).items() if "num_batches" not in name}
    nodes: list[NodeProto] = []

    def add(kind: str, name: str, *inputs: str, **attributes: Any) -> str:
        nodes.append(helper.make_node(kind, inputs, [name], name, **attributes))
        return name

    def conv(x: str, name: str, norm: str, stride: int = 1, relu: bool = True) -> str:
        size = weights[f"{name}.weight"].shape[-1]
        x = add("Conv", name, x, f"{name}.weight", strides=[stride] * 2, pads=[size // 2] * 4)
        parts = [f"{norm}.{part}" for part in ("weight", "bias", "running_mean", "running_var")]
        x = add("BatchNormalization", norm, x, *parts)
        return add("Relu", f"{name}.relu", x) if relu else x

    x = add("MaxPool", "pool", conv("image", "conv1", "bn1", 2), kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for stage, count in enumerate(BLOCKS, 1):
        for index in range(count):
            block, stride = f"layer{stage}.{index}", 2 if index == 0 and stage > 1 else 1
            y = conv(conv(x, f"{block}.conv1", f"{block}.bn1"), f"{block}.conv2", f"{block}.bn2", stride)
            y = conv(y, f"{block}.conv3", f"{block}.bn3", relu=False)
            if index == 0:
                x = conv(x, f"{block}.downsample.0", f"{block}.downsample.1", stride, relu=False)
            x = add("Relu", f"{block}.relu", add("Add", f"{block}.add", x, y))
    add("Gemm", "fc", add("Flatten", "flat", add("GlobalAveragePool", "mean", x)), "fc.weight", "fc.bias", transB=1)

    graph = helper.make_graph(
        nodes,
        "resnet50",
        [helper.make_tensor_value_info("image", TensorProto.FLOAT, [1, 3, 224, 224])],
        [helper.make_tensor_value_info("fc", TensorProto.FLOAT, [1, 1000])],
        [numpy_helper.from_array(array, name) for name, array in weights.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    path.write_bytes(model.SerializeToString())
    return path
