"""What `split` promises. `test_shards.py` compares it with a slow version, for any plan."""

from itertools import islice

import numpy as np
import pytest
from catalogue import joined, listed, noise, seeds, split_plans
from hypothesis import given
from hypothesis import strategies as st

import idxgen as ig
from idxgen_adapters.plain import Sampler

ROWS = 600
LENGTHS = noise(ROWS, 4) % 500 + 1
PEOPLE = np.arange(ROWS) // 10
BACKWARDS = np.arange(ROWS)[::-1]


def steps(plan, world_size, **when):
    when = {"seed": 0, "epoch": 0, **when}
    ranks = [listed(plan.shard(rank=rank, world_size=world_size, **when)) for rank in range(world_size)]
    return list(zip(*ranks, strict=True))


@pytest.mark.filterwarnings("ignore:a batch is shorter")
@given(split_plans(), st.integers(1, 9), seeds)
def test_each_step_holds_one_batch_on_any_number_of_ranks(plan, world_size, seed):
    batches = listed(plan.steps.shard(seed=seed, epoch=0))
    assert [set(joined(step)) for step in steps(plan, world_size, seed=seed)] == list(map(set, batches))
    assert plan.fingerprint == plan.steps.fingerprint


@pytest.mark.parametrize("cost", [None, LENGTHS])
@pytest.mark.parametrize("world_size", [2, 7, 8])
def test_parts_differ_by_one_row_or_are_padded(cost, world_size):
    batches = ig.bucketed(LENGTHS, max_tokens=9000)
    assert max(np.ptp(list(map(len, step))) for step in steps(batches.split(cost=cost), world_size)) == 1
    padded = steps(batches.split(cost=cost, pad=True), world_size)
    assert [set(map(len, step)) for step in padded] == [
        {-(-len(batch) // world_size)} for batch in batches.shard(seed=0, epoch=0)
    ]


def test_only_a_batch_of_fewer_rows_than_ranks_is_padded():
    plan = ig.sequential(7).batch(5).split()
    assert steps(plan, 4) == [([0, 1], [2], [3], [4]), ([5], [6], [6], [5])]
    assert [plan.shard(rank=rank, world_size=4).padding().sum() for rank in range(4)] == [0, 0, 1, 1]
    assert steps(plan, 4, tail="drop") == steps(plan, 4)[:1]


def test_padding_repeats_other_rows_of_a_pack_each_epoch():
    plan = ig.packed(LENGTHS, capacity=9000, even=True).split(pad=True)
    uses = np.bincount(joined(joined(step) for epoch in range(30) for step in steps(plan, 8, epoch=epoch)))
    assert uses.max() < 30 * 1.5


@pytest.mark.parametrize("per_rank, least", [(16, 0.99), (8, 0.97)])
def test_no_rank_waits(per_rank, least):
    lengths = np.random.default_rng(1).lognormal(np.log(400), 1, 64_000).astype(int).clip(16, 4096)
    plan = ig.shuffled(len(lengths)).batch(8 * per_rank).split(cost=lengths)
    loads = np.array([[lengths[part].sum() for part in step] for step in steps(plan, 8)])
    assert loads.mean(axis=1).sum() / loads.max(axis=1).sum() > least


def test_real_durations_are_balanced(real_data):
    samples = real_data("librispeech_train100_lengths")["num_samples"]
    plan = ig.shuffled(len(samples)).batch(64).split(cost=samples / 16_000)
    loads = np.array([[samples[part].sum() for part in step] for step in steps(plan, 8, tail="drop")])
    assert loads.mean(axis=1).sum() / loads.max(axis=1).sum() > 0.98


def identities(k, **options):
    return ig.identities(PEOPLE, p=6, k=k, **options)


def clips(**options):
    return ig.scenes(PEOPLE, batch_size=24, num_batches=10, frames_per_sequence=[2, 3, 5], **options)


WITH_BLOCKS = {
    "identities": identities(4),
    "covering": identities(3, cover="items"),
    "clips": clips(),
    "windows": clips(consecutive=True),
    "over": clips().over(BACKWARDS),
    "mix": ig.mix([identities(2), clips().over(BACKWARDS, dataset_size=ROWS), identities(5)], num_samples=70),
    "shared mix": ig.mix([identities(2), identities(3)], num_samples=70, concatenated=False),
    "schedule": ig.schedule([identities(2), clips(), clips(), identities(3)]),
}


@pytest.mark.parametrize("name", WITH_BLOCKS)
@pytest.mark.parametrize("has_cost", [False, True])
def test_identities_and_clips_stay_on_one_rank_and_count_as_one_row(name, has_cost):
    batches = WITH_BLOCKS[name]
    plan = batches.split(cost=noise(batches.index_bound, 1) % 99 if has_cost else None)
    for epoch in range(4):
        for step, batch in zip(steps(plan, 4, epoch=epoch), batches.shard(seed=0, epoch=epoch), strict=True):
            owners = [{row // 10 for row in part} for part in step]
            assert sorted(joined(step)) == sorted(batch)
            assert sum(map(len, owners)) == len(set.union(*owners))
            assert np.ptp(list(map(len, owners))) <= 1


def test_plain_batches_in_a_mix_with_identities_are_divided_by_row():
    plan = ig.mix([identities(4), ig.uniform(3, num_samples=80).batch(8)]).split()
    assert {tuple(map(len, step)) for step in steps(plan, 3)} == {(8, 8, 8), (3, 3, 2)}


@pytest.mark.parametrize("batches", [ig.shuffled(ROWS).batch(32), ig.packed(LENGTHS, capacity=4000), identities(4)])
@given(st.integers(1, 9), st.integers(1, 9), st.integers(0, 10))
def test_a_run_goes_on_with_the_same_steps_on_other_ranks(batches, before, after, stop):
    plan = batches.split(cost=LENGTHS)
    first = Sampler(plan, seed=0, rank=before - 1, world_size=before)
    list(islice(first, stop))
    for rank in range(after):
        second = Sampler(plan, seed=0, rank=rank, world_size=after)
        second.load_state_dict(first.state_dict())
        second.set_epoch(0)
        assert listed(second) == [step[rank] for step in steps(plan, after)[stop:]]


def test_a_state_from_before_the_split_goes_on():
    flat = ig.shuffled(ROWS)
    first = Sampler(flat.batch(5), seed=0, rank=0, world_size=2)
    list(islice(first, 3))
    second = Sampler(flat.batch(16).split(), seed=0, rank=1, world_size=2)
    second.load_state_dict(first.state_dict())
    assert next(iter(second)).tolist() == flat.indices(seed=0, epoch=0)[38:46].tolist()


def test_a_rank_of_very_many_reads_only_its_own_part():
    plan = ig.shuffled(10**12).batch(64).split()
    part = plan.shard(seed=0, epoch=0, rank=2**31 - 1, world_size=2**31)[5]
    assert len(part) == 1
    assert part[0] in plan.steps.shard(seed=0, epoch=0)[5]


@pytest.mark.parametrize("cost", [np.zeros(8), np.full(8, -0.0), np.arange(8) * 1e-300, np.arange(8).astype("m8[s]")])
def test_unusual_costs(cost):
    (step,) = steps(ig.sequential(8).batch(8).split(cost=cost), 2)
    assert sorted(joined(step)) == list(range(8))
    assert cost[step[0]].sum() == cost[step[1]].sum()


SPLIT = ig.shuffled(8).batch(4).split()
STACK = ig.stack([ig.shuffled(8), ig.shuffled(8)], [1, 1])


@pytest.mark.parametrize(
    "call, message",
    [
        (STACK.split, "those of one rank"),
        (ig.mix([STACK, ig.shuffled(8).batch(2)]).split, "those of one rank"),
        (ig.shuffled(8).batch(4, interleaved=True).split, "interleaved"),
        (SPLIT.split, "comes last"),
        (lambda: SPLIT.over(range(8)), "comes last"),
        (lambda: ig.mix([SPLIT]), "comes last"),
        (lambda: ig.schedule([SPLIT]), "comes last"),
        (lambda: SPLIT.steps.split(cost=[1, 2]), "each of the 8 rows"),
        (lambda: SPLIT.steps.split(cost=[-1] * 8), "cost must be finite and not negative"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_flat_plan_is_told_to_batch_first():
    with pytest.raises(AttributeError, match=r"\.batch\(size\)\.split\(\)"):
        ig.shuffled(8).split()
