from collections import Counter

import numpy as np
import pytest
from catalogue import joined, listed, seeds
from chance import assert_follows
from hypothesis import given
from hypothesis import strategies as st
from slow_rules import key_batch_sizes

import idxgen as ig

key_columns = st.lists(st.integers(-1, 3), min_size=1, max_size=80)
size_mappings = st.fixed_dictionaries(dict.fromkeys(range(-1, 4), st.integers(1, 9)))


def key_of(batch, keys):
    (key,) = {keys[row] for row in batch}
    return key


@given(key_columns, size_mappings, st.booleans(), st.booleans(), seeds)
def test_batches_of_one_key(keys, sizes, drop_last, shuffle, seed):
    plan = ig.grouped(keys, batch_size=sizes, drop_last=drop_last, shuffle=shuffle, check=False)
    batches = listed(plan.shard(seed=seed, epoch=0))
    assert Counter((key_of(batch, keys), len(batch)) for batch in batches) == key_batch_sizes(keys, sizes, drop_last)
    assert len(set(joined(batches))) == len(joined(batches))


def test_three_tasks():
    tasks = ["qa"] * 50 + ["nli"] * 21 + ["sts"] * 9
    batches = listed(ig.grouped(tasks, batch_size=4).shard(seed=0, epoch=0))
    assert Counter(key_of(batch, tasks) for batch in batches) == {"qa": 13, "nli": 6, "sts": 3}
    assert sorted(joined(batches)) == list(range(80))


def test_keys_take_turns_in_proportion_with_any_company():
    plan = ig.grouped([0, 0, 0, 0, 1, 1], batch_size=2)
    middles = [frozenset(plan.shard(seed=0, epoch=epoch)[1].tolist()) for epoch in range(2000)]
    pairs = {frozenset([first, second]): 2 / 6 for first in range(4) for second in range(first)}
    assert_follows(middles, pairs | {frozenset([4, 5]): 1})


def test_drop_last_reaches_every_row_in_time():
    plan = ig.grouped([0] * 7 + [1] * 5, batch_size=4, drop_last=True)
    assert set(joined(plan.indices(seed=0, epoch=epoch) for epoch in range(20))) == set(range(12))


def test_ignored_rows_are_never_drawn():
    groups = ig.Groups([0, -1, 1, 0, 1], ignore=-1)
    for source in (None, ig.balanced(groups)):
        plan = ig.grouped(groups, batch_size=2, source=source)
        assert sorted(plan.indices(seed=0, epoch=0)) == [0, 2, 3, 4] and plan.dataset_size == 5


def test_a_source_s_batches_come_as_they_fill():
    keys = np.random.default_rng(0).choice(5, 50_000, p=[0.6, 0.2, 0.1, 0.0999, 0.0001]).tolist()
    sizes, source = dict(enumerate([32, 7, 8, 64, 9])), ig.shuffled(50_000)
    expected, waiting = [], {key: [] for key in sizes}
    for row in source.shard(seed=3, epoch=1):
        waiting[keys[row]].append(row)
        if len(waiting[keys[row]]) == sizes[keys[row]]:
            expected.append(waiting[keys[row]])
            waiting[keys[row]] = []
    assert (
        listed(ig.grouped(keys, batch_size=sizes, source=source, drop_last=True, check=False).shard(seed=3, epoch=1))
        == expected
    )
    batches = listed(ig.grouped(keys, batch_size=sizes, source=source).shard(seed=3, epoch=1))
    assert sorted(batches) == sorted([*expected, *filter(None, waiting.values())])


def test_common_voice_by_language(real_data):
    language = real_data("comvoi_clean")["language"]
    plan = ig.grouped(language, batch_size=16, source=ig.balanced(language, per_class=3200))
    assert Counter(key_of(batch, language) for batch in plan.shard(seed=0, epoch=0)) == dict.fromkeys(range(5), 200)


@pytest.mark.parametrize("container", [list, iter, np.float64, np.float32, np.float16])
@pytest.mark.parametrize("source", [None, ig.sequential(5)])
def test_fractional_keys(container, source):
    ratios = [0.75, 1.33, 0.75, 1.33, 1.0]
    for size, batches in [(2, [[0, 2], [1, 3], [4]]), ({0.75: 2, 1: 2, 1.33: 1}, [[0, 2], [1], [3], [4]])]:
        plan = ig.grouped(container(ratios), batch_size=size, source=source, shuffle=False)
        assert sorted(listed(plan.shard())) == batches


def test_fractional_keys_that_nearly_all_differ_are_refused():
    ratios = np.linspace(0.5, 2, 1000)
    with pytest.raises(ValueError, match=r"1000 distinct.*np\.round.*np\.digitize"):
        ig.grouped(ratios, batch_size=100)
    assert len(ig.grouped(np.round(ratios, 1), batch_size=100)) == 16
    with pytest.raises(ValueError, match="missing"):
        ig.grouped([0.75, np.nan, 0.75], batch_size=2)
    with pytest.raises(ValueError, match=r"got none for 1\.33"):
        ig.grouped([0.75, 1.33], batch_size={0.75: 2})
