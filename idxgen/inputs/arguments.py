"""Checks on scalar arguments. Each error names the argument, the rule and the value."""

import math
import operator
import sys
from typing import Any

import numpy as np

MAX_LENGTH = 2**62
MAX_SEED = 2**64 - 1
MAX_EPOCH = 2**32 - 1
MAX_WORLD_SIZE = 2**31
MAX_BATCH = 2**24  # For batches that a kernel builds whole.
_EXACT_FLOATS = 2**53  # A larger float may not be the number that was written.
_INTEGER_ADVICE = {
    float: ". For a part of the data, pass round(share * len(dataset)); above 2^53, write an int",
    str: ". For a number that was read as text, such as YAML's 1e6, pass float(text)",
}


def _scalar(value: Any) -> Any:
    """The Python value of a NumPy or tensor scalar."""
    return value.item() if getattr(value, "ndim", None) == 0 else value


def integer(value: Any, name: str, least: int = 0, most: int = MAX_LENGTH) -> int:
    """An integer, which may be written as a whole float such as 1e6."""
    if type(value) is int and least <= value <= most:
        return value
    value = _scalar(value)
    if isinstance(value, float) and value.is_integer() and abs(value) <= _EXACT_FLOATS:
        value = int(value)
    if isinstance(value, bool) or not hasattr(value, "__index__") or hasattr(value, "__len__"):
        advice = _INTEGER_ADVICE.get(type(value), "")
        raise TypeError(f"{name} must be an integer, got {value!r:.80}{advice}")
    value = operator.index(value)
    if value < least:
        raise ValueError(f"{name} must be at least {least}, got {value}")
    if value > most:
        raise ValueError(f"{name} must be at most {most}, got {value}")
    return value


def number(value: Any, name: str, least: float = -math.inf, most: float = math.inf) -> int | float:
    """A finite real number. An integer stays exact."""
    value = _scalar(value)
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise TypeError(f"{name} must be a number, got {value!r:.80}")
    if not abs(value) <= sys.float_info.max:
        raise ValueError(f"{name} must be finite, got {value}")
    if not least <= value <= most:
        raise ValueError(f"{name} must be between {least} and {most}, got {value}")
    return value


def flag(value: Any, name: str) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, got {value!r:.80}")
    return bool(value)


def rank_in_world(rank: Any, world_size: Any) -> tuple[int, int]:
    world_size = integer(world_size, "world_size", 1, MAX_WORLD_SIZE)
    rank = integer(rank, "rank")
    if rank >= world_size:
        raise ValueError(f"rank must be below world_size={world_size}, got {rank}")
    return rank, world_size


def epoch_length(length: int) -> int:
    if length > MAX_LENGTH:
        raise ValueError(f"an epoch can hold at most 2^62 indices, but this one would hold {length}")
    return length
