"""Each TFLite operator against LiteRT's reference kernels."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers
from models import Tflite, values

F32, I8, U8, I32 = np.float32, np.int8, np.uint8, np.int32
IN, OUT = (0.04, 5), (0.05, -7)
IMAGE = (2, 6, 8, 12)


def check(hone, model, tolerance, kernels="BUILTIN_REF", **options):
    hone.check(model.bytes(), model.inputs, model.answer(kernels), tolerance, **options)


def single(name, dtype, constants=(), options=None, out=None, out_type=None, shape=IMAGE, outputs=1):
    model = Tflite()
    x = model.input(values(dtype, *shape), IN if dtype == I8 else None)
    q = (out or IN) if dtype == I8 and out_type is None else None
    results = [model.tensor(out_type or dtype, q=q) for _ in range(outputs)]
    model.op(name, [x, *map(model.constant, constants)], results, options)
    return model


POOL = {"strideH": 2, "strideW": 1, "filterHeight": 3, "filterWidth": 4}
SLICE = [[1, -1, 1, 0], [2, 0, 7, 0], [1, -2, 3, 1]]
# Name, constant inputs, options, the output's quantization, and the int8 tolerance.
ONE_INPUT = [
    ("ABS", [], None, OUT, 1),
    ("RELU", [], None, OUT, 1),
    ("RELU6", [], None, OUT, 1),
    ("RELU_N1_TO_1", [], None, OUT, 1),
    ("RELU_0_TO_1", [], None, OUT, 1),
    ("LEAKY_RELU", [], ("LeakyRelu", {"alpha": 0.2}), OUT, 1),
    ("ELU", [], None, OUT, 1),
    ("EXP", [], None, OUT, 1),
    ("GELU", [], ("Gelu", {}), OUT, 1),
    ("GELU", [], ("Gelu", {"approximate": True}), OUT, 1),
    ("HARD_SWISH", [], None, OUT, 1),
    ("LOGISTIC", [], None, (1 / 256, -128), 1),
    ("TANH", [], None, (1 / 128, 0), 1),
    ("SOFTMAX", [], ("Softmax", {"beta": 0.7}), (1 / 256, -128), 1),
    ("LOG_SOFTMAX", [], None, (16 / 256, 127), 1),
    ("L2_NORMALIZATION", [], ("L2Norm", {}), (1 / 128, 0), 1),
    ("AVERAGE_POOL_2D", [], ("Pool2D", POOL), IN, 1),
    ("MAX_POOL_2D", [], ("Pool2D", {**POOL, "padding": 1, "fusedActivationFunction": 2}), IN, 0),
    ("MEAN", [[1, 2]], ("Reducer", {"keepDims": True}), (0.01, 0), 1),
    ("MEAN", [[0, -1]], ("Reducer", {}), (0.01, 0), 1),
    ("SUM", [[1]], ("Reducer", {}), (0.3, 0), 1),
    ("REDUCE_MAX", [[2, 1]], ("Reducer", {}), IN, 0),
    ("REDUCE_MIN", [3], ("Reducer", {}), IN, 0),
    ("RESHAPE", [[-1, 16]], None, IN, 0),
    ("RESHAPE", [], ("Reshape", {"newShape": [4, -1]}), IN, 0),
    ("EXPAND_DIMS", [-2], None, IN, 0),
    ("TRANSPOSE", [[3, 0, 2, 1]], None, IN, 0),
    ("PAD", [[[0, 0], [1, 2], [0, 1], [3, 0]]], None, IN, 0),
    ("MIRROR_PAD", [[[0, 0], [1, 2], [3, 1], [0, 0]]], ("MirrorPad", {"mode": 0}), IN, 0),
    ("MIRROR_PAD", [[[0, 0], [1, 2], [3, 1], [0, 0]]], ("MirrorPad", {"mode": 1}), IN, 0),
    ("SLICE", [[0, 1, 2, 3], [1, -1, 4, 5]], None, IN, 0),
    ("STRIDED_SLICE", SLICE, ("StridedSlice", {"endMask": 8, "shrinkAxisMask": 1}), IN, 0),
    ("STRIDED_SLICE", SLICE, ("StridedSlice", {"ellipsisMask": 2, "newAxisMask": 8, "beginMask": 4}), IN, 0),
    ("REVERSE_V2", [[2]], None, IN, 0),
    ("TILE", [[1, 2, 1, 3]], None, IN, 0),
    ("BROADCAST_TO", [[3, *IMAGE]], None, IN, 0),
    ("GATHER", [[[2, 0], [5, 5]]], ("Gather", {"axis": 2}), IN, 0),
    ("GATHER", [[[2, 0], [5, 4]]], ("Gather", {"axis": 1, "batchDims": 1}), IN, 0),
    ("GATHER_ND", [[[1, 2, 3], [0, 5, 7]]], None, IN, 0),
    ("DEPTH_TO_SPACE", [], ("DepthToSpace", {"blockSize": 2}), IN, 0),
    ("SPACE_TO_DEPTH", [], ("SpaceToDepth", {"blockSize": 2}), IN, 0),
    ("SPACE_TO_BATCH_ND", [[2, 3], [[1, 1], [0, 1]]], None, IN, 0),
    ("BATCH_TO_SPACE_ND", [[1, 2], [[1, 0], [2, 3]]], None, IN, 0),
]
for mode in {}, {"alignCorners": True}, {"halfPixelCenters": True}:
    ONE_INPUT.append(("RESIZE_NEAREST_NEIGHBOR", [[13, 5]], ("ResizeNearestNeighbor", mode), IN, 0))
    # LiteRT's int8 form has coordinates in steps of 1/1024; the float32 run pins hone's down.
    ONE_INPUT.append(("RESIZE_BILINEAR", [[13, 5]], ("ResizeBilinear", mode), IN, 4))


@pytest.mark.parametrize("dtype", [I8, F32])
@pytest.mark.parametrize("case", ONE_INPUT, ids=lambda case: case[0])
def test_one_input(hone, case, dtype):
    name, constants, options, out, tolerance = case
    check(hone, single(name, dtype, constants, options, out), tolerance if dtype == I8 else 1e-5)


@pytest.mark.parametrize(
    "name", ["NEG", "SIGN", "ROUND", "FLOOR", "CEIL", "SQUARE", "SQRT", "RSQRT", "LOG", "ZEROS_LIKE"]
)
def test_float_only(hone, name):
    model = single(name, F32)
    if name in ("SQRT", "RSQRT", "LOG"):
        model.inputs = [np.abs(model.inputs[0])]
    check(hone, model, 1e-6)


@pytest.mark.parametrize("dtype", [I8, F32])
def test_other_result_types(hone, dtype):
    check(hone, single("ARG_MAX", dtype, [3], ("ArgMax", {"outputType": 4}), out_type=np.int64), 0)
    check(hone, single("ARG_MIN", dtype, [1], ("ArgMin", {"outputType": 2}), out_type=I32), 0)
    check(hone, single("CAST", dtype, out_type=I32), 0)
    check(hone, single("SHAPE", dtype, options=("Shape", {"outType": 2}), out_type=I32), 0)
    model = single("TOPK_V2", dtype, [5], outputs=2)
    model.graph.tensors[model.graph.outputs[1]] = model.graph.tensors[model.tensor(I32)]
    check(hone, model, 0)


QUANTIZED_BINARY = ["ADD", "SUB", "MUL", "MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE", "PRELU"]
COMPARISONS = ["EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"]
BINARY = [(name, dtype) for name in QUANTIZED_BINARY for dtype in (I8, F32)]
BINARY += [(name, dtype) for name in ["DIV", "FLOOR_DIV", "FLOOR_MOD", *COMPARISONS] for dtype in (I32, F32)]


@pytest.mark.parametrize("shape", [IMAGE, (6, 1, 12)])
@pytest.mark.parametrize(("name", "dtype"), BINARY)
def test_two_inputs(hone, name, dtype, shape):
    model = Tflite()
    same = name in ("MAXIMUM", "MINIMUM")
    q = [IN, IN if same else (0.02, -20), IN if same else (0.07, 3)] if dtype == I8 else [None] * 3
    right = values(dtype, *shape, seed=1)
    right[right == 0] = 1
    inputs = [model.input(values(dtype, *IMAGE), q[0]), model.input(right, q[1])]
    options = (name.title(), {"fusedActivationFunction": 3}) if name in ("ADD", "SUB", "MUL", "DIV") else None
    model.op(name, inputs, [model.tensor(bool if name in COMPARISONS else dtype, q=q[2])], options)
    check(hone, model, {I8: 1, I32: 0, F32: 1e-5}[dtype])


def test_joining_and_splitting(hone):
    model = Tflite()
    parts = [model.input(values(U8, 2, 3, size), (0.01 * size, 100)) for size in (4, 7)]
    x = model.op("CONCATENATION", parts, [model.tensor(U8, q=(0.05, 128))], ("Concatenation", {"axis": -1}))

    def pieces(count):
        return [model.tensor(U8, q=(0.05, 128)) for _ in range(count)]

    x = model.op("SPLIT_V", [x, model.constant([-1, 3]), model.constant(2)], pieces(2), ("SplitV", {"numSplits": 2}))
    model.op("SPLIT", [model.constant(-1), x], halves := pieces(2), ("Split", {"numSplits": 2}))
    x = model.op("PACK", halves, pieces(1), ("Pack", {"valuesCount": 2, "axis": 1}))
    model.op("UNPACK", [x], pieces(3), ("Unpack", {"num": 3, "axis": -2}))
    check(hone, model, 1)


def test_requantizing_between_types(hone):
    model = Tflite()
    x = model.op("QUANTIZE", [model.input(values(F32, 50))], [model.tensor(U8, q=(0.02, 130))])
    x = model.op("QUANTIZE", [x], [model.tensor(I8, q=(0.03, -4))])
    model.op("DEQUANTIZE", [x], [model.tensor(F32)])
    check(hone, model, 0.0301)


def weights_and_bias(model, shape, axis):
    scales = np.linspace(0.001, 0.002, shape[axis])
    bias = model.constant(values(I32, shape[axis]) * 99, (scales * IN[0], 0))
    return [model.constant(np.maximum(values(I8, *shape), -127), (scales, 0, axis)), bias]


@pytest.mark.parametrize(
    ("kernel", "stride", "valid"), [(3, 2, 0), (4, 2, 0), (2, 2, 1), (3, 1, 1), (2, 3, 0), (5, 3, 1)]
)
def test_transpose_conv(hone, kernel, stride, valid):
    model = Tflite()
    size = [(n - 1) * stride + kernel if valid else n * stride for n in IMAGE[1:3]]
    weights, bias = weights_and_bias(model, (5, kernel, kernel, 12), 0)
    inputs = [model.constant([2, *size, 5]), weights, model.input(values(I8, *IMAGE), IN), bias]
    options = ("TransposeConv", {"padding": valid, "strideH": stride, "strideW": stride})
    model.op("TRANSPOSE_CONV", inputs, [model.tensor(I8, q=OUT)], options)
    check(hone, model, 1)
    assert len(hone.json("inspect", "model")["tasks"]) == 1


def test_products_give_xnnpacks_bytes(hone):
    model = Tflite()
    window = {"strideH": 2, "strideW": 1, "fusedActivationFunction": 1}
    x = model.input(values(I8, *IMAGE), IN)
    weights = weights_and_bias(model, (20, 3, 2, 12), 0)
    x = model.op("CONV_2D", [x, *weights], [model.tensor(I8, (2, 3, 8, 20), IN)], ("Conv2D", window))
    weights = weights_and_bias(model, (1, 3, 3, 40), 3)
    options = ("DepthwiseConv2D", {**window, "depthMultiplier": 2})
    x = model.op("DEPTHWISE_CONV_2D", [x, *weights], [model.tensor(I8, (2, 2, 8, 40), IN)], options)
    weights = weights_and_bias(model, (9, 40), 0)
    options = ("FullyConnected", {"keepNumDims": True})
    model.op("FULLY_CONNECTED", [x, *weights], [model.tensor(I8, (2, 2, 8, 9), OUT)], options)
    check(hone, model, 0, "BUILTIN")


@pytest.mark.parametrize("constant", [False, True])
def test_batch_matmul(hone, constant):
    model = Tflite()
    right = model.constant(values(I8, 7, 12), (0.002, 0)) if constant else model.input(values(I8, 6, 7, 12), (0.002, 3))
    inputs = [model.input(values(I8, *IMAGE), IN), right]
    model.op("BATCH_MATMUL", inputs, [model.tensor(I8, q=OUT)], ("BatchMatMul", {"adjY": True}))
    check(hone, model, 1)


def test_float16_weights(hone):
    model = Tflite()
    weights = model.op("DEQUANTIZE", [model.constant(values(F32, 5, 12).astype(np.float16))], [model.tensor(F32)])
    model.op(
        "FULLY_CONNECTED", [model.input(values(F32, *IMAGE)), weights, -1], [model.tensor(F32)], ("FullyConnected", {})
    )
    check(hone, model, 1e-4, float_kernels=True)


def ssd_post_processing(regular, threshold=0.5):
    model = Tflite()
    anchors = np.abs(values(F32, 200, 4)) / 6 + 0.1
    inputs = [model.input(values(F32, 1, 200, 4)), model.input(values(F32, 1, 200, 6)), model.constant(anchors)]
    options = {"max_detections": 12, "max_classes_per_detection": 1, "detections_per_class": 4, "num_classes": 5}
    options |= {"use_regular_nms": regular, "nms_score_threshold": threshold, "nms_iou_threshold": 0.4}
    options |= {"y_scale": 10.0, "x_scale": 9.0, "h_scale": 5.0, "w_scale": 4.0}
    model.op(
        "TFLite_Detection_PostProcess", inputs, [model.tensor(F32) for _ in range(4)], custom=flexbuffers.Dumps(options)
    )
    return model


@pytest.mark.parametrize("regular", [False, True])
def test_ssd_post_processing(hone, regular):
    check(hone, ssd_post_processing(regular), 1e-5, "BUILTIN_WITHOUT_DEFAULT_DELEGATES")


def test_reshape_copies_bytes_whatever_the_scales(hone):
    check(hone, single("RESHAPE", I8, [[-1]], out=OUT), 0)


def test_operators_with_several_inputs(hone):
    for name, count in ("SELECT", 2), ("SELECT_V2", 2), ("ADD_N", 3):
        model = Tflite()
        condition = [model.input(values(I8, 2 if name == "SELECT" else 12) > 0)] if count == 2 else []
        model.op(
            name, [*condition, *(model.input(values(F32, *IMAGE, seed=i)) for i in range(count))], [model.tensor(F32)]
        )
        check(hone, model, 1e-6)
    check(hone, single("POW", F32, [np.array([3], F32)]), 1e-5)
    check(hone, single("PADV2", F32, [[[0, 1]] * 4, np.array([2.5], F32)]), 0)
    check(hone, single("REDUCE_PROD", F32, [[1]], ("Reducer", {})), 1e-5)
    check(hone, single("SQUEEZE", I8, options=("Squeeze", {"squeezeDims": [-1]}), shape=(1, 4, 1)), 0)
    check(hone, single("RANK", I8, out_type=I32), 0)


def test_logic(hone):
    model = Tflite()
    x, y = (model.input(values(I8, 40, 3, seed=seed) > 0) for seed in (0, 1))
    x = model.op("LOGICAL_OR", [model.op("LOGICAL_NOT", [x], [model.tensor(bool)]), y], [model.tensor(bool)])
    results = [
        model.op(f"REDUCE_{kind}", [z, model.constant([1])], [model.tensor(bool)])
        for kind, z in (("ALL", x), ("ANY", y))
    ]
    model.op("LOGICAL_AND", results, [model.tensor(bool)])
    check(hone, model, 0)


def test_generated_values(hone):
    model = Tflite()
    indices = model.op("RANGE", [model.constant(value) for value in (7, 0, -2)], [model.tensor(I32)])
    rows = model.op("EMBEDDING_LOOKUP", [indices, model.input(values(F32, 8, 5))], [model.tensor(F32)])
    filled = model.op("FILL", [model.constant([4, 5]), model.input(values(F32))], [model.tensor(F32)])
    model.op("ADD", [rows, filled], [model.tensor(F32)], ("Add", {}))
    check(hone, model, 0)


def test_four_bit_weights_equal_their_eight_bit_form(hone):
    def run(packed):
        model = Tflite()
        weights = values(I8, 6, 12) // 16
        nibbles = weights.view(U8).ravel() & 15
        index = model.constant(nibbles[::2] | nibbles[1::2] << 4 if packed else weights, (0.03, 0))
        model.graph.tensors[index].shape = weights.shape
        model.graph.tensors[index].type = schema.TensorType.INT4 if packed else schema.TensorType.INT8
        x = model.input(values(I8, 3, 12), IN)
        model.op("FULLY_CONNECTED", [x, index, -1], [model.tensor(I8, q=OUT)], ("FullyConnected", {}))
        return hone.run(hone.save(model.bytes()), model.inputs)[0]

    np.testing.assert_array_equal(run(packed=True), run(packed=False))
