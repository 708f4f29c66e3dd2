"""Arrays that come back read-only, as from Ray's object store, joblib's workers or a shared memory map.

numba has another type for such an array. It would compile each kernel again, and refuse those that mix both types.
"""

from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray


def writable_view(array: NDArray[Any], shift: int = 0, **layout: Any) -> NDArray[Any]:
    """Return the array's memory without the read-only flag, from `shift` bytes on and in another `layout` if given."""
    interface = {**array.__array_interface__, **layout, "data": (array.ctypes.data + shift, False)}
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=array))


def _with_one_type(value: Any) -> Any:
    if isinstance(value, np.ndarray) and value.dtype.kind in "iuf":
        aligned = np.require(np.asarray(value), requirements=["ALIGNED"])
        return aligned if aligned.flags.writeable else writable_view(aligned)
    if isinstance(value, tuple):
        return tuple.__new__(type(value), map(_with_one_type, value))
    return value


class HoldsTables:
    """The base of objects whose arrays go to kernels. Nothing writes to those, so they need only look writable."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({name: _with_one_type(value) for name, value in state.items()})
