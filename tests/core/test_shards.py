"""What holds for every plan."""

import pickle
import random
import warnings
from concurrent.futures import ThreadPoolExecutor
from itertools import zip_longest

import numpy as np
import pytest
import slow
import slow_split
from catalogue import SMALL, any_plans, epochs, joined, listed, plans, seeds
from hypothesis import given, settings
from hypothesis import strategies as st

import idxgen as ig
from idxgen.combinators.batch import Batched
from idxgen.combinators.split import Split

TAILS = ("pad", "exact", "drop")


def dealt_in_turn(ranks):
    """The same steps, with the indices of each dealt to the ranks one by one."""
    steps = [joined(batch for batch in step if batch) for step in zip_longest(*ranks)]
    return [[step[rank :: len(ranks)] for step in steps if len(step) > rank] for rank in range(len(ranks))]


def check_shards(plan, world_size, tail, **when):
    whole = listed(plan.shard(**when))
    assert len(whole) == len(plan) and all(0 <= index < plan.index_bound for index in joined(whole))
    masks = None
    if isinstance(plan, Split):
        expected, masks = slow_split.parts_by_rank(plan, world_size, tail=tail, **when)
    elif isinstance(plan, Batched):
        expected = slow.deal_runs(joined(whole), plan.size, world_size, tail)
        expected = dealt_in_turn(expected) if plan.interleaved else expected
    else:
        expected = slow.deal_units(whole, world_size, tail)
    real = []
    for rank, units in enumerate(expected):
        shard = plan.shard(rank=rank, world_size=world_size, tail=tail, **when)
        assert listed(shard) == units and len(shard) == len(units) and [] not in units
        assert listed(shard[at] for at in range(-len(shard), 0)) == units
        for part in (slice(1, None), slice(None, None, -2), slice(2, -1, 3), slice(5, 2)):
            assert listed(shard[part]) == units[part]
        indices = shard.indices()
        assert indices.dtype == np.int64 and indices.tolist() == joined(units)
        assert plan.count_indices(shard.layout) in (None, len(indices))
        assert masks is None or shard.padding().tolist() == masks[rank]
        real += indices[~shard.padding()].tolist()
    assert tail == "drop" or sorted(real) == sorted(joined(whole))


@pytest.mark.parametrize("name", SMALL)
def test_shards_add_up_to_the_whole(name):
    for world_size in (1, 2, 5, 70):
        for tail in TAILS:
            check_shards(SMALL[name], world_size, tail, seed=3, epoch=1)


@pytest.mark.filterwarnings("ignore:a batch is shorter")
@settings(max_examples=5 * settings.default.max_examples)
@given(any_plans(), st.integers(1, 9), st.sampled_from(TAILS), seeds, epochs)
def test_any_plan_shards_and_stays_in_range(plan, world_size, tail, seed, epoch):
    check_shards(plan, world_size, tail, seed=seed, epoch=epoch)


@pytest.mark.filterwarnings("ignore:a batch is shorter")
@settings(max_examples=3 * settings.default.max_examples)
@given(any_plans(), st.floats(0, 1), seeds, epochs)
def test_any_plan_pickles_and_goes_on_from_any_position(plan, share, seed, epoch):
    whole = listed(plan.shard(seed=seed, epoch=epoch))
    twin = pickle.loads(pickle.dumps(plan))
    start = int(share * plan.total_positions)
    rest = joined(whole)[start:] if plan.layout().run > 1 else joined(whole[start:])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Batch rules warn of a resume inside a group.
        assert joined(twin.shard(seed=seed, epoch=epoch, start=start)) == rest
    assert twin.fingerprint == plan.fingerprint
    assert max(map(np.size, whole), default=0) <= plan.description.batch_size


@pytest.mark.filterwarnings("ignore:a batch is shorter")
@given(any_plans(), seeds, epochs)
def test_any_plan_needs_what_it_says(plan, seed, epoch):
    needed = plan.indices(seed=seed if plan.needs_seed else None, epoch=epoch if plan.needs_epoch else None)
    assert np.array_equal(needed, plan.indices(seed=seed, epoch=epoch))


