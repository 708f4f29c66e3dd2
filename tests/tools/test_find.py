import warnings

import numpy as np
import pytest
from catalogue import any_plans, seeds
from hypothesis import given, settings
from hypothesis import strategies as st

import idxgen as ig


def slow_find(plan, rows, world_size, **when):
    layout = {name: when[name] for name in ("tail", "start")}
    shards = [
        plan.open_shard(plan.layout(rank=rank, world_size=world_size, **layout), when["seed"], when["epoch"])
        for rank in range(world_size)
    ]
    received = [(step, rank, np.ravel(unit)) for rank, shard in enumerate(shards) for step, unit in enumerate(shard)]
    received.sort(key=lambda entry: entry[:2])
    return [(row, step, rank) for step, rank, unit in received for row in unit.tolist() if row in rows]


@settings(max_examples=4 * settings.default.max_examples)
@given(any_plans(), st.integers(1, 9), st.sampled_from(["pad", "exact", "drop"]), st.floats(0, 1), st.data())
def test_find_is_a_search_of_every_rank_s_shard(plan, world_size, tail, share, data):
    rows = data.draw(st.sets(st.integers(0, plan.index_bound - 1)) | st.just(set(range(plan.index_bound))))
    start = data.draw(st.sampled_from([0, int(share * plan.total_positions)]))
    when = {"seed": 3, "epoch": 2, "tail": tail, "start": start}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # `scenes` warns of short batches.
        found = ig.find(plan, rows, world_size=world_size, **when)
        assert list(zip(*found, strict=True)) == slow_find(plan, rows, world_size, **when)


@given(seeds)
def test_one_row_among_many_chunks(seed):
    plan = ig.shuffled(100_000).batch(8)
    (row,), (step,), (rank,) = ig.find(plan, 77, seed=seed, world_size=4)
    assert row == 77
    assert 77 in plan.shard(seed=seed, epoch=0, rank=rank, world_size=4)[step]


def test_refusals():
    with pytest.raises(TypeError, match="seed= is required"):
        ig.find(ig.shuffled(9), [1])
    with pytest.raises(ValueError, match="rows must be below 9"):
        ig.find(ig.sequential(9), [9])
