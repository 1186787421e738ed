"""Calls a loaded library on numpy arrays. `run` is on every prediction's path, and does as little as it can."""

import math
import operator
import os
import struct
import threading
import weakref
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from ctypes import addressof, c_char, c_int, c_size_t, c_uint64, c_void_p
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hone._caches import Block, Caches, Step
from hone._errors import HoneError, InputError
from hone._interruptible import call_interruptibly
from hone._library import Library, NodeArg, Shape

Arrays = list[NDArray[Any]]

_ALIGNMENT = 64
_MOST_PLANS = 4096
_FIRST_ROOM = 1 << 20
_BAD_SIZE, _BAD_INDEX, _NEEDS_ROOM, _INTERRUPTED = 4, 5, 6, 7
# With addressof, a third of the time of `array.ctypes.data`. It takes only what is contiguous, writable and not empty.
_first_byte: Any = c_char.from_buffer
_executors: "weakref.WeakSet[Executor]" = weakref.WeakSet()


class _Plan(NamedTuple):
    """What follows from the types and shapes of the inputs, once they have been checked."""

    sizes: bytes
    outputs: list[tuple[Shape, np.dtype[Any]]]
    workspace_bytes: int


class _Workspace:
    def __init__(self, size: int) -> None:
        self.size = size
        self._memory = np.empty(size + _ALIGNMENT, np.uint8)
        self.address = c_void_p(self._memory.ctypes.data + -self._memory.ctypes.data % _ALIGNMENT)


class _Pool:
    def __init__(self, library: Library) -> None:
        address = library.function("pool_create", c_void_p)()
        self.address = c_void_p(address) if address else None
        self.parallel_for = library.function("pool_parallel_for", None) if address else None
        # The library is passed along so that it stays loaded until its threads have ended.
        weakref.finalize(self, self._destroy, library, self.address).atexit = False

    @staticmethod
    def _destroy(library: Library, address: c_void_p | None) -> None:
        library.function("pool_destroy", None, c_void_p)(address)


def convert_input(value: Any, port: NodeArg) -> NDArray[Any]:
    """An array must have the model's type. Plain numbers and lists take it, if they keep their values."""
    array = np.asarray(value)
    if not hasattr(value, "dtype") and array.dtype.kind in "biuf":
        converted = array.astype(port.dtype, order="C")
        if port.dtype.kind == "f" or np.array_equal(converted, array):
            return converted
    if array.dtype.newbyteorder("=") != port.dtype:
        raise InputError(f"input '{port.name}' has type {array.dtype}, but the model takes {port.dtype}")
    return np.asarray(array, port.dtype, order="C")


def _pack_sizes(axes: list[int]) -> bytes:
    return struct.pack(f"{len(axes)}q", *axes)


def _shapes_of(arrays: Arrays) -> dict[int, Shape]:
    return {place: array.shape for place, array in enumerate(arrays)}


