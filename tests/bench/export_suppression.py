"""Writes a detector's post-processing with each of PyTorch's two exporters. It needs torch and torchvision."""

import sys
from pathlib import Path

import torch
import torchvision

MOST_DETECTIONS = 100


class PostProcessing(torch.nn.Module):  # type: ignore[misc]
    def forward(self, boxes: torch.Tensor, scores: torch.Tensor) -> tuple[torch.Tensor, ...]:
        best, labels = scores.max(dim=1)
        is_likely = best > 0.5
        boxes, best, labels = boxes[is_likely], best[is_likely], labels[is_likely]
        centres, halves = boxes[:, :2], boxes[:, 2:] / 2
        corners = torch.cat([centres - halves, centres + halves], dim=1)
        # Each class is moved to a region of its own, so that one suppression serves all.
        kept = torchvision.ops.nms(corners + labels[:, None] * 1000, best, 0.45)[:MOST_DETECTIONS]
        return corners[kept], best[kept], labels[kept]


def main() -> None:
    folder, names = Path(sys.argv[1]), ["boxes", "scores"]
    example = torch.rand(50, 4) * 50, torch.rand(50, 5)
    network, axes = PostProcessing().eval(), {name: {0: "count"} for name in names}
    torch.onnx.export(
        network, example, folder / "suppression_traced.onnx", input_names=names, dynamic_axes=axes, dynamo=False
    )
    torch.onnx.export(network, example, folder / "suppression_dynamo.onnx", input_names=names, dynamic_shapes=axes)


if __name__ == "__main__":
    main()
