import random

import numpy as np
import slow
from catalogue import joined, label_columns, listed
from chance import assert_same_law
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


def test_common_voice_languages(real_data):
    languages = real_data("comvoi_clean")["language"]
    indices = ig.round_robin(languages, batch_size=50).indices(seed=0, epoch=0)
    assert (languages[indices].reshape(-1, 5) == range(5)).all()
    assert len(set(indices)) == len(indices) == 5 * np.bincount(languages).min()
