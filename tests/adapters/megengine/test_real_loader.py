"""Inside MegEngine's own DataLoader. `make test-megengine` runs these."""

from itertools import islice

import numpy as np
import pytest

import idxgen as ig
from idxgen_adapters import megengine as ours

data = pytest.importorskip("megengine.data")
distributed = pytest.importorskip("megengine.distributed")


def rows(count):
    return data.dataset.ArrayDataset(np.arange(count))


def read(loader, count=None):
    return [batch[0].tolist() for batch in islice(loader, count)]


@pytest.fixture(params=[0, 2])
def workers(request, monkeypatch):
    monkeypatch.setenv("MGE_PLASMA_MEMORY", "50000000")
    # This only warns about memory, and reads a cgroup v1 file that many machines lack.
    monkeypatch.setattr(data.DataLoader, "check_memory_rationality", lambda self: None)
    return request.param


def test_each_pass_is_the_next_epoch(workers):
    plan = ig.identities(np.arange(40) % 7, p=2, k=3)
    loader = data.DataLoader(rows(40), ours.PlanSampler(plan, seed=0, rank=1, world_size=2), num_workers=workers)
    for epoch in range(3):
        assert read(loader) == [batch.tolist() for batch in plan.shard(seed=0, epoch=epoch, rank=1, world_size=2)]
    assert len(loader) == 2


@pytest.mark.parametrize("kind", [ours.SequentialSampler, ours.RandomSampler, ours.ReplacementSampler])
@pytest.mark.parametrize("infinite", [ours.Infinite, data.Infinite])
def test_drop_ins_under_both_infinites(kind, infinite, workers):
    twin, loader = (
        kind(rows(9), 4, seed=1),
        data.DataLoader(rows(9), infinite(kind(rows(9), 4, seed=1)), num_workers=workers),
    )
    assert read(loader, 9) == [*twin, *twin, *twin]


@pytest.mark.parametrize("drop_last", [False, True])
def test_sequential_agrees_with_megengine(drop_last):
    for rank in range(3):
        arguments = (rows(23), 3, drop_last, None, 3, rank)
        assert list(ours.SequentialSampler(*arguments)) == list(data.SequentialSampler(*arguments))


def test_an_empty_sampler_is_not_replaced():
    assert read(data.DataLoader(rows(3), ours.SequentialSampler(rows(3), 4, drop_last=True))) == []


def test_stream():
    class Stream(data.dataset.StreamDataset):
        def __init__(self):
            pass

        def __iter__(self):
            return ((np.array(number),) for number in range(100))

    assert read(data.DataLoader(Stream(), ours.StreamSampler(2)), 2) == [[0, 1], [2, 3]]


def test_the_rank_is_megengines(monkeypatch):
    monkeypatch.setattr(distributed, "get_rank", lambda: 1)
    monkeypatch.setattr(distributed, "get_world_size", lambda: 2)
    assert list(ours.SequentialSampler(rows(5), 2)) == [[1, 3], [0]]
    assert list(ours.PlanSampler(ig.sequential(4).batch(2))) == [[2, 3]]


def test_places_lt(real_data, workers):
    labels = real_data("places_lt_train")["label"]
    plan = ig.balanced(labels, per_class=8).batch(73)
    samplers = [ours.PlanSampler(plan, seed=0, rank=rank, world_size=2) for rank in (0, 1)]
    seen = [read(data.DataLoader(data.dataset.ArrayDataset(labels), s, num_workers=workers)) for s in samplers]
    assert set(np.bincount(np.ravel(seen))) == {8}
