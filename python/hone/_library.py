"""A library that hone has built, loaded into this process, and what it says of itself."""

import ctypes
import itertools
import os
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from ctypes import POINTER, c_char_p, c_float, c_int, c_int32, c_int64, c_size_t, c_void_p
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from hone._errors import HoneError, InputError

Shape = tuple[int, ...]

_MAX_RANK = 12
_Shape = c_int64 * _MAX_RANK
_DEPENDS_ON_DATA = -2
ONNX_TYPE_NAMES = {"float32": "float", "float64": "double"}
_WEIGHTS_FAULTS = {8: "is missing, or cannot be read", 9: "is that of another build", 10: "is truncated or damaged"}
_serial_numbers = itertools.count(1)
_dlclose = ctypes.CDLL(None).dlclose


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("type", c_char_p),
        ("bytes", c_size_t),
        ("rank", c_int),
        ("shape", c_int64 * _MAX_RANK),
        ("scale", c_float),
        ("zero_point", c_int32),
        ("axes", c_int32 * _MAX_RANK),
        ("alias", c_char_p),
    )


class _Axis(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("least", c_int64),
        ("most", c_int64),
        ("range_count", c_int),
        ("ranges", POINTER(c_int64)),
    )


class _Cache(ctypes.Structure):
    _fields_ = (("input", c_int), ("output", c_int), ("axis", c_int), ("kind", c_int))


@dataclass(frozen=True)
class NodeArg:
    """An input or an output. The first three fields are onnxruntime's."""

    name: str
    type: str  # Such as "tensor(float)".
    shape: list[int | str | None]  # An open axis is its name, and any other size that varies is None.
    dtype: np.dtype[Any]
    scale: float | None  # real = (stored - zero_point) * scale, if the tensor is quantized with one scale.
    zero_point: int | None
    alias: str | None = None  # Another name for it, from a TFLite signature.


@dataclass(frozen=True)
class OpenAxis:
    name: str
    ranges: list[tuple[int, int]]

    def allows(self, size: int) -> bool:
        return any(least <= size <= most for least, most in self.ranges)

    def describe(self) -> str:
        return ", ".join(str(least) if least == most else f"{least} to {most}" for least, most in self.ranges)


def _load(file: int, path: str) -> ctypes.CDLL:
    # The loader knows libraries by path, and would give the old one for a file that has been built again. So each path
    # spells out a serial number, in steps that lead nowhere.
    steps = "".join("./" if bit == "1" else "/" for bit in f"{next(_serial_numbers):b}")
    try:
        return ctypes.CDLL(f"/proc/self/fd/{steps}{file}")
    except OSError as error:
        cause = str(error).partition(": ")[2]
        raise HoneError(f"'{path}' cannot be loaded, and may be for another architecture: {cause}") from None


def _mismatch(port: NodeArg, shape: Shape, more: str = "") -> InputError:
    return InputError(f"input '{port.name}' has shape {list(shape)}, but the model takes {port.shape}{more}")


def _call_backwards(functions: list[Callable[[], object]]) -> None:
    for function in reversed(functions):
        function()


