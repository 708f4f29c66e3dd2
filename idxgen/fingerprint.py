"""The hash by which a saved state recognises its plan. It is part of the stored format."""

import hashlib
from abc import ABC, abstractmethod
from functools import cached_property
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Identity: TypeAlias = tuple["int | float | str | NDArray[np.generic] | Identified", ...]


class Identified(ABC):
    """Something that can stand in an identity: a plan, or a class index."""

    @abstractmethod
    def identity(self) -> Identity:
        """All that decides the stream. Saved states depend on it, so it never changes once released."""

    @cached_property
    def digest(self) -> str:
        return digest_of(self.identity())


def digest_of(identity: Identity) -> str:
    digest = hashlib.sha256()
    for part in identity:
        if isinstance(part, Identified):
            digest.update(f"{part.digest};".encode())
        elif isinstance(part, str | int | float | np.integer):
            digest.update(f"{part};".encode())
        elif isinstance(part, np.ndarray) and part.ndim == 1 and part.dtype.kind in "biuf":
            digest.update(f"[{len(part)}]".encode())
            digest.update(np.ascontiguousarray(part, part.dtype.newbyteorder("<")).data)
        else:  # Its text could be an address, or differ between versions.
            raise TypeError(
                f"an identity holds numbers, strings, one-dimensional arrays of numbers, groups and plans, "
                f"got {part!r:.80}"
            )
    return digest.hexdigest()[:32]
