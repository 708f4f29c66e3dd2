import numpy as np
import pytest
import slow
from hypothesis import given
from hypothesis import strategies as st

import idxgen as ig


@given(st.lists(st.integers(-3, 3) | st.integers(-(2**70), 2**70), min_size=1) | st.lists(st.text("abé😀"), min_size=1))
def test_groups(labels):
    groups, expected = ig.Groups(labels, ignore=()), slow.by_class(labels)
    assert groups.classes.tolist() == list(expected) and groups.sizes.tolist() == list(map(len, expected.values()))
    assert groups.classes[groups.class_numbers()].tolist() == labels


@pytest.mark.parametrize("convert", [lambda ids: ids * 10**9, lambda ids: ids.astype(str), lambda ids: ids.astype("S")])
def test_groups_with_many_sparse_labels(convert):
    labels = convert(np.random.default_rng(0).integers(-9000, 9000, 30_000))
    classes, numbers = np.unique(labels, return_inverse=True)
    groups = ig.Groups(labels)
    assert np.array_equal(groups.classes, classes) and np.array_equal(groups.class_numbers(), numbers)
