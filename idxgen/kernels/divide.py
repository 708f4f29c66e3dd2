"""Exact division of non-negative integers, without the slow instruction where it can be avoided."""

from .jit import helper
from .words import f64, high_product, i32, i64, low_product, u64

NARROW = 2**31


@helper
def quotient(value: int, divisor: int, narrow: bool) -> int:
    """value // divisor. `narrow` promises that both are below NARROW.

    Float division is exact there and, unlike integer division, vectorises.
    """
    if narrow:
        return i64(i32(f64(i32(value)) / f64(i32(divisor))))
    return i64(u64(value) // u64(divisor))


@helper
def wide_divmod(a: int, b: int, addend: int, divisor: int) -> tuple[int, int]:
    """divmod(a * b + addend, divisor) with a 128-bit product. The quotient must fit in 63 bits."""
    low = u64(low_product(a, b)) + u64(addend)
    high = u64(high_product(a, b)) + u64(low < u64(addend))
    if high == u64(0):
        return i64(low // u64(divisor)), i64(low % u64(divisor))
    for _ in range(64):  # Long division; the quotient's bits move into `low` as its own move out.
        high = (high << u64(1)) | (low >> u64(63))
        low <<= u64(1)
        if high >= u64(divisor):
            high -= u64(divisor)
            low |= u64(1)
    return i64(low), i64(high)
