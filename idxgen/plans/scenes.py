"""Batches of frames from a few video sequences or scenes."""

import warnings
from typing import Any, Literal, NamedTuple

import numpy as np

from ..arithmetic import divide_up, offsets_of
from ..core.calls import recorded
from ..core.description import Description
from ..core.layout import Layout
from ..core.past import draws_independently
from ..core.plan import BatchPlan, copy_with
from ..core.shard import Batches, BatchReader
from ..fingerprint import Identity
from ..inputs.aliases import ColumnLike, Integers, LabelColumn, Number, NumberColumn, NumberOrSpan
from ..inputs.arguments import MAX_BATCH, epoch_length, flag, integer
from ..inputs.columns import check_same_length, is_column, read_integers
from ..inputs.frames import Frames, is_on
from ..inputs.groups import Groups, as_groups
from ..inputs.sorting import keep_classes
from ..kernels.scenes import scene_batches
from ..kernels.words import ABSENT, Bools, Ints


class _Tables(NamedTuple):
    """The kernel's docstring describes them."""

    offsets: Ints
    members: Ints
    category_offsets: Ints
    category_members: Ints
    segment_offsets: Ints
    segment_starts: Ints
    segment_totals: Ints
    options: Ints


class _Scenes(BatchPlan):
    _past = draws_independently

    def __init__(
        self, tables: _Tables, dataset_size: int, batch_size: int, num_batches: int, refill: bool, advice: str | None
    ) -> None:
        largest = min(batch_size, len(tables.members))
        epoch_length(num_batches * largest)
        description = Description("scenes", num_batches, dataset_size, batch_size=largest, short_batches=advice)
        super().__init__(description._replace(block_size=0))
        self._tables = tables
        self._batch_size = batch_size
        self._refill = refill

    def identity(self) -> Identity:
        left_out = self.index_bound - len(self._tables.members)
        identity = "scenes", *self._tables, self._batch_size, self._refill, len(self)
        return (*identity, left_out) if left_out else identity

    def _numbered_blocks(self) -> BatchPlan:
        """The twin gives each frame's sequence in place of its row."""
        sizes = np.diff(self._tables.offsets)
        sequences = np.arange(len(sizes), dtype=np.int64).repeat(sizes)
        return copy_with(self, _tables=self._tables._replace(members=sequences))

    def count_indices(self, layout: Layout) -> int | None:
        return None if self.description.short_batches else layout.units * self._batch_size

    def open(self, seed: int, epoch: int) -> BatchReader:
        def read(numbers: Ints) -> Batches:
            indices, offsets = scene_batches(*self._tables, self._batch_size, self._refill, seed, epoch, numbers)
            if len(indices) < len(numbers) * self._batch_size:
                advice = self.description.short_batches
                warnings.warn(f"a batch is shorter than batch_size={self._batch_size}; {advice}", stacklevel=1)
            return indices, offsets

        return read


def _advice_for_full_batches(tables: _Tables, usable: Ints, batch_size: int, refill: bool) -> str | None:
    """What to change if a batch can be short. `usable` is the most frames that each sequence can give."""
    options = sorted(set(tables.options.tolist()))
    most = int(np.minimum(usable, options[0]).sum())
    if most < batch_size:
        return (
            f"give scenes a batch_size of at most {most}, which is all that its {len(usable)} sequences give "
            f"at frames_per_sequence={options[0]}"
        )
    if refill:
        return None
    shortest_first = np.sort(usable)
    category_sizes = np.diff(tables.category_offsets)
    for k in options:
        wanted = divide_up(batch_size, k)
        if 0 < len(category_sizes) < wanted:  # Every draw may fall on the smallest one.
            wanted = min(wanted, category_sizes.min())
        if np.minimum(shortest_first[:wanted], k).sum() < batch_size:
            return 'pass refill=True to scenes, with short="skip" or short="keep"'
    return None


def _category_numbers(categories: Any, sequences: Groups) -> Ints:
    """The category of each sequence, or -1 if that is ignored."""
    groups = as_groups(categories, "categories")
    check_same_length(sequences.dataset_size, "sequences", groups.dataset_size, "categories")
    numbers = groups.class_numbers()[sequences.members]
    firsts = numbers[sequences.offsets[:-1]]
    strays = numbers != firsts.repeat(sequences.sizes)
    if strays.any():
        slot = strays.argmax()
        names = [*groups.classes.tolist(), None]  # The last is for ignored rows.
        raise ValueError(
            f"categories must be the same throughout a sequence, got {names[numbers[slot]]!r} at row "
            f"{sequences.members[slot]} after {names[numbers[slot - 1]]!r}. If sequences of different categories "
            "share a name, pass zip(categories, sequences) as sequences"
        )
    return firsts


def _refuse_short(sequences: Groups, usable: Ints, short: Bools, k: int) -> None:
    if short.any():
        first = short.argmax()
        raise ValueError(
            f"{short.sum()} of {len(short)} sequences cannot give frames_per_sequence={k}: sequence "
            f"{sequences.classes.tolist()[first]!r} gives {usable[first]}, so another would fill its clip. "
            'Pass short="skip" to leave them out, or short="keep" to draw them anyway'
        )