class Executor:
    def __init__(self, library: Library) -> None:
        self.library = library
        # Without declared parameters, which ctypes is slow to convert. Each argument is bytes, a pointer or None.
        self._run_sized = library.function("run_sized", c_int)
        self._run_sized.argtypes = None
        self._pack_inputs = struct.Struct(f"{len(library.inputs)}P").pack
        self._pack_outputs = struct.Struct(f"{len(library.outputs)}P").pack
        self._plans: dict[tuple[object, ...], _Plan] = {}
        self._caches = Caches(library) if library.caches else None
        self._free_workspaces: deque[_Workspace] = deque()
        self._room = _FIRST_ROOM
        self._pool: _Pool | None = None
        self._state = np.empty(library.state_bytes, np.uint8)
        self._state_address = c_void_p(self._state.ctypes.data) if library.state_bytes else None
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

    def convert(self, values: Sequence[Any]) -> Arrays:
        """`values` has one for each input, in order. A contiguous array is not copied."""
        return [convert_input(value, port) for value, port in zip(values, self.library.inputs, strict=True)]

    def _plan_at(self, axes: list[int]) -> _Plan:
        library = self.library
        sizes = _pack_sizes(axes)
        workspace_bytes = library.workspace_size_at(sizes)
        if workspace_bytes == 0:
            raise InputError(library.explain(sizes))
        shapes = library.output_shapes(sizes, range(len(library.outputs)))
        outputs = list(zip(shapes, (port.dtype for port in library.outputs), strict=True))
        return _Plan(sizes, outputs, workspace_bytes)

    def _plan_for(self, inputs: Arrays) -> _Plan:
        key = tuple(fact for array in inputs for fact in (array.dtype, array.shape))
        if plan := self._plans.get(key):
            return plan
        plan = self._plan_at(self.library.sizes_for(_shapes_of(inputs)))
        if len(self._plans) >= _MOST_PLANS:
            self._plans.clear()
        self._plans[key] = plan
        return plan

    def run(self, values: Sequence[Any], seed: int | None = None, options: object = None) -> Arrays:
        # One function with plain loops: the model has just pushed the interpreter out of the caches, so each further
        # kind of step costs about a microsecond.
        if self.library.finds_sizes:
            return self._run_finding_sizes(self.convert(values), seed, options)
        if self._caches is not None:
            return self._run_with_caches(self._caches, values, seed, options)
        try:
            key: tuple[object, ...] = ()
            sources = []
            for array in values:
                key += (array.dtype, array.shape)
                sources.append(addressof(_first_byte(array)))
            sizes, layouts, workspace_bytes = self._plans[key]
        except (AttributeError, BufferError, KeyError, TypeError, ValueError):
            sources = []
        if not sources:  # New shapes, or something other than plain arrays.
            values = self.convert(values)
            sources = [array.ctypes.data for array in values]
            sizes, layouts, workspace_bytes = self._plan_for(values)

        outputs = []
        targets = []
        for shape, dtype in layouts:
            array = np.empty(shape, dtype)
            outputs.append(array)
            targets.append(array.ctypes.data if 0 in shape else addressof(_first_byte(array)))
        code, workspace = self._call(sizes, sources, targets, workspace_bytes, seed, options)
        if code != 0:
            raise self._failure(code, sizes, workspace)
        self._free_workspaces.append(workspace)
        return outputs

    def _call(
        self, sizes: bytes, sources: list[int], targets: list[int], needed_bytes: int, seed: int | None, options: object
    ) -> tuple[int, _Workspace]:
        """The workspace holds the run's report, so the caller gives it back once that has been read."""
        pool = self._pool
        if pool is None:
            pool = self._pool = _Pool(self.library)
        try:
            workspace = self._free_workspaces.pop()
        except IndexError:
            workspace = _Workspace(needed_bytes)
        if workspace.size < needed_bytes:
            workspace = _Workspace(needed_bytes + needed_bytes // 4)  # A decoder needs a little more for each token.

        state = self._state_address
        ports = self._pack_inputs(*sources), self._pack_outputs(*targets)
        if seed is not None and self.library.has_controls:
            self.library.function("seed_next_run", None, c_void_p, c_uint64)(workspace.address, operator.index(seed))
        run_sized = self._run_sized
        if self.library.may_run_forever:
            interrupt = partial(self.library.function("interrupt", None, c_void_p), workspace.address)
            run_sized = partial(call_interruptibly, run_sized, interrupt, options)
        if state is None:
            code = run_sized(sizes, ports[0], ports[1], workspace.address, None, pool.parallel_for, pool.address)
        else:
            with self._state_lock:
                code = run_sized(sizes, *ports, workspace.address, state, pool.parallel_for, pool.address)
        return code, workspace

    def _failure(self, code: int, sizes: bytes, workspace: _Workspace) -> HoneError:
        if code in (_BAD_SIZE, _BAD_INDEX):
            return InputError(self.library.explain(sizes, workspace.address))
        if code == _INTERRUPTED:
            return HoneError("the run was stopped, since `terminate` is set in its options")
        return HoneError(f"the library refused to run, with result {code}")

    def _run_with_caches(self, caches: Caches, values: Sequence[Any], seed: int | None, options: object) -> Arrays:
        library = self.library
        earlier = caches.step_before(values)
        inputs = list(values)
        unchecked = range(len(inputs)) if earlier is None else caches.other_inputs
        for place in unchecked:
            inputs[place] = convert_input(inputs[place], library.inputs[place])
        sampled = [*unchecked, *(kind.inputs[0] for kind in caches.kinds)]
        axes = library.sizes_for({place: inputs[place].shape for place in sampled})

        dense = _pack_sizes(axes + caches.axes(capacity=0))
        presents = library.output_shapes(dense, [kind.outputs[0] for kind in caches.kinds])
        outputs: list[Any] = [None] * len(library.outputs)
        sources, targets = [0] * len(inputs), [0] * len(outputs)
        for place in caches.other_inputs:
            sources[place] = inputs[place].ctypes.data
        for place, shape in zip(caches.other_outputs, library.output_shapes(dense, caches.other_outputs), strict=True):
            outputs[place] = np.empty(shape, library.outputs[place].dtype)
            targets[place] = outputs[place].ctypes.data

        def run_in(step: Step) -> Arrays:
            sizes = _pack_sizes(axes + caches.axes(step.block.capacity, append_only=step.depth > 0))
            for kind, addresses in zip(caches.kinds, step.block.addresses, strict=True):
                for past, present, address in zip(kind.inputs, kind.outputs, addresses, strict=True):
                    sources[past] = targets[present] = address
            if (workspace_bytes := library.workspace_size_at(sizes)) == 0:
                raise InputError(library.explain(sizes))
            code, workspace = self._call(sizes, sources, targets, workspace_bytes, seed, options)
            if code != 0:
                raise self._failure(code, sizes, workspace)
            self._free_workspaces.append(workspace)
            step.show_presents(presents, outputs)
            return outputs

        longest = caches.longest(presents)
        if earlier is not None and longest <= earlier.block.capacity and (later := earlier.go_on()):
            with suppress(InputError):  # A padded text would replace cells that the caller has seen.
                return run_in(later)
        capacity = caches.with_room(longest)
        if library.workspace_size_at(_pack_sizes(axes + caches.axes(capacity))) == 0:
            capacity = longest  # With room to spare, the buffers would be past the limit of a tensor.
        block = Block(caches.kinds, presents, capacity)
        block.fill(inputs)
        return run_in(Step(block, depth=0))

    def _run_finding_sizes(self, inputs: Arrays, seed: int | None, options: object) -> Arrays:
        """For a model with sizes that depend on data. It runs again with more room until that is enough."""
        library = self.library
        axes = library.sizes_for(_shapes_of(inputs))
        sources = [array.ctypes.data for array in inputs]
        while True:
            room = self._room
            sizes, layouts, workspace_bytes = self._plan_at([*axes, room] if library.takes_room else axes)
            buffers = [
                np.empty(room // dtype.itemsize if -1 in shape else math.prod(shape), dtype) for shape, dtype in layouts
            ]
            targets = [buffer.ctypes.data for buffer in buffers]
            code, workspace = self._call(sizes, sources, targets, workspace_bytes, seed, options)
            if code != _NEEDS_ROOM:
                break
            # Later stages may need more still.
            self._room = 2 * library.function("room_needed", c_size_t, c_void_p)(workspace.address)
        if code != 0:
            raise self._failure(code, sizes, workspace)
        shapes = [library.result_shape(index, sizes, workspace.address) for index in range(len(buffers))]
        self._free_workspaces.append(workspace)
        return [
            buffer.reshape(shape)
            if buffer.size == math.prod(shape)
            else buffer[: math.prod(shape)].reshape(shape).copy()
            for buffer, shape in zip(buffers, shapes, strict=True)
        ]


def _forget_threads() -> None:
    for executor in _executors:
        executor.forget_threads()


os.register_at_fork(after_in_child=_forget_threads)
