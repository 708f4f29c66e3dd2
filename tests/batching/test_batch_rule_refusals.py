"""Every refusal names its cause, and its advice works."""

from datetime import timedelta

import numpy as np
import pytest

import idxgen as ig

FOUR = ig.shuffled(4)
LENGTHS = [3, 9, 4, 4]
SPANS = np.array(LENGTHS, "m8[s]")
IGNORING = ig.Groups([0, -1, 1, 1], ignore=-1)
IN_ORDER = ig.mix([ig.sequential(2), ig.sequential(2)])


def packed(lengths=LENGTHS, capacity=9, **options):
    return ig.packed(lengths, capacity=capacity, **options)


WRONG_VALUES = [
    (lambda: ig.bucketed([3, -1], batch_size=8), "lengths.*negative"),
    (lambda: ig.bucketed([2**60], batch_size=8), r"lengths must be at most 2\^53"),
    (lambda: ig.bucketed(LENGTHS, max_tokens=9, multiple_of=0), "multiple_of must be at least 1"),
    (lambda: ig.bucketed(-SPANS, batch_size=2), "lengths.*negative.*row 0"),
    (lambda: ig.bucketed(SPANS, max_tokens=timedelta(days=200)), "max_tokens.*104 days, got 200 days"),
    (lambda: ig.bucketed(SPANS, max_tokens=np.timedelta64("NaT", "s")), "max_tokens.*got NaT"),
    (lambda: ig.bucketed(SPANS, max_tokens=timedelta(seconds=8)), "max_tokens=0:00:08, got 9 seconds at row 1"),
    (lambda: packed([]), "lengths must not be empty"),
    (lambda: packed([1, None]), "lengths.*missing.*row 1"),
    (lambda: packed([0], capacity=0), "capacity must be at least 1"),
    (lambda: packed(max_items=0), "max_items must be at least 1"),
    (lambda: packed(ranks=0), "ranks must be at least 1"),
    (lambda: packed(source=FOUR, num_batches=0), "num_batches must be at least 1"),
    (lambda: packed(source=ig.uniform(4, num_samples=0)), "source must not be empty"),
    (lambda: packed(source=ig.shuffled([1, 4])), "4 rows of lengths.*up to 4"),
    (lambda: ig.grouped([], batch_size=2), "keys must not be empty"),
    (lambda: ig.grouped(["a", "b"], batch_size={"a": 1, "b": 0}), r"batch_size\['b'\] must be at least 1"),
    (lambda: ig.audit(FOUR, [0, 1], seed=0), "labels must be as long"),
    (lambda: ig.audit(FOUR, np.full((4, 2), 0.5), seed=0), "labels.*argmax"),
    (lambda: ig.audit(FOUR, lengths=[1, 2], seed=0), "lengths must be as long"),
    (lambda: ig.audit(ig.shuffled([5]), lengths=[1, 2], seed=0), "lengths must cover.*row 5"),
    (lambda: ig.audit(ig.shuffled(10**13), seed=0), "samples to audit"),
    (lambda: ig.audit(ig.uniform(4, num_samples=2**30), lengths=LENGTHS, seed=0), "batches in an epoch"),
]
WRONG_KINDS = [
    (lambda: ig.bucketed([1]), "batch_size, max_tokens or both"),
    (lambda: ig.bucketed(np.array([1], "m8[M]"), batch_size=1), "fixed unit"),
    (lambda: packed(capacity=None), "capacity must be a number"),
    (lambda: packed(capacity=9.5), "capacity must be an integer, got 9.5"),
    (lambda: packed(shuffle=1), "shuffle must be True or False"),
    (lambda: ig.grouped([0, 1], batch_size=[2, 2]), "batch_size must be an integer"),
]
# A refused call, its message, and the call that follows its advice.
ADVICE = [
    (
        lambda: ig.bucketed(LENGTHS, max_tokens=8),
        "max_tokens=8, got 9.0 at row 1. Raise max_tokens",
        lambda: ig.bucketed(LENGTHS, max_tokens=9),
    ),
    (lambda: packed(capacity=8), "capacity=8.*row 1.*truncate", lambda: packed(np.minimum(LENGTHS, 8), capacity=8)),
    (lambda: packed([1, 2.5]), r"whole.*np.ceil\(lengths\), got 2.5 at row 1", lambda: packed(np.ceil([1, 2.5]))),
    (lambda: packed(SPANS), "capacity must be a timedelta", lambda: packed(SPANS, timedelta(seconds=9))),
    (lambda: packed(capacity=timedelta(seconds=9)), "capacity must be a number", packed),
    (
        lambda: ig.bucketed(LENGTHS, batch_size=2, max_tokens=20, drop_last=True),
        "drop_last needs batch_size alone.*leave drop_last out",
        lambda: ig.bucketed(LENGTHS, batch_size=2, max_tokens=20),
    ),
    (
        lambda: ig.grouped(["a", "b"], batch_size={"a": 2}),
        "every key, got none for 'b'",
        lambda: ig.grouped(["a", "b"], batch_size={"a": 2, "b": 1, "unused": 1}),
    ),
    (lambda: packed(num_batches=3), r"source=shuffled\(len\(lengths\)\)", lambda: packed(source=FOUR, num_batches=3)),
    (lambda: packed(source=FOUR.batch(2)), r"flat plan.*Leave out any \.batch", lambda: packed(source=FOUR)),
    (lambda: packed(source=[0, 2]), r"shuffled\(indices\)", lambda: packed(source=ig.shuffled([0, 2]))),
    (lambda: packed(source=ig.shuffled(2)), r"4 rows.*\.over", lambda: packed(source=ig.shuffled(2).over([0, 2]))),
    (
        lambda: packed(source=ig.sequential(4), num_batches=2),
        "num_batches=2.*unshuffled <sequential.*at least 3",
        lambda: packed(source=ig.sequential(4), num_batches=3),
    ),
    (
        lambda: packed(source=IN_ORDER, num_batches=1),
        "unshuffled <sequential.*Shuffle it",
        lambda: packed(source=ig.mix([ig.shuffled(2), ig.shuffled(2)]), num_batches=1),
    ),
    (
        lambda: ig.grouped(LENGTHS, batch_size=5, source=FOUR, drop_last=True),
        "source's 4 draws.*got 5.*leave drop_last out",
        lambda: ig.grouped(LENGTHS, batch_size=5, source=FOUR),
    ),
    (
        lambda: ig.grouped(IGNORING, batch_size=2, source=FOUR),
        "ignores, got row 1.*same Groups",
        lambda: ig.grouped(IGNORING, batch_size=2, source=ig.balanced(IGNORING)),
    ),
]