class Library:
    def __init__(self, file: IO[bytes], name: str, weights: Path) -> None:
        """`name` starts its symbols. The file must be whole: the loader maps a truncated one without a word.

        `weights` is read only if they lie outside the library.
        """
        path = file.name if isinstance(file.name, str) else "the built library"
        self._name = name
        self._code = _load(file.fileno(), path)
        self._unloading: list[Callable[[], object]] = [partial(_dlclose, c_void_p(self._code._handle))]
        weakref.finalize(self, _call_backwards, self._unloading).atexit = False

        cpu = self.function("cpu", c_char_p)()
        if cpu is None:
            raise HoneError(f"this CPU lacks instructions that '{path}' needs. Build it with this CPU among `cpu`")
        self.cpu: str = cpu.decode()
        self.isa: str = self.function("isa", c_char_p)().decode()
        self.state_bytes: int = self.function("state_size", c_size_t)()
        # Users keep libraries. One without this function has no loops of that kind, noise, aliases, caches or
        # weights file.
        self.has_controls = hasattr(self._code, f"{name}_may_run_forever")
        self.may_run_forever: bool = self.has_controls and bool(self.function("may_run_forever", c_int)())
        if self.has_controls:
            self._load_weights(weights, path)
        self.caches = list(self._listed("describe_cache", _Cache)) if self.has_controls else []
        self._find_output_shape = self.function("output_shape", c_int, c_int, c_char_p, POINTER(c_int64))
        self.workspace_size_at = self.function("workspace_size_at", c_size_t, c_char_p)
        self.axes = [
            OpenAxis(
                axis.name.decode(), [(axis.ranges[2 * i], axis.ranges[2 * i + 1]) for i in range(axis.range_count)]
            )
            for axis in self._listed("describe_axis", _Axis)
        ]
        inputs = list(self._listed("describe_input", _Tensor))
        self.inputs = [self._describe(tensor) for tensor in inputs]
        outputs = list(self._listed("describe_output", _Tensor))
        self.outputs = [self._describe(tensor) for tensor in outputs]
        self._axes_of_inputs: list[list[int]] = [tensor.axes[: tensor.rank] for tensor in inputs]
        # Any later axes are those of the caches, or else the room for tensors whose sizes depend on data.
        self.given_axes = 1 + max((axis for axes in self._axes_of_inputs for axis in axes), default=-1)
        self.takes_room = len(self.axes) > self.given_axes and not self.caches
        self.finds_sizes = self.takes_room or any(_DEPENDS_ON_DATA in tensor.axes[: tensor.rank] for tensor in outputs)

    def function(self, name: str, result: Any, *parameters: Any) -> Any:
        """ctypes releases the GIL while it runs. It must not outlive this object."""
        function = self._code[f"{self._name}_{name}"]
        function.restype, function.argtypes = result, parameters
        return function

    def _load_weights(self, weights: Path, path: str) -> None:
        if result := self.function("load_weights", c_int, c_char_p)(os.fsencode(weights)):
            fault = _WEIGHTS_FAULTS[result]
            raise HoneError(f"'{weights}', with the weights of '{path}', {fault}. Copy or build both again")
        self._unloading.append(self.function("unload_weights", None))

    def _listed(self, name: str, kind: type[ctypes.Structure]) -> Iterator[Any]:
        describe = self.function(name, POINTER(kind), c_int)
        return (pointer.contents for pointer in itertools.takewhile(bool, map(describe, itertools.count())))

    def _describe(self, tensor: _Tensor) -> NodeArg:
        sizes = zip(tensor.shape[: tensor.rank], tensor.axes, strict=False)
        shape = [self.axes[axis].name if axis >= 0 else size if size >= 0 else None for size, axis in sizes]
        kind = tensor.type.decode()
        scale, zero_point = (tensor.scale, tensor.zero_point) if tensor.scale else (None, None)
        onnx_type = f"tensor({ONNX_TYPE_NAMES.get(kind, kind)})"
        alias = tensor.alias.decode() or None if self.has_controls else None
        return NodeArg(tensor.name.decode(), onnx_type, shape, np.dtype(kind), scale, zero_point, alias)

    def sizes_for(self, shapes: Mapping[int, Shape]) -> list[int]:
        """The size of each of the given axes, from the shapes of inputs that have them all."""
        found: dict[int, tuple[int, str]] = {}
        for place, shape in shapes.items():
            port, axes = self.inputs[place], self._axes_of_inputs[place]
            if len(shape) != len(axes):
                raise _mismatch(port, shape)
            for size, axis, declared in zip(shape, axes, port.shape, strict=True):
                if axis < 0:
                    if size != declared:
                        raise _mismatch(port, shape)
                    continue
                open_axis = self.axes[axis]
                earlier_size, earlier_input = found.setdefault(axis, (size, port.name))
                if not open_axis.allows(size):
                    raise _mismatch(
                        port, shape, f", where {open_axis.name} is {open_axis.describe()}. `dims` sets that"
                    )
                if size != earlier_size:
                    raise _mismatch(port, shape, f", and {open_axis.name} is {earlier_size} in '{earlier_input}'")
        return [found[axis][0] for axis in range(len(found))]

    def output_shapes(self, sizes: bytes, places: Iterable[int]) -> list[Shape]:
        """A size that depends on data is the most that it can be, or -1 if it has no bound."""
        shapes, shape = [], _Shape()
        for place in places:
            if self._find_output_shape(place, sizes, shape) != 0:
                raise InputError(self.explain(sizes))
            shapes.append(tuple(shape[: len(self.outputs[place].shape)]))
        return shapes

    def result_shape(self, index: int, sizes: bytes, workspace: c_void_p) -> Shape:
        """Of an output of the run that has just ended in this workspace."""
        shape = _Shape()
        self.function("result_shape", c_int, c_int, c_char_p, c_void_p, POINTER(c_int64))(
            index, sizes, workspace, shape
        )
        return tuple(shape[: len(self.outputs[index].shape)])

    def explain(self, sizes: bytes, workspace: c_void_p | None = None) -> str:
        """Why the model does not take the sizes, or why the run in this workspace has failed."""
        explain = self.function("explain", c_size_t, c_char_p, c_void_p, c_char_p, c_size_t)
        text = ctypes.create_string_buffer(explain(sizes, workspace, None, 0) + 1)
        explain(sizes, workspace, text, len(text))
        return text.value.decode(errors="replace")
