"""A decoder's keys and values, which grow where they lie when each present is fed back as the next past.

The presents of a run are read-only views of a block, whose buffers have room for more. A later run writes only beyond
them, so they never change. It may do that unless the views of another run that went further are still alive:

    block     | a b c | d | e |        room        |
    step 1    |_______|
    step 2    |___________|
    step 3    |_______________|      While this is alive, going on from step 1 or 2 takes a copy.
"""

import math
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hone._library import Library, Shape

_ALIGNMENT = 64
_LEAST_ROOM = 128
_DTYPE = np.dtype(np.float32)


@dataclass(frozen=True)
class Kind:
    """Caches whose shapes are always the same."""

    axis: int
    inputs: list[int]
    outputs: list[int]


class Block:
    """`shapes` are those of the presents, one for each kind."""

    def __init__(self, kinds: list[Kind], shapes: list[Shape], capacity: int) -> None:
        self.kinds, self.capacity = kinds, capacity
        self.live_depths: dict[int, int] = {}  # By the id of each step.
        self.stacks = []  # For each kind, the buffers of its caches.
        self.addresses = []  # Likewise.
        for kind, shape in zip(kinds, shapes, strict=True):
            whole = (len(kind.inputs), *shape[: kind.axis], capacity, *shape[kind.axis + 1 :])
            size = math.prod(whole) * _DTYPE.itemsize
            memory = np.empty(size + _ALIGNMENT, np.uint8)
            stack = memory[-memory.ctypes.data % _ALIGNMENT :][:size].view(_DTYPE).reshape(whole)
            self.stacks.append(stack)
            self.addresses.append([stack.ctypes.data + i * stack.strides[0] for i in range(len(stack))])

    def fill(self, inputs: Sequence[Any]) -> None:
        for kind, stack in zip(self.kinds, self.stacks, strict=True):
            cells = (*[slice(None)] * kind.axis, slice(inputs[kind.inputs[0]].shape[kind.axis]))
            for buffer, place in zip(stack, kind.inputs, strict=True):
                buffer[cells] = inputs[place]


class Step:
    """One run in a block. It lives while any view of its presents does."""

    def __init__(self, block: Block, depth: int) -> None:
        self.block, self.depth = block, depth
        self._presents: list[tuple[int, weakref.ref[Any]]] = []  # With the input that each is for.
        block.live_depths[id(self)] = depth

    def __del__(self) -> None:
        del self.block.live_depths[id(self)]

    def go_on(self) -> "Step | None":
        """Nothing if the cells after this step's are taken. Of two threads that meet here, one or both give way."""
        later = Step(self.block, self.depth + 1)
        return later if sum(depth > self.depth for depth in list(self.block.live_depths.values())) == 1 else None

    def show_presents(self, shapes: list[Shape], outputs: list[Any]) -> None:
        for kind, stack, shape in zip(self.block.kinds, self.block.stacks, shapes, strict=True):
            views = list(np.asarray(_Presents(self, stack, shape)))
            for place, view in zip(kind.outputs, views, strict=True):
                outputs[place] = view
            self._presents += zip(kind.inputs, map(weakref.ref, views), strict=True)

    def is_past_of(self, inputs: Sequence[Any]) -> bool:
        return all(inputs[place] is present() for place, present in self._presents)


class _Presents:
    """numpy keeps this as the base of the array that it describes, and so of every view of that."""

    def __init__(self, step: Step, stack: Any, shape: Shape) -> None:
        self.step = step
        self.__array_interface__ = {
            "version": 3,
            "typestr": _DTYPE.str,
            "shape": (len(stack), *shape),
            "strides": stack.strides,
            "data": (stack.ctypes.data, True),  # It is read-only.
        }


class Caches:
    def __init__(self, library: Library) -> None:
        by_kind: dict[int, Kind] = {}
        for cache in library.caches:
            kind = by_kind.setdefault(cache.kind, Kind(cache.axis, [], []))
            kind.inputs.append(cache.input)
            kind.outputs.append(cache.output)
        self.kinds = list(by_kind.values())
        pasts, presents = {cache.input for cache in library.caches}, {cache.output for cache in library.caches}
        self.other_inputs = [place for place in range(len(library.inputs)) if place not in pasts]
        self.other_outputs = [place for place in range(len(library.outputs)) if place not in presents]
        self._most_capacity = library.axes[library.given_axes].ranges[-1][1]
        self._has_append_only = len(library.axes) > library.given_axes + 1

    def axes(self, capacity: int, append_only: bool = False) -> list[int]:
        """The sizes that follow those of the inputs."""
        return [capacity, append_only] if self._has_append_only else [capacity]

    def step_before(self, inputs: Sequence[Any]) -> Step | None:
        """The step whose presents, all of them and as they were returned, are the pasts."""
        owner = getattr(getattr(inputs[self.kinds[0].inputs[0]], "base", None), "base", None)
        is_ours = type(owner) is _Presents and owner.step.block.kinds is self.kinds
        return owner.step if owner is not None and is_ours and owner.step.is_past_of(inputs) else None

    def longest(self, shapes: list[Shape]) -> int:
        return max(1, *(shape[kind.axis] for kind, shape in zip(self.kinds, shapes, strict=True)))

    def with_room(self, cells: int) -> int:
        """Growing by half each time, a cache is copied twice over in all."""
        return min(cells + max(cells // 2, _LEAST_ROOM), self._most_capacity)
