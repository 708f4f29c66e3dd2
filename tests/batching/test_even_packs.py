"""`packed(even=True)`, and packs under several budgets."""

import heapq

import numpy as np
import pytest
from catalogue import epochs, joined, listed, seeds
from hypothesis import given, settings
from hypothesis import strategies as st

import idxgen as ig


def log_normal(size, median, sigma, longest, seed=0):
    return np.random.default_rng(seed).lognormal(np.log(median), sigma, size).astype(np.int64).clip(16, longest)


TWO_SOURCES = np.append(log_normal(50_000, 250, 0.6, 8192), log_normal(10_000, 1500, 0.7, 8192, seed=1))
SOURCE_OF = np.arange(60_000) >= 50_000


def packs_of(plan, epoch=0, seed=0):
    return listed(plan.shard(seed=seed, epoch=epoch))


@settings(max_examples=3 * settings.default.max_examples)
@given(st.lists(st.integers(0, 60), min_size=1, max_size=300), st.integers(60, 300), st.integers(1, 40), seeds, epochs)
def test_even_packs_hold_every_row_once_within_the_limits_and_a_point_of_best_fit(lengths, capacity, most, seed, epoch):
    limits = {"capacity": capacity, "max_items": most}
    packs = packs_of(ig.packed(lengths, even=True, **limits), epoch, seed)
    assert sorted(joined(packs)) == list(range(len(lengths)))
    assert max(sum(lengths[row] for row in pack) for pack in packs) <= capacity
    assert set(map(len, packs)) <= set(range(1, most + 1))
    assert len(packs) <= 1.01 * len(ig.packed(lengths, shuffle=False, **limits))


@given(st.lists(st.integers(1, 30), min_size=60, max_size=99), st.integers(2, 5))
def test_with_room_to_spare_each_row_goes_to_the_emptiest_pack(lengths, count):
    loads = [0] * count
    for length in sorted(lengths, reverse=True):
        heapq.heapreplace(loads, loads[0] + length)
    plan = ig.packed(lengths, capacity=max(loads), even=True, shuffle=False)
    if len(plan) == count:  # Best fit can need one more.
        assert sorted(sum(lengths[row] for row in pack) for pack in packs_of(plan)) == sorted(loads)


@pytest.mark.parametrize("source", [None, ig.shuffled(60_000)])
@pytest.mark.parametrize("capacity, most_spread", [(8192, 1.5), (32_768, 0.5)])
def test_steps_hold_the_mixture(source, capacity, most_spread):
    reports = [
        ig.audit(plan, SOURCE_OF, lengths=TWO_SOURCES, seed=0, world_size=8)
        for plan in (
            ig.packed(TWO_SOURCES, capacity=capacity, source=source, ranks=8, even=even) for even in (True, False)
        )
    ]
    assert reports[0].step_spread < most_spread
    assert reports[0].fill > 0.994
    assert reports[1].step_spread > 4
    assert ["even=True" in str(report) for report in reports] == [False, True]


@pytest.mark.parametrize("capacity", [8192, 32_768])
def test_sources_without_very_short_rows_are_even_too(capacity):
    rng = np.random.default_rng(0)
    lengths = np.append(rng.integers(250, 500, 20_000), rng.integers(750, 1500, 10_000))
    plan = ig.packed(lengths, capacity=capacity, even=True, ranks=8)
    assert ig.audit(plan, lengths >= 750, lengths=lengths, seed=0, world_size=8).step_spread < 1.5


def test_under_a_tight_max_items_even_packs_are_fewer_than_best_fit_s():
    lengths = log_normal(30_000, 500, 1, 4096)
    even, plain = (len(ig.packed(lengths, capacity=4096, max_items=5, even=even)) for even in (True, False))
    assert even < 0.9 * plain


