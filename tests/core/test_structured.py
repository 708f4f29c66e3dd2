"""round_robin, identities and bucketed."""

import math
import random
from collections import Counter
from itertools import permutations

import numpy as np
import pytest
import slow
from catalogue import joined, label_columns, listed, seeds
from chance import assert_follows, assert_same_law
from hypothesis import given
from hypothesis import strategies as st

import idxgen as ig

small = st.integers(1, 4)


@given(label_columns, small, small, st.booleans())
def test_round_robin_in_order(labels, rows, devices, drop_last):
    size = len(set(labels)) * devices * rows
    plan = ig.round_robin(labels, batch_size=size, devices=devices, drop_last=drop_last, shuffle=False)
    assert listed(plan.shard()) == slow.round_robin(labels, size, devices, drop_last)


def test_round_robin_by_distribution():
    labels, rng = [0, 1, 0, 1, 0, 0], random.Random(0)
    plan = ig.round_robin(labels, batch_size=2)
    ours = [tuple(plan.indices(seed=0, epoch=epoch)) for epoch in range(3000)]
    assert_same_law(ours, [tuple(joined(slow.round_robin(labels, 2, 1, False, rng))) for _ in ours])


def test_round_robin_picks_and_orders_classes():
    plan = ig.round_robin(["de", "fr", "nl", "nl", "de"], batch_size=2, classes=["nl", "de"], shuffle=False)
    assert listed(plan.shard()) == [[2, 0], [3, 4]]


@given(label_columns, small, st.integers(1, 9), small, seeds)
def test_identities(labels, p, k, passes, seed):
    groups = slow.by_class(labels)
    p = min(p, len(groups))
    blocks = ig.identities(labels, p=p, k=k, passes=passes).indices(seed=seed, epoch=0).reshape(passes, -1, k)
    assert blocks.shape[1] == math.ceil(len(groups) / p) * p
    for one_pass in blocks.tolist():
        order = [labels[block[0]] for block in one_pass]
        assert sorted(order[: len(groups)]) == list(groups) and order[len(groups) :] == order[: -len(groups)]
        for block, identity in zip(one_pass, order, strict=True):
            uses = [block.count(row) for row in groups[identity]]
            assert sum(uses) == k and max(uses) - min(uses) <= 1


def test_no_identity_is_twice_in_a_batch():
    labels = np.repeat(range(5), 3)
    assert {len(set(labels[b])) for b in ig.identities(labels, p=4, k=2, passes=50).shard(seed=0, epoch=0)} == {4}


def test_identity_order_and_items_are_uniform():
    passes = ig.identities([0, 1, 2, 2, 2], p=3, k=2, passes=6000).indices(seed=0, epoch=0).reshape(-1, 6)
    law = {
        tuple(joined(map(list, order))): 1
        for pair in permutations([2, 3, 4], 2)
        for order in permutations([(0, 0), (1, 1), pair])
    }
    assert_follows(map(tuple, passes.tolist()), law)


@pytest.mark.parametrize(
    "cameras, k", [([0, 0, 0, 1], 4), ([0] * 4, 4), ([0] * 3, 4), ([2, 0, 1, 0, 2], 3), ([5], 3), ([0, 1, 1], 1)]
)
def test_gallery_blocks_by_distribution(cameras, k):
    rows, rng = list(range(len(cameras))), random.Random(0)
    plan = ig.identities([7] * len(rows), p=1, k=k, cameras=cameras, passes=10_000)
    ours = list(map(tuple, listed(plan.shard(seed=0, epoch=0))))
    assert_same_law(ours, [tuple(slow.gallery_block(rows, cameras, k, rng)) for _ in ours])


