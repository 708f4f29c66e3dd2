"""Arrays that come back read-only, as from Ray's object store, joblib's workers or a shared memory map.

numba has another type for such an array. It would compile each kernel again, and refuse those that mix both types.
"""

from typing import Any

import numpy as np


class _SameMemory:
    """It shows NumPy an array's memory without the read-only flag, and keeps that memory alive."""

    def __init__(self, array: np.ndarray[Any, Any]) -> None:
        self._array = array
        self.__array_interface__ = {**array.__array_interface__, "data": (array.ctypes.data, False)}


def _with_one_type(value: Any) -> Any:
    if isinstance(value, np.ndarray) and value.dtype.kind in "iuf":
        aligned = np.require(np.asarray(value), requirements=["ALIGNED"])
        return aligned if aligned.flags.writeable else np.asarray(_SameMemory(aligned))
    if isinstance(value, tuple):
        return tuple.__new__(type(value), map(_with_one_type, value))
    return value


class HoldsTables:
    """The base of objects whose arrays go to kernels. Nothing writes to those, so they need only look writable."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({name: _with_one_type(value) for name, value in state.items()})
