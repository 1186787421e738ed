"""Random ONNX programs of branches and loops inside each other. Every value is a matrix with WIDTH columns."""

import numpy as np
from drawing import Dice
from models import Onnx
from onnx import TensorProto, helper

WIDTH, DEEPEST = 20, 3
MATRIX = (np.float32, 2)


def ints(*values):
    return np.array(values, np.int64)


class Program(Dice):
    """Values stay multiples of a power of two and small, so each runtime takes the same branches."""

    def __init__(self, seed):
        super().__init__(seed)
        self.model = Onnx()
        self.op = self.model.op
        x = self.model.input(self.values(np.float32, (3, WIDTH)))
        self.flag_input, self.count_input = self.model.input(np.array(True)), self.model.input(np.array(2, np.int64))
        results = self.block([x], 0)
        self.outputs = [self.op("Identity", each) for each in (results[-1], self.pick(*results))]

    def inputs(self, rows):
        return [self.values(np.float32, (rows, WIDTH)), np.array(bool(self.flag())), np.array(self.int(0, 3), np.int64)]

    def block(self, visible, depth):
        visible = list(visible)
        for _ in range(self.int(1, 3)):
            has_body = depth < DEEPEST and self.int(0, depth + 1) == 0
            step = self.pick(self.branches, self.loop, self.loop, self.scan) if has_body else self.plain
            visible += step(visible, depth)
        return visible

    def recent(self, visible):
        return self.pick(visible[-1], visible[-1], self.pick(*visible))

    def tamed(self, x):
        return self.op("Clip", self.op("Floor", x), np.float32(-9), np.float32(9))

    def one_row(self, x):
        return self.tamed(self.op("ReduceSum", x, ints(0)))

    def plain(self, visible, _):
        x, op = self.recent(visible), self.op
        match self.int(0, 6):
            case 0:
                return [self.tamed(op("MatMul", x, self.values(np.float32, (WIDTH, WIDTH)) / 4))]
            case 1:
                return [op("Sub", x, self.one_row(self.pick(*visible)))]
            case 2:
                return [op("Concat", x, self.one_row(self.pick(*visible)), axis=0)]
            case 3:
                return [op("Concat", self.one_row(x), op("Slice", x, ints(1), ints(self.pick(3, 99)), ints(0)), axis=0)]
            case 4:  # The rows whose first value is positive, and one more so that some are left.
                is_kept = op("Greater", op("Gather", x, np.int64(0), axis=1), np.float32(0))
                kept = op("Gather", x, op("Reshape", op("NonZero", is_kept), ints(-1)))
                return [op("Concat", kept, self.values(np.float32, (1, WIDTH)), axis=0)]
            case 5:
                return [op("Reshape", op("Flatten", x, axis=0), ints(-1, WIDTH))]
        return [op("Neg", x)]

    def condition(self, visible):
        x, op = self.recent(visible), self.op
        match self.int(0, 3):
            case 0:
                return self.flag_input
            case 1:
                return op("Less", op("Gather", op("Shape", x), np.int64(0)), np.int64(self.int(2, 5)))
        return op("Less", op("ReduceSum", x, keepdims=0), np.float32(self.int(-20, 40)))

    def branches(self, visible, depth):
        def side():
            inner = self.block(visible, depth + 1) if self.int(0, 4) else visible
            return [self.recent(inner), self.pick(*inner)]

        return self.model.branches(self.condition(visible), side, side, outputs=2)

    def loop(self, visible, depth):
        may_stop, stacks = self.flag(), self.flag()

        def turn(number, first, second):
            shifted = self.op("Add", first, self.op("Cast", number, to=1))
            inner = self.block([*visible, second, first, self.pick(shifted, first)], depth + 1)
            # Cutting keeps the rows from doubling in each turn of each loop.
            grown = (
                self.recent(inner) if depth == 0 else self.op("Slice", self.recent(inner), ints(0), ints(6), ints(0))
            )
            carried = self.pick([grown, second], [second, grown], [grown, first], [second, first])
            goes_on = self.condition(inner) if may_stop else np.array(True)
            return [goes_on, *carried, *([self.one_row(inner[-1])] * stacks)]

        # onnxruntime does not know the shape of a stack without turns.
        rows = self.op("Min", self.op("Gather", self.op("Shape", visible[0]), np.int64(0)), np.int64(3))
        turns = self.pick(np.int64(self.int(1, 3)), rows, *([] if stacks else [self.count_input]))
        enters = np.array(True) if stacks or self.flag() else self.condition(visible)
        results = self.model.loop(
            turns, enters, [self.recent(visible), self.pick(*visible)], [MATRIX] * 2, turn, stacks
        )
        return [*results[:2], *(self.op("Squeeze", stack, ints(1)) for stack in results[2:])]

    def scan(self, visible, depth):
        def turn(state, row):
            inner = self.block([*visible, state, self.op("Unsqueeze", row, ints(0))], depth + 1)
            return [
                self.one_row(self.op("Add", inner[-1], state)),
                self.op("Squeeze", self.one_row(self.pick(*inner)), ints(0)),
            ]

        directions = {"scan_input_directions": [self.flag()], "scan_output_directions": [self.flag()]}
        body = self.model.body(turn, MATRIX, (np.float32, 1))
        for result, shape in zip(body.output, [(1, WIDTH), (WIDTH,)], strict=True):  # onnxruntime needs them.
            result.CopyFrom(helper.make_tensor_value_info(result.name, TensorProto.FLOAT, shape))
        first, rows = (
            self.one_row(self.pick(*visible)),
            self.op("Slice", self.recent(visible), ints(0), ints(4), ints(0)),
        )
        return self.op("Scan", first, rows, outputs=2, num_scan_inputs=1, body=body, **directions)
