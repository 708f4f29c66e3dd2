"""What `audit` says of whole steps."""

from itertools import zip_longest

import numpy as np
import pytest
from catalogue import joined, listed, noise

import idxgen as ig


def slow_spread(plan, sets, lengths, world_size):
    """`sets` is a 0/1 matrix. The shuffle is a real one, so the result is good to a few percent."""
    shards = [plan.shard(seed=0, epoch=0, rank=rank, world_size=world_size) for rank in range(world_size)]
    steps = [joined(filter(None, step)) for step in zip_longest(*map(listed, shards))]

    def variance(rows, step_numbers):
        amounts = np.stack([np.bincount(step_numbers, lengths[rows] * column[rows]) for column in sets.T])
        totals = np.bincount(step_numbers, lengths[rows])
        return np.square(amounts - amounts.sum(axis=1, keepdims=True) / totals.sum() * totals).sum()

    rows = np.array(joined(steps))
    ends = np.cumsum([lengths[step].sum() for step in steps])
    shuffles = (np.random.default_rng(seed).permutation(rows) for seed in range(30))
    chance = np.mean([variance(each, ends.searchsorted(lengths[each].cumsum())) for each in shuffles])
    return np.sqrt(variance(rows, np.repeat(range(len(steps)), list(map(len, steps)))) / chance)


LENGTHS = np.append(noise(3000, 1) % 99, 100 + noise(1000, 2) % 300)
TWO = ig.mix([ig.shuffled(3000), ig.shuffled(1000)])


@pytest.mark.parametrize(
    "plan",
    [
        ig.shuffled(4000).batch(13),
        ig.sequential(4000).batch(13),
        TWO.batch(13, interleaved=True),
        TWO.batch(50).split(cost=LENGTHS, pad=True),
        ig.packed(LENGTHS, capacity=2000, ranks=3),
    ],
    ids=repr,
)
def test_the_spread_is_that_of_the_steps_over_that_of_a_shuffle(plan):
    rows = np.arange(4000)
    two = np.stack([rows < 3000, rows >= 3000], axis=1)
    several = np.stack([rows % 2 == 0, rows > 2000, rows > 3500], axis=1)
    for labels, sets, lengths in ((rows >= 3000, two, LENGTHS), (several, several, None)):
        report = ig.audit(plan, labels, lengths=lengths, seed=0, world_size=3)
        expected = slow_spread(plan, sets, np.ones(4000) if lengths is None else lengths, 3)
        assert report.step_spread == pytest.approx(expected, rel=0.06)


def test_without_labels_the_spread_is_that_of_the_sources():
    by_source, by_label = (ig.audit(TWO.batch(9), labels, seed=0) for labels in (None, np.arange(4000) >= 3000))
    assert by_source.step_spread == by_label.step_spread
    assert ig.audit(ig.stratified([0, 1] * 50, batch_size=10), [0, 1] * 50, seed=0).step_spread == 0
    for plan, labels in (
        (TWO, None),
        (ig.shuffled(9).batch(2), None),
        (ig.shuffled(9).batch(2), [0] * 9),
        (ig.shuffled(4).batch(4), [0, 1] * 2),
    ):
        assert ig.audit(plan, labels, seed=0).step_spread is None


def test_even_is_advised_only_where_it_helps():
    def audited(plan):
        return ig.audit(plan, np.arange(4000) >= 3000, lengths=LENGTHS, seed=0, world_size=4)

    options = {"capacity": 2000, "ranks": 4}
    assert audited(ig.packed(LENGTHS, source=TWO, **options)).needs_even
    assert audited(ig.packed(LENGTHS, source=TWO, even=True, **options)).step_spread < 1
    in_order = ig.packed(LENGTHS, source=ig.sequential(4000), window=500, **options)
    apart = ig.mix([ig.packed(LENGTHS[:3000], **options), ig.packed(LENGTHS[3000:], **options)], ranks=4)
    for plan in (in_order, apart, ig.bucketed(LENGTHS, batch_size=8, ranks=4)):
        assert audited(plan).step_spread > 2
        assert not audited(plan).needs_even


def test_a_split_plan_shares_its_budget_among_the_ranks():
    by_cost = ig.audit(ig.shuffled(4000).batch(80).split(cost=LENGTHS), lengths=LENGTHS, seed=0, world_size=4)
    assert by_cost.step_efficiency > 0.99
    packs = ig.packed(LENGTHS, capacity=8000)
    reports = [ig.audit(packs.split(), lengths=LENGTHS, seed=0, world_size=size) for size in (1, 4)]
    assert reports[0].fill == pytest.approx(reports[1].fill)
    assert reports[1].ranks_saving is None
