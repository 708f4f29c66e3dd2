import numpy as np
from catalogue import flat_plans, seeds, stream
from hypothesis import given
from hypothesis import strategies as st

import idxgen as ig


@given(st.integers(1, 50), st.integers(1, 7), seeds)
def test_repeat_augment(size, k, seed):
    plain = ig.shuffled(size).indices(seed=seed, epoch=1)
    assert np.array_equal(ig.shuffled(size).repeat_augment(k).indices(seed=seed, epoch=1), plain.repeat(k)[:size])


@given(flat_plans(1), st.integers(1, 7), seeds)
def test_repeat(flat, k, seed):
    assert np.array_equal(stream(flat.repeat(k), 2, seed), stream(flat, 2, seed).repeat(k))


def test_four_generations_for_each_of_nine_prompts():
    groups = ig.shuffled(9).repeat(4).indices(seed=0, epoch=0).reshape(9, 4)
    assert (groups == groups[:, :1]).all() and sorted(groups[:, 0]) == list(range(9))


def test_a_repeated_evaluation_is_not_padded():
    assert [len(ig.sequential(5).repeat(2).shard(rank=rank, world_size=3)) for rank in range(3)] == [4, 3, 3]
