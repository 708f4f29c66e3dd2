"""A column of document lengths that may be too large to copy. It stays where it is, and pickles by naming its file."""

import mmap
import os
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from ..inputs.columns import read_integers
from ..inputs.containers import Column
from ..kernels.words import Ints
from ..unpickling import writable_view

_CHUNK = 2**13  # Lengths that are widened at a time, so that they stay in the cache.
_COMPARED = 2**16


class _FilePart(NamedTuple):
    """Where a column lies in a file, and that file's size and time when the column was first read."""

    path: str
    stamp: tuple[int, int]
    offset: int
    stride: int
    length: int
    dtype: str


def _stamp(path: str) -> tuple[int, int]:
    status = os.stat(path)
    return status.st_size, status.st_mtime_ns


def _file_part(array: Column) -> _FilePart | None:
    """A slice of a map reports the offset of the whole, and a plain array over one reports none. Addresses tell."""
    owner: Any = array
    while owner is not None and not (isinstance(owner, np.memmap) and isinstance(owner.base, mmap.mmap)):
        owner = owner.obj if isinstance(owner, memoryview) else getattr(owner, "base", None)
    if owner is not None and owner.filename is not None and owner.mode != "c":
        path = os.fspath(owner.filename)
        offset = owner.offset + array.ctypes.data - owner.ctypes.data
        return _FilePart(path, _stamp(path), offset, array.strides[0], len(array), array.dtype.str)
    return None


def _map(part: _FilePart) -> Column:
    whole_file = np.memmap(part.path, np.uint8, "r")
    return np.ndarray((part.length,), part.dtype, whole_file, part.offset, (part.stride,))


def _map_again(part: _FilePart) -> "LengthColumn":
    if _stamp(part.path) != part.stamp:
        raise ValueError(
            f"{part.path} has another size or time than when this plan was built on it. Build the plan again; a "
            "saved state still loads if the lengths are the same"
        )
    return LengthColumn(_map(part), part)


def _in_place(array: Column) -> "LengthColumn":
    """Map the file anew, since the owner of the user's map may close it, as Megatron's does when it is freed.

    The file may have been replaced or removed since the user mapped it. Then their map has to do.
    """
    with suppress(FileNotFoundError, PermissionError, TypeError, ValueError):
        if (part := _file_part(array)) is not None:
            ours = _map(part)
            pieces = (slice(first, first + _COMPARED) for first in range(0, len(array), _COMPARED))
            if all(np.array_equal(ours[piece], array[piece]) for piece in pieces):
                return LengthColumn(ours, part)
    return LengthColumn(array)


class LengthColumn:
    """It takes a one-dimensional array of integers that nobody will change.

    Attributes:
        raw: the bytes that the array lies in, for kernels.
        places: where a length lies in those, as the last entries of a lap's header.
    """

    def __init__(self, array: Column, file: _FilePart | None = None) -> None:
        self._file = file
        self._array = np.asarray(array)
        stride, width = array.strides[0], array.itemsize
        reach = (len(array) - 1) * stride
        lowest = min(reach, 0)  # A reversed array begins at its end.
        self.raw = writable_view(self._array, shape=(abs(reach) + width,), typestr="|u1", strides=None, shift=lowest)
        is_big_endian = array.dtype.str[0] == ">"
        self.places = (width - 1 - lowest, stride, -1, width) if is_big_endian else (-lowest, stride, 1, width)

    def __reduce__(self) -> tuple[Any, ...]:
        if self._file is not None and os.path.exists(self._file.path):
            return _map_again, (self._file,)
        return LengthColumn, (self._array,)

    def __len__(self) -> int:
        return len(self._array)

    def __getitem__(self, document: int) -> int:
        return int(self._array[document])

    def chunks(self) -> Iterator[tuple[int, Ints]]:
        """Yield the lengths a few thousand at a time, each time with the number of the first."""
        for first in range(0, len(self), _CHUNK):
            yield first, self._array[first : first + _CHUNK].astype(np.int64)


def read_length_column(lengths: Any) -> LengthColumn:
    """Read a read-only array in place, and copy anything else. A lap checks the values as it builds its table."""
    is_plain = type(lengths) in (np.ndarray, np.memmap) and lengths.ndim == 1 and lengths.dtype.kind in "iu"
    array = lengths if is_plain else read_integers(lengths, "lengths")
    if len(array) == 0:
        raise ValueError("lengths must not be empty")
    if is_plain and not array.flags.writeable:
        return _in_place(np.asarray(array))
    return LengthColumn(np.array(array) if is_plain else array)
