"""Draws graphs whose axes are open, with arithmetic on shapes and look-ups by size."""

import itertools
import random

import numpy as np
import onnx
from libraries import with_open_axes
from models import Onnx, values

F32, I32, I64 = np.float32, np.int32, np.int64
CHANNELS = 4


class Drawer:
    def __init__(self, seed, dtype):
        self.random, self.model, self.dtype = random.Random(seed), Onnx(), dtype
        self.op = self.model.op
        self.kind = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))

    def pick(self, *options):
        return self.random.choice(options)

    def size(self, x, axis):
        return self.op("Shape", x, start=axis, end=axis + 1)

    def scalar(self, size):
        return self.op("Squeeze", size)

    def formula(self, size):
        """Of one size. It is not negative."""
        for _ in range(self.pick(1, 1, 2, 3)):
            size = self.op(self.pick("Add", "Mul", "Div", "Min", "Max", "Mod"), size, I64([self.pick(1, 2, 3, 5)]))
        return size

    def shape(self, *sizes):
        return self.op("Concat", *(each if isinstance(each, str) else I64([each]) for each in sizes), axis=0)

    def on_tokens(self, x, earlier):
        """Both are [batch, some length, CHANNELS]."""
        op, length, axis = self.op, self.size(x, 1), I64([1])
        match self.random.randrange(13):
            case 0:
                return op("Concat", *self.pick((x, earlier), (earlier, x)), axis=1)
            case 1:
                ends = [self.pick(I64([self.pick(-7, -2, 0, 1, 4, 99)]), self.formula(length)) for _ in range(2)]
                return op("Slice", x, *ends, axis, I64([self.pick(1, 1, 2, -1, -3)]))
            case 2:
                row = op("Gather", values(self.dtype, 40, CHANNELS), op("Min", self.formula(length), I64([39])))
                return op("Add", x, row)
            case 3:
                positions = op("Range", I64(0), self.scalar(length), I64(1))
                return op("Add", x, op("Gather", values(self.dtype, 7, CHANNELS), op("Mod", positions, I64(7))))
            case 4:
                return op("Pad", x, self.shape(0, self.formula(length), 0, 0, self.pick(0, 2), 0))
            case 5:
                return op("Add", x, op("Cast", self.formula(self.size(earlier, 1)), to=self.kind))
            case 6:
                return op("Tile", x, I64([1, 2, 1]))
            case 7:
                flat = op("Reshape", x, self.shape(op("Mul", self.size(x, 0), length), CHANNELS), allowzero=1)
                return op(
                    "Reshape", op("MatMul", flat, values(self.dtype, CHANNELS, CHANNELS)), op("Shape", x), allowzero=1
                )
            case 8:
                return op("CumSum", x, I64(1), reverse=self.pick(0, 1))
            case 9:
                total = op("ReduceSum", x, axis)
                return op("Expand", total, self.shape(1, self.formula(length), 1))
            case 10:
                return op("TopK", x, op("Min", length, I64([3])), axis=1, outputs=2)[0]
            case 11:  # From here on, the length depends on the data.
                chosen = op("Greater", op("ReduceSum", x, I64([0, 2]), keepdims=0), self.dtype(0))
                return op("Gather", x, op("Squeeze", op("NonZero", chosen), I64([0])), axis=1)
            case _:
                return op("MatMul", op("MatMul", x, op("Transpose", earlier, perm=[0, 2, 1])), earlier)

    def window(self):
        kernel, stride = self.pick(1, 2, 3), self.pick(1, 2, 2, 3)
        padding = {"pads": [self.random.randrange(kernel) for _ in range(4)]}
        if kernel >= stride and self.pick(False, True):
            padding = {"auto_pad": self.pick("SAME_UPPER", "SAME_LOWER")}
        return kernel, {"kernel_shape": [kernel] * 2, "strides": [stride] * 2, **padding}

    def on_images(self, x, earlier):
        """Both are [batch, CHANNELS, some height, some width]."""
        op, (kernel, window) = self.op, self.window()
        match self.random.randrange(8):
            case 0 | 1:
                groups = self.pick(1, CHANNELS)
                return op(
                    "Conv", x, values(F32, CHANNELS, CHANNELS // groups, kernel, kernel) / 4, group=groups, **window
                )
            case 2:
                return op(
                    self.pick("MaxPool", "AveragePool"),
                    x,
                    ceil_mode=int("pads" in window and self.pick(0, 1)),
                    **window,
                )
            case 3:
                return op("ConvTranspose", x, values(F32, CHANNELS, CHANNELS, kernel, kernel) / 4, **window)
            case 4:
                scale = self.pick(2, 2, 0.5, 1.5)
                return op("Resize", x, "", F32([1, 1, scale, 2]), mode=self.pick("nearest", "linear"))
            case 5:
                return op("Add", earlier, op("Resize", x, "", "", op("Shape", earlier), mode="linear"))
            case 6:
                to_even = op("Mod", self.size(x, 2), I64([2]))
                return op("Pad", x, self.shape(0, 0, 0, 1, 0, 0, to_even, 0), mode=self.pick("constant", "edge"))
            case _:
                return op("Mul", x, op("Sigmoid", op("GlobalAveragePool", earlier)))


def draw(seed):
    """Gives a file with one input, and that input at every size of a small range."""
    of_images, dtype = seed % 3 == 0, I32 if seed % 3 == 1 else F32
    drawer = Drawer(seed, dtype)
    tensors = [drawer.model.input(values(dtype, *((1, CHANNELS, 2, 2) if of_images else (1, 2, CHANNELS))))]
    for _ in range(4):
        step = drawer.on_images if of_images else drawer.on_tokens
        tensors.append(step(tensors[-1], drawer.pick(*tensors)))
    drawer.op("Identity", tensors[-1])
    if of_images:
        shapes = [
            (1 + height % 2, CHANNELS, height, width) for height, width in itertools.product(range(1, 13), (1, 6, 19))
        ]
    else:
        shapes = [(batch, length, CHANNELS) for batch, length in itertools.product((1, 3), range(13))]
    axes = ("batch", None, "height", "width") if of_images else ("batch", "length")
    return with_open_axes(drawer.model, axes), [values(dtype, *shape) for shape in shapes]
