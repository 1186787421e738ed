"""How far apart two runtimes' outputs are, by what a user would notice."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

# A winner is clear if it leads the other's by this share of its height above the median.
_CLEAR_LEAD = 0.5
# A row whose winner is lower than this share of the output's highest holds no decision, as in a heat map's background.
_LEAST_HEIGHT = 0.5


class Distance(NamedTuple):
    difference: float  # See RuntimeResult for these three.
    largest: float
    other_classes: int


_NOTHING_ALIKE = Distance(math.inf, math.inf, 0)


def _count_other_classes(ours: NDArray[np.float64], theirs: NDArray[np.float64]) -> int:
    """The rows along the last axis in which each side has a clear winner, and not the other's."""
    our_winner, their_winner = (scores.argmax(-1, keepdims=True) for scores in (ours, theirs))

    def is_sure(scores: NDArray[np.float64], own: NDArray[np.intp], rival: NDArray[np.intp]) -> NDArray[np.bool_]:
        best = np.take_along_axis(scores, own, -1)
        height = best - np.median(scores, -1, keepdims=True)
        lead = best - np.take_along_axis(scores, rival, -1)
        return np.asarray((lead > _CLEAR_LEAD * height) & (height > _LEAST_HEIGHT * height.max()))

    return int((is_sure(ours, our_winner, their_winner) & is_sure(theirs, their_winner, our_winner)).sum())


def distance(ours: NDArray[Any], theirs: NDArray[Any], batch: int) -> Distance:
    """Equal infinities, and two NaNs, are no difference. An output with a batch goes by its worst item."""
    if ours.squeeze().shape != theirs.squeeze().shape:
        return _NOTHING_ALIKE
    a, b = ours.astype(np.float64), theirs.astype(np.float64).reshape(ours.shape)
    finite = np.isfinite(a) & np.isfinite(b)
    if not np.array_equal(a[~finite], b[~finite], equal_nan=True):
        return _NOTHING_ALIKE
    if not finite.any():
        return Distance(0, 0, 0)
    spread = b[finite].std() or np.abs(b[finite]).max() or 1
    a, b = (np.where(finite, values, np.median(b[finite])) for values in (a, b))
    apart = np.abs(a - b).reshape(batch if ours.shape[:1] == (batch,) else 1, -1)

    # Wide integers are classes, tokens or positions, and one that is off by 1 is as wrong as any other.
    if ours.dtype.kind == "b" or (ours.dtype.kind in "iu" and ours.dtype.itemsize > 2):
        return Distance(float((apart > 0).mean(1).max()), float(apart.max()), 0)
    # Squares, because a mean would lose the few values that matter among a thousand that are near 0.
    difference = np.sqrt((apart**2).mean(1)).max() / spread
    scores = a.squeeze(), b.squeeze()
    return Distance(float(difference), float(apart.max()), _count_other_classes(*scores) if a.size > 1 else 0)