@pytest.mark.parametrize("name", SMALL)
def test_threads_can_share_a_shard(name):
    plan = plans(61)[name]()
    shard = plan.shard(seed=1, epoch=2)
    with ThreadPoolExecutor(4) as pool:
        assert listed(pool.map(shard.__getitem__, range(len(shard)))) == listed(SMALL[name].shard(seed=1, epoch=2))


@pytest.mark.parametrize("name", SMALL)
def test_chunk_borders_do_not_show(name):
    plan = plans(30_011)[name]()
    whole = listed(plan.shard(seed=1, epoch=2))
    share = slow_split.parts_by_rank(plan, 3, seed=1, epoch=2)[0][1] if isinstance(plan, Split) else whole[1::3]
    shard = plan.shard(seed=1, epoch=2, rank=1, world_size=3, tail="drop")
    assert listed(shard) == share[: len(shard)] and shard.indices().tolist() == joined(shard)
    assert listed([shard[0], shard[-1]]) == [share[0], share[len(shard) - 1]]


@pytest.mark.parametrize("name", SMALL)
def test_plans_are_pure_and_pickle(name):
    plan, before = SMALL[name], (random.getstate(), np.random.get_state()[1].tolist())
    first = plan.indices(seed=4, epoch=1)
    expected = first.tolist()
    first[:] = -1
    twin = pickle.loads(pickle.dumps(plan))
    assert plan.indices(seed=4, epoch=1).tolist() == twin.indices(seed=4, epoch=1).tolist() == expected
    assert twin.fingerprint == plan.fingerprint and len(repr(plan)) < 100
    assert (plan.indices(seed=5, epoch=1).tolist() != expected) == plan.needs_seed
    assert any(plan.indices(seed=4, epoch=epoch).tolist() != expected for epoch in (0, 2)) == plan.needs_epoch
    assert (random.getstate(), np.random.get_state()[1].tolist()) == before


@given(any_plans(), seeds, epochs)
def test_a_shard_that_has_been_read_pickles(plan, seed, epoch):
    shard = plan.shard(seed=seed, epoch=epoch, rank=1, world_size=2)
    units = listed(shard)
    assert listed(pickle.loads(pickle.dumps(shard))) == units


def test_fingerprints_tell_plans_apart():
    names = [name for name, plan in SMALL.items() if not isinstance(plan, Batched | Split)]
    prints = [plans(size)[name]().fingerprint for name in names for size in (61, 66)]
    assert len(set(prints)) == len(prints)
    assert SMALL["shuffled_batches"].fingerprint == SMALL["shuffled"].fingerprint


@pytest.mark.parametrize(
    "build",
    [
        ig.shuffled,
        ig.weighted,
        ig.balanced,
        lambda column: ig.weighted(column, replacement=False),
        lambda column: ig.bucketed(column, batch_size=2),
        lambda column: ig.sequential(4).over(column),
        lambda column: ig.batches(column.reshape(2, 2)),
        lambda column: ig.batches([column]),
        lambda column: ig.stack([ig.shuffled(5)] * 4, column),
        lambda column: ig.mix([ig.shuffled(5)] * 4, changes={3: column}),
    ],
)
@pytest.mark.parametrize("dtype", [np.int64, np.float64])
def test_a_plan_owns_its_input(build, dtype):
    column = np.array([3, 1, 2, 2], dtype)
    plan, untouched = build(column), build(column.copy())
    column[:] = 0
    assert np.array_equal(plan.indices(seed=0, epoch=0), untouched.indices(seed=0, epoch=0))


def test_seed_and_epoch_are_required_only_where_they_matter():
    with pytest.raises(TypeError, match="seed="):
        ig.shuffled(3).shard(epoch=0)
    with pytest.raises(TypeError, match="epoch="):
        ig.cycle(3, num_samples=4, shuffle=False).shard()
    assert ig.cycle(3, num_samples=6, shuffle=False).indices().tolist() == [0, 1, 2] * 2


def test_worked_tails():
    assert [ig.sequential(5).indices(rank=r, world_size=2, tail="pad").tolist() for r in (0, 1)] == [
        [0, 2, 4],
        [1, 3, 0],
    ]
    sizes = [list(map(len, ig.sequential(17).batch(2).shard(rank=rank, world_size=4))) for rank in range(4)]
    assert list(zip(*sizes, strict=True)) == [(2, 2, 2, 2), (2, 1, 1, 1), (1, 1, 1, 1)]


