"""The gaps that cut a sequence of frames into segments."""

import numpy as np

from ..inputs.aliases import ColumnLike, Number, NumberColumn, NumberOrSpan
from ..inputs.frames import Frames
from ..kernels.words import Ints


def split_segments(
    *,
    frame_numbers: NumberColumn | None = None,
    timestamps: ColumnLike | None = None,
    max_frame_gap: Number | None = None,
    max_time_gap: NumberOrSpan | None = None,
) -> Ints:
    """Cut one ordered sequence at its gaps, and return the offsets [0, ..., n] of the segments.

    A frame starts a segment if it follows the last one by more than either limit. A limit of None, 0 or less is off.
    Integers and datetimes compare exactly, and floats allow for their own rounding.

    Args:
        timestamps: a number or a datetime for each frame. None and NaN are missing timestamps, which never split.
        max_frame_gap: the largest step of `frame_numbers` within a segment.
        max_time_gap: the same for `timestamps`: a timedelta for datetimes, and otherwise a number in their unit.

    Raises:
        TypeError: with neither column, or for a limit without its column.
        ValueError: with a limit on, for frames out of order, or float timestamps that are too coarse for it.

    >>> split_segments(frame_numbers=[0, 1, 2, 10, 11], max_frame_gap=1).tolist()
    [0, 3, 5]
    """
    frames = Frames(frame_numbers, timestamps, max_frame_gap, max_time_gap)
    column = frames.times if frames.numbers is None else frames.numbers
    if column is None:
        raise TypeError("split_segments needs frame_numbers or timestamps")
    frames.check_length(len(column), "frame_numbers")
    if len(column) == 0:
        return np.zeros(1, np.int64)
    return frames.segment_offsets(None, np.array([0, len(column)], np.int64))
