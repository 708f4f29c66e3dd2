"""`pad_last` and `window`."""

from collections import Counter

import numpy as np
import pytest
from catalogue import joined, label_columns, listed, noise, seeds
from hypothesis import given
from hypothesis import strategies as st

import idxgen as ig


def check_padded(plan, keys, size, rows, seed=0):
    """`rows` are those that must come, and no others may."""
    batches = listed(plan.shard(seed=seed, epoch=1))
    key_sizes = Counter(keys[row] for row in rows)
    assert set(joined(batches)) == set(rows)
    assert len(batches) == sum(-(-count // size) for count in key_sizes.values())
    for batch in batches:
        assert len(batch) == size
        assert len({keys[row] for row in batch}) == 1
        assert len(set(batch)) == min(size, key_sizes[keys[batch[0]]])


@given(label_columns, st.integers(1, 12), st.booleans(), seeds)
def test_pad_last_fills_a_short_batch_with_other_rows_of_its_key(keys, size, has_source, seed):
    source = ig.shuffled(len(keys)) if has_source else None
    check_padded(ig.grouped(keys, batch_size=size, source=source, pad_last=True), keys, size, range(len(keys)), seed)


def test_pad_last_finds_other_rows_in_earlier_windows_and_only_among_the_source_s():
    keys = np.where(np.arange(80_000) % 1999 < 2, 1 + np.arange(80_000) % 4 // 2, 0)
    rows = np.arange(0, 80_000, 2)
    plan = ig.grouped(keys, batch_size=16, source=ig.shuffled(40_000).over(rows), pad_last=True)
    check_padded(plan, keys, 16, rows.tolist())


@pytest.mark.parametrize("source", [None, ig.shuffled(54)])
def test_the_advice_for_keys_that_fill_no_batch_works(source):
    keys = np.repeat([0, 1, 2, 3], [40, 9, 3, 2])
    with pytest.raises(ValueError, match="pad_last=True"):
        ig.grouped(keys, batch_size=4, source=source, drop_last=True)
    plan = ig.grouped(keys, batch_size=4, source=source, pad_last=True)
    check_padded(plan, keys, 4, range(54))
    assert plan.count_indices(plan.layout(world_size=2)) == 8 * 4
    with pytest.raises(ValueError, match="only one"):
        ig.grouped(keys, batch_size=4, source=source, drop_last=True, pad_last=True)


RULES = {
    "packed": lambda lengths, **options: ig.packed(lengths, capacity=500, **options),
    "even": lambda lengths, **options: ig.packed(lengths, capacity=500, even=True, **options),
    "tokens": lambda lengths, **options: ig.bucketed(lengths, max_tokens=500, **options),
    "size": lambda lengths, **options: ig.bucketed(lengths, batch_size=5, **options),
}


@pytest.mark.parametrize("name", RULES)
@given(st.integers(1, 40), st.integers(1, 2000), st.booleans())
def test_a_window_keeps_a_curriculum_s_order(name, fives, rows, shuffle):
    window = 5 * fives
    plan = RULES[name](noise(rows, 4) % 99, source=ig.sequential(rows), window=window, shuffle=shuffle)
    order = plan.indices(seed=0, epoch=0)
    assert sorted(order) == list(range(rows))
    assert (order // window == np.arange(rows) // window).all()


@pytest.mark.parametrize("name", RULES)
@pytest.mark.parametrize("window", [1, 7, 300])
def test_a_window_over_a_random_source_loses_no_draw(name, window):
    source = ig.tempered(np.arange(400) < 40)
    plan = RULES[name](noise(400, 4) % 99, source=source, window=window, ranks=2)
    for epoch in range(5):
        given_rows, drawn = (Counter(each.indices(seed=0, epoch=epoch).tolist()) for each in (plan, source))
        assert not drawn - given_rows


def test_a_window_is_part_of_the_plan_and_needs_a_source():
    plans = [RULES["size"]([1] * 99, source=ig.shuffled(99), window=window) for window in (None, 10, 20)]
    assert len({plan.fingerprint for plan in plans}) == 3
    with pytest.raises(TypeError, match=r"source=sequential\(len\(lengths\)\)"):
        ig.packed([1], capacity=1, window=5)
