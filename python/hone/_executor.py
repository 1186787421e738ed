"""Calls a loaded library on numpy arrays. `run` is on every prediction's path, and does as little as it can."""

import os
import struct
import threading
import weakref
from collections import deque
from ctypes import addressof, c_char, c_char_p, c_int, c_size_t, c_void_p, cast
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hone._errors import HoneError, InputError
from hone._library import Library, NodeArg, Shape

Arrays = list[NDArray[Any]]

_ALIGNMENT = 64
_MOST_PLANS = 4096
_executors: "weakref.WeakSet[Executor]" = weakref.WeakSet()


class _Plan(NamedTuple):
    """What follows from the shapes of the inputs."""

    sizes: bytes
    outputs: list[tuple[Shape, np.dtype[Any]]]
    workspace_bytes: int


class _Workspace:
    def __init__(self, size: int) -> None:
        self.size = size
        self._memory = np.empty(size + _ALIGNMENT, np.uint8)
        self.address = self._memory.ctypes.data + -self._memory.ctypes.data % _ALIGNMENT


class _Pool:
    def __init__(self, library: Library) -> None:
        self.address: int | None = library.function("pool_create", c_void_p)()
        self.parallel_for = cast(library.function("pool_parallel_for", None), c_void_p).value if self.address else None
        # The library is passed along so that it stays loaded until its threads have ended.
        weakref.finalize(self, self._destroy, library, self.address).atexit = False

    @staticmethod
    def _destroy(library: Library, address: int | None) -> None:
        library.function("pool_destroy", None, c_void_p)(address)


def _address(array: NDArray[Any]) -> int:
    try:
        return addressof(c_char.from_buffer(array.data))  # A third of the time of the other way.
    except (TypeError, ValueError):  # It is read-only or empty.
        return array.ctypes.data


def _convert(value: Any, port: NodeArg) -> NDArray[Any]:
    """An array must have the model's type. Plain numbers and lists take it, if they keep their values."""
    array = np.asarray(value)
    if not hasattr(value, "dtype") and array.dtype.kind in "biuf":
        converted = array.astype(port.dtype, order="C")
        if port.dtype.kind == "f" or np.array_equal(converted, array):
            return converted
    if array.dtype.newbyteorder("=") != port.dtype:
        raise InputError(f"input '{port.name}' has type {array.dtype}, but the model takes {port.dtype}")
    return np.asarray(array, port.dtype, order="C")


class Executor:
    def __init__(self, library: Library) -> None:
        self.library = library
        self._run_sized = library.function("run_sized", c_int, *[c_char_p] * 3, *[c_void_p] * 4)
        self._pack_inputs = struct.Struct(f"{len(library.inputs)}P").pack
        self._pack_outputs = struct.Struct(f"{len(library.outputs)}P").pack
        self._plans: dict[tuple[Shape, ...], _Plan] = {}
        self._free_workspaces: deque[_Workspace] = deque()
        self._pool: _Pool | None = None
        self._state = np.empty(library.state_bytes, np.uint8)
        self._state_lock = threading.Lock()
        self.reset_state()
        _executors.add(self)

    def forget_threads(self) -> None:
        """In a forked child: the pool's threads are gone, and so is any that held the lock."""
        self._pool = None
        self._state_lock = threading.Lock()

    def reset_state(self) -> None:
        with self._state_lock:
            self.library.function("state_reset", None, c_void_p)(self._state.ctypes.data)

    def get_state(self) -> bytes:
        with self._state_lock:
            return self._state.tobytes()

    def set_state(self, state: bytes) -> None:
        if len(state) != self._state.size:
            raise InputError(f"the state has {len(state)} bytes, but the model's has {self._state.size}")
        with self._state_lock:
            self._state[:] = np.frombuffer(state, np.uint8)

    def _make_plan(self, shapes: tuple[Shape, ...]) -> _Plan:
        library = self.library
        sizes = struct.pack(f"{len(library.axes)}q", *library.sizes_for(shapes))
        outputs = list(zip(library.output_shapes(sizes), (port.dtype for port in library.outputs), strict=True))
        plan = _Plan(sizes, outputs, library.function("workspace_size_at", c_size_t, c_char_p)(sizes))
        if len(self._plans) >= _MOST_PLANS:
            self._plans.clear()
        self._plans[shapes] = plan
        return plan

    def _take_workspace(self, size: int) -> _Workspace:
        try:
            workspace = self._free_workspaces.pop()
        except IndexError:
            return _Workspace(size)
        return workspace if workspace.size >= size else _Workspace(size)

    def convert(self, values: list[Any]) -> Arrays:
        """`values` has one for each input, in order. A contiguous array is not copied."""
        return [
            value
            if type(value) is np.ndarray and value.dtype == port.dtype and value.flags.c_contiguous
            else _convert(value, port)
            for value, port in zip(values, self.library.inputs, strict=True)
        ]

    def run(self, values: list[Any]) -> Arrays:
        inputs = self.convert(values)
        shapes = tuple([array.shape for array in inputs])
        sizes, layouts, workspace_bytes = self._plans.get(shapes) or self._make_plan(shapes)
        outputs = [np.empty(shape, dtype) for shape, dtype in layouts]
        sources = self._pack_inputs(*map(_address, inputs))
        targets = self._pack_outputs(*map(_address, outputs))
        pool = self._pool
        if pool is None:
            pool = self._pool = _Pool(self.library)

        workspace = self._take_workspace(workspace_bytes)
        if self._state.size:
            with self._state_lock:
                state = _address(self._state)
                code = self._run_sized(
                    sizes, sources, targets, workspace.address, state, pool.parallel_for, pool.address
                )
        else:
            code = self._run_sized(sizes, sources, targets, workspace.address, None, pool.parallel_for, pool.address)
        self._free_workspaces.append(workspace)
        if code != 0:
            raise HoneError(f"the library refused to run, with result {code}")
        return outputs


def _forget_threads() -> None:
    for executor in _executors:
        executor.forget_threads()


os.register_at_fork(after_in_child=_forget_threads)
