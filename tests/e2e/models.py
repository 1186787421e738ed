"""Small TFLite and ONNX files, and their own runtimes' answers."""

import itertools

import flatbuffers
import numpy as np
import onnx
import onnxruntime
from ai_edge_litert import interpreter
from ai_edge_litert import schema_py_generated as schema
from onnx import helper, numpy_helper


def values(dtype, *shape, seed=0):
    random = np.random.RandomState(seed + sum(shape))
    if dtype == np.float32:
        return random.uniform(-3, 3, shape).astype(dtype)
    low, high = (np.iinfo(dtype).min, np.iinfo(dtype).max) if np.dtype(dtype).itemsize == 1 else (-50, 50)
    return random.randint(low, high + 1, shape).astype(dtype)


class Tflite:
    def __init__(self):
        self.graph = schema.SubGraphT(tensors=[], inputs=[], outputs=[], operators=[])
        self.model = schema.ModelT(version=3, operatorCodes=[], subgraphs=[self.graph], buffers=[schema.BufferT()])
        self.inputs = []

    def tensor(self, dtype, shape=(), q=None, buffer=0):
        """`q` is (scale, zero point), or (scales, zero points, axis). `dtype` may be the schema's name of a type."""
        kind = getattr(schema.TensorType, dtype if isinstance(dtype, str) else np.dtype(dtype).name.upper())
        tensor = schema.TensorT(shape=list(shape), type=kind, buffer=buffer, name=f"t{len(self.graph.tensors)}")
        if q is not None:
            scales, zero_points = np.broadcast_arrays(np.atleast_1d(q[0]), q[1])
            tensor.quantization = schema.QuantizationParametersT(
                scale=scales.tolist(), zeroPoint=zero_points.tolist(), quantizedDimension=q[2] if len(q) > 2 else 0
            )
        self.graph.tensors.append(tensor)
        return len(self.graph.tensors) - 1

    def input(self, array, q=None):
        self.inputs.append(array)
        self.graph.inputs.append(self.tensor(array.dtype, array.shape, q))
        return self.graph.inputs[-1]

    def constant(self, array, q=None):
        array = array if isinstance(array, np.ndarray) else np.array(array, np.int32)
        self.model.buffers.append(schema.BufferT(data=np.frombuffer(array.tobytes(), np.uint8)))
        return self.tensor(array.dtype, array.shape, q, len(self.model.buffers) - 1)

    def four_bit_constant(self, array, q=None):
        nibbles = array.ravel().astype(np.uint8) & 15
        index = self.constant(nibbles[::2] | nibbles[1::2] << 4, q)
        self.graph.tensors[index].type, self.graph.tensors[index].shape = schema.TensorType.INT4, list(array.shape)
        return index

    def subgraph(self):
        """Further tensors and operators go to a new subgraph, until `graph` is set back. Gives its number."""
        self.graph = schema.SubGraphT(tensors=[], inputs=[], outputs=[], operators=[])
        self.model.subgraphs.append(self.graph)
        return len(self.model.subgraphs) - 1

    def op(self, name, inputs, outputs, options=None, custom=None):
        """`options` is (table name, fields). The operator's outputs become the model's."""
        code = getattr(schema.BuiltinOperator, "CUSTOM" if custom is not None else name)
        self.model.operatorCodes.append(
            schema.OperatorCodeT(
                builtinCode=code, deprecatedBuiltinCode=min(code, 127), customCode=name if custom is not None else None
            )
        )
        operator = schema.OperatorT(opcodeIndex=len(self.model.operatorCodes) - 1, inputs=inputs, outputs=outputs)
        if options:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, options[0] + "Options")
            operator.builtinOptions = getattr(schema, options[0] + "OptionsT")(**options[1])
        if custom:
            operator.customOptions = list(custom)
        self.model.operatorCodes[-1].version = 2 if name == "BROADCAST_TO" else 1  # It has no version 1.
        self.graph.operators.append(operator)
        self.graph.outputs = outputs or self.graph.outputs
        return outputs[0] if outputs else None

    def bytes(self):
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), file_identifier=b"TFL3")
        return bytes(builder.Output())

    def answers(self, steps, kernels="BUILTIN_REF"):
        """Of one run after another, for each list of inputs."""
        runtime = interpreter.Interpreter(
            model_content=self.bytes(), experimental_op_resolver_type=interpreter.OpResolverType[kernels]
        )
        runtime.allocate_tensors()
        for inputs in steps:
            for index, array in zip(self.graph.inputs, inputs, strict=True):
                runtime.set_tensor(index, array)
            runtime.invoke()
            yield [runtime.get_tensor(index) for index in self.graph.outputs]

    def answer(self, kernels="BUILTIN_REF"):
        return next(self.answers([self.inputs], kernels))


