"""Every refusal names its cause."""

import pytest

import idxgen as ig

FOUR = ig.shuffled(4)

WRONG_VALUES = [
    (lambda: ig.bucketed([3, 9], max_tokens=8), "max_tokens=8, got 9.0 at row 1"),
    (lambda: ig.bucketed([3, -1], batch_size=8), "lengths.*negative"),
    (lambda: ig.audit(FOUR, [0, 1], seed=0), "labels must be as long"),
    (lambda: ig.audit(ig.shuffled(10**12), seed=0), "rows to audit"),
]
WRONG_KINDS = [(lambda: ig.bucketed([1]), "batch_size, max_tokens or both")]


@pytest.mark.parametrize("call, message", WRONG_VALUES)
def test_wrong_values(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("call, message", WRONG_KINDS)
def test_wrong_kinds(call, message):
    with pytest.raises(TypeError, match=message):
        call()