@pytest.mark.parametrize("call, message", WRONG_VALUES)
def test_wrong_values(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("call, message", WRONG_KINDS)
def test_wrong_kinds(call, message):
    with pytest.raises(TypeError, match=message):
        call()


@pytest.mark.parametrize("call, message, advised", ADVICE)
def test_the_advice_works(call, message, advised):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
    plan = advised()
    assert len(list(plan.shard(seed=0, epoch=0))) == len(plan) > 0


@pytest.mark.parametrize("with_source", [False, True])
@pytest.mark.parametrize("rule", [ig.bucketed, ig.grouped])
def test_short_batches_are_declared_and_drop_last_removes_them(rule, with_source):
    options = {"batch_size": 32, "source": ig.shuffled(65) if with_source else None}
    assert f"drop_last=True to {rule.__name__}" in rule([1] * 65, **options).description.short_batches
    plan = rule([1] * 65, **options, drop_last=True)
    assert plan.description.short_batches is None and list(map(len, plan.shard(seed=0, epoch=0))) == [32, 32]


def test_batches_are_short_only_of_a_size_that_was_asked_for():
    assert "without max_tokens" in ig.bucketed(LENGTHS, batch_size=2, max_tokens=9).description.short_batches
    assert ig.bucketed(LENGTHS, batch_size=5).description.short_batches
    for plan in (ig.bucketed(LENGTHS, batch_size=2), ig.bucketed(LENGTHS, max_tokens=9), packed(max_items=2)):
        assert plan.description.short_batches is None
