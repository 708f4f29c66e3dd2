import numpy as np
import pytest
import slow_combinators as slow
from catalogue import flat_plans, seeds, stream, unit_stream
from hypothesis import given
from hypothesis import strategies as st

import idxgen as ig

LAYERS = st.tuples(flat_plans(1).filter(lambda plan: not plan.switches), st.integers(0, 5))


@given(st.lists(LAYERS, min_size=1, max_size=4).filter(lambda layers: layers[-1][1]), st.integers(1, 30), seeds)
def test_sources_run_on_across_all_epochs(layers, length, seed):
    plans, counts = zip(*layers, strict=True)
    plan = ig.stack(plans, counts, num_batches=length)
    assert unit_stream(plan, 3, seed) == slow.stack(plans, counts, 3 * length, seed)


def test_one_labelled_and_four_unlabelled_rows_in_every_batch():
    is_labelled = np.arange(1000) % 25 == 0
    sources = [ig.shuffled(np.flatnonzero(mask)) for mask in (is_labelled, ~is_labelled)]
    plan = ig.stack(sources, [1, 4], concatenated=False)
    batches = np.concatenate([plan.indices(seed=0, epoch=0, rank=rank, world_size=3) for rank in range(3)])
    assert (is_labelled[batches.reshape(-1, 5)] == [True, False, False, False, False]).all()
    assert np.array_equal(np.bincount(batches), np.where(is_labelled, 6, 1))


@pytest.mark.parametrize("num_batches, length", [("first", 3), ("all", 26), (7, 7)])
def test_lengths(num_batches, length):
    sources = [ig.shuffled(10), ig.shuffled(101), ig.shuffled(0)]
    assert len(ig.stack(sources, [3, 4, 0], num_batches=num_batches)) == length


def test_equal_sources_do_not_move_in_step():
    pairs = stream(ig.stack([ig.shuffled(50)] * 2, [1, 1], concatenated=False), 1).reshape(-1, 2)
    assert (pairs[:, 0] != pairs[:, 1]).sum() > 40


def test_sources_are_exact_far_into_a_run():
    plan = ig.stack([ig.sequential(10**12 + 1), ig.sequential(7)], [2, 1], num_batches=2**59)
    before = (2**32 - 1) * 2**59 + 5
    first, second = (2 * before) % (10**12 + 1), 10**12 + 1 + before % 7
    assert plan.shard(epoch=2**32 - 1)[5].tolist() == [first, first + 1, second]


def test_the_fingerprint_covers_every_argument():
    two = [ig.shuffled(6), ig.shuffled(6)]
    plans = [
        ig.stack(two, [1, 2], num_batches=3),
        ig.stack(two, [2, 1], num_batches=3),
        ig.stack(two, [1, 2], num_batches=4),
        ig.stack(two, [1, 2], num_batches=3, concatenated=False),
        ig.stack([two[0], ig.uniform(6)], [1, 2], num_batches=3),
    ]
    assert len({plan.fingerprint for plan in plans}) == len(plans)
