import random
from itertools import product

import numpy as np
import pytest
import slow
from chance import ALARM, assert_follows, assert_same_law, fit
from hypothesis import given
from hypothesis import strategies as st

import idxgen as ig


def test_uniform_draws_are_independent():
    draws = ig.uniform(7, num_samples=100_000).indices(seed=0, epoch=0)
    assert fit(np.bincount(draws[::2] * 7 + draws[1::2])) > ALARM


@pytest.mark.parametrize("weights", [[1], [1, 1, 1, 97], [0, 3, 0.5, 0, 2], [1e308, 5e307, 1e308], [5e-324, 1e-323]])
def test_weighted_draws_follow_the_weights(weights):
    draws = ig.weighted(weights, num_samples=100_000).indices(seed=1, epoch=0).reshape(-1, 2)
    shares = np.array(weights) / max(weights)
    law = {(a, b): shares[a] * shares[b] for a, b in product(np.flatnonzero(shares), repeat=2)}
    assert_follows(map(tuple, draws.tolist()), law)


@given(st.lists(st.just(0.0) | st.floats(1e-30, 1e6), min_size=1, max_size=200).filter(any))
def test_the_alias_table_gives_every_weight_its_share(weights):
    table, bits = ig.weighted(weights).identity()[1].tolist(), len(weights).bit_length()
    units = [0] * len(weights)
    for item, word in enumerate(table):
        units[item] += word >> bits
        units[word % 2**bits] += 2 ** (62 - bits) - (word >> bits)
    assert [unit > 0 for unit in units] == [weight > 0 for weight in weights]
    assert np.allclose(np.array(units) / sum(units), np.array(weights) / sum(weights), rtol=1e-6, atol=1e-18)


def test_weights_go_past_two_to_the_24():
    weights = np.zeros(2**24 + 1)
    weights[-1] = 1
    assert set(ig.weighted(weights, num_samples=1000).indices(seed=0, epoch=0)) == {16_777_216}


def test_weights_and_ranks_combine():
    plan = ig.weighted([1, 1, 1, 97], num_samples=1000)
    shares = np.array([plan.indices(seed=0, epoch=0, rank=rank, world_size=4) for rank in range(4)])
    assert shares.shape == (4, 250) and np.array_equal(shares.T.ravel(), plan.indices(seed=0, epoch=0))


@pytest.mark.parametrize("weights, count", [([1, 2, 0, 5], 3), ([3, 1, 1, 1, 4, 2], 2), ([1e-320, 3e-320, 1e300], 3)])
def test_successive_draws(weights, count):
    plan, rng = ig.weighted(weights, num_samples=count, replacement=False), random.Random(0)
    ours = [tuple(plan.indices(seed=0, epoch=epoch)) for epoch in range(8000)]
    assert_same_law(ours, [tuple(slow.successive_draws(weights, count, rng)) for _ in ours])


def test_zero_weights_are_never_drawn():
    assert sorted(ig.weighted([1, 0, 0, 1], replacement=False).indices(seed=0, epoch=0)) == [0, 3]
    with pytest.raises(ValueError, match="2 positive weights"):
        ig.weighted([1, 0, 0, 1], num_samples=4, replacement=False)
