"""One library for all sizes against onnxruntime. HONE_TEST_ROUNDS=N draws N times as many graphs."""

import os

import numpy as np
import onnxruntime
import pytest
from libraries import Library, RunError
from open_draws import draw

SEEDS = 60 * int(os.environ.get("HONE_TEST_ROUNDS", "1"))


def answers(file, inputs):
    """Leaves out the sizes that onnxruntime refuses."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(file, options)
    for x in inputs:
        try:
            yield x, session.run(None, {"x0": x})[0]
        except Exception:  # It has a class for each code.
            yield x, None


@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_drawn_graph_gives_onnxruntimes_answer_at_every_size(hone, seed):
    file, inputs = draw(seed)
    library = Library(hone, hone.save(file), "--open", "all", "--threads", 1 + seed % 2)
    compared = 0
    for x, wanted in answers(file, inputs):
        try:
            (got,) = library(x)
        except RunError as error:
            # onnxruntime's pools give a result for an image that is smaller than their window, and hone's refuse it.
            assert wanted is None or "window" in str(error), f"{x.shape}: {error}"
            continue
        if wanted is None:
            continue
        compared += 1
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape), x.shape
        tolerance = 1e-4 * np.abs(wanted).max(initial=1) if x.dtype == np.float32 else 0
        np.testing.assert_allclose(got, wanted, rtol=0, atol=tolerance, err_msg=str(x.shape))
    assert compared > 0
    if x.dtype == np.int32:
        np.testing.assert_array_equal(library(x)[0], hone.run("model", [x])[0], strict=True)