def test_ranks_get_equal_attention_costs():
    packs = packs_of(ig.packed(TWO_SOURCES, capacity=8192, ranks=8, even=True))
    costs = np.array([np.square(TWO_SOURCES[pack]).sum() for pack in packs[: len(packs) // 8 * 8]]).reshape(-1, 8)
    assert costs.mean(axis=1).sum() / costs.max(axis=1).sum() > 0.97


HARD_LENGTHS = {
    "two a pack": (log_normal(10_000, 900, 0.8, 2048), 2048),
    "long documents": (log_normal(10_000, 6000, 0.8, 32_768), 32_768),
    "few long documents": (log_normal(2000, 6000, 0.8, 32_768), 32_768),
    "uniform": (np.random.default_rng(0).integers(1, 32_769, 2000), 32_768),
    "narrow": (np.random.default_rng(0).integers(5000, 11_000, 2000), 32_768),
    "all different": (log_normal(2000, 30_000, 1, 10**6), 10**6),
}


@pytest.mark.parametrize("name", HARD_LENGTHS)
@pytest.mark.parametrize("has_source", [False, True])
def test_hard_lengths_keep_their_fill_and_get_new_companions(name, has_source):
    lengths, capacity = HARD_LENGTHS[name]
    options = {"capacity": capacity, "source": ig.shuffled(len(lengths)) if has_source else None}
    plan = ig.packed(lengths, even=True, **options)
    assert len(plan) <= 1.01 * len(ig.packed(lengths, shuffle=False, **options))
    first, second = ({frozenset(pack) for pack in packs_of(plan, epoch) if len(pack) > 2} for epoch in (0, 1))
    assert len(first & second) <= 0.05 * len(first)
    assert max(lengths[pack].sum() for pack in packs_of(plan, 1)) <= capacity


def test_real_lengths(real_data):
    samples = real_data("librispeech_train100_lengths")["num_samples"]
    plan = ig.packed(samples, capacity=1_600_000, even=True)
    assert sorted(plan.indices(seed=0, epoch=0)) == list(range(len(samples)))
    assert max(samples[pack].sum() for pack in packs_of(plan)) <= 1_600_000
    assert len(plan) <= 1.01 * len(ig.packed(samples, capacity=1_600_000, shuffle=False))


def test_even_packs_keep_the_copies_of_a_row_apart():
    source = ig.balanced(np.arange(3000) < 100, per_class=2900)
    plan = ig.packed(TWO_SOURCES[::20], capacity=8192, source=source, even=True)
    packs = packs_of(plan)
    assert all(len(set(pack)) == len(pack) for pack in packs)
    assert (np.bincount(joined(packs)) >= np.bincount(source.indices(seed=0, epoch=0))).all()


@settings(max_examples=3 * settings.default.max_examples)
@given(st.lists(st.tuples(*[st.integers(0, 9)] * 3), min_size=1, max_size=99), st.integers(1, 12), st.booleans(), seeds)
def test_every_budget_holds(rows, most, even, seed):
    sizes, capacity = np.array(rows), {"a": 9, "b": 20, "c": 31}
    plan = ig.packed(dict(zip("abc", sizes.T, strict=True)), capacity=capacity, max_items=most, even=even)
    packs = packs_of(plan, seed=seed)
    assert sorted(joined(packs)) == list(range(len(rows)))
    assert all((sizes[pack].sum(axis=0) <= [9, 20, 31]).all() for pack in packs)
    assert set(map(len, packs)) <= set(range(1, most + 1))


def graphs(count):
    rng = np.random.default_rng(0)
    nodes = log_normal(count, 40, 0.7, 500)
    edges = (nodes * rng.lognormal(np.log(2.2), 0.5, count)).astype(int).clip(0, 1280)
    return {"nodes": nodes, "edges": edges}, {"nodes": 512, "edges": 1280}


def dialogues(count):
    images = np.random.default_rng(1).choice([0, 1, 2, 4], count, p=[0.4, 0.3, 0.2, 0.1])
    return {"tokens": log_normal(count, 150, 1, 1024), "images": images}, {"tokens": 1024, "images": 6}


@pytest.mark.parametrize("data", [graphs, dialogues])
@pytest.mark.parametrize("count", [3000, 30_000])
def test_budgets_need_few_packs_and_give_new_ones_each_epoch(data, count):
    columns, capacity = data(count)
    plan = ig.packed(columns, capacity=capacity)
    assert len(plan) <= 1.04 * max(columns[name].sum() / capacity[name] for name in capacity)
    first, second = ({frozenset(pack) for pack in packs_of(plan, epoch) if len(pack) > 2} for epoch in (0, 1))
    assert len(first & second) <= 0.05 * len(first)
    assert all(columns[name][list(pack)].sum() <= capacity[name] for name in capacity for pack in second)


def test_budgets_come_from_a_frame_too_and_one_is_a_plain_column():
    columns, capacity = dialogues(99)
    expected = ig.packed(columns, capacity=capacity).fingerprint
    pd, pl, pa, datasets = map(pytest.importorskip, ("pandas", "polars", "pyarrow", "datasets"))
    for build in (pd.DataFrame, pl.DataFrame, pa.table, datasets.Dataset.from_dict):
        assert ig.packed(build({"text": ["a"] * 99, **columns}), capacity=capacity).fingerprint == expected
    alone = ig.packed({"tokens": columns["tokens"]}, capacity={"tokens": 1024})
    assert alone.fingerprint == ig.packed(columns["tokens"], capacity=1024).fingerprint


@pytest.mark.parametrize(
    "lengths, options, message",
    [
        ({"a": [1], "b": [1]}, {"capacity": 5}, "the same keys"),
        ({"a": [1], "b": [1]}, {"capacity": {"a": 5}}, "the same keys"),
        ([1], {"capacity": {"a": 5}}, "the same keys"),
        ({"a": [1], "b": [7]}, {"capacity": {"a": 5, "b": 5}}, r"capacity\['b'\]=5, got 7.0 at row 0"),
        ({"a": [1], "b": [1, 1]}, {"capacity": {"a": 5, "b": 5}}, "as long as"),
        ({"a": [1], "b": [1]}, {"capacity": {"a": 5, "b": 5}, "source": ig.shuffled(1)}, "take no source"),
    ],
)
def test_bad_budgets(lengths, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        ig.packed(lengths, **options)
