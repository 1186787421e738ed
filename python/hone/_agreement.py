"""How far apart two runtimes' outputs are, by what a user would notice."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

# A winner is clear if it leads the other's by this share of its height above the median.
_CLEAR_LEAD = 0.5
# A row whose winner is lower than this share of the output's highest holds no decision, as in a heat map's background.
_LEAST_HEIGHT = 0.5
# Nor does a lead count that rounding could make: this share of the winner's score, within these bounds.
_ROUNDING_SHARE, _ROUNDING_BOUNDS = 0.25, (0.1, 2)
# Two probabilities that are this far apart are a yes and a no.
_OPPOSITE = 0.8
# So many values between 0 and 1 are probabilities, and no accident.
_LEAST_PROBABILITIES = 100
# The standard deviation of fewer values says nothing of their scale.
_LEAST_FOR_SPREAD = 8

Scores = NDArray[np.float64]


class Distance(NamedTuple):
    difference: float  # See RuntimeResult for these three.
    largest: float
    other_classes: int
    of_classes: bool = False  # The output holds classes, tokens or positions.


_NOTHING_ALIKE = Distance(math.inf, math.inf, 0)


def _count_other_winners(ours: Scores, theirs: Scores, axis: int, rounding_share: float) -> int:
    """The rows along the axis in which each side has a clear winner, and not the other's."""
    our_winner, their_winner = (scores.argmax(axis, keepdims=True) for scores in (ours, theirs))

    def is_sure(scores: Scores, own: NDArray[np.intp], rival: NDArray[np.intp]) -> NDArray[np.bool_]:
        best = np.take_along_axis(scores, own, axis)
        height = best - np.median(scores, axis, keepdims=True)
        lead = best - np.take_along_axis(scores, rival, axis)
        least_lead = np.maximum(_CLEAR_LEAD * height, np.clip(rounding_share * np.abs(best), *_ROUNDING_BOUNDS))
        return np.asarray((lead > least_lead) & (height > _LEAST_HEIGHT * height.max()))

    return int((is_sure(ours, our_winner, their_winner) & is_sure(theirs, their_winner, our_winner)).sum())


def _count_opposites(ours: Scores, theirs: Scores, axis: int) -> int:
    """A detector puts probabilities beside coordinates, whose size hides them from a root mean square."""
    both = np.stack([np.moveaxis(scores, axis, 0).reshape(scores.shape[axis], -1) for scores in (ours, theirs)])
    if both.shape[2] < _LEAST_PROBABILITIES:
        return 0
    are_probabilities = ((both >= 0) & (both <= 1)).all((0, 2)) & (both % 1 > 0).any((0, 2))
    return int((np.abs(both[0] - both[1])[are_probabilities] > _OPPOSITE).sum())


def _count_other_classes(ours: Scores, theirs: Scores, dtype: np.dtype[Any]) -> int:
    """Classes lie along the last axis that has several values, or after the batch."""
    long_axes = [axis for axis, size in enumerate(ours.shape) if size > 1]
    axes = {*long_axes[-1:], *({1} & {*long_axes})}
    if dtype.kind in "iu":  # Their real values are unknown, so a lead is measured by the type's range.
        steps = 256**dtype.itemsize
        return max((_count_other_winners(ours / steps, theirs / steps, axis, 0) for axis in axes), default=0)
    counts = [_count_other_winners(ours, theirs, axis, _ROUNDING_SHARE) for axis in axes]
    return max([*counts, *(_count_opposites(ours, theirs, axis) for axis in axes)], default=0)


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
    has_spread = finite.sum() >= _LEAST_FOR_SPREAD and b[finite].std() > 0
    spread = b[finite].std() if has_spread else np.sqrt((b[finite] ** 2).mean()) or 1
    a, b = (np.where(finite, values, np.median(b[finite])) for values in (a, b))
    apart = np.abs(a - b).reshape(batch if ours.shape[:1] == (batch,) else 1, -1)

    # Wide integers are classes, tokens or positions, and one that is off by 1 is as wrong as any other.
    if ours.dtype.kind == "b" or (ours.dtype.kind in "iu" and ours.dtype.itemsize > 2):
        return Distance(float((apart > 0).mean(1).max()), float(apart.max()), 0, of_classes=True)
    # Squares, because a mean would lose the few values that matter among a thousand that are near 0.
    difference = np.sqrt((apart**2).mean(1)).max() / spread
    return Distance(float(difference), float(apart.max()), _count_other_classes(a, b, ours.dtype))
