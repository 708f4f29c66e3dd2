import math

import numpy as np
import pytest
import slow
from catalogue import seeds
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


def test_extra_copies_are_a_fresh_subset_and_keep_labels_level():
    plan = ig.repeat_factor([["a"], ["b"]] * 200 + [["c"]] * 9600, threshold=0.045)
    uses = np.array([np.bincount(plan.indices(seed=0, epoch=epoch))[:400] for epoch in range(300)])
    assert len(np.unique(uses, axis=0)) == 300 and np.abs(uses[:, ::2].sum(axis=1) - 300).max() < 30
    assert np.abs(np.corrcoef(uses[:, :6].T) - np.eye(6)).max() < 0.3


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_a_numpy_matrix_of_labels_reads_as_its_rows():
    rows = [[1, 2], [3, 4], [1, 2]]
    assert ig.repeat_factor(np.matrix(rows), threshold=0.9).digest == ig.repeat_factor(rows, threshold=0.9).digest
