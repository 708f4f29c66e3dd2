"""The gaps that cut a sequence of frames into segments."""

from typing import Any

import numpy as np

from ..inputs.frames import Frames
from ..kernels.words import Ints


def split_segments(
    *, frame_numbers: Any = None, timestamps: Any = None, max_frame_gap: Any = None, max_time_gap: Any = None
) -> Ints:
    """The offsets [0, ..., n] of the segments of one ordered sequence.

    A frame starts a segment if it follows the last one by more than either limit. A limit of None, 0 or less
    is off. `max_time_gap` is a timedelta for datetimes, and otherwise a number in the timestamps' unit. Integers
    and datetimes compare exactly, and floats allow for their own rounding. None and NaN are missing timestamps,
    which never split.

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
