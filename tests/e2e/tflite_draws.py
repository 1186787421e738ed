"""Random TFLite operators for differential.py. Each draw adds one to the model, on `d.x`, whose value is `d.value`."""

import numpy as np
from drawing import Dice
from models import Tflite

F32, I8, U8, I16, I32, I64 = np.float32, np.int8, np.uint8, np.int16, np.int32, np.int64
DRAWS = []


def drawn(ranks=range(1, 5), types=(F32, I8, U8, I16), steps=0, edges=False):
    """`steps` is how far the runtime's fixed point may be off. A draw without any can be followed by another."""

    def register(function):
        DRAWS.append((function, ranks, types, steps, edges))

    return register


class Draw(Dice):
    def scale(self, dtype, factor=1):
        if dtype not in (I8, U8, I16):
            return None
        zero_point = 0 if dtype == I16 else self.int(-20, 20) + 128 * (dtype == U8)
        return self.pick(0.03, 0.04, 0.0625) * factor / (200 if dtype == I16 else 1), zero_point

    def stored(self, dtype, shape):
        return self.values(dtype, shape, edges=self.edges or dtype == I16)

    def op(self, name, *inputs, options=None, dtype=None, q="same", outputs=1):
        """Inputs are tensors, lists that become int32 constants, or arrays."""
        tensors = [value if isinstance(value, int) else self.model.constant(value) for value in inputs]
        self.words.append(f"{name}({self.value.dtype}{list(self.value.shape)}, {inputs[1:]}, {options})"[:300])
        self.q = (self.q if dtype is None else None) if q == "same" else q
        results = [self.model.tensor(dtype or self.value.dtype, q=self.q) for _ in range(outputs)]
        self.x = self.model.op(name, tensors, results, options)

    def activation(self):
        return {"fusedActivationFunction": self.int(0, 4)}


MOVED = (F32, I8, U8, I16, I32, I64)


@drawn(types=(F32, I32), edges=True)
def exact_function(d):
    d.op(d.pick("ABS", "NEG", "ROUND", "FLOOR", "CEIL", "ZEROS_LIKE"), d.x)


@drawn(types=(F32,), steps=1, edges=True)
def function_at_the_edges(d):
    d.op(d.pick("SQRT", "RSQRT", "EXP", "LOG", "SIN", "COS", "TANH", "SQUARE", "RELU", "RELU6"), d.x)


@drawn(types=(F32, I8, U8), steps=1)
def function(d):
    name, options = d.pick(
        *((name, None) for name in ("RELU", "RELU6", "RELU_N1_TO_1", "RELU_0_TO_1", "HARD_SWISH", "ELU", "ABS")),
        ("LEAKY_RELU", ("LeakyRelu", {"alpha": d.pick(0.0, 0.2, 1.5)})),
        ("GELU", ("Gelu", {"approximate": d.flag()})),
    )
    d.op(name, d.x, options=options, q=d.scale(d.value.dtype))


@drawn(types=(F32, I8), steps=1)
def softmax(d):
    options = ("Softmax", {"beta": d.pick(0.0 if d.q is None else 0.5, 1.0, 2.0)})
    d.op("SOFTMAX", d.x, options=options, q=d.q and (1 / 256, -128))


@drawn(types=MOVED, steps=1)
def arithmetic(d):
    name, dtype = d.pick("ADD", "SUB", "MUL"), d.value.dtype
    other = d.model.constant(d.stored(dtype, d.broadcasting(d.value.shape)), d.scale(dtype))
    d.op(name, d.x, other, options=(name.title(), d.activation()), q=d.scale(dtype, 2))


@drawn(types=(F32, I32), steps=0.5, edges=True)
def dividing(d):
    divisor = d.stored(d.value.dtype, d.broadcasting(d.value.shape))
    name = d.pick("DIV", "FLOOR_MOD", "POW" if divisor.dtype == F32 else "FLOOR_DIV")
    d.op(name, d.x, np.where(divisor == 0, 3, divisor).astype(divisor.dtype))