def _segments_by_length(cuts: Ints, offsets: Ints) -> tuple[Ints, Ints, Ints]:
    segment_offsets = cuts.searchsorted(offsets)
    lengths = cuts[1:] - cuts[:-1]
    if len(cuts) == len(offsets):
        return segment_offsets, cuts[:-1], cuts
    order = np.lexsort([-lengths, np.arange(len(offsets) - 1, dtype=np.int64).repeat(np.diff(segment_offsets))])
    return segment_offsets, cuts[order], offsets_of(lengths[order])


def _options(frames_per_sequence: Any) -> Ints:
    if not is_column(frames_per_sequence):
        return np.array([integer(frames_per_sequence, "frames_per_sequence", 1)], np.int64)
    options = read_integers(frames_per_sequence, "frames_per_sequence", 1)
    if len(options) == 0:
        raise ValueError("frames_per_sequence must have at least one option, got none")
    return options


@recorded(columns=["sequences", "categories", "frame_numbers", "timestamps"])
def scenes(
    sequences: LabelColumn,
    *,
    batch_size: int,
    num_batches: int,
    frames_per_sequence: Integers,
    categories: LabelColumn | None = None,
    consecutive: bool = False,
    frame_numbers: NumberColumn | None = None,
    timestamps: ColumnLike | None = None,
    max_frame_gap: Number | None = None,
    max_time_gap: NumberOrSpan | None = None,
    refill: bool = True,
    ordered: bool = False,
    short: Literal["skip", "keep"] | None = None,
) -> BatchPlan:
    """Draw independent batches, each with k frames from each of ceil(batch_size / k) distinct sequences.

    The columns have one row per frame. Frames are put in order by timestamp, frame number and row. A batch that stays
    short comes with a warning.

    Args:
        sequences: the video or scene of each frame.
        frames_per_sequence: k, or a list from which k is drawn for each batch.
        categories: the category of each frame's sequence. Categories are then drawn uniformly first.
        consecutive: whether a sequence gives a window that crosses no gap, and not scattered frames.
        max_frame_gap: the largest step of `frame_numbers` within a window, as in `split_segments`.
        max_time_gap: the same for `timestamps`.
        refill: whether unused sequences fill a short batch.
        ordered: whether the rows are in order already.
        short: a sequence that cannot give the largest k is left out with "skip", and gives what it has with "keep".

    Raises:
        ValueError: for a gap limit without `consecutive`, or a category that changes within a sequence. By default, for
            a short sequence if there is one k and `refill`, since the batch would not reshape into clips.

    >>> plan = scenes([0] * 5 + [1] * 5, batch_size=4, num_batches=3, frames_per_sequence=2)
    >>> [len(batch) for batch in plan.shard(seed=0, epoch=0)]
    [4, 4, 4]
    """
    batch_size = integer(batch_size, "batch_size", 1, MAX_BATCH)
    num_batches = integer(num_batches, "num_batches")
    options = _options(frames_per_sequence)
    consecutive = flag(consecutive, "consecutive")
    refill = flag(refill, "refill")
    ordered = flag(ordered, "ordered")
    if short not in (None, "skip", "keep"):
        raise ValueError(f'short must be "skip", "keep" or None, got {short!r:.80}')
    if not consecutive and (is_on(max_frame_gap, "max_frame_gap") or is_on(max_time_gap, "max_time_gap")):
        raise ValueError(
            "max_frame_gap and max_time_gap apply to windows only. Pass consecutive=True, or leave them out for "
            "scattered frames"
        )
    groups = as_groups(sequences, "sequences")
    frames = Frames(frame_numbers, timestamps, max_frame_gap, max_time_gap)
    frames.check_length(groups.dataset_size, "sequences")
    category_numbers = None if categories is None else _category_numbers(categories, groups)

    offsets, members = groups.tables()
    if consecutive and not ordered:
        members = frames.sort(members, offsets)
    cuts = frames.segment_offsets(members, offsets) if consecutive else offsets
    usable = np.maximum.reduceat(np.diff(cuts), cuts.searchsorted(offsets[:-1])) if consecutive else groups.sizes

    kept = np.ones(groups.class_count, bool) if category_numbers is None else category_numbers >= 0
    k = min(int(options.max()), batch_size)
    if short is None and refill and options.min() == options.max():
        _refuse_short(groups, usable, kept & (usable < k), k)
    if short == "skip":
        kept &= usable >= k
    if not kept.any():
        raise ValueError(f"frames_per_sequence must be at most {usable.max()}, the most that a sequence gives, got {k}")
    if not kept.all():
        offsets, members = keep_classes(offsets, members, kept)
        cuts = frames.segment_offsets(members, offsets) if consecutive else offsets

    by_category = (ABSENT, ABSENT) if category_numbers is None else Groups(category_numbers[kept]).tables()
    segments = _segments_by_length(cuts, offsets) if consecutive else (ABSENT, ABSENT, ABSENT)
    tables = _Tables(offsets, members, *by_category, *segments, options)
    advice = _advice_for_full_batches(tables, usable[kept], batch_size, refill)
    return _Scenes(tables, groups.dataset_size, batch_size, num_batches, refill, advice)
