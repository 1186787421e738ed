"""Random ONNX operators for differential.py. Each draw adds one to the model, on `d.x`, whose value is `d.value`."""

import ml_dtypes
import numpy as np
from drawing import Dice
from models import Onnx
from onnx import TensorProto

F16, F32, F64, I8, U8, I32, I64 = np.float16, np.float32, np.float64, np.int8, np.uint8, np.int32, np.int64
# What a draw takes and does. An EXACT one may jump, so it never follows one that rounds.
EXACT, ROUNDS, FIRST = "exact", "rounds", "only as the first"
DRAWS = []


def drawn(kind, ranks=range(1, 5), types=None, edges=False, opset=7, tolerance=2e-4):
    """With `edges`, the runtime is dependable on NaN, infinities and the ends of integers."""

    def register(function):
        DRAWS.append((function, kind, ranks, types, edges, opset, tolerance))

    return register


class Draw(Dice):
    def op(self, kind, *inputs, **attributes):
        self.words.append(f"{kind}({', '.join(map(self.brief, inputs))}, {attributes})")
        return self.model.op(kind, *inputs, **attributes)

    def brief(self, value):
        if isinstance(value, str):
            return f"{self.value.dtype}{list(self.value.shape)}" if value == self.x else value
        return str(value.tolist()) if value.size <= 8 else f"{value.dtype}{list(value.shape)}"

    def like(self, *shape, scale=1):
        return (self.values(self.value.dtype, shape) * self.value.dtype.type(scale)).astype(self.value.dtype)

    def late_or_constant(self, array):
        return self.model.input(array) if self.flag() else array

    def with_axes(self, kind, axes, since, **attributes):
        if self.model.opset >= since:
            return self.op(kind, self.x, np.array(axes, I64), **attributes)
        return self.op(kind, self.x, axes=axes, **attributes)


FLOATS = (F32, F16)


@drawn(EXACT, edges=True)
def exact_function(d):
    d.op(d.pick("Abs", "Neg", "Round", "Floor", "Ceil", "Relu", "IsNaN", "Identity", "Not", "Dropout"), d.x)


@drawn(EXACT, types=FLOATS)
def jumping_function(d):
    kind, attributes = d.pick(
        ("Sign", {}), ("ThresholdedRelu", d.some(alpha=0.5)), ("IsInf", d.some(detect_negative=0, detect_positive=0))
    )
    d.op(kind, d.x, **attributes)


@drawn(FIRST, types=(F32, F16, F64), edges=True)
def function_at_the_edges(d):
    d.op(d.pick("Sqrt", "Reciprocal", "Exp", "Log", "Erf", "Tanh", "Sigmoid", "Sin", "Cos", "IsInf"), d.x)


@drawn(ROUNDS, types=FLOATS)
def smooth_function(d):
    kind, attributes = d.pick(
        *((kind, {}) for kind in ("Erf", "Tanh", "Sigmoid", "Softplus", "Softsign", "Mish", "HardSwish", "Sin", "Cos")),
        *((kind, d.some(alpha=0.3)) for kind in ("LeakyRelu", "Elu", "Swish", "com.microsoft.QuickGelu")),
        ("Selu", d.some(alpha=2.0, gamma=0.7)),
        ("HardSigmoid", d.some(alpha=0.3, beta=0.1)),
        ("Gelu", d.some(approximate="tanh")),
        ("com.microsoft.FastGelu", {}),
    )
    d.op(kind, d.x, **attributes)


@drawn(EXACT, edges=True)
def two_inputs(d):
    comparisons = ["Equal", "Less", "Greater", "LessOrEqual", "GreaterOrEqual"]
    kind = d.pick("Add", "Sub", "Mul", "Min", "Max", "Sum", *comparisons, "And", "Or", "Xor", "PRelu")
    other = d.values(d.value.dtype, d.broadcasting(d.value.shape), d.edges)
    d.op(kind, *d.pick([d.x, d.late_or_constant(other)], [other, d.x]))


