"""Every clip of a set of videos, or every window of a set of time series."""

from typing import Any

import numpy as np

from ..inputs.aliases import ColumnLike, LabelColumn, Number, NumberColumn, NumberOrSpan
from ..inputs.arguments import integer
from ..inputs.frames import Frames
from ..inputs.groups import Groups, as_groups
from ..kernels.windows import space_evenly
from ..kernels.words import Ints


def _runs(sequences: Any) -> tuple[Ints, Ints]:
    """The offsets of the runs of one sequence, and the class of each. An ignored row is a run of class -1."""
    plain = type(sequences) is np.ndarray and sequences.ndim == 1 and sequences.dtype.kind in "iu"
    column = sequences if plain else as_groups(sequences, "sequences").class_numbers()
    starts = np.ones(len(column) + 1, bool)
    np.not_equal(column[1:], column[:-1], out=starts[1:-1])
    if not plain:
        starts[:-1] |= column < 0
    offsets = np.flatnonzero(starts)
    names = column[offsets[:-1]]
    return offsets, Groups(names, name="sequences").class_numbers() if plain else names


def _refuse_scattered(firsts: Ints, classes: Ints) -> None:
    """Each run's first row and class. Runs of one class may have only ignored rows between them."""
    entered = np.flatnonzero(np.diff(classes, prepend=-1))
    if len(entered) > classes.max() + 1:
        _, first_entries = np.unique(classes[entered], return_index=True)
        again = np.delete(entered, first_entries)[0]
        raise ValueError(
            f"the rows of a sequence must be adjacent, but one comes back at row {firsts[again]}. "
            "Sort the dataset by sequence and then by time"
        )


def window_starts(
    sequences: LabelColumn,
    *,
    size: int,
    stride: int = 1,
    frame_numbers: NumberColumn | None = None,
    timestamps: ColumnLike | None = None,
    max_frame_gap: Number | None = None,
    max_time_gap: NumberOrSpan | None = None,
) -> Ints:
    """Return the first rows, ascending, of all windows of `size` adjacent rows inside one segment of one sequence.

    `shuffled(starts)` is then every clip once.

    Args:
        sequences: the video or series of each row.
        stride: the rows from one start to the next. It restarts in each segment.
        max_frame_gap: the largest step of `frame_numbers` within a segment, as in `split_segments`.
        max_time_gap: the same for `timestamps`.

    Raises:
        ValueError: if a sequence's rows are not adjacent and in order, or timestamps are missing and no frame numbers
            show the gaps.

    >>> window_starts(["a"] * 5 + ["b"] * 2, size=2, stride=2).tolist()
    [0, 2, 5]
    """
    size = integer(size, "size", 1)
    stride = integer(stride, "stride", 1)
    offsets, classes = _runs(sequences)
    _refuse_scattered(offsets[:-1][classes >= 0], classes[classes >= 0])
    frames = Frames(frame_numbers, timestamps, max_frame_gap, max_time_gap)
    frames.check_length(int(offsets[-1]), "sequences")
    goes_by_numbers = frame_numbers is not None and (max_frame_gap is not None or max_time_gap is None)
    if frames.untimed is not None and not goes_by_numbers:
        raise ValueError(
            f"timestamps are missing at row {frames.untimed.argmax()}, so a window could span a gap unseen. Fill "
            "them in, or pass frame_numbers and max_frame_gap as well"
        )
    cuts = frames.segment_offsets(None, offsets, check_order=True)
    counts = np.maximum((np.diff(cuts) - size) // stride + 1, 0)
    counts[cuts.searchsorted(offsets[:-1][classes < 0])] = 0
    starts = np.empty(counts.sum(), np.int64)
    space_evenly(cuts[:-1], counts, stride, starts)
    return starts
