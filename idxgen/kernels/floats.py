"""Powers and logarithms from correctly rounded operations alone, so every CPU gives the same bits."""

import numpy as np

from .jit import helper
from .words import Floats, bits_of, float_of

_ROOT_HALF = 0x3FE6A09E667F3BCD  # The bits of sqrt(1/2).
_LOG_TWO = 0.6931471805599453


@helper
def logarithm(x: float) -> float:
    """ln(x) for a normal, positive x, by the series of 2 atanh((m - 1) / (m + 1)) with m near 1."""
    exponent = (bits_of(x) - _ROOT_HALF) >> 52
    mantissa = float_of(bits_of(x) - (exponent << 52))
    z = (mantissa - 1.0) / (mantissa + 1.0)
    series = 0.0
    for term in range(9, -1, -1):
        series = series * (z * z) + 2.0 / (2 * term + 1)
    return exponent * _LOG_TWO + z * series


def raise_to(power: float, values: Floats) -> Floats:
    """values ** power, for values from 1 up: a product of repeated square roots, one for each bit of the fraction."""
    whole, fraction = divmod(abs(power), 1)
    result = np.ones(len(values))
    for _ in range(int(whole)):
        result *= values
    roots = values
    while fraction and roots.max(initial=1) > 1:
        roots = np.sqrt(roots)
        bit, fraction = divmod(2 * fraction, 1)
        if bit:
            result *= roots
    return result if power >= 0 else 1 / result
