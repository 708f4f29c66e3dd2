import numpy as np
import pytest
from catalogue import seeds
from hypothesis import given
from hypothesis import strategies as st

import idxgen as ig


@given(st.integers(1, 30), st.integers(0, 70), st.booleans(), seeds)
def test_cycle_goes_on_where_it_stopped(size, length, shuffle, seed):
    plan = ig.cycle(size, num_samples=length, shuffle=shuffle)
    stream = np.concatenate([plan.indices(seed=seed, epoch=epoch) for epoch in range(4)])
    laps = stream[: len(stream) // size * size].reshape(-1, size)
    assert ((np.sort(laps) if shuffle else laps) == np.arange(size)).all()


PLANS_OF_ITEMS = [
    ig.sequential,
    ig.shuffled,
    ig.uniform,
    lambda items: ig.cycle(items, num_samples=50),
    lambda items: ig.block_shuffled(items, block_size=3, window=2),
    lambda items: ig.mix([ig.shuffled(3), ig.shuffled(items).over(range(200), dataset_size=200)], num_samples=90),
]


@pytest.mark.parametrize("build", PLANS_OF_ITEMS)
@pytest.mark.parametrize("rows", [range(40), range(7, 90, 3), range(99, -1, -9), range(5, 6)])
def test_a_range_is_the_array_of_its_indices(build, rows):
    ours, theirs = build(rows), build(np.array(rows))
    assert (ours.fingerprint, ours.index_bound, repr(ours)) == (theirs.fingerprint, theirs.index_bound, repr(theirs))
    assert np.array_equal(ours.indices(seed=1, epoch=2), theirs.indices(seed=1, epoch=2))


def test_a_long_range_has_the_fingerprint_of_its_array():
    assert ig.shuffled(range(3, 10**6)).fingerprint == ig.shuffled(np.arange(3, 10**6)).fingerprint


def test_a_huge_range_is_never_written_out():
    plan = ig.shuffled(range(5, 2 * 10**15, 2))
    places = ig.shuffled(len(plan)).shard(seed=0, epoch=0)[:100]
    assert np.array_equal(plan.shard(seed=0, epoch=0)[:100], 5 + 2 * places)
    assert plan.fingerprint != ig.shuffled(range(4, 2 * 10**15 - 1, 2)).fingerprint
    assert len(set(ig.capped_choice(range(10**15), 9, replace=False, seed=0))) == 9