class Onnx:
    def __init__(self, opset=17):
        self.opset = opset
        self.nodes, self.constants, self.inputs = [], [], {}
        self.numbers = itertools.count()

    def input(self, array):
        self.inputs[f"x{len(self.inputs)}"] = array
        return f"x{len(self.inputs) - 1}"

    def op(self, kind, *inputs, outputs=1, **attributes):
        """Inputs are names, or arrays that become constants. The last node's outputs are the model's."""
        names = []
        for value in inputs:
            names.append(value if isinstance(value, str) else f"c{len(self.constants)}")
            if not isinstance(value, str):
                self.constants.append(numpy_helper.from_array(np.asarray(value), names[-1]))
        domain, _, kind = kind.rpartition(".")
        number = next(self.numbers)
        results = [f"y{number}_{index}" for index in range(outputs)]
        self.nodes.append(helper.make_node(kind, names, results, f"{kind}_{number}", "", domain, **attributes))
        return results[0] if outputs == 1 else results

    def body(self, write, *parameters):
        """A graph of the nodes that `write` adds. It takes the names of `parameters`, which are (type, rank)."""
        outer, self.nodes, number = self.nodes, [], next(self.numbers)
        inputs = [
            helper.make_tensor_value_info(
                f"p{number}_{i}", helper.np_dtype_to_tensor_dtype(np.dtype(kind)), [None] * rank
            )
            for i, (kind, rank) in enumerate(parameters)
        ]
        results = [self.op("Identity", result) for result in write(*(port.name for port in inputs))]
        inner, self.nodes = self.nodes, outer
        return helper.make_graph(inner, f"body_{number}", inputs, map(helper.make_empty_tensor_value_info, results))

    def branches(self, condition, first, second, outputs=1):
        return self.op("If", condition, outputs=outputs, then_branch=self.body(first), else_branch=self.body(second))

    def loop(self, turns, condition, first, types, write, stacks=0):
        """`write` takes the turn's number and the carried values, and gives the condition, those, and the stacked."""
        body = self.body(lambda number, _, *carried: write(number, *carried), (np.int64, 0), (bool, 0), *types)
        return self.op("Loop", turns, condition, *first, outputs=len(first) + stacks, body=body)

    def qdq(self, x, scale, zero_point):
        stored = self.op("QuantizeLinear", x, np.float32(scale), zero_point)
        return self.op("DequantizeLinear", stored, np.float32(scale), zero_point)

    def proto(self):
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
            for name, array in self.inputs.items()
        ]
        outputs = [helper.make_empty_tensor_value_info(name) for name in self.nodes[-1].output]
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid("com.microsoft", 1)]
        graph = helper.make_graph(self.nodes, "test", inputs, outputs, self.constants)
        return helper.make_model(graph, opset_imports=opsets, ir_version=9 if self.opset < 21 else 11)

    def bytes(self):
        return self.proto().SerializeToString()

    def answer(self):
        return onnxruntime_answer(self.bytes(), self.inputs)


def with_unsigned_weights(file):
    """The same sums. On x86-64 without VNNI, onnxruntime's saturate for int8 weights, but not for uint8 ones."""
    model = onnx.load_from_string(file)
    signed = {tensor.name: tensor for tensor in model.graph.initializer if tensor.data_type == onnx.TensorProto.INT8}
    products = [node for node in model.graph.node if node.op_type == "MatMulInteger" and len(node.input) == 4]
    weights_and_zero_point = (1, 3)
    for number, node in enumerate(products):
        if all(node.input[index] in signed for index in weights_and_zero_point):
            for index in weights_and_zero_point:
                shifted = (numpy_helper.to_array(signed[node.input[index]]).astype(np.int16) + 128).astype(np.uint8)
                node.input[index] = f"unsigned_{number}_{index}"
                model.graph.initializer.append(numpy_helper.from_array(shifted, node.input[index]))
    return model.SerializeToString()


def onnxruntime_answer(model, inputs):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(with_unsigned_weights(model), options).run(None, inputs)
