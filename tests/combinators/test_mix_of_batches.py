from itertools import islice

import numpy as np
import pytest
import slow_combinators as slow
from catalogue import batch_plans, flat_plans, joined, listed, seeds, unit_stream
from catalogue.generated import single_batch_plans
from hypothesis import given
from hypothesis import strategies as st

import idxgen as ig

# A batch rule with `ranks` rotates its epochs inside a mix, so only these are sure to keep their order.
UNROTATED = st.builds(ig.FlatPlan.batch, flat_plans(1), st.integers(1, 9)) | single_batch_plans()
TASKS = [ig.shuffled(size).batch(4) for size in (50, 21, 9)]


def several(plans):
    return st.lists(plans.filter(lambda plan: len(plan) and plan.dataset_size), min_size=1, max_size=3)


@pytest.mark.filterwarnings("ignore:a batch is shorter")
@given(several(batch_plans(1)), seeds)
def test_default_weights_give_one_epoch_of_any_batch_plans(sources, seed):
    batches = listed(ig.mix(sources).shard(seed=seed, epoch=1))
    for number, (source, base) in enumerate(zip(sources, slow.bases_of(sources), strict=True)):
        taken = [[row - base for row in batch] for batch in batches if slow.source_of(batch, sources) == number]
        own = islice(slow.source_units(source, "mix", seed, number), len(source), 2 * len(source))
        assert sorted(taken) == sorted(own)


@pytest.mark.filterwarnings("ignore:a batch is shorter")
@given(several(UNROTATED), st.integers(1, 4), st.integers(1, 70), st.integers(0, 150), seeds)
def test_groups_of_whole_batches_take_turns_as_single_indices_would(sources, ranks, groups, change, seed):
    weights, later = range(1, len(sources) + 1), range(len(sources), 0, -1)
    numbers = ig.mix([ig.sequential(1)] * len(sources), weights, num_samples=groups, changes={change: later})
    turns = np.repeat(unit_stream(numbers, 3, seed), ranks).tolist()
    plan = ig.mix(
        sources, weights, num_samples=groups * ranks, ranks=ranks, changes={change * ranks: later}, check=False
    )
    assert unit_stream(plan, 3, seed) == slow.mix(sources, turns, seed)


@pytest.mark.parametrize("epoch", [0, 1, 9])
def test_three_tasks_give_every_row_once_and_one_task_a_batch(epoch):
    batches = listed(ig.mix(TASKS).shard(seed=0, epoch=epoch))
    assert len(batches) == 22 and sorted(joined(batches)) == list(range(80))
    assert all(len({slow.source_of(row, TASKS) for row in batch}) == 1 for batch in batches)


@pytest.mark.parametrize("world_size", [2, 4])
def test_all_ranks_of_a_step_have_one_task(world_size):
    plan = ig.mix(TASKS, ranks=4, num_samples=200)
    shards = [listed(plan.shard(seed=0, epoch=1, rank=rank, world_size=world_size)) for rank in range(world_size)]
    tasks = {tuple(slow.source_of(batch, TASKS) for batch in step) for step in zip(*shards, strict=True)}
    assert tasks == {(task,) * world_size for task in range(3)}


@pytest.mark.parametrize("num_samples, length", [("first", 20), ("all", 24), (8, 8)])
def test_lengths_are_multiples_of_ranks(num_samples, length):
    assert len(ig.mix(TASKS, ranks=4, num_samples=num_samples)) == length


@pytest.mark.parametrize(
    "wrap", [lambda plan: plan, lambda plan: plan.over(range(80)), lambda plan: ig.schedule([plan])]
)
def test_a_resume_that_would_split_a_step_is_refused(wrap):
    plan = wrap(ig.mix(TASKS, ranks=4))
    whole = listed(plan.shard(seed=0, epoch=0))
    with pytest.raises(ValueError, match=r"batch 6 lies inside a group of ranks=4.*as many ranks as saved"):
        plan.shard(seed=0, epoch=0, world_size=4, start=6)
    assert listed(plan.shard(seed=0, epoch=0, world_size=2, start=6)) == whole[6::2]
    assert listed(plan.shard(seed=0, epoch=0, world_size=3, start=8)) == whole[8::3]


def test_a_rank_knows_its_count_only_if_all_batches_are_alike():
    def count(*plans):
        plan = ig.mix(plans, num_samples=10)
        return plan.count_indices(plan.layout(world_size=2))

    assert count(ig.shuffled(8).batch(4), ig.identities([0, 1, 2], p=2, k=2)) == 20
    assert count(ig.shuffled(8).batch(4), ig.shuffled(8).batch(2)) is None
    assert count(ig.shuffled(8).batch(4), ig.shuffled(9).batch(4)) is None


@pytest.mark.parametrize("combine", [ig.mix, lambda plans: ig.schedule([ig.mix(plans)]).over(range(18))])
def test_advice_on_short_batches_comes_up_and_works(combine):
    pairs = ig.identities([0, 0, 1, 1, 2, 2, 3, 3], p=2, k=2)
    assert "cycle(n, num_samples=)" in combine([pairs, ig.shuffled(10).batch(4)]).description.short_batches
    mended = combine([pairs, ig.cycle(10, num_samples=12).batch(4)])
    assert mended.description.short_batches is None and set(map(len, unit_stream(mended, 3))) == {4}


def test_the_fingerprint_covers_ranks_and_batch_sizes():
    plans = [ig.mix([ig.shuffled(16).batch(size)], num_samples=4, ranks=ranks) for size in (2, 4) for ranks in (1, 2)]
    assert len({plan.fingerprint for plan in plans}) == 4
