"""The hash by which a saved state recognises its plan. It is part of the stored format."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .unpickling import HoldsTables

Identity: TypeAlias = tuple["int | float | str | NDArray[np.generic] | Pieces | Identified", ...]


class Pieces(NamedTuple):
    """It stands for one long array, and has that array's hash. `make` yields the array a piece at a time."""

    length: int
    make: Callable[[], Iterable[NDArray[np.generic]]]


class Identified(HoldsTables, ABC):
    """Something that can stand in an identity: a plan, or a class index."""

    @abstractmethod
    def identity(self) -> Identity:
        """All that decides the stream. Saved states depend on it, so it never changes once released."""

    @cached_property
    def digest(self) -> str:
        return digest_of(self.identity())


def _little_endian(array: NDArray[np.generic]) -> memoryview:
    return np.ascontiguousarray(array, array.dtype.newbyteorder("<")).data


def digest_of(identity: Identity) -> str:
    digest = hashlib.sha256()
    for part in identity:
        if isinstance(part, Identified):
            digest.update(f"{part.digest};".encode())
        elif isinstance(part, str | int | float | np.integer):
            digest.update(f"{part};".encode())
        elif isinstance(part, np.ndarray) and part.ndim == 1 and part.dtype.kind in "biuf":
            digest.update(f"[{len(part)}]".encode())
            digest.update(_little_endian(part))
        elif isinstance(part, Pieces):
            digest.update(f"[{part.length}]".encode())
            for piece in part.make():
                digest.update(_little_endian(piece))
        else:  # Its text could be an address, or differ between versions.
            raise TypeError(
                f"an identity holds numbers, strings, one-dimensional arrays of numbers, groups and plans, "
                f"got {part!r:.80}"
            )
    return digest.hexdigest()[:32]
