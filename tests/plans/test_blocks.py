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


@given(st.lists(st.integers(0, 90), max_size=25), st.integers(1, 4), seeds)
def test_unequal_blocks_come_whole_a_window_at_a_time(sizes, window, seed):
    indices = ig.block_shuffled(sum(sizes), block_size=sizes, window=window).indices(seed=seed, epoch=0)
    assert sorted(indices) == list(range(sum(sizes)))
    blocks = np.arange(len(sizes)).repeat(sizes)[indices].tolist()
    while blocks:
        opened = list(dict.fromkeys(blocks))[:window]
        span = sum(sizes[block] for block in opened)
        assert set(blocks[:span]) == set(opened)
        blocks = blocks[span:]


@pytest.mark.parametrize("sizes, window", [([1, 3, 0, 1], 2), ([2, 1, 2], 1), ([1, 3], 9)])
def test_unequal_blocks_by_distribution(sizes, window):
    plan, rng = ig.block_shuffled(sum(sizes), block_size=sizes, window=window), random.Random(0)
    ours = [tuple(plan.indices(seed=0, epoch=epoch)) for epoch in range(6000)]
    assert_same_law(ours, [tuple(slow.unequal_blocks(sizes, window, rng)) for _ in ours])


def test_unequal_blocks_take_memory_by_the_block():
    sizes = 10**9 + np.arange(1000)
    first = ig.block_shuffled(sizes.sum(), block_size=sizes, window=2).shard(seed=0, epoch=0)[:5000]
    assert len(set(first)) == 5000 and len(set(sizes.cumsum().searchsorted(first, "right"))) == 2


def test_a_rank_of_64_touches_at_most_12_of_512_unequal_blocks():
    sizes = np.random.default_rng(0).integers(90, 111, 512)
    plan = ig.block_shuffled(sizes.sum(), block_size=sizes, window=2).batch(4, parts=64)
    blocks = np.arange(512).repeat(sizes)
    shares = [plan.indices(seed=0, epoch=0, rank=rank, world_size=64, tail="drop") for rank in range(64)]
    assert max(len(set(blocks[share])) for share in shares) <= 12
