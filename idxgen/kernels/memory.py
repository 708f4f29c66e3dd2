"""Working arrays for kernels. `np.empty` and `np.zeros` would each be compiled first, once for every kind of call."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from .words import Ints

LANES = 512  # Of a row on the stack. A few such rows stay in the L1 cache.

_CACHE_LINE = 64  # numba aligns to 32 bytes, which splits every wide load.
_TOO_MANY = 2**59  # Words. Larger and negative counts become this one, which cannot overflow and cannot be had.


def _array(context: Any, builder: Any, kind: Any, shape: list[Any], data: Any, owner: Any) -> Any:
    array = context.make_array(kind)(context, builder)
    item_bytes = cgutils.intp_t(kind.dtype.bitwidth // 8)
    strides = [reduce(builder.mul, shape[axis + 1 :], item_bytes) for axis in range(len(shape))]
    data = builder.bitcast(data, array.data.type)
    context.populate_array(array, data=data, shape=shape, strides=strides, itemsize=item_bytes, meminfo=owner)
    return array._getvalue()


def _on_heap(zeroed: bool) -> Callable[[int | tuple[int, int]], Ints]:
    def lower(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        shape = operands if signature.return_type.ndim == 1 else cgutils.unpack_tuple(builder, operands[0])
        count = reduce(builder.mul, shape)
        limit = count.type(_TOO_MANY)
        size = builder.mul(builder.select(builder.icmp_unsigned("<", count, limit), count, limit), count.type(8))
        owner = context.nrt.meminfo_alloc_aligned(builder, size, _CACHE_LINE)
        data = context.nrt.meminfo_data(builder, owner)
        if zeroed:
            cgutils.memset(builder, data, size, 0)
        return _array(context, builder, signature.return_type, shape, data, owner)

    def typed(context: Any, shape: Any) -> Any:
        if isinstance(shape, types.Integer):
            return types.int64[::1](types.int64), lower
        return types.int64[:, ::1](types.UniTuple(types.int64, 2)), lower

    return intrinsic(typed)


def _on_stack(context: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        data = cgutils.alloca_once(builder, cgutils.int32_t, LANES)
        data.align = _CACHE_LINE
        return _array(context, builder, signature.return_type, [cgutils.intp_t(LANES)], data, None)

    return types.uint32[::1](), lower


# An int64 array of some length, or a matrix of some shape.
empty = _on_heap(zeroed=False)
zeros = _on_heap(zeroed=True)
# An unset row that lasts until its kernel returns. The compiler knows that it overlaps no other, which spares each
# loop over it a check and a second, scalar copy.
lane_row: Callable[[], NDArray[np.uint32]] = intrinsic(_on_stack)
