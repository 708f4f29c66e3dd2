"""Finding the compositions that would miss part of their data.

A shuffled plan puts every row early sooner or later. An unshuffled one does not, so it loses rows if its epochs
are cut short, or if it is started again and again.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from fractions import Fraction

import numpy as np

from ..core.description import Supply
from ..core.plan import Plan

_MOST_INSPECTED = 2**20  # A longer plan is judged by its parts, or by its sizes.
_PATIENCE = 32  # Rows that take so many times the epochs that they need count as never reached.


def _is_inspected(plan: Plan) -> bool:
    return not plan.needs_seed and not plan.needs_epoch and len(plan) <= _MOST_INSPECTED


def _chained(inner: Callable[[int], int], outer: Callable[[int], int]) -> Callable[[int], int]:
    return lambda index: outer(inner(index))


def unshuffled_supplies(plan: Plan) -> Iterator[Supply]:
    """How an epoch draws on the unshuffled plans in this one, at any depth."""
    if len(plan) == 0:
        return
    if plan.description.parts and not _is_inspected(plan):
        for part, units, to_row in plan.supplies():
            for inner in unshuffled_supplies(part):
                yield Supply(inner.part, inner.units * units / len(part), _chained(inner.to_row, to_row))
    elif not plan.needs_seed:
        yield Supply(plan, Fraction(len(plan)))


def _lap(source: Plan) -> int:
    """After how many units an unshuffled plan repeats. One whose epochs differ goes round and round its rows."""
    return source.index_bound if source.needs_epoch else len(source)


def _survives_cut(source: Plan, period: Fraction, width: int) -> bool:
    """Whether the first `width` of every `period` positions of its endless stream hold all of the source's rows."""
    lap = _lap(source)
    epochs = _PATIENCE * math.ceil(lap / width)
    starts = (period / lap).limit_denominator(epochs).denominator  # Epochs begin at so many evenly spaced places.
    if starts * width >= lap:
        return True
    if not _is_inspected(source):
        return starts * width >= source.index_bound
    rows = source.indices()
    is_read = np.arange(lap, dtype=np.int64) * starts % lap < width * starts
    return bool(np.isin(rows[~is_read], rows[is_read]).all())


def find_cut_source(plan: Plan, share: Fraction) -> Plan | None:
    """An unshuffled plan in this one that loses rows if only the first `share` of each epoch is read."""
    for source, units, _ in unshuffled_supplies(plan):
        if not _survives_cut(source, units, math.ceil(units * share)):
            return source
    return None


def misses_rows_at_stride(plan: Plan, stride: int) -> bool:
    """Return whether some rows never come if only every `stride`-th epoch is read."""
    for source, units, _ in unshuffled_supplies(plan):
        if units and not _survives_cut(source, units * stride, math.ceil(units)):
            return True
    return _skips_windows(plan, Fraction(1), stride)


def _skips_windows(plan: Plan, epochs: Fraction, stride: int) -> bool:
    """Each pass reads so many `epochs` of this plan, and then the next `stride - 1` times as many are skipped."""
    if plan.description.class_windows is None:
        used = (supply for supply in plan.supplies() if supply.units)
        return any(_skips_windows(part, epochs * units / len(part), stride) for part, units, _ in used)
    if (period := epochs * stride).denominator > 1:  # The passes drift over the plan's epochs.
        return False
    sizes, widths = (np.asarray(each, object) for each in plan.description.class_windows)  # Products can be huge.
    between_starts = np.gcd(widths * period.numerator, sizes)
    return bool(((between_starts > widths * math.ceil(epochs)) & (widths > 0)).any())


def is_unfinished(supply: Supply, epochs: int) -> bool:
    """Whether so many epochs stop short of an unshuffled plan's end."""
    return math.ceil(supply.units * epochs) < _lap(supply.part)


def find_restarted_source(stages: Iterable[tuple[Plan, int]]) -> Plan | None:
    """An unshuffled plan that several stages begin and none finishes. Each stage comes with its number of epochs.

    Sources are told apart by their first row, since two stages may wrap the same data differently.
    """
    sources: dict[int, Plan] = {}
    beginnings: Counter[int] = Counter()
    finished: set[int] = set()
    for stage, epochs in stages:
        supplies = [(_first_row(supply), supply) for supply in unshuffled_supplies(stage)]
        sources.update((row, supply.part) for row, supply in supplies)
        beginnings.update({row for row, _ in supplies})
        finished.update(row for row, supply in supplies if not is_unfinished(supply, epochs))
    return next((sources[row] for row, count in beginnings.items() if count > 1 and row not in finished), None)


def _first_row(supply: Supply) -> int:
    first_unit = supply.part.shard(epoch=0)[0]
    return supply.to_row(int(np.ravel(first_unit)[0]))


def is_mistimed(source: Plan, per_unit: Fraction, length: int, rounding: int = 1) -> bool:
    """Whether a schedule in the source would switch at other epochs than those of the plan that draws on it.

    That plan takes `per_unit` of the source for each of its `length` units, and rounds its length to `rounding`.
    """
    return source.switches and abs(len(source) / per_unit - length) >= rounding
