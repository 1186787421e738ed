"""From a PyTorch network to a tuned session: pip install torch onnxscript onnxruntime, and hone's wheel.

It leaves float.onnx, int8.onnx and hone.db in the working folder.
"""

import numpy as np
import torch
from torch import nn

import hone


def make_network() -> nn.Module:
    """Put your trained network here."""
    layers = []
    for inputs, outputs in (3, 32), (32, 64), (64, 128):
        layers += [nn.Conv2d(inputs, outputs, 3, stride=2, padding=1), nn.BatchNorm2d(outputs), nn.ReLU()]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(128, 10))


def main() -> None:
    torch.manual_seed(0)
    network = make_network().eval()
    batches = [torch.rand(8, 3, 96, 96) for _ in range(12)]  # And here typical inputs, prepared as for training.

    torch.onnx.export(network, (batches[0],), "float.onnx", input_names=["image"], dynamic_shapes=[{0: "batch"}])
    quantized = hone.quantize("float.onnx", "int8.onnx", batches)
    print(f"Signal to noise after quantizing: {quantized.outputs[0].snr_db:.0f} dB")
    hone.tune("int8.onnx", budget=15)

    images = torch.rand(3, 3, 96, 96)
    (scores,) = hone.InferenceSession("int8.onnx").run(None, {"image": images.numpy()})
    print(f"Largest difference from PyTorch: {np.abs(scores - network(images).detach().numpy()).max():.4f}")
    print(hone.compare("int8.onnx", {"image": images.numpy()}))


if __name__ == "__main__":
    main()
