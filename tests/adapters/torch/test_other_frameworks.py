"""Plain loops with the habits of frameworks that have no adapter, set up as docs/other-frameworks.md says."""

from itertools import count, islice

import numpy as np
import pytest
import torch
from catalogue import listed
from torch.utils.data import DataLoader, DistributedSampler

import idxgen as ig
from idxgen_adapters.torch import BatchSampler, Loader

PLAN = ig.shuffled(38).batch(4)
PLACE = {"rank": 1, "world_size": 2}
STEPS = 5  # Of an epoch.
WHOLE = [batch for epoch in range(4) for batch in listed(PLAN.shard(seed=0, epoch=epoch, **PLACE))]

stops = pytest.mark.parametrize("stop", [0, 1, 4, 5, 6, 13])
workers = pytest.mark.parametrize("workers", [0, 2])


def loader(**options):
    return Loader(range(38), PLAN, seed=0, **PLACE, **options)


def with_set_epoch(data, step, sampler, first_epoch=0):
    """The batches of a trainer that goes on after `step` steps. Many set the epoch of only a DistributedSampler."""
    for epoch in range(step // STEPS, 4):
        if isinstance(sampler, DistributedSampler):
            sampler.set_epoch(first_epoch + epoch)
        yield from data


class OneAhead:
    def __init__(self, data):
        self.data = data

    def __iter__(self):
        waiting = []
        for batch in self.data:
            yield from waiting
            waiting = [batch]
        yield from waiting


def laps(data):
    while True:
        yield from data


@stops
@workers
def test_a_host_that_sets_the_epoch_and_keeps_the_state(stop, workers):
    """As Composer does."""
    first, second = loader(num_workers=workers), loader(num_workers=workers)
    seen = listed(islice(with_set_epoch(first, 0, first.sampler), stop))
    second.load_state_dict(first.state_dict())
    assert seen + listed(with_set_epoch(second, stop, second.sampler)) == WHOLE


@stops
@workers
def test_a_host_that_fetches_ahead(stop, workers):
    """As timm's PrefetchLoader and Ray Train's wrapper do."""
    first, second = loader(num_workers=workers), loader(num_workers=workers)
    seen = listed(islice(with_set_epoch(OneAhead(first), 0, first.sampler), stop))
    second.seek(stop)
    assert seen + listed(with_set_epoch(OneAhead(second), stop, second.sampler)) == WHOLE


def test_a_plain_state_under_a_host_that_fetches_ahead_is_one_batch_too_far():
    first = loader()
    batches = iter(OneAhead(first))
    next(batches)
    assert first.state_dict() == first.state_dict(steps=2)


@stops
@pytest.mark.parametrize("auto_epoch", [False, True])
def test_a_host_that_skips_by_itself_needs_no_state(stop, auto_epoch):
    """As mmengine's iteration loop does, which sets the epoch only from the second on."""

    def iterations(data):
        for epoch in count(1):
            yield from data
            data.sampler.set_epoch(epoch)

    assert listed(islice(iterations(loader(auto_epoch=auto_epoch)), stop, len(WHOLE))) == WHOLE[stop:]


@stops
@workers
def test_a_host_whose_epochs_are_shorter_than_a_pass(stop, workers):
    """As Ignite's are with `epoch_length=2`, where the user's handler passes that count on."""
    data, seen = loader(auto_epoch=True, num_workers=workers), []
    data.seek(stop)
    batches = laps(data)
    for step in range(stop, len(WHOLE)):
        if step % 2 == 0:
            data.set_epoch(step // 2)
        seen.append(next(batches).tolist())
    assert seen == WHOLE[stop:]


@stops
def test_a_host_that_counts_epochs_from_one(stop):
    """As MONAI does."""
    data = loader(auto_epoch=True)
    data.seek(stop)
    assert listed(with_set_epoch(data, stop, data.sampler, first_epoch=1)) == WHOLE[stop:]


class Augmented:
    """As MONAI's transforms do, it has a generator of its own, which each worker copies."""

    def __init__(self):
        self.generator = np.random.default_rng(0)

    def __len__(self):
        return 38

    def __getitem__(self, row):
        return self.generator.random()


def seed_own_generator(worker):
    info = torch.utils.data.get_worker_info()
    info.dataset.generator = np.random.default_rng(info.seed)


@pytest.mark.parametrize("seeding", [None, seed_own_generator])
def test_a_host_that_seeds_its_workers(seeding):
    data = Loader(Augmented(), PLAN, seed=0, num_workers=2, worker_init_fn=seeding)
    noise = torch.cat([*data, *data])
    assert (len(noise.unique()) == len(noise)) == (seeding is not None)


@stops
@workers
def test_a_host_that_starts_lap_after_lap(stop, workers):
    """As DeepSpeed's RepeatingLoader does."""
    first, second, third = (loader(auto_epoch=True, num_workers=workers) for _ in range(3))
    assert listed(islice(laps(first), stop)) == WHOLE[:stop]
    second.load_state_dict(first.state_dict())
    third.seek(stop)
    for resumed in (second, third):
        assert listed(islice(laps(resumed), len(WHOLE) - stop)) == WHOLE[stop:]


def test_laps_without_auto_epoch_are_told_of_it():
    with pytest.raises(RuntimeError, match="auto_epoch=True"):
        list(laps(loader()))


@stops
@workers
def test_a_loader_that_repeats_its_sampler_for_ever(stop, workers):
    """Its workers begin the next pass before anyone can call `set_epoch`."""

    class Repeated:
        def __iter__(self):
            return laps(sampler)

    sampler = BatchSampler(PLAN, seed=0, auto_epoch=True, **PLACE)
    sampler.seek(stop)
    batches = iter(DataLoader(range(38), batch_sampler=Repeated(), num_workers=workers))
    seen = []
    for step in range(stop, len(WHOLE)):
        sampler.set_epoch(step // STEPS)
        seen.append(next(batches).tolist())
    assert seen == WHOLE[stop:]
