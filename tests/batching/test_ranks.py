import warnings

import numpy as np
import pytest
from catalogue import joined, listed, seeds
from hypothesis import given
from hypothesis import strategies as st
from slow_rules import chat_lengths, padded, squares, step_efficiency

import idxgen as ig

CHAT = chat_lengths(100_000)


@pytest.mark.parametrize("ranks, target", [(2, 0.99), (8, 0.98), (64, 0.94)])
def test_step_efficiency_of_buckets(ranks, target):
    plan = ig.bucketed(CHAT, batch_size=16, ranks=ranks)
    assert min(step_efficiency(plan, CHAT, ranks, padded, epoch=epoch) for epoch in range(3)) >= target
    assert step_efficiency(plan, CHAT, ranks // 2, padded) >= target


def test_step_efficiency_of_attention():
    plan = ig.bucketed(CHAT, max_tokens=16_384, ranks=8)
    assert step_efficiency(plan, CHAT, 8, lambda lengths: padded(lengths**2), squares) >= 0.98


@pytest.mark.parametrize("source", [None, ig.uniform(100_000)], ids=repr)
def test_step_efficiency_of_packs(source):
    plan = ig.packed(CHAT, capacity=4096, ranks=8, source=source)
    assert step_efficiency(plan, CHAT, 8, squares, squares) >= 0.97


def test_groups_stay_aligned_across_the_windows_of_a_source():
    plan = ig.bucketed(CHAT, batch_size=17, ranks=8, source=ig.uniform(100_000))
    assert step_efficiency(plan, CHAT, 8, padded) >= 0.96


@pytest.mark.parametrize("source", [None, ig.shuffled(8003)], ids=repr)
def test_groups_stay_aligned_across_the_epochs_of_a_mixture_s_part(source):
    part = ig.bucketed(CHAT[:8003], batch_size=2, ranks=8, source=source)
    plan = ig.mix([part, part], ranks=8, num_samples=8 * 3000, concatenated=False)
    assert len(part) % 8 and step_efficiency(plan, CHAT, 8, padded, epoch=1) >= 0.98
    alone = ig.mix([part], ranks=8, num_samples=8 * len(part))
    assert (np.bincount(alone.indices(seed=0, epoch=0)) == 8).all()


@pytest.mark.parametrize("mapped", [False, True])
def test_groups_stay_aligned_across_the_stages_of_a_mixture_s_part(mapped):
    stages = [ig.bucketed(CHAT[:8003], batch_size=2, ranks=ranks) for ranks in (1, 8, 16)]
    part = ig.schedule([stage.over(np.arange(8003)) if mapped else stage for stage in stages])
    plan = ig.mix([part], ranks=8, num_samples=8 * 1000, concatenated=False, check=False)
    assert len(part) % 8 and step_efficiency(plan, CHAT, 8, padded, epoch=1) >= 0.98


def test_step_efficiency_on_librispeech(real_data):
    lengths = real_data("librispeech_train100_lengths")["num_samples"].astype(np.int64)
    plan = ig.bucketed(lengths, max_tokens=200 * 16_000, ranks=8)
    assert step_efficiency(plan, lengths, 8, lambda lengths: padded(lengths**2), squares) >= 0.98


@given(st.integers(1, 60), st.integers(1, 9), st.booleans(), seeds)
def test_each_group_holds_neighbours_in_cost(rows, ranks, with_source, seed):
    source = ig.shuffled(rows) if with_source else None
    costs = ig.packed(np.arange(rows), capacity=99, max_items=1, ranks=ranks, source=source, shuffle=with_source)
    order = costs.indices(seed=seed, epoch=0).tolist()
    groups = [sorted(order[start : start + ranks]) for start in range(0, rows, ranks)]
    assert joined(sorted(groups)) == list(range(rows))


def test_groups_come_in_random_order_and_the_incomplete_one_moves():
    lengths = np.arange(1, 1004)
    plan = ig.bucketed(lengths, batch_size=1, ranks=8)
    epochs = [lengths[plan.indices(seed=0, epoch=epoch)] for epoch in range(40)]
    groups = np.concatenate([epoch[:1000].reshape(-1, 8) for epoch in epochs])
    assert abs(np.corrcoef(groups[1:, 0], groups[:-1, 0])[0, 1]) < 0.08  # Over five standard deviations.
    assert np.bincount(groups.argmax(axis=1)).max() < len(groups) / 6
    assert len({round(epoch[1000:].mean() / 8) for epoch in epochs}) > 30


def test_a_resume_inside_a_group_keeps_all_data_and_warns():
    plan, when = ig.bucketed(CHAT[:400], batch_size=4, ranks=8), {"seed": 0, "epoch": 0, "tail": "exact"}
    with pytest.warns(UserWarning, match="batch 10.*ranks=8.*multiple of 8"):
        rest = [plan.shard(**when, rank=rank, world_size=4, start=10) for rank in range(4)]
    assert sorted(batch for shard in rest for batch in listed(shard)) == sorted(listed(plan.shard(**when)[10:]))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        for start, world_size in ((16, 3), (12, 4), (10, 1), (100, 8)):
            plan.shard(**when, world_size=world_size, start=start)
