import math
import random

import numpy as np
import pytest
import slow
from catalogue import seeds
from chance import assert_same_law
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import idxgen as ig


def check_repeats(label_lists, threshold, seed=0, epochs=1):
    factors, plan = (
        np.array(slow.repeat_factors(label_lists, threshold)),
        ig.repeat_factor(label_lists, threshold=threshold),
    )
    assert len(plan) == math.ceil(factors.sum() - 1e-9)
    uses = np.array([np.bincount(plan.indices(seed=seed, epoch=epoch)) for epoch in range(epochs)])
    assert (uses >= np.floor(factors + 1e-9)).all() and (uses <= np.ceil(factors - 1e-9)).all()
    return np.abs(uses.mean(axis=0) - factors).max()


@given(st.lists(st.lists(st.integers(2, 9), max_size=3), min_size=1, max_size=60), st.floats(0, 1), seeds)
def test_items_appear_floor_or_ceil_times(label_lists, threshold, seed):
    check_repeats(label_lists, threshold, seed)


def test_rare_labels():
    label_lists = [["rare", "common"]] * 4 + [["common"]] * 96
    assert len(ig.repeat_factor(label_lists, threshold=0.09)) == 102
    assert check_repeats(label_lists, 0.09, epochs=1000) < 0.08


def test_coco(real_data):
    data = real_data("coco_multilabel")
    assert check_repeats(np.split(data["labels"], data["indptr"][1:-1]), 0.05, epochs=300) < 0.15


@pytest.mark.parametrize(
    "convert", [list, np.array, lambda rows: np.array(rows, bool), sparse.csr_matrix, sparse.coo_array]
)
def test_multi_hot_gives_the_same_plan(convert):
    matrix = convert([[1, 0, 0], [1, 0, 1], [0, 0, 0], [1, 0, 0]])
    expected = ig.repeat_factor([{5}, (5, 8, 8), [], np.array([5])], threshold=0.9)
    assert ig.repeat_factor(multi_hot=matrix, threshold=0.9).fingerprint == expected.fingerprint


@given(st.integers(1, 50), st.integers(1, 7), seeds)
def test_repeat_augment(size, k, seed):
    plain = ig.shuffled(size).indices(seed=seed, epoch=1)
    assert np.array_equal(ig.shuffled(size).repeat_augment(k).indices(seed=seed, epoch=1), plain.repeat(k)[:size])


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


def test_extra_copies_are_a_fresh_subset_and_keep_labels_level():
    plan = ig.repeat_factor([["a"], ["b"]] * 200 + [["c"]] * 9600, threshold=0.045)
    uses = np.array([np.bincount(plan.indices(seed=0, epoch=epoch))[:400] for epoch in range(300)])
    assert len(np.unique(uses, axis=0)) == 300 and np.abs(uses[:, ::2].sum(axis=1) - 300).max() < 30
    assert np.abs(np.corrcoef(uses[:, :6].T) - np.eye(6)).max() < 0.3
