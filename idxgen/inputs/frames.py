"""Frames in time: their order, and the gaps that cut a sequence into segments."""

import datetime
import math
from typing import Any

import numpy as np

from ..kernels.words import Bools, Ints
from .arguments import MAX_LENGTH, number
from .columns import as_numbers, check_same_length, read_integers, refuse_rows, rounding_of
from .containers import Column, fill_missing, read

_Span = datetime.timedelta | np.timedelta64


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
        self._assumed_unit = None
        if self.times is not None and self._dated:
            if not isinstance(max_time_gap, _Span):
                self._assumed_unit = np.datetime_data(self.times.dtype)[0]
            self.times = self.times.astype(self.times.dtype.newbyteorder("="), copy=False).view(np.int64)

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
        return rows[np.lexsort([*keys, np.arange(len(sizes), dtype=np.int64).repeat(sizes)])] if falls.any() else rows

    def segment_offsets(self, rows: Ints | None, offsets: Ints, *, check_order: bool = False) -> Ints:
        """Where segments start among `rows`, and the end. They are sequences in order; None is all rows as they lie.

        The order is checked if a limit is on, or on request.
        """
        no_limits = self._frame_gap is None and self._time_gap is None
        if no_limits and not (check_order and (self.times is not None or self.numbers is not None)):
            return offsets
        chosen = slice(None) if rows is None else rows
        starts = np.zeros(offsets[-1] + 1, bool)
        starts[offsets] = True
        inside = ~starts[1:-1]
        unplaced = inside
        if self.times is not None:
            times = self.times[chosen]
            timed = inside
            if self.untimed is not None:
                untimed = self.untimed[chosen]
                timed = inside & ~(untimed[1:] | untimed[:-1])
            _refuse_disorder(timed & (times[1:] < times[:-1]), times, rows, "timestamps must not fall")
            rising = timed & (times[1:] > times[:-1])
            if self.numbers is not None:
                # Datasets without timestamps fill in a constant, 0 or less. A repeated real one is a second camera.
                unplaced = inside & ~(rising | (timed & ((times[1:] > 0) | self._dated)))
            if self._time_gap is not None:
                gaps = timed & _exceeds(times, timed, self._time_gap)
                self._refuse_wrong_unit(gaps, rising)
                starts[1:-1] |= gaps
        if self.numbers is not None:
            numbers = self.numbers[chosen]
            steps = numbers[1:] - numbers[:-1]
            rule = "frame_numbers must rise where timestamps do not give the order"
            _refuse_disorder(unplaced & (steps <= 0), numbers, rows, rule)
            if self._frame_gap is not None:
                starts[1:-1] |= steps > self._frame_gap
        return starts.nonzero()[0]

    def _refuse_wrong_unit(self, gaps: Bools, rising: Bools) -> None:
        """A number for datetimes that cuts at most steps was meant in another unit than theirs."""
        if self._assumed_unit is None or self._time_gap is None:
            return
        if self._time_gap < 1 or 2 * np.count_nonzero(gaps) > np.count_nonzero(rising):
            raise ValueError(
                f"max_time_gap must be a timedelta for these datetimes, got {self._time_gap}, which in their unit "
                f"of {self._assumed_unit} would cut at most frames. Pass datetime.timedelta(seconds={self._time_gap}), "
                "or the unit that you mean"
            )


def _refuse_disorder(bad: Bools, values: Column, rows: Ints | None, rule: str) -> None:
    if bad.any():
        at = bad.argmax() + 1
        raise ValueError(
            f"unordered frames: {rule}, got {values[at]} after {values[at - 1]} at row "
            f"{at if rows is None else rows[at]}. Sort the rows by time, and give each video and camera a sequence "
            "of its own"
        )


@np.errstate(over="ignore")
def _exceeds(times: Column, timed: Bools, gap: float) -> Bools:
    """Which steps of rising times are longer than `gap`. Only the `timed` ones matter."""
    if times.dtype.kind != "f":
        # Unsigned steps wrap, so that even one beyond 2^63 comes out right.
        steps = np.subtract(times[1:], times[:-1], dtype=np.uint64, casting="unsafe")
        return steps > np.uint64(min(math.floor(gap), 2**64 - 1))
    wide = times.astype(np.float64, copy=False)
    magnitudes = np.abs(wide[1:]) + np.abs(wide[:-1])
    rounding = magnitudes * rounding_of(times)
    if (worst := rounding.max(initial=0, where=timed)) > gap / 2:
        raise ValueError(
            f"timestamps of type {times.dtype} cannot hold max_time_gap={gap}: at their size, a step can be off by "
            f"{worst:.3g}. Take them from their source as float64, integers or datetimes, or as seconds from the "
            "sequence's start; casting now restores nothing"
        )
    # Rounding may predate the column's type: it was float32 once, or had a large offset taken off.
    was_single = np.abs(wide).max() < 1e38 and (wide.astype(np.float32) == wide).all()
    earlier = np.clip(magnitudes * 2.0**-23 * was_single, gap * 1e-5, gap * 1e-2)
    return wide[1:] - wide[:-1] > gap + np.maximum(rounding, earlier)


def as_span(span: Any) -> np.timedelta64:
    """pandas keeps its nanoseconds only by way of `asm8`."""
    return np.timedelta64(getattr(span, "asm8", span))


def _since_first(moments: Column) -> Column:
    """Python's datetimes or timedeltas as spans, which are free of the time zones that NumPy lacks."""
    zoned = np.array([getattr(moment, "tzinfo", None) is not None for moment in moments])
    refuse_rows(zoned != zoned[0], moments, "timestamps", "all have a time zone, or none")
    # Within one zone, Python subtracts what the clocks show.
    instants = [moment.astimezone(datetime.timezone.utc) for moment in moments] if zoned[0] else moments
    return np.array([as_span(instant - instants[0]) for instant in instants])


def _read_times(timestamps: Any) -> tuple[Column, Bools | None]:
    """The timestamps, with zero where they are missing, and the mask of those rows."""
    present, missing = read(timestamps, "timestamps")
    if len(present) and type(present[0]) is datetime.date:
        present = present.astype("M8[D]")
    elif len(present) and isinstance(present[0], datetime.date | datetime.timedelta):
        present = _since_first(present)
    times = fill_missing(present if present.dtype.kind in "Mm" else as_numbers(present, "timestamps"), missing)
    if times.dtype.kind == "f":
        refuse_rows(np.isinf(times), times, "timestamps", "be finite")
    return times, missing


def is_on(limit: Any, name: str) -> bool:
    """A gap limit of None, infinity, 0 or less is off."""
    if not isinstance(limit, _Span):
        if isinstance(limit, str):
            raise TypeError(f"{name} must be a number, or for datetimes a datetime.timedelta, got {limit!r}")
        return limit is not None and not (isinstance(limit, float) and limit == math.inf) and number(limit, name) > 0
    span = as_span(limit)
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
    if not isinstance(limit, _Span):
        return number(limit, "max_time_gap")
    if times.dtype.kind not in "Mm":
        raise TypeError(f"max_time_gap must be a number in the timestamps' unit, as they are numbers, got {limit!r}")
    unit, count = np.datetime_data(times.dtype)
    return int(as_span(limit) // np.timedelta64(count, unit))  # type: ignore[call-overload]
