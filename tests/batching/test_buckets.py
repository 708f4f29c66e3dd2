from collections import Counter
from datetime import timedelta

import numpy as np
import pytest
import slow
import slow_rules
from catalogue import joined, listed, seeds
from hypothesis import given
from hypothesis import strategies as st

import idxgen as ig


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


@given(
    st.lists(st.integers(0, 30), min_size=1, max_size=120),
    st.none() | st.integers(1, 20),
    st.integers(30, 300),
    st.integers(1, 9),
    st.integers(1, 4),
)
def test_multiple_of(lengths, batch_size, max_tokens, multiple_of, ranks):
    limits = {"batch_size": batch_size, "max_tokens": max_tokens, "multiple_of": multiple_of}
    sizes = slow_rules.bucket_sizes(lengths, **limits)
    assert list(map(len, ig.bucketed(lengths, **limits, shuffle=False).shard())) == sizes
    in_one_window = ig.bucketed(lengths, **limits, source=ig.shuffled(len(lengths)), ranks=ranks)
    for plan in (ig.bucketed(lengths, **limits, ranks=ranks), in_one_window):
        batches = listed(plan.shard(seed=0, epoch=0))
        assert Counter(map(len, batches)) == Counter(sizes) and sorted(joined(batches)) == list(range(len(lengths)))
        assert all(len(batch) * max(lengths[row] for row in batch) <= max_tokens for batch in batches)


@given(st.lists(st.integers(0, 30) | st.floats(0, 30), min_size=1, max_size=120), st.integers(1, 12), seeds)
def test_drop_last_gives_only_full_batches(lengths, size, seed):
    kept = len(lengths) // size * size
    plan = ig.bucketed(lengths, batch_size=size, drop_last=True)
    batches = listed(plan.shard(seed=seed, epoch=0))
    assert list(map(len, batches)) == [size] * len(plan) and len(set(joined(batches))) == kept
    in_order = ig.bucketed(lengths, batch_size=size, drop_last=True, shuffle=False).indices().tolist()
    assert in_order == sorted(range(len(lengths)), key=lengths.__getitem__)[:kept]


def test_drop_last_leaves_out_other_rows_each_epoch():
    plan = ig.bucketed(np.arange(67), batch_size=32, drop_last=True)
    left_out = [row for epoch in range(22) for row in np.setdiff1d(range(67), plan.indices(seed=0, epoch=epoch))]
    assert len(set(left_out)) == 66


@pytest.mark.parametrize("rule, limit", [(ig.bucketed, "max_tokens"), (ig.packed, "capacity")])
def test_spans_of_time(rule, limit):
    seconds = [3, 9, 4, 4, 1, 7, 2]
    columns = [np.array(seconds, "m8[s]"), np.array(seconds, "m8[s]").astype("m8[ns]")]
    columns.append([timedelta(seconds=value) for value in seconds])
    expected = listed(rule(seconds, **{limit: 12}, shuffle=False).shard())
    for column in columns:
        for budget in (timedelta(seconds=12), np.timedelta64(12_000, "ms")):
            plan = rule(column, **{limit: budget}, shuffle=False)
            assert listed(plan.shard()) == expected
            assert ig.audit(plan, lengths=column).fill == pytest.approx(sum(seconds) / 12 / len(expected))