@drawn(types=(F32, I32, I64), edges=True)
def comparing(d):
    name = d.pick("MINIMUM", "MAXIMUM", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL", "EQUAL", "NOT_EQUAL")
    other = d.stored(d.value.dtype, d.broadcasting(d.value.shape))
    d.op(name, d.x, other, dtype=None if name.startswith("M") else bool)


@drawn(types=(F32, I32, I64))
def cast(d):
    dtype = d.pick(F32, I32, I64, I16, bool, np.float16, np.float64, "INT4", "BFLOAT16")
    d.op("CAST", d.x, dtype=dtype)
    d.op("CAST", d.x, dtype=F32)


@drawn(types=(F32, I8, U8, I16, I32), steps=1)
def requantize(d):
    dtype = d.pick(I8, U8, I16, I32)
    d.op("QUANTIZE", d.x, dtype=dtype, q=d.scale(dtype, d.pick(0.5, 3)) or (1e-5, 0))


@drawn(types=(F32, I8, I32, I64), steps=1)
def reduction(d):
    name = d.pick("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN")
    q = d.q if name.startswith("R") else d.scale(d.value.dtype, 3)
    d.op(name, d.x, d.axes(d.value.ndim), options=("Reducer", {"keepDims": d.flag()}), q=q)


@drawn(types=(F32, I32, I64))
def cumulative_sum(d):
    axis = np.array(d.axis(d.value.ndim), I32)
    d.op("CUMSUM", d.x, axis, options=("Cumsum", {"exclusive": d.flag(), "reverse": d.flag()}))


@drawn(types=(F32, I8, I32))
def selecting(d):
    name = d.pick("Max", "Min")
    d.op(f"ARG_{name.upper()}", d.x, [d.axis(d.value.ndim)], options=(f"Arg{name}", {"outputType": 2}), dtype=I32)


@drawn(types=MOVED)
def strided_slice(d):
    rank = d.value.ndim
    masks = {name: d.int(0, 2**rank - 1) for name in d.some(beginMask=1, endMask=1)}
    bounds = [d.ints(-7, 7, rank), d.ints(-7, 7, rank), [d.pick(1, 1, 2, -1, -2) for _ in range(rank)]]
    d.op("STRIDED_SLICE", d.x, *bounds, options=("StridedSlice", masks | d.some(offset=True)))


@drawn(types=MOVED)
def moving(d):
    shape, axis = d.value.shape, d.int(0, d.value.ndim - 1)
    margins = [d.ints(0, size - 1, 2) for size in shape]
    name, inputs, options = d.pick(
        ("TRANSPOSE", [d.random.permutation(len(shape)).tolist()], None),
        ("PAD", [margins], None),
        ("MIRROR_PAD", [margins], ("MirrorPad", {"mode": d.flag()})),
        ("TILE", [d.ints(1, 2, len(shape))], None),
        ("REVERSE_V2", [[axis]], None),
        ("SLICE", [[d.int(0, size - 1) for size in shape], [d.pick(1, -1) for _ in shape]], None),
        ("GATHER", [d.ints(0, shape[axis] - 1, 3)], ("Gather", {"axis": axis})),
        ("CONCATENATION", [d.x], ("Concatenation", {"axis": axis - len(shape) * d.flag()})),
        ("PACK", [d.x], ("Pack", {"valuesCount": 2, "axis": axis})),
    )
    copies = name in ("TRANSPOSE", "TILE", "REVERSE_V2", "SLICE", "GATHER")
    d.op(name, d.x, *inputs, options=options, q=d.q and d.scale(d.value.dtype) if copies and d.flag() else "same")


@drawn(types=(F32, I32))
def scatter(d):
    d.op("SCATTER_ND", [[row] for row in d.ints(0, 3, d.value.shape[0])], d.x, [4, *d.value.shape[1:]])


def window(d):
    return {"padding": d.flag(), "strideH": d.int(1, 3), "strideW": d.int(1, 3)} | d.activation()


@drawn(ranks=(4,), steps=1)
def pool(d):
    kernel = {"filterHeight": d.int(1, d.value.shape[1]), "filterWidth": d.int(1, d.value.shape[2])}
    d.op(d.pick("MAX_POOL_2D", "AVERAGE_POOL_2D"), d.x, options=("Pool2D", window(d) | kernel))


def weights_and_bias(d, shape, axis):
    dtype, outputs = d.value.dtype, shape[axis]
    if dtype == F32:
        return d.values(F32, shape), d.values(F32, [outputs])
    scales = d.random.uniform(0.001, 0.004, d.pick(1, outputs) if dtype != U8 else 1)
    q = (scales, d.int(100, 150) if dtype == U8 else 0, axis)
    bias = d.model.constant(d.values(I64 if dtype == I16 else I32, [outputs]) * 50, (scales * d.q[0], 0))
    if dtype == I8 and np.prod(shape) % 2 == 0 and d.flag():
        return d.model.four_bit_constant(d.random.randint(-7, 8, shape), q), bias
    return d.model.constant(d.values(U8 if dtype == U8 else I8, shape), q), bias


@drawn(ranks=(4,), steps=1)
def convolution(d):
    _, height, width, channels = d.value.shape
    kernel = [d.int(1, min(3, height)), d.int(1, min(3, width))]
    options = window(d)
    if options["padding"] == 0:
        options |= {"dilationHFactor": d.int(1, 2), "dilationWFactor": d.int(1, 2)}
    name, table, shape, axis = d.pick(
        ("CONV_2D", "Conv2D", [d.int(1, 20), *kernel, channels], 0),
        ("DEPTHWISE_CONV_2D", "DepthwiseConv2D", [1, *kernel, channels * d.int(1, 2)], 3),
    )
    d.op(name, d.x, *weights_and_bias(d, shape, axis), options=(table, options), q=d.scale(d.value.dtype))


@drawn(ranks=(2, 3), steps=1)
def dense(d):
    inputs = weights_and_bias(d, [d.int(1, 20), d.value.shape[-1]], 0)
    options = ("FullyConnected", {"keepNumDims": d.flag()} | d.activation())
    d.op("FULLY_CONNECTED", d.x, *inputs, options=options, q=d.scale(d.value.dtype))


@drawn(ranks=(3, 4), types=(F32, I8, I16), steps=1)
def batch_matmul(d):
    flags = {"adjX": d.flag(), "adjY": d.flag()}
    depth = d.value.shape[-1 - flags["adjX"]]
    shape = [*d.broadcasting(d.value.shape[:-2]), *([3, depth] if flags["adjY"] else [depth, 3])]
    right = d.model.input(d.stored(d.value.dtype, shape), d.scale(d.value.dtype))
    d.op("BATCH_MATMUL", d.x, right, options=("BatchMatMul", flags), q=d.scale(d.value.dtype, 8))


@drawn(ranks=(4,), types=(F32,), steps=1)
def resize(d):
    name, table = d.pick(("RESIZE_BILINEAR", "ResizeBilinear"), ("RESIZE_NEAREST_NEIGHBOR", "ResizeNearestNeighbor"))
    d.op(name, d.x, d.ints(1, 9, 2), options=(table, d.pick({}, {"alignCorners": True}, {"halfPixelCenters": True})))


@drawn(ranks=(5,), types=(F32,))
def convolution_3d(d):
    kernel, channels, is_valid = [d.int(1, min(3, size)) for size in d.value.shape[1:4]], d.value.shape[4], d.flag()
    strides = d.ints(1, 2, 3)
    options = dict(zip(("strideD", "strideH", "strideW"), strides, strict=True)) | {"padding": is_valid}
    if d.flag():
        weights = d.values(F32, (*kernel, channels, 3))
        return d.op(
            "CONV_3D",
            d.x,
            weights,
            d.values(F32, (3,)),
            options=("Conv3D", options | d.some(fusedActivationFunction=1)),
        )
    sizes = np.array(d.value.shape[1:4]) * strides + is_valid * (np.array(kernel) - strides)
    shape = np.array([len(d.value), *sizes, 3], I32)
    d.op("CONV_3D_TRANSPOSE", shape, d.values(F32, (*kernel, 3, channels)), d.x, options=("Conv3D", options))


@drawn(ranks=(2, 3), types=(F32,), steps=1)
def fourier(d):
    d.op("RFFT2D", d.x, [d.pick(1, 2, 4), d.pick(2, 8, 1024)], dtype=np.complex64)
    if d.flag():
        d.op("RESHAPE", d.x, [-1], dtype=np.complex64)
    d.op(d.pick("COMPLEX_ABS", "REAL", "IMAG"), d.x, dtype=F32)


@drawn(types=(F32,), edges=True, steps=1)
def arctangent(d):
    d.op("ATAN2", d.x, d.stored(F32, d.value.shape))


@drawn(ranks=(1, 2, 3), types=(I32,))
def one_hot(d):
    values = [np.array(d.int(1, 30), I32), np.array(2, F32), np.array(-1, F32)]
    d.op("ONE_HOT", d.x, *values, options=("OneHot", {"axis": d.int(-1, d.value.ndim)}), dtype=F32)


def draw(seed):
    """Gives its words, the model, its inputs, LiteRT's outputs and their tolerance; or None if that refuses it."""
    d = Draw(seed)
    function, ranks, types, steps, edges = d.pick(*DRAWS)
    dtype = d.pick(*types)
    d.model, d.words, d.edges, d.q = Tflite(), [], edges and dtype == F32 and d.flag(), d.scale(dtype)
    d.value = d.stored(dtype, d.ints(1, 6, d.pick(*ranks)))
    d.x = d.model.input(d.value, d.q)
    accepted = None
    for _ in range(d.pick(1, 2, 3)):
        function(d)
        try:
            outputs = d.model.answer()
        except (RuntimeError, ValueError):
            break
        # The reference kernels clamp infinity to the largest float, which LiteRT's default ones do not.
        if outputs[0].dtype == F32:
            outputs[0] = np.where(np.abs(outputs[0]) == np.finfo(F32).max, np.copysign(np.inf, outputs[0]), outputs[0])
        d.value = outputs[0]
        tolerance = 2e-4 if d.value.dtype == F32 else steps * (d.q is not None) * (2 if d.value.dtype == I16 else 1)
        accepted = " ".join(d.words), d.model.bytes(), list(d.model.inputs), outputs, tolerance
        is_plain = d.q is None and d.value.dtype in (I8, U8, I16)
        following = [entry for entry in DRAWS if d.value.ndim in entry[1] and d.value.dtype in entry[2]]
        if steps or d.edges or is_plain or not following or not 0 < d.value.size < 2000:
            break
        function, _, _, steps, _ = d.pick(*following)
    return accepted
