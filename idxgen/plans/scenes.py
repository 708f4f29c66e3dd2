"""Batches of frames from a few video sequences or scenes."""

import warnings
from functools import cached_property
from typing import Any

import numpy as np

from ..arithmetic import divide_up, offsets_of
from ..core.description import Description
from ..core.layout import Layout
from ..core.plan import BatchPlan
from ..core.shard import Batches, BatchReader
from ..fingerprint import Identity
from ..inputs.arguments import MAX_BATCH, epoch_length, flag, integer
from ..inputs.columns import check_same_length, is_column, read_integers
from ..inputs.frames import Frames
from ..inputs.groups import Groups, as_groups
from ..kernels.scenes import scene_batches
from ..kernels.words import ABSENT, Ints


class _Scenes(BatchPlan):
    """The kernel's docstring describes the tables."""

    def __init__(
        self,
        sequences: tuple[Ints, Ints],
        categories: tuple[Ints, Ints],
        segments: tuple[Ints, Ints, Ints],
        options: Ints,
        batch_size: int,
        num_batches: int,
        refill: bool,
    ) -> None:
        rows = len(sequences[1])
        largest = min(batch_size, rows)
        epoch_length(num_batches * largest)
        super().__init__(Description("scenes", num_batches, rows, batch_size=largest))
        self._sequences = sequences
        self._categories = categories
        self._segments = segments
        self._options = options
        self._batch_size = batch_size
        self._refill = refill

    def identity(self) -> Identity:
        tables = *self._sequences, *self._categories, *self._segments
        return "scenes", *tables, self._options, self._batch_size, self._refill, len(self)

    @cached_property
    def _always_full(self) -> bool:
        segment_offsets, _, totals = self._segments
        batch_size = self._batch_size
        refill = self._refill
        usable = np.diff(totals)[segment_offsets[:-1]] if len(totals) else np.diff(self._sequences[0])
        category_sizes = np.diff(self._categories[0])
        for k in set(self._options.tolist()):
            frames = np.sort(np.minimum(usable, k))
            wanted = divide_up(batch_size, k)
            if not refill and 0 < len(category_sizes) < wanted:  # Every draw may fall on the smallest one.
                wanted = min(wanted, category_sizes.min())
            if (frames if refill else frames[:wanted]).sum() < batch_size:
                return False
        return True

    def count_indices(self, layout: Layout) -> int | None:
        return layout.units * self._batch_size if self._always_full else None

    def open(self, seed: int, epoch: int) -> BatchReader:
        tables = *self._sequences, *self._categories, *self._segments, self._options

        def read(numbers: Ints) -> Batches:
            indices, offsets = scene_batches(*tables, self._batch_size, self._refill, seed, epoch, numbers)
            if len(indices) < len(numbers) * self._batch_size:
                message = f"a batch is shorter than batch_size={self._batch_size}: its sequences have too few frames"
                warnings.warn(message, stacklevel=1)
            return indices, offsets

        return read


def _sequences_by_category(categories: Any, sequences: Groups) -> tuple[Ints, Ints]:
    groups = as_groups(categories, "categories")
    check_same_length(sequences.dataset_size, "sequences", groups.dataset_size, "categories")
    numbers = groups.class_numbers()[sequences.members]
    firsts = numbers[sequences.offsets[:-1]]
    strays = numbers != firsts.repeat(sequences.sizes)
    if strays.any():
        slot = strays.argmax()
        raise ValueError(
            f"categories must be the same throughout a sequence, got {groups.classes[numbers[slot]]} "
            f"at row {sequences.members[slot]} after {groups.classes[numbers[slot - 1]]}"
        )
    by_category = Groups(firsts)
    return by_category.tables()


def _segments_by_length(cuts: Ints, offsets: Ints) -> tuple[Ints, Ints, Ints]:
    segment_offsets = cuts.searchsorted(offsets)
    lengths = cuts[1:] - cuts[:-1]
    if len(cuts) == len(offsets):
        return segment_offsets, cuts[:-1], cuts
    order = np.lexsort([-lengths, np.arange(len(offsets) - 1).repeat(np.diff(segment_offsets))])
    return segment_offsets, cuts[order], offsets_of(lengths[order])


def _options(frames_per_sequence: Any) -> Ints:
    if not is_column(frames_per_sequence):
        return np.array([integer(frames_per_sequence, "frames_per_sequence", 1)], np.int64)
    options = read_integers(frames_per_sequence, "frames_per_sequence", 1)
    if len(options) == 0:
        raise ValueError("frames_per_sequence must have at least one option, got none")
    return options


def scenes(
    sequences: Any,
    *,
    batch_size: int,
    num_batches: int,
    frames_per_sequence: Any,
    categories: Any = None,
    consecutive: bool = False,
    frame_numbers: Any = None,
    timestamps: Any = None,
    max_frame_gap: Any = None,
    max_time_gap: Any = None,
    refill: bool = True,
    ordered: bool = False,
) -> BatchPlan:
    """Independent batches, each of k frames from ceil(batch_size / k) distinct sequences.

    The columns have one row per frame. k is drawn per batch if `frames_per_sequence` is a list. With
    `categories`, categories are drawn uniformly first. Frames are scattered, or with `consecutive` a window
    that crosses no gap (see `split_segments`); only then do the gap limits apply. Frames are put in order by
    timestamp, frame number and row, unless `ordered` says that the rows are in order already. With `refill`,
    unused sequences fill a short batch. One that stays short comes with a warning.

    >>> plan = scenes([0] * 5 + [1] * 5, batch_size=4, num_batches=3, frames_per_sequence=2)
    >>> [len(batch) for batch in plan.shard(seed=0, epoch=0)]
    [4, 4, 4]
    """
    batch_size = integer(batch_size, "batch_size", 1, MAX_BATCH)
    num_batches = integer(num_batches, "num_batches")
    options = _options(frames_per_sequence)
    groups = as_groups(sequences, "sequences")
    limits = (max_frame_gap, max_time_gap) if flag(consecutive, "consecutive") else (None, None)
    frames = Frames(frame_numbers, timestamps, *limits)
    frames.check_length(groups.dataset_size, "sequences")
    offsets, members = groups.tables()
    segments = ABSENT, ABSENT, ABSENT
    if not flag(ordered, "ordered") and consecutive:
        members = frames.sort(members, offsets)
    if consecutive:
        segments = _segments_by_length(frames.segment_offsets(members, offsets), offsets)
    by_category = (ABSENT, ABSENT) if categories is None else _sequences_by_category(categories, groups)
    return _Scenes((offsets, members), by_category, segments, options, batch_size, num_batches, flag(refill, "refill"))
