import random
from itertools import permutations, product

import numpy as np
import pytest
import slow
from catalogue import seeds
from chance import ALARM, assert_follows, assert_same_law, fit
from hypothesis import given
from hypothesis import strategies as st

import idxgen as ig


@given(st.integers(1, 30), st.integers(0, 70), st.booleans(), seeds)
def test_cycle_goes_on_where_it_stopped(size, length, shuffle, seed):
    plan = ig.cycle(size, num_samples=length, shuffle=shuffle)
    stream = np.concatenate([plan.indices(seed=seed, epoch=epoch) for epoch in range(4)])
    laps = stream[: len(stream) // size * size].reshape(-1, size)
    assert ((np.sort(laps) if shuffle else laps) == np.arange(size)).all()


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
    table, bits = ig.weighted(weights)._table.tolist(), len(weights).bit_length()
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


@pytest.mark.parametrize(
    "size, replace, outcomes",
    [
        (2, False, permutations(range(3), 2)),
        (5, False, permutations(range(3))),
        (3, True, permutations(range(3))),
        (4, True, product(range(3), repeat=4)),
        (0, True, [()]),
    ],
)
def test_capped_choice(size, replace, outcomes):
    chosen = [tuple(ig.capped_choice(3, size, replace=replace, seed=seed)) for seed in range(3000)]
    assert_follows(chosen, dict.fromkeys(outcomes, 1))


def test_capped_choice_from_collections():
    assert sorted(ig.capped_choice(["b", "a"], 5, replace=False, seed=0)) == ["a", "b"]
    assert set(ig.capped_choice([7, 9], 50, replace=True, seed=0)) == {7, 9}
    assert len(set(ig.capped_choice(10**15, 5, replace=False, seed=0))) == 5
    assert len(ig.capped_choice([], 5, replace=False, seed=0)) == 0
