import random

import numpy as np
import pytest
import slow
from catalogue import seeds
from chance import assert_same_law
from hypothesis import given
from hypothesis import strategies as st

import idxgen as ig


@given(st.integers(1, 1100), st.integers(1, 120), st.integers(1, 4), seeds)
def test_blocks_are_open_a_window_at_a_time(size, block_size, window, seed):
    indices = ig.block_shuffled(size, block_size=block_size, window=window).indices(seed=seed, epoch=0)
    assert sorted(indices) == list(range(size))
    places = np.array([(min(at), max(at)) for at in slow.by_class((indices // block_size).tolist()).values()])
    assert max(((places[:, 0] <= at) & (at <= places[:, 1])).sum() for at in places[:, 0]) <= window


def test_a_short_last_block_loses_nothing():
    assert sorted(ig.block_shuffled(1050, block_size=100, window=2).indices(seed=0, epoch=0)) == list(range(1050))


@pytest.mark.parametrize("size, block_size, window", [(5, 2, 2), (5, 2, 1), (4, 1, 3), (4, 3, 9)])
def test_blocks_by_distribution(size, block_size, window):
    plan, rng = ig.block_shuffled(size, block_size=block_size, window=window), random.Random(0)
    ours = [tuple(plan.indices(seed=0, epoch=epoch)) for epoch in range(6000)]
    assert_same_law(ours, [tuple(slow.block_shuffled(size, block_size, window, rng)) for _ in ours])
