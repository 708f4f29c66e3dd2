"""Every refusal names its cause."""

import itertools

import pytest

import idxgen as ig

FOUR = ig.shuffled(4)

WRONG_VALUES = [
    (lambda: ig.mix([]), "got none"),
    (lambda: ig.mix(itertools.repeat(FOUR)), "got more"),
    (lambda: ig.mix([ig.shuffled([1])]), "dataset_size"),
    (lambda: ig.mix([FOUR], [1, 2]), "weights must be as long as plans"),
    (lambda: ig.mix([FOUR, ig.shuffled(0)], [1, 1]), "zero for an empty source"),
    (lambda: ig.mix([FOUR, FOUR], [1e-30, 1], num_samples="last"), "num_samples.*'last'"),
    (lambda: ig.mix([ig.shuffled(2**40), FOUR], [1e-30, 1], num_samples="all"), r"2\^62"),
    (lambda: ig.schedule([FOUR, ig.shuffled(5)]), "one length"),
    (lambda: ig.schedule([FOUR, ig.uniform(5, num_samples=4)]), "one dataset"),
]
WRONG_KINDS = [
    (lambda: ig.mix(FOUR), "list of plans"),
    (lambda: ig.schedule([FOUR, FOUR.batch(1)]), "all flat or all batched"),
]


@pytest.mark.parametrize("call, message", WRONG_VALUES)
def test_wrong_values(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("call, message", WRONG_KINDS)
def test_wrong_kinds(call, message):
    with pytest.raises(TypeError, match=message):
        call()
