from collections import Counter
from math import ceil, floor

import numpy as np
import pytest
from catalogue import epochs, joined, label_columns, listed, seeds
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare

import idxgen as ig


def check_law(labels, size, drop_last, **when):
    batches = listed(ig.stratified(labels, batch_size=size, drop_last=drop_last).shard(**when))
    full, rest = divmod(len(labels), size)
    assert list(map(len, batches)) == [size] * full + [rest] * (rest > 0 and not drop_last)
    assert len(set(joined(batches))) == len(joined(batches))
    shares = {label: count * size / len(labels) for label, count in Counter(labels).items()}
    for batch in batches[:full]:
        counts = Counter(labels[row] for row in batch)
        assert all(floor(share) <= counts[label] <= ceil(share) for label, share in shares.items())


@given(label_columns, st.integers(1, 50), st.booleans(), seeds, epochs)
def test_each_full_batch_has_the_floor_or_the_ceiling_of_every_share(labels, size, drop_last, seed, epoch):
    check_law(labels, size, drop_last and size <= len(labels), seed=seed, epoch=epoch)


@pytest.mark.parametrize("name, column", [("places_lt_train", "label"), ("comvoi_clean", "language")])
def test_real_labels(real_data, name, column):
    check_law(real_data(name)[column].tolist(), 256, False, seed=0, epoch=3)


def test_ignored_rows_never_come():
    plan = ig.stratified(ig.Groups([0, -1, 1, 1, -1, 0], ignore=-1), batch_size=2)
    assert sorted(plan.indices(seed=0, epoch=0)) == [0, 2, 3, 5]


def test_every_row_is_left_out_equally_often():
    """Each of this file's three chi-squared tests would fail by chance once in a million seeds."""
    plan = ig.stratified([0] * 20 + [1] * 2 + [2], batch_size=10, drop_last=True)
    uses = np.bincount(np.concatenate([plan.indices(seed=0, epoch=epoch) for epoch in range(2000)]))
    assert chisquare(2000 - uses).pvalue > 1e-6


def test_a_rare_row_stands_anywhere_in_the_epoch_and_in_its_batch():
    plan = ig.stratified([0] * 23 + [1], batch_size=6)
    places = [plan.indices(seed=0, epoch=epoch).argmax() for epoch in range(1000)]
    assert chisquare(np.bincount(places, minlength=24)).pvalue > 1e-6


def test_rare_classes_meet_all_others_equally_often():
    plan = ig.stratified([*range(12), *[99] * 12], batch_size=6)
    batches = (batch for epoch in range(1000) for batch in listed(plan.shard(seed=0, epoch=epoch)) if 0 in batch)
    assert chisquare(np.bincount(joined(batches))[1:12]).pvalue > 1e-6


def test_no_full_batch_is_refused():
    with pytest.raises(ValueError, match="at most the 3 rows"):
        ig.stratified([0, 0, 1], batch_size=4, drop_last=True)
