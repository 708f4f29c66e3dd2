"""The sets of rows that an audit reports on: classes, with one or several to a row, and a mixture's sources."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from ..arithmetic import offsets_of
from ..core.plan import Plan
from ..inputs.containers import Column, in_memory
from ..inputs.groups import Groups, as_groups
from ..inputs.libraries import unpack
from ..inputs.multi_hot import read_multi_hot
from ..kernels.words import ABSENT, Floats, Ints


class RowSets(NamedTuple):
    """Set s is members[offsets[s]:offsets[s + 1]], of a dataset of so many `rows`. No set is empty."""

    names: Column
    offsets: Ints
    members: Ints | slice
    rows: int


NO_SETS = RowSets(ABSENT, np.zeros(1, np.int64), ABSENT, 0)


class Usage(NamedTuple):
    """How a run uses some sets of rows. Each array has an entry for each set.

    Attributes:
        names: the labels of classes, or the places of sources in their mixture.
        sizes: how many rows it has.
        data_shares: the share of all rows that is in it.
        sample_shares: the share of all samples that is in it.
        reached: the share of its rows that is used at all.
        repeats: the most uses of one of its rows. It and `reached` are None where rows are not counted.
        data_length_shares: its share of all rows' length. It and the next are None without lengths.
        sample_length_shares: its share of all samples' length.
    """

    names: Column
    sizes: Ints
    data_shares: Floats
    sample_shares: Floats
    reached: Floats | None = None
    repeats: Ints | None = None
    data_length_shares: Floats | None = None
    sample_length_shares: Floats | None = None

    @classmethod
    def of(cls, sets: RowSets, uses: Ints, lengths: Floats | None) -> "Usage":
        sizes = np.diff(sets.offsets)
        starts = sets.offsets[:-1]
        by_set = uses[sets.members]

        def shares_of(amounts: Column) -> Floats:
            return np.add.reduceat(amounts[sets.members], starts) / (amounts.sum() or 1)

        return cls(
            names=sets.names,
            sizes=sizes,
            data_shares=sizes / len(uses),
            sample_shares=shares_of(uses),
            reached=np.add.reduceat(by_set > 0, starts, dtype=np.int64) / sizes,
            repeats=np.maximum.reduceat(by_set, starts),
            data_length_shares=None if lengths is None else shares_of(lengths),
            sample_length_shares=None if lengths is None else shares_of(lengths * uses),
        )

    def largest_first(self) -> "Usage":
        order = np.argsort(-self.sizes, kind="stable")
        return Usage._make(None if column is None else column[order] for column in self)


def _by_class(offsets: Ints, numbers: Ints, names: Column) -> RowSets:
    """Row i has the class numbers numbers[offsets[i]:offsets[i + 1]], which may repeat. -1 is no class."""
    rows = len(offsets) - 1
    pairs = np.unique((numbers * rows + np.arange(rows, dtype=np.int64).repeat(np.diff(offsets)))[numbers >= 0])
    present, sizes = np.unique(pairs // rows, return_counts=True)
    return RowSets(names[present], offsets_of(sizes), pairs % rows, rows)


def _from_matrix(matrix: Any) -> RowSets:
    offsets, numbers, classes = read_multi_hot(matrix)
    return _by_class(offsets, numbers, np.arange(classes, dtype=np.int64))


def _from_lists(rows: Sequence[Any]) -> RowSets:
    offsets = offsets_of(np.fromiter(map(len, rows), np.int64, len(rows)))
    if offsets[-1] == 0:
        return NO_SETS._replace(rows=len(rows))
    groups = Groups(list(chain.from_iterable(rows)), ignore=[None], name="labels, with all rows joined,")
    return _by_class(offsets, groups.class_numbers(), groups.classes)


def _is_list(row: Any) -> bool:
    """A tuple is one composite label."""
    return isinstance(row, list | set | frozenset) or getattr(row, "ndim", 0) == 1


def _read_several(labels: Any) -> RowSets | None:
    """None unless the labels are a 0/1 matrix, or a list for each row."""
    if hasattr(labels, "tocoo"):
        return _from_matrix(labels)
    labels = unpack(labels)
    rows = np.asarray(labels).tolist() if hasattr(labels, "__array__") else labels
    if not isinstance(rows, list | tuple) or not rows or not all(map(_is_list, rows)):
        return None
    if len(set(map(len, rows))) == 1 and (matrix := np.asarray(rows)).dtype.kind in "biuf":
        if np.isin(matrix, (0, 1)).all():
            return _from_matrix(matrix)
        if matrix.dtype.kind == "f":  # Soft labels.
            return None
    return _from_lists(rows)


def read_classes(labels: Any) -> RowSets:
    if isinstance(labels, Iterator):
        labels = in_memory(labels, "labels", len)
    try:
        groups = as_groups(labels, ignore=())
    except (TypeError, ValueError):
        if (several := _read_several(labels)) is None:
            raise
        return several
    return RowSets(groups.classes, groups.offsets, groups.members, groups.dataset_size)


def _joined_sources(plan: Plan) -> tuple[Plan, ...]:
    """The plans whose datasets, laid end to end, are that of this one. Empty if it is no such mixture."""
    parts = plan.description.parts
    sizes = [part.dataset_size for part in parts]
    if len(parts) > 1 and None not in sizes and sum(part.index_bound for part in parts) == plan.dataset_size:
        return parts
    supplies = list(plan.supplies())
    keeps_indices = len(supplies) == 1 and supplies[0].to_row is int
    return _joined_sources(supplies[0].part) if keeps_indices else ()


def _rows_in_a_lap(plan: Plan) -> int:
    """Token windows have an index for each lap, but their data is that of one."""
    return sum(map(_rows_in_a_lap, _joined_sources(plan))) or plan.index_bound // plan.description.laps


def usage_of_sources(plan: Plan, sources: RowSets, samples: Ints) -> Usage:
    """Return the figures that need no count for each row, from the samples of each source."""
    sizes = np.array(list(map(_rows_in_a_lap, _joined_sources(plan))), np.int64)[sources.names]
    return Usage(sources.names, sizes, sizes / (sizes.sum() or 1), samples / (samples.sum() or 1))


def sources_of(plan: Plan) -> RowSets:
    sizes = np.array([source.index_bound for source in _joined_sources(plan)], np.int64)
    numbers = np.flatnonzero(sizes)
    return RowSets(numbers, offsets_of(sizes[numbers]), slice(sizes.sum()), plan.index_bound)