def test_market1501(real_data):
    people, cameras = real_data("market1501_train").values()
    batches = ig.identities(people, p=16, k=4, cameras=cameras).indices(seed=0, epoch=0).reshape(47, 16, 4)
    assert (people[batches] == people[batches][..., :1]).all() and len(np.unique(people[batches])) == 751
    for block in batches.reshape(-1, 4):
        assert (cameras[block[1:]] != cameras[block[0]]).all() or len(set(cameras[people == people[block[0]]])) == 1


def test_common_voice_languages(real_data):
    languages = real_data("comvoi_clean")["language"]
    indices = ig.round_robin(languages, batch_size=50).indices(seed=0, epoch=0)
    assert (languages[indices].reshape(-1, 5) == range(5)).all()
    assert len(set(indices)) == len(indices) == 5 * np.bincount(languages).min()


@given(
    st.lists(st.integers(0, 30) | st.floats(0, 30), min_size=1, max_size=120),
    st.none() | st.integers(1, 12),
    st.integers(30, 200),
    seeds,
)
def test_bucketed(lengths, batch_size, max_tokens, seed):
    limits = {"batch_size": batch_size, "max_tokens": max_tokens}
    sizes, in_order = (
        slow.bucket_sizes(lengths, **limits),
        listed(ig.bucketed(lengths, **limits, shuffle=False).shard()),
    )
    assert list(map(len, in_order)) == sizes
    assert joined(in_order) == sorted(range(len(lengths)), key=lengths.__getitem__)
    batches = listed(ig.bucketed(lengths, **limits).shard(seed=seed, epoch=0))
    assert Counter(map(len, batches)) == Counter(sizes) and sorted(joined(batches)) == list(range(len(lengths)))
    assert all(len(batch) * max(lengths[row] for row in batch) <= max_tokens for batch in batches)


def test_a_token_budget_gives_ranks_equal_steps():
    plan = ig.bucketed([8, 1, 8, 1, 8, 1], max_tokens=8)
    assert len(plan) == 4 and [len(plan.shard(seed=0, epoch=0, rank=rank, world_size=2)) for rank in (0, 1)] == [2, 2]


def test_little_padding_no_trend_and_new_company_each_epoch():
    lengths = np.arange(1, 1001)
    plan = ig.bucketed(lengths, batch_size=10)
    runs = [lengths[plan.indices(seed=0, epoch=epoch)].reshape(-1, 10) for epoch in range(40)]
    longest = np.concatenate([run.max(axis=1) for run in runs])
    assert longest.sum() * 10 < 1.02 * 40 * lengths.sum()
    assert abs(np.corrcoef(longest[1:], longest[:-1])[0, 1]) < 0.08  # Five standard deviations.
    assert abs(np.corrcoef(longest, np.tile(range(100), 40))[0, 1]) < 0.08
    assert len(set(map(frozenset, runs[0])) & set(map(frozenset, runs[1]))) < 5


def test_equal_lengths_are_not_batched_in_row_order():
    batches = ig.bucketed([512] * 4000, batch_size=20).indices(seed=0, epoch=0).reshape(-1, 20)
    assert np.ptp(batches, axis=1).min() > 1000


@pytest.mark.parametrize("seconds", [100, 200, 1000])
def test_librispeech_fills_its_budget(real_data, seconds):
    lengths, budget = real_data("librispeech_train100_lengths")["num_samples"], seconds * 16_000
    batches = list(ig.bucketed(lengths, max_tokens=budget).shard(seed=0, epoch=0))
    assert max(len(batch) * lengths[batch].max() for batch in batches) <= budget
    assert lengths.sum(dtype=np.int64) / (len(batches) * budget) >= 0.93


def test_a_tight_budget_still_gives_new_batches_each_epoch():
    durations = np.random.default_rng(0).lognormal(1.5, 0.6, 10_000).clip(0, 30)
    plan = ig.bucketed(durations, max_tokens=600)
    first, second = (set(map(frozenset, plan.shard(seed=0, epoch=epoch))) for epoch in (0, 1))
    assert len(first & second) < len(plan) / 10
