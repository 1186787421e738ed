"""Small decoders, spelt as each exporter does. All take x, a mask of the whole text, and two layers' pasts."""

import numpy as np
from libraries import with_open_axes
from models import Onnx, values
from onnx import helper, load_from_string

F32 = np.float32
LOWEST = np.finfo(F32).min


class Decoder:
    def __init__(self, attend, heads=6, groups=2, size=16, opset=17, vocabulary=0, **settings):
        """With a vocabulary, x is token ids, and the first output is logits from the same table."""
        self.vocabulary = vocabulary
        self.heads, self.groups, self.size, self.settings = heads, groups, size, settings
        self.width = heads * size
        self.model = model = Onnx(opset)
        self.x = x = model.input(np.int64([[0]]) if vocabulary else values(F32, 1, 1, self.width))
        if vocabulary:
            table = model.op("Identity", values(F32, vocabulary, self.width) / 3)
            x = model.op("Gather", table, x)
        self.mask = model.input(np.ones((1, 1), np.int64))
        pasts = [[model.input(past) for past in self.empty_pasts()[:2]] for _ in range(2)]
        presents, seeds = [], iter(range(100))
        for past in pasts:
            widths = (self.width, groups * size, groups * size)
            weights = [values(F32, self.width, width, seed=next(seeds)) / 2 / F32(self.width**0.5) for width in widths]
            attended, *present = attend(self, [model.op("MatMul", x, each) for each in weights], past)
            x = model.op("Add", x, attended)
            presents += present
        if vocabulary:
            x = model.op("MatMul", x, model.op("Transpose", table))
        axes = [("batch", "tokens"), ("batch", "total"), *[("batch", None, "past")] * 4]
        proto = load_from_string(with_open_axes(model, *axes))
        proto.graph.ClearField("output")
        proto.graph.output.extend(map(helper.make_empty_tensor_value_info, [x, *presents]))
        self.file = proto.SerializeToString()

    def empty_pasts(self, batch=1):
        return [np.zeros((batch, self.groups, 0, self.size), F32) for _ in range(4)]

    def feed(self, tokens, pasts, mask=None, seed=0):
        batch, _, past, _ = pasts[0].shape
        mask = np.ones((batch, past + tokens), np.int64) if mask is None else mask
        arrays = [values(F32, batch, tokens, self.width, seed=1000 * seed + past), mask, *pasts]
        if self.vocabulary:
            arrays[0] = np.random.RandomState(1000 * seed + past).randint(self.vocabulary, size=(batch, tokens))
        return dict(zip(self.model.inputs, arrays, strict=True))

    def size_of(self, tensor, axis):
        return self.model.op("Gather", self.model.op("Shape", tensor), np.int64(axis))

    def allowed(self):
        """[batch, 1, tokens, total]: the keys that are no padding, and not after the query."""
        op, total = self.model.op, self.size_of(self.mask, 1)
        queries = op("Range", op("Sub", total, self.size_of(self.x, 1)), total, np.int64(1))
        keys = op("Range", np.int64(0), total, np.int64(1))
        causal = op("LessOrEqual", keys, op("Unsqueeze", queries, np.int64([1])))
        return op("And", causal, op("Unsqueeze", op("Cast", self.mask, to=9), np.int64([1, 2])))


def spelt_out(decoder, parts, past):
    """As optimum and PyTorch export it."""
    op, size = decoder.model.op, decoder.size
    by_head = [op("Transpose", op("Reshape", x, np.int64([0, 0, -1, size])), perm=[0, 2, 1, 3]) for x in parts]
    presents = [op("Concat", earlier, new, axis=2) for earlier, new in zip(past, by_head[1:], strict=True)]

    def repeated(x):
        expanded = op("Expand", op("Unsqueeze", x, np.int64([2])), np.int64([decoder.heads // decoder.groups, 1, 1]))
        return op("Reshape", expanded, np.int64([0, decoder.heads, -1, size]))

    keys = op("Transpose", repeated(presents[0]), perm=[0, 1, 3, 2])
    scores = op("MatMul", op("Mul", by_head[0], F32(size**-0.25)), op("Mul", keys, F32(size**-0.25)))
    penalty = decoder.settings.get("penalty", LOWEST)
    weights = op("Softmax", op("Add", scores, op("Where", decoder.allowed(), F32(0), F32(penalty))))
    if penalty == -np.inf:
        weights = op("Where", op("IsNaN", weights), F32(0), weights)
    if "threshold" in decoder.settings:
        weights = op("Where", op("Less", weights, F32(decoder.settings["threshold"])), F32(0), weights)
    result = op("Transpose", op("MatMul", weights, repeated(presents[1])), perm=[0, 2, 1, 3])
    return op("Reshape", result, np.int64([0, 0, -1])), *presents


def group_query(decoder, parts, past):
    """As onnxruntime-genai's builder writes it."""
    op, settings = decoder.model.op, dict(decoder.settings)
    lengths = op("ReduceSum", decoder.mask, np.int64([1]), keepdims=0)
    last_places = op("Cast", op("Sub", lengths, np.int64(1)), to=6)
    if settings.pop("packed", False):
        parts = [op("Concat", *parts, axis=2), "", ""]
    more = []
    if pairs := settings.pop("pairs", 0):
        angles = np.arange(600)[:, None] * 100.0 ** (-np.arange(pairs) / pairs)
        more, settings["do_rotary"] = [np.cos(angles).astype(F32), np.sin(angles).astype(F32)], 1
    if settings.pop("sinks", False):
        more = [*(more or ["", ""]), "", "", values(F32, decoder.heads)]
    inputs = [*parts, *past, last_places, op("Cast", decoder.size_of(decoder.mask, 1), to=6), *more]
    heads = {"num_heads": decoder.heads, "kv_num_heads": decoder.groups}
    return op("com.microsoft.GroupQueryAttention", *inputs, outputs=3, **heads, **settings)


def standard(decoder, parts, past):
    heads = {"q_num_heads": decoder.heads, "kv_num_heads": decoder.groups}
    return decoder.model.op("Attention", *parts, decoder.allowed(), *past, outputs=3, **heads)


def multi_head(decoder, parts, past):
    op = decoder.model.op
    inputs = [*parts, "", op("Cast", decoder.mask, to=6), "", *past]
    return op("com.microsoft.MultiHeadAttention", *inputs, outputs=3, num_heads=decoder.heads, unidirectional=1)
