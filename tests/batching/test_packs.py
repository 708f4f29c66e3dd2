import numpy as np
import pytest
from catalogue import joined, listed, seeds
from hypothesis import given
from hypothesis import strategies as st
from slow_rules import best_fit_decreasing, chat_lengths, count_best_fit_packs, long_lengths, pairs_that_meet_again

import idxgen as ig

columns = st.lists(st.integers(0, 30), min_size=1, max_size=120)


def loads(plan, lengths, epoch=0):
    """Each pack's total length, once it is clear that every row comes once."""
    chunks = list(plan.shard(seed=0, epoch=epoch).chunks())
    assert (np.bincount(np.concatenate([rows for rows, _ in chunks]), minlength=len(lengths)) == 1).all()
    return np.concatenate([np.add.reduceat(lengths[rows], np.array(cuts[:-1])) for rows, cuts in chunks])


@given(columns, st.integers(30, 200), st.sampled_from([1, 10**12]))
def test_unshuffled_packs_are_those_of_best_fit_decreasing(lengths, capacity, scale):
    lengths = np.array(lengths) * scale
    plan = ig.packed(lengths, capacity=capacity * scale, shuffle=False)
    assert sorted(loads(plan, lengths)) == sorted(map(sum, best_fit_decreasing(lengths, capacity * scale)))


@given(columns, st.integers(30, 200), st.none() | st.integers(1, 9), st.integers(1, 5), seeds)
def test_every_row_comes_once_within_the_limits(lengths, capacity, max_items, ranks, seed):
    limits = {"capacity": capacity, "max_items": max_items}
    plan = ig.packed(lengths, **limits, ranks=ranks)
    packs = listed(plan.shard(seed=seed, epoch=1))
    assert sorted(joined(packs)) == list(range(len(lengths)))
    assert all(sum(lengths[row] for row in pack) <= capacity and len(pack) <= (max_items or 120) for pack in packs)
    assert len(packs) == len(plan) <= len(ig.packed(lengths, **limits, shuffle=False))


def test_lengths_that_pair_up_give_full_packs():
    lengths = np.array([7, 3, 6, 4] * 10)
    assert loads(ig.packed(lengths, capacity=10), lengths).tolist() == [10] * 20


@pytest.mark.parametrize("make, capacity", [(chat_lengths, 4096), (long_lengths, 2048)])
def test_fill_is_within_five_hundredths_of_a_point_of_best_fit(make, capacity):
    lengths = make(100_000)
    packs = loads(ig.packed(lengths, capacity=capacity), lengths)
    assert packs.max() <= capacity
    assert packs.mean() / capacity >= lengths.sum() / count_best_fit_packs(lengths, capacity) / capacity - 0.0005


@pytest.mark.parametrize(
    "lengths, capacity",
    [
        (chat_lengths(100_000), 4096),
        (chat_lengths(1000), 4096),
        (np.sort(chat_lengths(100_000)), 10**6),
        (chat_lengths(100_000) // 32, 128),
        (np.arange(1, 100_001), 10**6),
        (np.full(5000, 100), 4096),
    ],
    ids=["chat", "few", "sorted", "small capacity", "all different", "all equal"],
)
def test_rows_get_new_companions_in_full_packs(lengths, capacity):
    plan = ig.packed(lengths, capacity=capacity)
    assert pairs_that_meet_again(plan) <= 0.2
    assert loads(plan, lengths, epoch=1).max() <= capacity
    assert len(plan) <= 1.0004 * len(ig.packed(lengths, capacity=capacity, shuffle=False))


@pytest.mark.parametrize(
    "name, column, capacity",
    [("librispeech_train100_lengths", "num_samples", 200 * 16_000), ("comvoi_clean", "text_chars", 2048)],
)
def test_real_lengths(real_data, name, column, capacity):
    lengths = real_data(name)[column].astype(np.int64)
    plan = ig.packed(lengths, capacity=capacity)
    packs = loads(plan, lengths)
    assert packs.max() <= capacity and packs.mean() > 0.995 * capacity
    assert pairs_that_meet_again(plan) <= 0.2


def test_empty_rows_are_kept():
    assert listed(ig.packed([0] * 5, capacity=1, max_items=3, shuffle=False).shard()) == [[0, 1, 2], [3, 4]]


def test_the_fingerprint_follows_the_values_and_not_their_type():
    prints = [ig.packed(np.array([3, 1, 2], kind), capacity=4).fingerprint for kind in (np.uint8, np.int64, float)]
    assert len(set(prints)) == 1
    assert ig.packed([30, 10, 20], capacity=40).fingerprint not in prints