@given(st.integers(0, 200), st.integers(2, 9), st.integers(1, 12))
def test_exact_batches_give_every_rank_the_same_steps(extra, size, world_size):
    plan = ig.sequential(world_size + extra).batch(size)
    assert len({len(plan.shard(rank=rank, world_size=world_size)) for rank in range(world_size)}) == 1


def test_evaluation_counts_each_item_once_and_training_has_equal_shapes():
    assert [len(ig.sequential(10).shard(rank=rank, world_size=3)) for rank in range(3)] == [4, 3, 3]
    masks = [ig.shuffled(10).shard(seed=0, epoch=0, rank=rank, world_size=3).padding() for rank in range(3)]
    assert [(len(mask), mask.sum()) for mask in masks] == [(4, 0), (4, 1), (4, 1)]


def test_fewer_items_than_ranks():
    shares = {t: [ig.sequential(3).indices(rank=r, world_size=7, tail=t).tolist() for r in range(7)] for t in TAILS}
    assert shares["pad"] == [[0], [1], [2], [0], [1], [2], [0]]
    assert shares["exact"] == [[0], [1], [2], [], [], [], []]


@pytest.mark.parametrize(
    "plan",
    [
        ig.sequential(0),
        ig.shuffled([]).batch(3),
        ig.uniform(0),
        ig.cycle(0, num_samples=0),
        ig.block_shuffled(0, block_size=2, window=2),
        ig.balanced([1], per_class=0),
        ig.capped([1], per_class=0),
        ig.round_robin([0, 1], batch_size=4, drop_last=True),
        ig.sequential(0).repeat(3),
        ig.sequential(0).repeat_augment(3),
        ig.shuffled(0).batch(3, parts=2),
        ig.stack([ig.shuffled(3)], [2], num_batches=0),
        ig.mix([ig.shuffled(3).batch(2)], num_samples=0, changes={4: [1]}, ranks=2),
        ig.batches([]),
        ig.custom(lambda seed, epoch: [], length=0, dataset_size=0, name="nothing"),
    ],
)
def test_empty_plans(plan):
    check_shards(plan, 3, "pad", seed=0, epoch=0)
    assert len(plan) == 0


@pytest.mark.parametrize(
    "plan",
    [
        ig.shuffled(2**62),
        ig.cycle(2**62 - 1, num_samples=2**62),
        ig.uniform(2**62),
        ig.weighted([1, 2], num_samples=2**62),
        ig.balanced([0, 0, 0, 1], per_class=2**61),
        ig.tempered([0, 0, 0, 1], num_samples=2**62),
        ig.block_shuffled(2**62, block_size=2**61 + 1, window=2),
        ig.block_shuffled(2**62, block_size=1000, window=7),
        ig.mix([ig.shuffled(2**61 + 1), ig.uniform(2**61 - 5), ig.sequential(3)]),
        ig.mix([ig.shuffled(2**61), ig.uniform(2**61)], changes={2**61 + 3: [1, 9], 2**62: [1, 0]}),
        ig.mix([ig.shuffled(2**61).batch(3), ig.uniform(2**61).batch(2)], ranks=64),
        ig.stack([ig.shuffled(2**61), ig.balanced([0, 0, 1], per_class=2**59)], [3, 2]),
        ig.shuffled(2**60).repeat(4),
        ig.shuffled(2**62).batch(33, parts=7),
        ig.identities([0, 1, 2], p=2, k=2, passes=2**58),
        ig.scenes([0, 0, 1, 1], batch_size=2, num_batches=2**61, frames_per_sequence=2),
    ],
    ids=repr,
)
def test_the_largest_epochs_are_read_at_once(plan):
    batches = plan.batch(32) if isinstance(plan, ig.FlatPlan) else plan
    shard = batches.shard(seed=2**64 - 1, epoch=2**32 - 1, rank=63, world_size=64)
    assert all(
        0 <= index < plan.index_bound for index in joined([next(iter(shard)), shard[len(shard) // 2], shard[-1]])
    )
    with pytest.raises(MemoryError, match="iterate"):
        shard.indices()
