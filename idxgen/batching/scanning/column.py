"""What the whole column says about an epoch of a source. Trial epochs and samples can miss a cluster of long rows.

Each row has a few costs, which are shares of a batch and add up. They are integers, and the other arithmetic has a
fixed order, because these figures decide a length.
"""

import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from ...arithmetic import divide_up
from ...core.plan import FlatPlan, strands_of
from ...core.shard import FlatReader
from ...core.strands import Strand
from ...kernels.words import Floats, Ints
from .batcher import WHOLE_BATCH, Batcher, RowReader
from .sources import TRIAL_SEED, read_draws

_CHUNK = 2**14  # The squares of so many costs fit a word.
_LEAST_DRAWS = 2**22  # Of all plans together, where their mean cost must come from draws.
_MOST_EPOCHS = 256  # Of one such plan.
_STRETCHES = 16  # A plan with a seed is read for at least so many.
_COARSE_BITS = 2


class Total(NamedTuple):
    """The expected costs of an epoch in batches, and their variances if the draws were independent."""

    costs: Floats
    variances: Floats


class Clusters(NamedTuple):
    """How far epochs differ, in batches, because each reads only a part of plans that keep neighbours together.

    Attributes:
        excesses: for each such plan, how much more than the mean its heaviest stretch costs.
        variance: that of all their stretches together.
    """

    excesses: list[float]
    variance: float


class _Moments(NamedTuple):
    """Of the costs of one draw. `draws` is how many they were measured on, or infinity if they are exact."""

    means: Floats
    variances: Floats
    draws: float


def strands_in(source: FlatPlan, epoch: int) -> list[Strand]:
    return list(strands_of(Strand(source, epoch * len(source), Fraction(len(source)))))


def _keep_indices(indices: Any) -> None:
    """Read the rows in their stored order."""


def _sum_in_order(values: Floats) -> Floats:
    return values.cumsum(axis=1)[:, -1]


class ColumnCosts:
    """It reads each plan in the source only once or a few times, however many phases ask."""

    def __init__(self, batcher: Batcher, source: FlatPlan, is_coarse: bool) -> None:
        """With `is_coarse`, stretches of about one width share a reading."""
        self._batcher = batcher
        self._source = source
        self._is_coarse = is_coarse
        self._moments: dict[Any, _Moments] = {}
        self._stretches: dict[Any, tuple[float, float]] = {}

    def _reader(self, strand: Strand, read: FlatReader) -> RowReader:
        def read_rows(start: int, end: int) -> Ints:
            rows = read_draws(read, start, end)
            for to_rows in strand.to_rows:
                to_rows(rows)
            return rows

        return read_rows

    def _once(self, known: dict[Any, Any], measure: Callable[[Strand, int], Any], strand: Strand, size: int) -> Any:
        key = strand.plan.digest, strand.to_rows, size
        if key not in known:
            known[key] = measure(strand, size)
        return known[key]

    def total(self, epoch: int) -> Total:
        strands = strands_in(self._source, epoch)
        least_draws = _LEAST_DRAWS >> (len(strands) - 1).bit_length()
        costs: Any = 0.0
        variances: Any = 0.0
        for strand in strands:
            moments = self._once(self._moments, self._measure_moments, strand, least_draws)
            draws = float(strand.draws)
            costs = costs + moments.means * (draws * strand.copies)
            variances = variances + moments.variances * (draws * (1 + draws / moments.draws) * strand.copies**2)
        return Total(costs, variances)

    def _measure_moments(self, strand: Strand, least_draws: int) -> _Moments:
        plan = strand.plan
        is_exact = plan.description.favours_no_row
        read: FlatReader = _keep_indices
        count = plan.index_bound
        if not is_exact:
            read = plan.open_stream(TRIAL_SEED, 0)
            count = max(count, least_draws)
            if len(plan) <= 4 * count:
                count = min(divide_up(count, len(plan)), _MOST_EPOCHS) * len(plan)
        sums: Any = 0.0
        squares: Any = 0.0
        read_rows = self._reader(strand, read)
        for start in range(0, count, _CHUNK):
            costs = self._batcher.costs(read_rows(start, min(start + _CHUNK, count)))
            sums = sums + costs.sum(axis=1)
            squares = squares + np.einsum("ij,ij->i", costs, costs)
        means = sums / count / WHOLE_BATCH
        variances = np.maximum(squares / count / WHOLE_BATCH**2 - means * means, 0)
        return _Moments(means, variances, math.inf if is_exact else count)

    def clusters(self, epoch: int) -> Clusters:
        excesses = []
        variance = 0.0
        epochs_differ = self._source.needs_seed or self._source.needs_epoch
        for strand in strands_in(self._source, epoch) if epochs_differ else ():
            if width := self._uneven_width(strand):
                excess, own_variance = self._once(self._stretches, self._measure_stretches, strand, width)
                scale = strand.copies * min(float(strand.draws), 1)  # An epoch can end among the copies of one draw.
                excesses.append(excess * scale)
                variance += own_variance * scale * scale
        return Clusters(excesses, variance)

    def _lap(self, strand: Strand) -> int:
        """Return after how many draws the plan has been round its rows."""
        plan = strand.plan
        return (
            plan.index_bound
            if plan.description.favours_no_row
            else min(len(plan), max(4 * plan.index_bound, _LEAST_DRAWS))
        )

    def _uneven_width(self, strand: Strand) -> int:
        """Return the width of the stretch by which epochs differ, or 0 if there is none. Whole laps all cost alike."""
        lap = self._lap(strand)
        laps, rest = divmod(strand.draws, lap)
        has_one_order = not strand.plan.needs_seed
        if strand.plan.description.is_well_mixed or (rest == 0 and (has_one_order or strand.start % lap == 0)):
            return 0
        width = math.ceil(rest) + (lap if laps else 0)
        step = 1 << max(width.bit_length() - 1 - _COARSE_BITS, 0) if self._is_coarse else 1
        return divide_up(width, step) * step

    def _measure_stretches(self, strand: Strand, width: int) -> tuple[float, float]:
        """Slide a stretch along the stream. Return its largest excess over the mean, and its variance."""
        lap = self._lap(strand)
        starts = max(lap, _STRETCHES * width) if strand.plan.needs_seed else lap
        read = self._reader(strand, strand.plan.open_stream(TRIAL_SEED, 0))
        highest: Any = 0.0
        sums: Any = 0.0
        squares: Any = 0.0
        measured = 0
        for stretches in self._batcher.stretches(read, width, starts):
            highest = np.maximum(highest, stretches.max(axis=1))
            sums = sums + _sum_in_order(stretches)
            squares = squares + _sum_in_order(stretches * stretches)
            measured += stretches.shape[1]
        means = sums / measured
        return max(float((highest - means).max()), 0), max(float((squares / measured - means * means).max()), 0)
