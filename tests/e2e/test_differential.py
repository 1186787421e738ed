"""A short run of differential.py."""

import pytest
from differential import DRAWS, compare

SEEDS = 100
# All that hone may refuse of these draws.
LIMITS = {
    "onnx": ["it multiplies int64 by int64", "it is not defined on float64"],
    "tflite": ["fused activation 4 is not supported", "does not fit an axis of size", "int32 without a scale"],
}
OPEN_LIMITS = ["cannot be open", "do not fit shape"]


def other_than(limits, refusals):
    return [why for why in refusals if not any(limit in why for limit in limits)]


@pytest.mark.parametrize("first", [0, SEEDS])
@pytest.mark.parametrize("file_format", DRAWS)
def test_random_operators_give_their_runtimes_answer(hone, file_format, first):
    failures, compared, refusals = compare(hone, file_format, range(first, first + SEEDS))
    assert failures == []
    assert other_than(LIMITS[file_format], refusals) == []
    # Nearly all the rest are models that the runtime itself refuses.
    assert compared >= 0.75 * SEEDS and refusals.total() <= 0.08 * SEEDS


@pytest.mark.parametrize("file_format", DRAWS)
def test_they_do_so_with_every_axis_open(hone, file_format):
    failures, compared, refusals = compare(hone, file_format, range(SEEDS), opened=True)
    assert failures == []
    assert other_than(LIMITS[file_format] + OPEN_LIMITS, refusals) == []
    assert compared >= 0.7 * SEEDS  # Heads, kernels and the channels of a depthwise layer cannot be open.
