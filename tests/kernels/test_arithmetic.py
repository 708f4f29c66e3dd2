"""The small kernels that every stream rests on."""

import math

import numpy as np
from chance import ALARM, fit
from hypothesis import given
from hypothesis import strategies as st
from numba import njit

import idxgen as ig
from idxgen.kernels.divide import quotient, wide_divmod
from idxgen.kernels.floats import logarithm, raise_to
from idxgen.kernels.keys import derive

words = st.integers(0, 2**62)


def callable_from_python(helper):
    return njit(lambda arguments: helper(*arguments))


DERIVE, QUOTIENT, DIVMOD, LOGARITHM = map(callable_from_python, (derive, quotient, wide_divmod, logarithm))


def test_derive_matches_the_published_splitmix64_outputs():
    published = [6457827717110365317, 3203168211198807973, 9817491932198370423]
    assert [DERIVE((1234567, field)) % 2**64 for field in range(3)] == published


@given(st.integers(0, 2**31 - 1), st.integers(1, 2**31 - 1))
def test_float_division_is_exact(value, divisor):
    for near in (value, max(value // divisor * divisor - 1, 0), value // divisor * divisor):
        assert QUOTIENT((near, divisor, True)) == near // divisor


@given(words, words, words, st.integers(1, 2**62))
def test_wide_division(a, b, addend, divisor):
    b, addend = b % (divisor + 1), addend % divisor
    assert DIVMOD((a, b, addend, divisor)) == divmod(a * b + addend, divisor)


@given(st.floats(1e-300, 1))
def test_logarithm(x):
    assert math.isclose(LOGARITHM((x,)), math.log(x), rel_tol=1e-14)


@given(st.integers(1, 10**12), st.floats(-9, 8))
def test_power(base, power):
    assert math.isclose(raise_to(power, np.array([base], float))[0], base**power, rel_tol=1e-13)


def test_bounded_draws_are_unbiased_where_a_bare_multiply_is_not():
    draws = ig.uniform(3 * 2**60, num_samples=200_000).indices(seed=0, epoch=0)
    assert fit(np.bincount(draws % 3)) > ALARM  # Without rejection these are 6 : 5 : 5.
