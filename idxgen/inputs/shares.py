"""From the weights of a mixture to exact whole shares."""

import math
from fractions import Fraction
from typing import Any

import numpy as np

from ..arithmetic import divide_up
from .arguments import MAX_LENGTH
from .columns import read_complete, read_weights, rounding_of

_ROUNDED_TOTAL = 2**52


def whole_shares(weights: Any, name: str = "weights") -> list[int]:
    """Coprime integers in the weights' proportions: [0.7, 0.3] and [7, 3] both give [7, 3]."""
    column = read_complete(weights, name)
    floats, _ = read_weights(column, name)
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
        shares = in_lowest_terms([divide_up(share * _ROUNDED_TOTAL, total) for share in shares])
    return shares


def in_lowest_terms(shares: list[int]) -> list[int]:
    divisor = math.gcd(*shares)
    return [share // divisor for share in shares]


def _simple_fraction(value: Fraction, rounding: Fraction) -> Fraction:
    """The first convergent of the continued fraction that is within a relative `rounding` of the value."""
    top, bottom = value.as_integer_ratio()
    numerator = 1
    denominator = 0
    last_numerator = 0
    last_denominator = 1
    while True:
        term, top, bottom = top // bottom, bottom, top % bottom
        numerator, last_numerator = term * numerator + last_numerator, numerator
        denominator, last_denominator = term * denominator + last_denominator, denominator
        # What is left in `bottom` is the convergent's error, times both denominators.
        if bottom * rounding.denominator <= value.numerator * denominator * rounding.numerator:
            return Fraction(numerator, denominator)
