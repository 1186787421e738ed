"""Random programs of branches and loops give onnxruntime's answer, between guard pages and with the least room."""

import os

import numpy as np
import pytest
from control_draws import Program
from libraries import Library
from models import onnxruntime_answer
from onnx import helper

SEEDS = 40 * int(os.environ.get("HONE_TEST_ROUNDS", "1"))


@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_random_program(hone, seed):
    program = Program(seed)
    file = program.model.proto()
    del file.graph.output[:]
    file.graph.output.extend(map(helper.make_empty_tensor_value_info, program.outputs))
    file.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "rows"
    name = hone.save(file)
    sizes, rows_tried = [("1..9", (1, 2, 5, 9)), ("any", (1, 3, 4, 6)), ("3", (3, 3, 3))][seed % 3]
    library = Library(hone, name, "--dim", f"rows={sizes}")
    for rows in rows_tried:
        inputs = program.inputs(rows)
        expected = onnxruntime_answer(file.SerializeToString(), dict(zip(program.model.inputs, inputs, strict=True)))
        for got, wanted in zip(library(*inputs), expected, strict=True):
            np.testing.assert_array_equal(got, wanted, strict=True)
    for got, wanted in zip(hone.run(name, inputs, "--reference"), expected, strict=True):
        np.testing.assert_array_equal(got, wanted, strict=True)
