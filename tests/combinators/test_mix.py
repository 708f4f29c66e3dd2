import math
from fractions import Fraction
from itertools import combinations

import numpy as np
import pytest
from catalogue import epochs, flat_plans, seeds, stream
from chance import assert_follows
from hypothesis import given
from hypothesis import strategies as st

import idxgen as ig
from idxgen.kernels.keys import derive_key, purpose


@given(st.lists(st.integers(0, 1000), min_size=1, max_size=40).filter(any), st.integers(1, 300), seeds)
def test_every_run_ends_close_to_the_shares(weights, length, seed):
    plan = ig.mix([ig.sequential(1)] * len(weights), weights, num_samples=length)
    sources = stream(plan, 4, seed)
    for end in {epoch * length + min(run, length) for epoch in range(4) for run in range(64, length + 64, 64)}:
        counts = np.bincount(sources[:end], minlength=len(weights))
        assert np.abs(counts - end * np.array(weights) / sum(weights)).max() <= max(1, math.log2(len(weights)))


@given(st.lists(flat_plans(1), min_size=1, max_size=4), st.integers(1, 200), st.integers(0, 2**63 - 1))
def test_each_source_runs_through_its_own_epochs_in_order(sources, length, seed):
    mixed, base = stream(ig.mix(sources, range(1, len(sources) + 1), num_samples=length, check=False), 3, seed), 0
    for number, source in enumerate(sources):
        taken = mixed[(mixed >= base) & (mixed < base + source.dataset_size)] - base
        own = stream(source, len(taken) // len(source) + 1, derive_key(purpose("mix"), seed, number) % 2**64)
        assert np.array_equal(taken, own[: len(taken)])
        base += source.dataset_size


@given(st.lists(st.integers(0, 150), min_size=1, max_size=9).filter(any), epochs)
def test_default_weights_give_every_item_once(sizes, epoch):
    assert sorted(ig.mix(map(ig.shuffled, sizes)).indices(seed=0, epoch=epoch)) == list(range(sum(sizes)))


def test_places_in_a_run_are_uniform():
    plan = ig.mix([ig.sequential(1)] * 3, [2, 1, 2], num_samples=5)
    law = {
        tuple(1 if at == one else 0 if at in zeros else 2 for at in range(5)): 1
        for one in range(5)
        for zeros in combinations(set(range(5)) - {one}, 2)
    }
    assert_follows(map(tuple, stream(plan, 3000).reshape(-1, 5).tolist()), law)


@pytest.mark.parametrize(
    "weights, whole",
    [
        ([0.7, 0.3], [7, 3]),
        (np.float32([0.7, 0.3]), [7, 3]),
        ([1 / 3, 2 / 3], [1, 2]),
        ([0.001, 0.999], [1, 999]),
        ([0.1 + 0.2, 0.6], [1, 2]),
        ([70.0, 30.0], [14, 6]),
        ([1e-300, 3e-300], [1, 3]),
    ],
)
def test_equal_proportions_give_the_same_plan(weights, whole):
    sources = [ig.shuffled(70), ig.shuffled(30)]
    assert ig.mix(sources, weights).fingerprint == ig.mix(sources, whole).fingerprint


@pytest.mark.parametrize("num_samples, length", [("first", 14), ("all", 334), (9, 9)])
def test_lengths(num_samples, length):
    sources = [ig.shuffled(10), ig.shuffled(100), ig.shuffled(0)]
    assert len(ig.mix(sources, [0.7, 0.3, 0], num_samples=num_samples)) == length


def test_a_tiny_source_neither_starves_nor_overflows():
    indices = stream(ig.mix([ig.shuffled(3), ig.shuffled(500)], [0.001, 0.999], num_samples=100), 200)
    assert (indices < 3).sum() == 20 and indices.max() < 503


@pytest.mark.parametrize("world_size", [2, 8, 64])
def test_every_rank_sees_every_source(world_size):
    plan = ig.mix([ig.shuffled(50_000), ig.shuffled(50_000)])
    for rank in range(world_size):
        assert 0.43 < (plan.indices(seed=0, epoch=0, rank=rank, world_size=world_size) < 50_000).mean() < 0.57


def test_equal_sources_do_not_move_in_step():
    indices = ig.mix([ig.shuffled(50)] * 2).indices(seed=0, epoch=0)
    assert indices[indices < 50].tolist() != (indices[indices >= 50] - 50).tolist()


def test_counts_are_exact_far_into_a_huge_mixture():
    sizes = [2**61 + 1, 2**60 + 7, 3**30]
    shard = ig.mix(map(ig.sequential, sizes)).shard(seed=0, epoch=12345)
    run = shard[2**61 : 2**61 + 64]
    assert abs(int(run[run < sizes[0]].min()) - Fraction(2**61 * sizes[0], sum(sizes))) <= 1
    assert max(index for index in shard[-200:] if index < sizes[0]) == sizes[0] - 1


def test_common_voice(real_data):
    clips = real_data("commonvoice17_counts")["train_clips"]
    plan = ig.mix([ig.shuffled(count) for count in clips], clips**0.5, num_samples=1_000_000)
    counts = np.bincount(np.searchsorted(clips.cumsum(), stream(plan, 2), "right"), minlength=124)
    assert np.abs(counts - 2e6 * clips**0.5 / (clips**0.5).sum()).max() <= math.log2(124)