@drawn(FIRST, edges=True)
def dividing(d):
    divisor = d.values(d.value.dtype, d.broadcasting(d.value.shape), d.edges)
    if divisor.dtype.kind != "f":
        divisor = np.where(divisor == 0, 3, divisor).astype(divisor.dtype)
    kind, attributes = d.pick(("Div", {}), ("Mod", {}), ("Mod", {"fmod": 1}))
    d.op(kind, d.x, d.late_or_constant(divisor), **attributes)


@drawn(FIRST, types=(F32, F16, F64), edges=True)
def power(d):
    d.op("Pow", d.x, d.pick(d.values(d.value.dtype, d.value.shape, d.edges), d.values(I32, []) // I32(8), d.like()))


@drawn(FIRST, types=(I32, I64))
def whole_power(d):
    d.op("Pow", d.x, d.late_or_constant(np.array(d.int(0, 5), d.pick(I32, I64, F32))))


@drawn(EXACT, edges=True, opset=11)
def clip(d):
    d.op("Clip", d.x, *(d.pick("", d.late_or_constant(d.like())) for _ in range(2)))


@drawn(EXACT, opset=9)
def cast(d):
    names = "FLOAT FLOAT16 BFLOAT16 DOUBLE INT8 INT16 INT32 INT64 BOOL INT4 UINT4"
    x = d.op("Cast", d.x, to=(to := getattr(TensorProto, d.pick(*names.split()))))
    if to in (TensorProto.BFLOAT16, TensorProto.INT4, TensorProto.UINT4):
        d.op("Cast", x, to=TensorProto.FLOAT)


@drawn(FIRST, types=(F32,), edges=True, opset=13, tolerance=0)
def narrowing(d):
    x = d.op("Mul", d.x, np.array(d.pick(1.0007, 1.3e-5, 17001.3, 1 + 2**-11), F32))
    d.op("Cast", d.op("Cast", x, to=d.pick(TensorProto.FLOAT16, TensorProto.BFLOAT16)), to=TensorProto.FLOAT)


@drawn(ROUNDS)
def reduction(d):
    kind = "Reduce" + d.pick("Sum", "Mean", "Max", "Min", "L1", "L2", "SumSquare", "LogSumExp")
    since = 13 if kind == "ReduceSum" else 18
    attributes = d.some(keepdims=0) | (d.some(noop_with_empty_axes=1) if d.model.opset >= since else {})
    d.with_axes(kind, d.axes(d.value.ndim), since, **attributes) if d.int(0, 3) else d.op(kind, d.x, **attributes)


@drawn(EXACT)
def selecting(d):
    axis = d.axis(d.value.ndim)
    if d.flag():
        return d.op(d.pick("ArgMax", "ArgMin"), d.x, axis=axis, **d.some(keepdims=0, select_last_index=1))
    d.op("TopK", d.x, np.array([d.int(1, d.value.shape[axis])]), outputs=2, axis=axis, **d.some(largest=0))


@drawn(ROUNDS, opset=11)
def cumulative_sum(d):
    d.op("CumSum", d.x, np.array(d.axis(d.value.ndim)), **d.some(exclusive=1, reverse=1))


@drawn(ROUNDS, types=FLOATS)
def softmax(d):
    d.op(d.pick("Softmax", "LogSoftmax"), d.x, **d.some(axis=d.axis(d.value.ndim)))


@drawn(ROUNDS, ranks=(3, 4), types=FLOATS, tolerance=2e-3)
def normalization(d):
    shape, epsilon = d.value.shape, d.some(epsilon=0.01)
    axis, channels = d.axis(len(shape)), d.like(shape[1])
    kind, inputs, attributes = d.pick(
        ("BatchNormalization", [channels, d.like(shape[1]), d.like(shape[1]), np.abs(d.like(shape[1])) + 1], {}),
        ("InstanceNormalization", [channels, d.like(shape[1])], {}),
        ("GroupNormalization", [channels, d.like(shape[1])], {"num_groups": d.pick(1, 2, shape[1])}),
        ("LayerNormalization", [d.like(*shape[axis:]), d.pick("", d.like(*shape[axis:]))], {"axis": axis}),
        ("RMSNormalization", [d.like(*shape[axis:])], {"axis": axis}),
        ("com.microsoft.SkipLayerNormalization", [d.like(*shape), *(d.like(shape[-1]) for _ in range(3))], {}),
    )
    d.op(kind, d.x, *inputs, **attributes, **epsilon)


def window(d, kernel):
    padding = d.pick(
        {"pads": [d.int(0, size - 1) for size in kernel * 2]}, {"auto_pad": d.pick("VALID", "SAME_UPPER", "SAME_LOWER")}
    )
    spatial = {"strides": d.ints(1, 3, len(kernel))} | (
        {"dilations": d.ints(1, 2, len(kernel))} if "pads" in padding else {}
    )
    return padding | d.some(**spatial)


@drawn(ROUNDS, ranks=(3, 4, 5), types=FLOATS)
def convolution(d):
    channels, kernel = d.value.shape[1], d.ints(1, 3, d.value.ndim - 2)
    groups = d.pick(1, 1, channels)
    attributes = window(d, kernel) | d.some(kernel_shape=kernel)
    if d.flag():
        return d.op(
            "Conv", d.x, d.like(2 * groups, channels // groups, *kernel), d.like(2 * groups), group=groups, **attributes
        )
    if "pads" in attributes and "strides" in attributes:
        attributes["output_padding"] = [d.int(0, stride - 1) for stride in attributes["strides"]]
    d.op("ConvTranspose", d.x, d.like(channels, 2, *kernel), d.like(2 * groups), group=groups, **attributes)


@drawn(ROUNDS, ranks=(3, 4, 5), types=(F32, F16, U8))
def pool(d):
    kernel = [d.int(1, min(3, size)) for size in d.value.shape[2:]]
    kind, attributes = d.pick(("MaxPool", {}), ("AveragePool", d.some(count_include_pad=1)))
    attributes |= window(d, kernel)
    attributes.pop("dilations", None) if d.int(0, 2) else None
    d.op(kind, d.x, kernel_shape=kernel, **attributes, **d.some(ceil_mode=1))


@drawn(ROUNDS)
def product(d):
    depth = d.value.shape[-1]
    if d.value.ndim != 2 or d.flag():
        return d.op("MatMul", d.x, d.late_or_constant(d.like(*d.broadcasting(d.value.shape[:-2]), depth, 3)))
    flags = d.some(transA=1, transB=1)
    depth, rows = d.value.shape if "transA" in flags else d.value.shape[::-1]
    right = d.like(3, depth) if "transB" in flags else d.like(depth, 3)
    d.op("Gemm", d.x, right, d.like(*d.broadcasting([rows, 3])), **flags, **d.some(alpha=-0.5, beta=d.pick(0.0, 2.0)))


@drawn(ROUNDS, opset=12)
def einsum(d):
    sizes = dict(zip("abcd", d.value.shape, strict=False)) | {"y": 2, "Z": 3}
    left = "abcd"[: d.value.ndim]
    right = "".join(d.pick(*sizes) for _ in range(d.int(1, 3)))
    output = "".join(d.random.permutation(sorted(set(left + right)))[: d.int(0, 3)])
    equation = f"{left},{right}" + d.pick("", f" -> {output}")
    if "a" not in right and d.flag():
        equation = equation.replace("a", "...")
    d.op("Einsum", d.x, d.late_or_constant(d.like(*(sizes[label] for label in right))), equation=equation)


@drawn(EXACT)
def reshaping(d):
    rank = d.value.ndim
    match d.int(0, 6):
        case 0:
            d.op("Reshape", d.x, np.array(d.pick([0, -1], [-1], [1, -1, d.value.shape[-1]])))
        case 1:
            d.op("Flatten", d.x, axis=d.int(-rank, rank))
        case 2:
            d.with_axes("Unsqueeze", d.axes(rank + 1)[:1], 13)
        case 3:
            d.op("Transpose", d.x, **d.some(perm=d.random.permutation(rank).tolist()))
        case 4:
            d.op(
                d.pick("Expand", "Tile"), d.x, np.array([d.pick(1, 2 if size == 1 else size) for size in d.value.shape])
            )
        case 5:
            d.op("Concat", d.x, d.like(*d.value.shape), d.x, axis=d.axis(rank))
        case 6:
            d.op("Split", d.x, outputs=2, axis=d.axis(rank), **({"num_outputs": 2} if d.model.opset >= 18 else {}))


@drawn(EXACT, opset=10)
def slicing(d):
    axes = d.axes(d.value.ndim)
    bounds = [[d.pick(d.int(-7, 7), d.int(-2, 2), 2**62, -(2**62)) for _ in axes] for _ in range(2)]
    d.op("Slice", d.x, *map(np.array, bounds), np.array(axes), np.array([d.pick(1, 1, 2, -1, -2) for _ in axes]))


@drawn(EXACT, opset=11)
def padding(d):
    mode = d.pick("constant", "edge", "reflect", "wrap")
    pads = [d.int(-(size > 2 and mode == "constant"), min(2, size - 1)) for size in d.value.shape * 2]
    d.op("Pad", d.x, np.array(pads), d.pick("", d.like()), mode=mode)


@drawn(EXACT, opset=11)
def indexing(d):
    shape, axis = d.value.shape, d.axis(d.value.ndim)
    rows = d.random.permutation(shape[0])[:2, None] - shape[0] * d.flag()
    repeats = d.some(reduction=d.pick("add", "mul", "max", "min"))
    indices = d.random.randint(-shape[axis], shape[axis], shape)
    kind, inputs, attributes = d.pick(
        ("Gather", [indices[(0,) * d.int(max(len(shape) - 2, 0), len(shape))]], {"axis": axis}),
        ("GatherElements", [indices], {"axis": axis}),
        ("GatherND", [rows], {}),
        ("ScatterND", [rows * (not repeats), d.like(len(rows), *shape[1:])], repeats),
        ("ScatterElements", [indices, d.like(*shape)], {"axis": axis, "reduction": "max"}),
        ("Trilu", [np.array(d.int(-3, 3))], d.some(upper=0)),
    )
    d.op(kind, d.x, *(d.late_or_constant(np.array(array)) for array in inputs), **attributes)


@drawn(EXACT, ranks=(4,))
def blocks_of_pixels(d):
    x = d.op("Tile", d.x, np.array([1, 4, 2, 2]))
    d.op(d.pick("DepthToSpace", "SpaceToDepth"), x, blocksize=2, **d.some(mode=d.pick("CRD", "DCR")))


@drawn(ROUNDS, ranks=(4,), types=FLOATS, opset=13)
def resize(d):
    modes = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric", "half_pixel_symmetric"]
    attributes = d.some(
        mode="linear",
        coordinate_transformation_mode=d.pick(*modes),
        nearest_mode=d.pick("floor", "ceil", "round_prefer_ceil"),
    )
    scales = np.array([1, 1, d.pick(0.5, 1, 1.5, 2, 3), d.pick(0.75, 1, 2, 2.5)], F32)
    d.op("Resize", d.x, "", *d.pick([scales], ["", np.array([*d.value.shape[:2], *d.ints(1, 9, 2)])]), **attributes)


@drawn(ROUNDS, ranks=(4,), types=(F32,), opset=19)
def filtered_resize(d):
    attributes = d.pick({"mode": "cubic"}, {"mode": "cubic", "antialias": 1}, {"mode": "linear", "antialias": 1})
    attributes |= d.some(coordinate_transformation_mode=d.pick("pytorch_half_pixel", "align_corners", "asymmetric"))
    if attributes["mode"] == "cubic":
        attributes |= d.some(cubic_coeff_a=-0.5, exclude_outside=1)
    if d.flag():
        scales = np.array([1, 1, d.pick(0.5, 1.5, 2), d.pick(0.4, 0.75, 2.5)], F32)
        return d.op("Resize", d.x, "", d.late_or_constant(scales), **attributes)
    attributes |= d.some(keep_aspect_ratio_policy=d.pick("not_larger", "not_smaller"))
    d.op("Resize", d.x, "", "", np.array(d.ints(2, 9, 2)), axes=[2, 3], **attributes)


@drawn(ROUNDS, ranks=(4,), types=(F32,), opset=16)
def roi_align(d):
    count, corners = d.int(1, 4), d.random.uniform(-2, 7, (4, 2))
    regions = np.hstack([corners, corners + d.random.uniform(0, 9, (4, 2))])[:count].astype(F32)
    attributes = d.some(
        mode="max",
        output_height=d.int(1, 3),
        output_width=d.int(1, 4),
        sampling_ratio=d.int(1, 3),
        spatial_scale=0.5,
        coordinate_transformation_mode="output_half_pixel",
    )
    images = np.array(d.ints(0, len(d.value) - 1, count))
    d.op("RoiAlign", d.x, d.late_or_constant(regions), d.late_or_constant(images), **attributes)


@drawn(EXACT, ranks=(3, 4), types=(F32, U8), opset=12)
def pool_with_indices(d):
    kernel = [d.int(1, min(3, size)) for size in d.value.shape[2:]]
    if d.flag():
        attributes = window(d, kernel) | d.some(storage_order=1, ceil_mode=1)
        return d.op("MaxPool", d.x, outputs=2, kernel_shape=kernel, **attributes)
    attributes = {"kernel_shape": kernel, "strides": kernel}
    d.op("MaxUnpool", *d.op("MaxPool", d.x, outputs=2, **attributes), np.array(d.value.shape), **attributes)


@drawn(EXACT, ranks=(1, 2, 3), types=(F32, I64), opset=11)
def one_hot(d):
    depth = d.late_or_constant(np.array(d.int(1, 30)))
    indices = d.op("Cast", d.x, to=TensorProto.INT64)
    d.op("OneHot", indices, depth, np.array([-1, 2], F32), **d.some(axis=d.axis(d.value.ndim + 1)))


@drawn(ROUNDS, types=(F32,))
def lp_normalization(d):
    d.op("LpNormalization", d.x, **d.some(p=1, axis=d.axis(d.value.ndim)))


@drawn(ROUNDS, types=(F32,), edges=True)
def arctangent(d):
    d.op("Atan", d.x)


@drawn(ROUNDS, ranks=(2, 3), types=(F32,), opset=20)
def fourier(d):
    # The spectrum of a constant is nearly all rounding errors.
    uneven = d.op("Add", d.x, d.values(F32, d.value.shape))
    parts = [d.op("Unsqueeze", x, np.array([-1])) for x in (uneven, d.op("Abs", uneven))[: d.int(1, 2)]]
    attributes = d.pick({}, {"inverse": 1}, {"onesided": 1} if len(parts) == 1 else {})
    # At long lengths other than powers of two, onnxruntime's own error is over the tolerance.
    length = d.pick("", np.array(d.int(1, 16)), np.array(1024))
    d.op("DFT", d.op("Concat", *parts, axis=-1), length, np.array(d.int(1, d.value.ndim - 1)), **attributes)


@drawn(ROUNDS, ranks=(2,), types=(F32,), opset=17)
def spectrogram(d):
    signal = d.op("Unsqueeze", d.op("Tile", d.x, np.array([1, 12])), np.array([2]))
    length = np.array(d.int(2, 12))
    taper = d.op(d.pick("HannWindow", "HammingWindow", "BlackmanWindow"), length, **d.some(periodic=0))
    d.op("STFT", signal, np.array(d.int(1, 5)), *d.pick([taper], ["", length], [taper, length]), **d.some(onesided=0))


@drawn(EXACT, types=(F32, I64), opset=13)
def sequences(d):
    axis = d.axis(d.value.ndim)
    sequence = d.op("SplitToSequence", d.x, *d.pick([], [np.array(1)]), axis=axis)
    if d.flag():
        sequence = d.op("SequenceInsert", sequence, d.op("Neg", d.op("SequenceAt", sequence, np.array(-1))))
    if d.flag():
        return d.op("SequenceAt", sequence, d.late_or_constant(np.array(d.int(-1, 0))))
    d.op("ConcatFromSequence", sequence, axis=d.axis(d.value.ndim), **d.some(new_axis=1))


@drawn(ROUNDS, ranks=(2, 3, 4), types=(F32,))
def fused_product(d):
    activation = d.pick({"activation": "Relu"}, {"activation": "LeakyRelu", "activation_alpha": 0.25})
    if d.value.ndim == 2 and d.flag():
        return d.op("com.microsoft.FusedGemm", d.x, d.like(d.value.shape[1], 3), d.like(3), **activation)
    batches = {"transBatchA": 1, "transBatchB": 1} if d.value.ndim > 2 and d.flag() else {}
    attributes = d.pick({"transA": 1}, {"transB": 1}) | batches | d.some(alpha=0.125)
    d.op("com.microsoft.FusedMatMul", d.x, d.late_or_constant(d.like(*d.value.shape)), **attributes)


@drawn(ROUNDS, ranks=(4,), types=(F32,))
def fused_convolution(d):
    name, values = d.pick(
        ("Relu", []), ("Sigmoid", []), ("LeakyRelu", [0.1]), ("Clip", [-1.0, 2.0]), ("HardSigmoid", [0.3, 0.4])
    )
    channels, attributes = d.value.shape[1], {"activation": name} | ({"activation_params": values} if values else {})
    operands = [d.like(channels, channels, 3, 3), d.like(channels), *[d.x] * d.flag()]
    d.op("com.microsoft.FusedConv", d.x, *operands, pads=[1] * 4, **attributes)


@drawn(ROUNDS, ranks=(4,), types=(F32,), opset=20)
def grid_sample(d):
    grid = d.random.uniform(-1.6, 1.6, (d.value.shape[0], 3, 4, 2)).astype(F32)
    modes = d.some(mode=d.pick("nearest", "cubic"), padding_mode=d.pick("border", "reflection"), align_corners=1)
    d.op("GridSample", d.x, d.late_or_constant(grid), **modes)


@drawn(EXACT, types=FLOATS, opset=21)
def quantizing(d):
    shape, axis = list(d.value.shape), d.axis(d.value.ndim)
    stored = d.pick(I8, U8, np.int16, np.uint16, ml_dtypes.int4, ml_dtypes.uint4)
    attributes, block = {"axis": axis}, d.pick(None, 0, 2, 3)
    if block:
        attributes["block_size"], shape[axis] = block, -(-shape[axis] // block)
    shape = shape if block else [] if block is None else [shape[axis]]
    scale = np.array(2.0 ** d.random.randint(-4, 2, shape)).astype(d.value.dtype)
    parameters = [d.pick(scale, d.late_or_constant(scale)), np.array(d.random.randint(0, 7, shape)).astype(stored)]
    d.op("DequantizeLinear", d.op("QuantizeLinear", d.x, *parameters, **attributes), *parameters, **attributes)


@drawn(ROUNDS, ranks=(2, 3), types=FLOATS)
def matmul_in_blocks(d):
    x = d.op("Tile", d.x, np.array([1] * (d.value.ndim - 1) + [repeats := d.int(1, 20)]))
    depth, outputs = d.value.shape[-1] * repeats, d.int(1, 40)
    bits, block = d.pick(2, 4, 4, 8), d.pick(16, 32, 64)
    blocks = -(-depth // block)
    zero_points = d.pick("", d.values(U8, [outputs, -(-blocks * bits // 8)]), d.like(outputs, blocks))
    weights = [d.values(U8, [outputs, blocks, block * bits // 8]), d.like(outputs, blocks, scale=2.0**-bits / 8)]
    sizes = {"K": depth, "N": outputs, "bits": bits, "block_size": block}
    d.op("com.microsoft.MatMulNBits", x, *weights, zero_points, "", d.pick("", d.like(outputs)), **sizes)


@drawn(ROUNDS, ranks=(3,), types=(F32,), tolerance=1e-3)
def recurrent(d):
    kind, gates, states = d.pick(("LSTM", 4, 2), ("GRU", 3, 1), ("RNN", 1, 1))
    steps, batch, depth = d.value.shape
    size, direction = d.int(1, 20), d.pick("forward", "reverse", "bidirectional")
    both = 2 if direction == "bidirectional" else 1
    weights = [d.like(both, gates * size, width, scale=1 / 16) for width in (depth, size)]
    optional = [d.like(both, 2 * gates * size, scale=1 / 8), np.array(d.ints(1, steps, batch), I32)]
    optional += [d.like(both, batch, size, scale=1 / 4) for _ in range(states)]
    optional += [d.like(both, 3 * size, scale=1 / 8)] * (kind == "LSTM")
    functions = [d.pick("Sigmoid", "Tanh", "Softsign") for _ in range({4: 3, 3: 2, 1: 1}[gates] * both)]
    attributes = d.some(clip=0.8, activations=functions)
    attributes |= d.some(**{"LSTM": {"input_forget": 1}, "GRU": {"linear_before_reset": 1}, "RNN": {}}[kind])
    inputs = [d.x, *weights, *(d.pick("", array) for array in optional)]
    d.op(kind, *inputs, outputs=1 + states, hidden_size=size, direction=direction, **attributes)


@drawn(ROUNDS, ranks=(4,), types=(F32,), opset=23)
def attention(d):
    batch, heads, length, size = d.value.shape
    keys, key_heads = d.int(1, 6), d.pick(1, heads)
    mask = d.values(d.pick(bool, F32), [*d.broadcasting([batch, heads]), length, keys])
    inputs = [d.like(batch, key_heads, keys, size, scale=1 / 4), d.like(batch, key_heads, keys, 3), d.pick("", mask)]
    d.op(
        "Attention",
        d.x,
        *map(lambda a: a if isinstance(a, str) else d.late_or_constant(a), inputs),
        **d.some(is_causal=1, scale=0.3, softcap=2.0),
    )


@drawn(ROUNDS, ranks=(3,), types=(F32,), tolerance=1e-3)
def fused_attention(d):
    batch, length, depth = d.value.shape
    ends = np.array(d.ints(1, length, batch), I32)
    visible = (np.arange(length) < ends[:, None]).astype(I32)
    mask = d.pick("", ends, visible, np.repeat(visible[:, None], length, 1))
    attributes = {"num_heads": d.pick(1, 2)} | d.some(unidirectional=1, scale=0.2, mask_filter_value=-3.0)
    scores = d.pick("", d.like(batch, attributes["num_heads"], length, length))
    if d.flag():
        weights = d.like(depth, 12, scale=1 / 8)
        return d.op("com.microsoft.Attention", d.x, weights, d.like(12, scale=1 / 8), mask, "", scores, **attributes)
    x = d.op("Tile", d.x, np.array([1, 1, 2]))
    others = [d.like(batch, length, 2 * depth, scale=1 / 4) for _ in range(2)]
    d.op("com.microsoft.MultiHeadAttention", x, *others, d.like(6 * depth, scale=1 / 8), mask, scores, **attributes)


def draw(seed):
    """Gives its words, the model, its inputs, onnxruntime's outputs and their tolerance; or None if that refuses it."""
    d = Draw(seed)
    function, kind, ranks, types, edges, opset, tolerance = d.pick(*DRAWS)
    d.model, d.words, d.edges = Onnx(d.pick(d.int(opset, 25), max(opset, 21))), [], edges and d.flag()
    dtype = (
        d.pick(F32, *types)
        if types and F32 in types
        else d.pick(*(types or (F32, F32, F16, F64, I8, U8, I32, I64, bool)))
    )
    d.value = d.values(dtype, d.ints(1, 6, d.pick(*ranks)), d.edges)
    d.x = d.model.input(d.value)
    accepted, rounded, has_halves = None, False, False
    for _ in range(d.pick(1, 1, 2, 3)):
        function(d)
        try:
            outputs = d.model.answer()
        except Exception:  # onnxruntime's errors share no base class.
            break
        rounded |= kind != EXACT
        has_halves |= F16 in (d.value.dtype, outputs[0].dtype)
        words = f"{' '.join(d.words)} at opset {d.model.opset}"
        bound = max(tolerance, 1e-2 if has_halves else 0)
        accepted = words, d.model.bytes(), list(d.model.inputs.values()), outputs, bound
        d.x, d.value = d.model.nodes[-1].output[0], outputs[0]
        following = [
            entry
            for entry in DRAWS
            if entry[1] in ((ROUNDS,) if rounded else (EXACT, ROUNDS))
            and d.value.ndim in entry[2]
            and d.value.dtype in (entry[3] or [d.value.dtype])
            and entry[5] <= d.model.opset
        ]
        if d.edges or kind == FIRST or not following or not 0 < d.value.size < 2000:
            break
        function, kind, *_, more = d.pick(*following)
        tolerance += more
    return accepted
