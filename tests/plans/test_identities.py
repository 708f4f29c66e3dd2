import math
import random
from collections import Counter
from itertools import combinations, permutations

import numpy as np
import pytest
import slow
from catalogue import joined, label_columns, listed, seeds
from chance import assert_follows, assert_same_law
from hypothesis import assume, given
from hypothesis import strategies as st

import idxgen as ig

small = st.integers(1, 4)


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


@given(st.lists(st.integers(1, 30), min_size=1, max_size=12), st.integers(1, 6), small, small, seeds)
def test_covering_the_items(sizes, p, k, passes, seed):
    p = min(p, len(sizes))
    labels = np.random.default_rng(0).permutation(np.arange(len(sizes)).repeat(sizes))
    blocks = [math.ceil(size / k) for size in sizes]
    length = max(math.ceil(sum(blocks) / p), *blocks)
    assume(length * p * k <= 2 * len(labels))
    plan = ig.identities(labels, p=p, k=k, passes=passes, cover="items")
    for one_pass in plan.indices(seed=seed, epoch=0).reshape(passes, length, p, k):
        people = labels[one_pass]
        assert (people == people[..., :1]).all() and {len(set(batch)) for batch in people[..., 0]} == {p}
        uses = np.bincount(one_pass.ravel(), minlength=len(labels))
        assert uses.min() >= 1 and all(np.ptp(uses[labels == person]) <= 1 for person in range(len(sizes)))
        assert all(len(set(block)) == min(k, sizes[labels[block[0]]]) for block in one_pass.reshape(-1, k))


def test_covering_treats_equal_identities_and_all_places_alike():
    labels = np.array([0, 0, 0, 1, 2, 3, 4, 5])  # Identity 0 is in every batch, and one of the others comes twice.
    people = labels[ig.identities(labels, p=3, k=1, passes=3000, cover="items").indices(seed=0, epoch=0)]
    passes = people.reshape(-1, 3, 3)
    law = {batch: 1 for batch in permutations(range(6), 3) if 0 in batch}
    assert_follows(map(tuple, passes[:, 0].tolist()), law)
    assert_follows([np.bincount(one.ravel())[1:].argmax() for one in passes], dict.fromkeys(range(5), 1))


def test_covering_spreads_large_identities_over_the_pass():
    labels = np.array([0] * 5 + list(range(1, 12)))
    plan = ig.identities(labels, p=2, k=1, passes=3000, cover="items")
    holds_it = (labels[plan.indices(seed=0, epoch=0)] == 0).reshape(3000, 8, 2).any(axis=2)
    assert_follows(holds_it.nonzero()[1].tolist(), dict.fromkeys(range(8), 1))


def test_ten_classes_make_an_epoch_of_their_rows_in_which_all_meet():
    labels = np.arange(6000) % 10
    indices = ig.identities(labels, p=4, k=8, cover="items").indices(seed=0, epoch=0)
    assert len(indices) == 6016 and len(set(indices)) == 6000
    meetings = Counter(
        pair for batch in labels[indices].reshape(-1, 32) for pair in combinations(sorted(set(batch)), 2)
    )
    assert len(meetings) == 45 and min(meetings.values()) >= 10  # 25 on average.


def test_an_epoch_of_market1501_has_every_image_and_new_blocks(real_data):
    people = real_data("market1501_train")["pid"]
    plan = ig.identities(people, p=16, k=4, cover="items")
    first, second = (plan.indices(seed=0, epoch=epoch) for epoch in (0, 1))
    assert len(set(first)) == len(people) and len(first) < 1.1 * len(people)
    blocks, later = (set(map(frozenset, epoch.reshape(-1, 4).tolist())) for epoch in (first, second))
    assert len(blocks & later) < 0.05 * len(blocks)


def test_cameras_may_be_groups_and_minus_one_is_a_camera():
    people, cameras = [0, 0, 0, 1, 1], [-1, 0, 1, -1, -1]
    forms = cameras, ig.Groups(cameras, ignore=()), [5, 6, 7, 5, 5]
    assert len({ig.identities(people, p=1, k=2, cameras=form).fingerprint for form in forms}) == 1


@given(label_columns, st.integers(1, 6), st.sampled_from(["plain", "cameras", "items"]), seeds, st.data())
def test_short_skip_leaves_small_identities_out_and_repeats_no_row_in_a_block(labels, k, way, seed, data):
    kept = {label for label in labels if labels.count(label) >= k}
    if not kept:
        with pytest.raises(ValueError, match=f"0 identities that have k={k} rows"):
            ig.identities(labels, p=1, k=k, short="skip")
        return
    cameras = data.draw(st.lists(st.integers(0, 1), min_size=len(labels), max_size=len(labels)))
    options = {"plain": {}, "cameras": {"cameras": cameras}, "items": {"cover": "items"}}[way]
    plan = ig.identities(labels, p=1, k=k, short="skip", passes=5, **options)
    blocks = plan.indices(seed=seed, epoch=0).reshape(-1, k).tolist()
    assert {labels[row] for block in blocks for row in block} == kept
    assert {len(set(block)) for block in blocks} == {k}
    assert plan.dataset_size == len(labels)
