"""Frames in time: their order, and the gaps that cut a sequence into segments."""

import datetime
import math
from typing import Any

import numpy as np

from ..kernels.words import Bools, Ints
from .arguments import MAX_LENGTH, number
from .columns import as_numbers, check_same_length, read_integers, refuse_rows, rounding_of
from .containers import Column, read


class Frames:
    """The frame numbers and timestamps of some rows, either of which may be absent, and the gap limits."""

    def __init__(self, frame_numbers: Any, timestamps: Any, max_frame_gap: Any, max_time_gap: Any) -> None:
        self.numbers = None if frame_numbers is None else read_integers(frame_numbers, "frame_numbers", -MAX_LENGTH)
        self.times: Column | None = None
        self.untimed: Bools | None = None
        if timestamps is not None:
            self.times, self.untimed = _read_times(timestamps)
        self._frame_gap = _frame_limit(max_frame_gap, self.numbers)
        self._time_gap = _time_limit(max_time_gap, self.times)
        self._dated = self.times is not None and self.times.dtype.kind in "Mm"
        if self.times is not None and self._dated:
            self.times = self.times.astype(np.int64)

    def check_length(self, size: int, name: str) -> None:
        for column, column_name in ((self.numbers, "frame_numbers"), (self.times, "timestamps")):
            if column is not None:
                check_same_length(size, name, len(column), column_name)

    def sort(self, rows: Ints, offsets: Ints) -> Ints:
        """Order each sequence by timestamp, frame number and row. One that lacks a timestamp ignores them all."""
        keys: list[Column] = [] if self.numbers is None else [self.numbers[rows]]
        sizes = offsets[1:] - offsets[:-1]
        if self.times is not None:
            keys.append(self.times[rows])
            if self.untimed is not None:
                keys[-1][np.logical_or.reduceat(self.untimed[rows], offsets[:-1]).repeat(sizes)] = 0
        falls = np.zeros(len(rows) - 1, bool)
        for key in keys:
            falls = (key[1:] < key[:-1]) | ((key[1:] == key[:-1]) & falls)
        falls[offsets[1:-1] - 1] = False
        return rows[np.lexsort([*keys, np.arange(len(sizes)).repeat(sizes)])] if falls.any() else rows

    def segment_offsets(self, rows: Ints, offsets: Ints) -> Ints:
        """Where segments start among `rows`, which are sequences in order, and the end."""
        starts = np.zeros(len(rows) + 1, bool)
        starts[offsets] = True
        if self._frame_gap is None and self._time_gap is None:
            return starts.nonzero()[0]
        inside = ~starts[1:-1]
        placed = np.zeros(len(rows) - 1, bool)
        if self.times is not None:
            times = self.times[rows]
            timed = inside if self.untimed is None else inside & ~(self.untimed[rows[1:]] | self.untimed[rows[:-1]])
            _refuse_disorder(timed & (times[1:] < times[:-1]), times, rows, "timestamps must not fall")
            # Datasets without timestamps fill in a constant, 0 or less. A repeated real one is a second camera.
            placed = timed & ((times[1:] > times[:-1]) | (times[1:] > 0) | self._dated)
            if self._time_gap is not None:
                starts[1:-1] |= timed & _exceeds(times, self._time_gap)
        if self.numbers is not None:
            numbers = self.numbers[rows]
            steps = numbers[1:] - numbers[:-1]
            rule = "frame_numbers must rise where timestamps do not give the order"
            _refuse_disorder(inside & ~placed & (steps <= 0), numbers, rows, rule)
            if self._frame_gap is not None:
                starts[1:-1] |= steps > self._frame_gap
        return starts.nonzero()[0]


def _refuse_disorder(bad: Bools, values: Column, rows: Ints, rule: str) -> None:
    if bad.any():
        at = bad.argmax()
        raise ValueError(f"unordered frames: {rule}, got {values[at + 1]} after {values[at]} at row {rows[at + 1]}")


def _exceeds(times: Column, gap: float) -> Bools:
    """Which steps of rising times are longer than `gap`."""
    if times.dtype.kind != "f":
        unsigned = times.astype(np.uint64)  # Wraps, so that even a step beyond 2^63 comes out right.
        return unsigned[1:] - unsigned[:-1] > np.uint64(min(math.floor(gap), 2**64 - 1))
    wide = times.astype(np.float64)
    magnitudes = np.abs(wide[1:]) + np.abs(wide[:-1])
    # Rounding may predate the column's type: it was float32 once, or had a large offset taken off.
    was_single = np.abs(wide).max() < 1e38 and (wide.astype(np.float32) == wide).all()
    earlier = np.clip(magnitudes * 2.0**-23 * was_single, gap * 1e-5, gap * 1e-2)
    return wide[1:] - wide[:-1] > gap + np.maximum(magnitudes * rounding_of(times), earlier)


def _as_span(span: Any) -> np.timedelta64:
    """pandas keeps its nanoseconds only by way of `asm8`."""
    return np.timedelta64(getattr(span, "asm8", span))


def _read_times(timestamps: Any) -> tuple[Column, Bools | None]:
    """The timestamps, with zero where they are missing, and the mask of those rows."""
    present, missing = read(timestamps, "timestamps")
    if len(present) and type(present[0]) is datetime.date:
        present = present.astype("M8[D]")
    elif len(present) and isinstance(present[0], datetime.date | datetime.timedelta):
        spans = [moment - present[0] for moment in present]  # Differences are free of time zones, which NumPy lacks.
        present = np.array(list(map(_as_span, spans)))
    times = present if present.dtype.kind in "Mm" else as_numbers(present, "timestamps")
    if missing is not None:
        times, known = np.zeros(len(missing), times.dtype), times
        times[~missing] = known
    if times.dtype.kind == "f":
        refuse_rows(np.isinf(times), times, "timestamps", "be finite")
    return times, missing


def is_on(limit: Any, name: str) -> bool:
    """A gap limit of None, 0 or less is off."""
    if not isinstance(limit, datetime.timedelta | np.timedelta64):
        return limit is not None and number(limit, name) > 0
    span = _as_span(limit)
    if np.isnat(span):
        raise ValueError(f"{name} must be a length of time or None, got NaT")
    return bool(span > span * 0)


def _frame_limit(limit: Any, numbers: Ints | None) -> int | None:
    if not is_on(limit, "max_frame_gap"):
        return None
    if numbers is None:
        raise TypeError(f"max_frame_gap={limit} needs frame_numbers")
    return min(math.floor(number(limit, "max_frame_gap")), 2**63 - 1)


def _time_limit(limit: Any, times: Column | None) -> float | None:
    """The limit in the timestamps' unit, or None if it is off."""
    if not is_on(limit, "max_time_gap"):
        return None
    if times is None:
        raise TypeError(f"max_time_gap={limit} needs timestamps")
    if not isinstance(limit, datetime.timedelta | np.timedelta64):
        return number(limit, "max_time_gap")
    if times.dtype.kind not in "Mm":
        raise TypeError(f"max_time_gap must be a number in the timestamps' unit, as they are numbers, got {limit!r}")
    unit, count = np.datetime_data(times.dtype)
    return int(_as_span(limit) // np.timedelta64(count, unit))  # type: ignore[call-overload]
