import math
import random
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
