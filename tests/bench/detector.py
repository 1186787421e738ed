"""A one-stage detector with the layers of YOLOv8's smallest size, as its ONNX export has them."""

import numpy as np
from float_graph import OnnxGraph, Tensor, enlarged_shape
from networks import ONE, square

SIDE, CLASSES, BINS = 640, 80, 16


def conv(g: OnnxGraph, x: Tensor, channels: int, size: int = 1, stride: int = 1) -> Tensor:
    return g.conv(x, channels, square(size, stride), "silu")


def part(g: OnnxGraph, x: Tensor, start: int, end: int) -> Tensor:
    """Of axis 1 in the file."""
    bounds = [np.array([value], np.int64) for value in (start, end, 1)]
    return g.node("Slice", [x, *bounds], (*x.shape[:-1], end - start))


def split_block(g: OnnxGraph, x: Tensor, channels: int, repeats: int, shortcut: bool = False) -> Tensor:
    half = channels // 2
    x = conv(g, x, channels)
    parts = [part(g, x, 0, half), part(g, x, half, channels)]
    for _ in range(repeats):
        y = conv(g, conv(g, parts[-1], half, 3), half, 3)
        parts.append(g.add(parts[-1], y) if shortcut else y)
    return conv(g, g.concat(parts), channels)


def pooling_pyramid(g: OnnxGraph, x: Tensor) -> Tensor:
    parts = [conv(g, x, x.shape[3] // 2)]
    for _ in range(3):
        parts.append(g.pool(parts[-1], square(5)))
    return conv(g, g.concat(parts), x.shape[3])


def doubled(g: OnnxGraph, x: Tensor) -> Tensor:
    no_region, scales = np.zeros(0, np.float32), np.array([1, 1, 2, 2], np.float32)
    modes = {"mode": "nearest", "nearest_mode": "floor", "coordinate_transformation_mode": "asymmetric"}
    return g.node("Resize", [x, no_region, scales], enlarged_shape(x, x.shape[3], 2), **modes)


def reshaped(g: OnnxGraph, x: Tensor, *shape: int) -> Tensor:
    return g.node("Reshape", [x, np.array(shape, np.int64)], shape)


def head(g: OnnxGraph, x: Tensor) -> Tensor:
    branches = [g.conv(conv(g, conv(g, x, width, 3), width, 3), width, ONE, "") for width in (4 * BINS, CLASSES)]
    return reshaped(g, g.concat(branches), 1, 4 * BINS + CLASSES, x.shape[1] * x.shape[2])


def decode(g: OnnxGraph, levels: list[Tensor]) -> list[Tensor]:
    """Each side of a box is the mean of a distribution over bins. Boxes and scores stay apart, for their scales."""
    anchors = sum(level.shape[2] for level in levels)
    x = g.node("Concat", list(levels), (1, 4 * BINS + CLASSES, anchors), axis=2)
    bins = reshaped(g, part(g, x, 0, 4 * BINS), 1, 4, BINS, anchors)
    bins = g.node("Softmax", [g.node("Transpose", [bins], (), perm=[0, 2, 1, 3])], (), axis=1)
    means = g.node("Conv", [bins, np.arange(BINS, dtype=np.float32).reshape(1, BINS, 1, 1)], ())
    sides = reshaped(g, means, 1, 4, anchors)
    centres = g.random.uniform(0, SIDE / 8, (1, 2, anchors)).astype(np.float32)
    corners = [g.node(op, [centres, part(g, sides, first, first + 2)], ()) for op, first in (("Sub", 0), ("Add", 2))]
    boxes = g.node("Concat", list(corners), (1, 4, anchors), axis=1)
    return [boxes, g.node("Sigmoid", [part(g, x, 4 * BINS, 4 * BINS + CLASSES)], (1, CLASSES, anchors))]


def yolo(g: OnnxGraph) -> list[Tensor]:
    x, stages = conv(g, g.input(1, SIDE, SIDE, 3), 16, 3, 2), []
    for channels, repeats in (32, 1), (64, 2), (128, 2), (256, 1):
        stages.append(x := split_block(g, conv(g, x, channels, 3, 2), channels, repeats, shortcut=True))
    coarse = pooling_pyramid(g, x)
    middle = split_block(g, g.concat([doubled(g, coarse), stages[2]]), 128, 1)
    levels = [split_block(g, g.concat([doubled(g, middle), stages[1]]), 64, 1)]
    for earlier in middle, coarse:
        halved = conv(g, levels[-1], levels[-1].shape[3], 3, 2)
        levels.append(split_block(g, g.concat([halved, earlier]), earlier.shape[3], 1))
    return decode(g, [head(g, level) for level in levels])
