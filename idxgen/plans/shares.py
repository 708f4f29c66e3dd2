"""From the weights of a mixture to exact whole shares."""

import math
from fractions import Fraction
from typing import Any

import numpy as np

from ..inputs.arguments import MAX_LENGTH
from ..inputs.columns import complete, rounding_of, weight_column

_ROUNDED_TOTAL = 2**52


def whole_shares(weights: Any) -> list[int]:
    """Coprime integers in the weights' proportions: [0.7, 0.3] and [7, 3] both give [7, 3]."""
    column = complete(weights, "weights")
    floats, _ = weight_column(column)
    if column.dtype.kind != "f" or (np.floor(floats) == floats).all():
        shares = list(map(int, column.tolist()))
    else:
        rounding = 2 * Fraction(rounding_of(column))
        heaviest = Fraction(floats.max())
        ratios = [_simple_fraction(Fraction(weight) / heaviest, rounding) for weight in floats.tolist()]
        denominator = math.lcm(*(ratio.denominator for ratio in ratios))
        shares = [ratio.numerator * (denominator // ratio.denominator) for ratio in ratios]
    shares = in_lowest_terms(shares)
    if (total := sum(shares)) > MAX_LENGTH:
        shares = in_lowest_terms([-(-share * _ROUNDED_TOTAL // total) for share in shares])
    return shares


def in_lowest_terms(shares: list[int]) -> list[int]:
    divisor = math.gcd(*shares)
    return [share // divisor for share in shares]


def _simple_fraction(value: Fraction, rounding: Fraction) -> Fraction:
    """The first convergent of the continued fraction that is within a relative `rounding` of the value."""
    top, bottom = value.as_integer_ratio()
    numerator, denominator, last_numerator, last_denominator = 1, 0, 0, 1
    while True:
        term, top, bottom = top // bottom, bottom, top % bottom
        numerator, last_numerator = term * numerator + last_numerator, numerator
        denominator, last_denominator = term * denominator + last_denominator, denominator
        # What is left in `bottom` is the convergent's error, times both denominators.
        if bottom * rounding.denominator <= value.numerator * denominator * rounding.numerator:
            return Fraction(numerator, denominator)
