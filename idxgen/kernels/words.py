"""Machine words: the casts, array types and single instructions that kernels share.

numba widens every operation to 64 bits and turns int64 + uint64 into a float. So values travel as
int64, and each narrow or wrapping step is cast explicitly. An index that is cast to `u64` also
skips numba's check for negative indices.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

Ints: TypeAlias = NDArray[np.int64]
Matrix: TypeAlias = Ints  # It has two axes.
Floats: TypeAlias = NDArray[np.float64]
Bytes: TypeAlias = NDArray[np.uint8]
Bools: TypeAlias = NDArray[np.bool_]

ABSENT: Ints = np.empty(0, np.int64)  # For a table that a kernel can do without.

i32: Callable[[Any], Any] = np.int32
u32: Callable[[Any], Any] = np.uint32
i64: Callable[[Any], Any] = np.int64
u64: Callable[[Any], Any] = np.uint64
f64: Callable[[Any], Any] = np.float64
b8: Callable[[Any], Any] = np.bool_


def _instruction(signature: Any, emit: Callable[..., Any]) -> Callable[..., Any]:
    def lower(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        return emit(builder, *operands)

    if len(signature.args) == 1:
        return intrinsic(lambda context, a: (signature, lower))
    return intrinsic(lambda context, a, b: (signature, lower))


def _emit_high_product(builder: Any, a: Any, b: Any) -> Any:
    wide = ir.IntType(128)
    product = builder.mul(builder.zext(a, wide), builder.zext(b, wide))
    return builder.trunc(builder.lshr(product, wide(64)), a.type)


def _emit_bit_length(builder: Any, word: Any) -> Any:
    return builder.sub(word.type(64), builder.ctlz(word, ir.IntType(1)(0)))


def _choice(comparison: str) -> Callable[[Any, Any], Any]:
    def lower(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        compare = builder.icmp_signed if signature.return_type.signed else builder.icmp_unsigned
        return builder.select(compare(comparison, *operands), *operands)

    def typed(context: Any, a: Any, b: Any) -> Any:
        kind = context.unify_pairs(types.unliteral(a), types.unliteral(b))
        return kind(kind, kind), lower

    return intrinsic(typed)


# For integers. numba would compile `min` and `max` first, once for every kind of call.
smaller = _choice("<")
larger = _choice(">")

_UNARY = types.int64(types.int64)
_BINARY = types.int64(types.int64, types.int64)

# All of these read an int64 as 64 plain bits.
wrapping_add = _instruction(_BINARY, ir.IRBuilder.add)
low_product = _instruction(_BINARY, ir.IRBuilder.mul)
high_product = _instruction(_BINARY, _emit_high_product)
shift_right = _instruction(_BINARY, ir.IRBuilder.lshr)
bit_length = _instruction(_UNARY, _emit_bit_length)
count_bits = _instruction(_UNARY, ir.IRBuilder.ctpop)
lowest_bit = _instruction(_UNARY, lambda builder, word: builder.cttz(word, ir.IntType(1)(0)))
bits_of = _instruction(types.int64(types.float64), lambda builder, x: builder.bitcast(x, ir.IntType(64)))
float_of = _instruction(types.float64(types.int64), lambda builder, x: builder.bitcast(x, ir.DoubleType()))
