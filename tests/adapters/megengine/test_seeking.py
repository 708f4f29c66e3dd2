import pytest

import idxgen as ig
from idxgen_adapters.megengine import PlanSampler, RandomSampler

PLAN = ig.shuffled(22).batch(3)
RANK_1 = {"rank": 1, "world_size": 2}


@pytest.mark.parametrize(
    "build", [lambda: PlanSampler(PLAN, seed=0, **RANK_1), lambda: RandomSampler(range(22), 3, seed=0, **RANK_1)]
)
def test_seek_ends_where_reading_does(build):
    read, sought = build(), build()
    sought.seek(6)
    assert [*sought, *sought] == [*read, *read, *read][6:]


def test_an_unseeded_sampler_cannot_seek():
    with pytest.raises(ValueError, match="with seed="):
        RandomSampler(range(9)).seek(1)


def test_auto_epoch_ignores_set_epoch():
    sampler = PlanSampler(PLAN, seed=0, auto_epoch=True, **RANK_1)
    for epoch in range(3):
        sampler.set_epoch(7)
        assert list(sampler) == [batch.tolist() for batch in PLAN.shard(seed=0, epoch=epoch, **RANK_1)]
