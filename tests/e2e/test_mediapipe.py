"""MediaPipe's custom operators."""

import struct

import numpy as np
import pytest
from models import Tflite, values

F32 = np.float32
SAME, VALID = 1, 2


@pytest.mark.parametrize("padding", [SAME, VALID])
@pytest.mark.parametrize(
    ("height", "width", "kernel", "stride"), [(4, 6, 2, 2), (5, 4, 3, 2), (4, 5, 4, 2), (3, 3, 3, 1)]
)
def test_mediapipes_transposed_convolution(hone, padding, height, width, kernel, stride):
    m = Tflite()
    inputs = [
        m.input(values(F32, 1, height, width, 3)),
        m.constant(values(F32, 2, kernel, kernel, 3)),
        m.constant(values(F32, 2)),
    ]
    size = [
        stride * (n - 1) + (kernel if padding == VALID else min(kernel, 1 + (n - 1) % stride)) for n in (height, width)
    ]
    m.op(
        "Convolution2DTransposeBias",
        inputs,
        [m.tensor(F32, (1, *size, 2))],
        custom=struct.pack("3i", padding, stride, stride),
    )
    hone.check(m, m.inputs, m.answer("AUTO"), 1e-4, float_kernels=True)


@pytest.mark.parametrize("padding", [SAME, VALID])
@pytest.mark.parametrize(("height", "width", "rows", "columns"), [(4, 6, 2, 2), (5, 8, 2, 3)])
def test_mediapipes_pooling_and_unpooling(hone, padding, height, width, rows, columns):
    """LiteRT's XNNPACK numbers the taps otherwise than MediaPipe, and unpools only without padding."""

    def options(mode):
        return struct.pack("10i", mode, columns, rows, columns, rows, 0, 0, 0, 0, 0)

    m = Tflite()
    down, across = (-(-n // k) if padding == SAME else n // k for n, k in [(height, rows), (width, columns)])
    pooled = [m.tensor(F32, (2, down, across, 3)) for _ in range(2)]
    m.op("MaxPoolingWithArgmax2D", [m.input(values(F32, 2, height, width, 3) + 4)], pooled, custom=options(padding))
    m.op("MaxUnpooling2D", pooled, [m.tensor(F32, (2, down * rows, across * columns, 3))], custom=options(VALID))
    hone.check(m, m.inputs, m.answer("AUTO"), 0)
