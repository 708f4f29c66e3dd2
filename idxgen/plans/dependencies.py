"""The hash of what the user says that an order depends on. It is part of the stored format."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from ..core.plan import Plan
from ..fingerprint import Identified, digest_of


def _digest_of_numbers(array: Any) -> str:
    """Equal numbers hash alike in any container and width, so that ranks and machines agree."""
    wide = np.float64 if array.dtype.kind == "f" else np.int64
    return digest_of(("numbers", wide.__name__, *array.shape, array.astype(wide).reshape(-1)))


def _digest_of_sequence(values: list[Any]) -> str:
    kinds = set(map(type, values))
    if kinds == {str}:
        return digest_of(("strings", json.dumps(values)))
    if kinds and all(issubclass(kind, int | float | np.number | np.bool_ | list) for kind in kinds):
        with suppress(TypeError, ValueError, RuntimeError):  # Lists of unequal lengths, or of other things.
            if (array := np.array(values)).dtype.kind in "biuf":
                return _digest_of_numbers(array)
    return digest_of(("sequence", *map(digest_of_value, values)))


def digest_of_value(value: Any) -> str:
    """The hash of a number, string, array or plan, or of a list or dict of those."""
    if value is None or isinstance(value, int | float | str):
        return digest_of(("scalar", json.dumps(value)))
    if isinstance(value, Identified):
        return value.fingerprint if isinstance(value, Plan) else value.digest
    if isinstance(value, Mapping):
        return digest_of(("mapping", *sorted(digest_of_value(item) for item in value.items())))
    if hasattr(value, "__array__"):
        array = np.asarray(value)
        if array.ndim and array.dtype.kind in "biufmM":
            return _digest_of_numbers(array)
        return digest_of_value(array.tolist())
    if isinstance(value, list | tuple | range):
        return _digest_of_sequence(list(value))
    raise TypeError(
        f"depends_on must hold numbers, strings and arrays, got {value!r:.80}; "
        "pass the values that it stands for, or a string that names it"
    )
