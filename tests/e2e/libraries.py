"""A built library, called as a user's program calls it. Every buffer ends at a page that must not be touched."""

import ctypes
import math
import mmap
import tempfile

import numpy as np

BAD_SIZE, BAD_INDEX, NEEDS_ROOM, MAX_RANK = 4, 5, 6, 12


class RunError(Exception):
    def __init__(self, code, message):
        super().__init__(message)
        self.code = code


def guarded(size):
    """Bytes that hold a pattern, and not zeros."""
    usable = size + -size % mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, usable + 2 * mmap.PAGESIZE), np.uint8)
    for start in (0, mmap.PAGESIZE + usable):
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + start), mmap.PAGESIZE, 0) == 0
    end = mmap.PAGESIZE + usable
    memory[end - size : end] = 0xA5
    return memory[end - size : end]


class Tensor(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("type", ctypes.c_char_p),
        ("bytes", ctypes.c_size_t),
        ("rank", ctypes.c_int),
        ("shape", ctypes.c_int64 * MAX_RANK),
        ("scale", ctypes.c_float),
        ("zero_point", ctypes.c_int32),
        ("axes", ctypes.c_int32 * MAX_RANK),
    )


class Axis(ctypes.Structure):
    _fields_ = (("name", ctypes.c_char_p), ("least", ctypes.c_int64), ("most", ctypes.c_int64))


def int64s(numbers):
    return (ctypes.c_int64 * len(numbers))(*numbers)


class Library:
    """Knows only what the library says of itself."""

    def __init__(self, hone, model, *flags):
        folder = tempfile.mkdtemp(dir=hone.folder)  # The loader would give an earlier library of the same path.
        self.report = hone.json("build", model, "--output-dir", folder, "--name", "net", *flags)
        self.header = (hone.folder / folder / "net.h").read_text()
        self.code = ctypes.CDLL(f"{folder}/libnet.so")
        self.code.net_room_needed.restype = ctypes.c_size_t
        self.runs = 0
        self.code.net_workspace_size_at.restype = ctypes.c_size_t
        self.inputs = self.described(self.code.net_describe_input, Tensor)
        self.outputs = self.described(self.code.net_describe_output, Tensor)
        self.axes = self.described(self.code.net_describe_axis, Axis)

    @staticmethod
    def described(function, kind):
        function.restype, found = ctypes.POINTER(kind), []
        while pointer := function(len(found)):
            found.append(pointer.contents)
        return found

    def failure(self, code, sizes, workspace=None):
        text = ctypes.create_string_buffer(2000)
        self.code.net_explain(sizes, workspace, text, ctypes.c_size_t(len(text)))
        return RunError(code, text.value.decode())

    def __call__(self, *inputs, room=0):
        sizes = int64s([room] * len(self.axes))
        sources = []
        for port, array in zip(self.inputs, inputs, strict=True):
            sources.append(guarded(array.nbytes))
            sources[-1][:] = np.frombuffer(array.tobytes(), np.uint8)
            for axis, size in zip(port.axes, array.shape, strict=False):
                if axis >= 0:
                    sizes[axis] = size
        shapes = [int64s([0] * port.rank) for port in self.outputs]
        types = [np.dtype(port.type.decode()) for port in self.outputs]
        for index, shape in enumerate(shapes):
            if code := self.code.net_output_shape(index, sizes, shape):
                raise self.failure(code, sizes)
        targets = [
            guarded(room if -1 in shape else math.prod(shape) * kind.itemsize)
            for shape, kind in zip(shapes, types, strict=True)
        ]
        memory = guarded(self.code.net_workspace_size_at(sizes))
        workspace = ctypes.c_void_p(memory.ctypes.data)
        pointers = [(ctypes.c_void_p * len(side))(*(each.ctypes.data for each in side)) for side in (sources, targets)]
        self.runs += 1
        code = self.code.net_run_sized(sizes, *pointers, workspace, None, None, None)
        if code == NEEDS_ROOM:
            assert self.code.net_room_needed(workspace) > room
            return self(*inputs, room=self.code.net_room_needed(workspace))
        if code != 0:
            raise self.failure(code, sizes, workspace)
        for index, shape in enumerate(shapes):
            assert self.code.net_result_shape(index, sizes, workspace, shape) == 0
        return [
            np.frombuffer(target.tobytes(), kind, math.prod(shape)).reshape(list(shape))
            for target, shape, kind in zip(targets, shapes, types, strict=True)
        ]


def with_open_axes(model, *names):
    """For each input, the names of its first axes: None leaves one fixed, and "" opens it with no name."""
    proto = model.proto()
    for port, own in zip(proto.graph.input, names, strict=True):
        for dim, name in zip(port.type.tensor_type.shape.dim, own, strict=False):
            if name is not None:
                dim.dim_param = name
    return proto.SerializeToString()
