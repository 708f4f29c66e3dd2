"""Each speed target beside its peer. `make bench` prints the ratios; a miss is reported and fails nothing."""

import tracemalloc
from itertools import islice

import numpy as np
import peers
import pytest
import torch
from timing import best_time, drain, in_epoch, label_lists, long_tailed, token_lengths
from torch.utils.data import DataLoader

import idxgen as ig
from idxgen_adapters.torch import BatchSampler, Loader, Sampler

N = 1_281_167


def to_array(plan):
    return lambda epoch: plan.indices(seed=0, epoch=epoch)


def iterated(plan, world_size=1):
    kind = Sampler if isinstance(plan, ig.FlatPlan) else BatchSampler
    return in_epoch(kind(plan, seed=0, rank=0, world_size=world_size))


@pytest.mark.parametrize("size, target", [(N, 3), (20_000_000, 15)])
def test_shuffle(versus, size, target):
    others = {
        "`torch.randperm`": lambda epoch: torch.randperm(size),
        "NumPy `permutation`": lambda epoch: np.random.default_rng(epoch).permutation(size),
    }
    versus(f"`shuffled` to an array, {size / 1e6:.3g} M", target, to_array(ig.shuffled(size)), others)


@pytest.mark.parametrize("work, size, world_size, target", [("1.28 M", N, 1, 2.3), ("1.28 M, one rank of 8", N, 8, 16)])
def test_sampler(versus, work, size, world_size, target):
    peer = {"`DistributedSampler`": in_epoch(peers.distributed(size, 0, world_size))}
    versus(f"`Sampler`, {work}", target, iterated(ig.shuffled(size), world_size), peer)


def test_batch_sampler(versus):
    peer = {"torch's `BatchSampler`": lambda epoch: drain(peers.distributed(N, epoch, batch_size=256))}
    versus("`BatchSampler`, 1.28 M, B=256", 3, iterated(ig.shuffled(N).batch(256)), peer)


@pytest.mark.parametrize("construct", [False, True])
def test_weighted(versus, construct):
    weights = torch.rand(N, dtype=torch.float64, generator=peers.generator(0))
    peer = {"`torch.multinomial`": lambda epoch: torch.multinomial(weights, N, True)}
    if construct:
        versus("`weighted` with construction", 6, lambda epoch: to_array(ig.weighted(weights))(epoch), peer)
    else:
        versus("`weighted` to an array, 1.28 M", 30, to_array(ig.weighted(weights)), peer)


def test_balanced(versus):
    labels = long_tailed()
    weights = peers.inverse_frequencies(labels)
    peer = {"`WeightedRandomSampler`": lambda epoch: drain(peers.weighted_sampler(weights, epoch))}
    versus("`balanced`, long-tailed", None, iterated(ig.balanced(labels)), peer)


def test_groups(versus):
    labels = long_tailed()
    peer = {"stable `argsort`": lambda epoch: np.argsort(labels, kind="stable")}
    versus("`Groups`, long-tailed", 10, lambda epoch: ig.Groups(labels), peer)


def test_identities(versus):
    from pytorch_metric_learning.samplers import MPerClassSampler

    labels = np.random.default_rng(0).integers(0, 8000, 160_000)
    sampler = MPerClassSampler(labels, 4, 64, num_batches=500)
    peer = {"`MPerClassSampler`": lambda epoch: drain(sampler)}
    versus("`identities`, 8,000, 16 x 4", 50, iterated(ig.identities(labels, p=16, k=4)), peer)


@pytest.mark.parametrize("consecutive", [False, True])
def test_scenes(versus, consecutive):
    rows = np.arange(500_000)
    numbers, sequences = rows + rows // 40 * 3, list(rows.reshape(5000, 100))
    windows = {"consecutive": consecutive, "frame_numbers": numbers, "max_frame_gap": 1} if consecutive else {}
    plan = ig.scenes(rows // 100, batch_size=64, num_batches=1000, frames_per_sequence=4, **windows)
    peer = {"NumPy per batch": lambda epoch: drain(peers.scenes(sequences, numbers, 64, 1000, 4, consecutive, epoch))}
    versus(
        f"`scenes`, {'consecutive' if consecutive else 'scattered'}, 16 x 4",
        100 if consecutive else 2,
        iterated(plan),
        peer,
    )


def test_round_robin(versus):
    labels = np.random.default_rng(0).integers(0, 10, 1_000_000)
    groups = peers.rows_by_label(labels)
    peer = {"plain Python": lambda epoch: drain(peers.round_robin(groups, 60, epoch))}
    versus("`round_robin`, 1 M, 10 classes", 18, iterated(ig.round_robin(labels, batch_size=60)), peer)


def test_bucketed(versus, remark):
    from transformers.trainer_pt_utils import LengthGroupedSampler

    lengths = token_lengths(1_000_000)
    plan, sampler = ig.bucketed(lengths, batch_size=32), LengthGroupedSampler(32, lengths=lengths.tolist())
    versus("`bucketed`, 1 M, B=32", None, iterated(plan), {"`LengthGroupedSampler`": lambda epoch: drain(sampler)})
    for name, indices in (("bucketed", plan.indices(seed=0, epoch=0)), ("LengthGroupedSampler", list(sampler))):
        longest = lengths[indices].reshape(-1, 32).max(axis=1)
        padding, trend = 1 - lengths.sum() / (32 * longest.sum()), np.corrcoef(longest[1:], longest[:-1])[0, 1]
        remark(f"{name}: {padding:.2%} padding; neighbouring batches' lengths correlate at {trend:.3f}")


def test_mix(versus):
    import grain

    sizes = [5000 * (source + 1) for source in range(8)]

    def theirs(epoch):
        sources = [grain.MapDataset.range(size).shuffle(seed=8 * epoch + at) for at, size in enumerate(sizes)]
        mixed = grain.MapDataset.mix(sources, sizes)
        drain(map(mixed.__getitem__, range(len(mixed))))  # Quicker than its threaded iterator.

    versus("`mix` of 8 shuffled sources", 150, iterated(ig.mix(map(ig.shuffled, sizes))), {"Grain's `mix`": theirs})


def other_plans():
    labels, lists = long_tailed(), label_lists(N)
    groups, index = peers.rows_by_label(np.sort(labels)), peers.class_index(labels)
    quotas, factors = peers.root_quotas(index[0]), peers.repeat_factors(lists, 0.003)
    factor_array = np.array(factors)
    by_quota = lambda e: peers.python_quotas(groups, quotas.tolist(), e), lambda e: peers.numpy_quotas(index, quotas, e)
    return {
        "tempered": (ig.tempered(labels), *by_quota),
        "schedule": (ig.schedule([ig.tempered(labels, power=power) for power in (0.6, 0.5)]), *by_quota),
        "repeat_factor": (
            ig.repeat_factor(lists, threshold=0.003),
            lambda epoch: peers.python_repeat_factor(factors, epoch),
            lambda epoch: peers.numpy_repeat_factor(factor_array, epoch),
        ),
        "repeat_augment": (
            ig.shuffled(N).repeat_augment(3),
            lambda epoch: peers.python_repeat_augment(N, 3, epoch),
            lambda epoch: peers.numpy_repeat_augment(N, 3, epoch),
        ),
        "block_shuffled": (
            ig.block_shuffled(N, block_size=1000, window=8),
            lambda epoch: peers.python_blocks(N, 1000, 8, epoch),
            lambda epoch: peers.numpy_blocks(N, 1000, 8, epoch),
        ),
    }


@pytest.fixture(scope="module")
def others():
    return other_plans()


@pytest.mark.parametrize("vectorised", [False, True])
@pytest.mark.parametrize("name", ["tempered", "schedule", "repeat_factor", "repeat_augment", "block_shuffled"])
def test_other_plans(versus, others, name, vectorised):
    plan, python, numpy = others[name]
    if vectorised:
        versus(f"`{name}` to an array, 1.28 M", 1, to_array(plan), {"vectorised NumPy": numpy})
    else:
        versus(f"`{name}`, 1.28 M", 10, iterated(plan), {"plain Python": lambda epoch: drain(python(epoch))})


def first_batch(size, epoch):
    sampler = BatchSampler(ig.shuffled(size).batch(32), seed=0, rank=63, world_size=64)
    sampler.set_epoch(epoch)
    return next(iter(sampler))


def test_first_batch(versus, remark):
    peer = {"`DistributedSampler`": lambda epoch: next(iter(peers.distributed(10**8, epoch, 64, 32)))}
    versus("first batch of 10^8, one rank of 64", 10_000, lambda epoch: first_batch(10**8, epoch), peer)
    for power in (6, 8, 10, 12):
        seconds = best_time(lambda epoch, power=power: first_batch(10**power, epoch))
        tracemalloc.start()
        first_batch(10**power, 0)
        remark(
            f"first batch of 10^{power}: {seconds * 1e6:.0f} µs, peak {tracemalloc.get_traced_memory()[1] / 1e3:.0f} kB"
        )
        tracemalloc.stop()


@pytest.mark.parametrize("batch_size", [1, 32, 256])
def test_loader(versus, batch_size):
    size = 2000 * batch_size
    ours = Loader(range(size), ig.shuffled(size), batch_size, seed=0, collate_fn=len)
    theirs = DataLoader(range(size), batch_size, sampler=peers.distributed(size, 0), collate_fn=len)
    versus(f"`Loader`, 2,000 batches of {batch_size}", 1, in_epoch(ours), {"`DataLoader`": lambda e: drain(theirs)})


def test_resume(versus):
    from torchdata.stateful_dataloader.sampler import StatefulDistributedSampler

    size, done = 10**7, 9 * 10**6
    iterator = iter(Sampler(ig.shuffled(size), seed=0))
    drain(islice(iterator, done))
    state = iterator.state_dict()

    def ours(epoch):
        loader = Loader(range(size), ig.shuffled(size), 32, seed=0, collate_fn=len)
        loader.load_state_dict(state)
        next(iter(loader))

    def theirs(epoch):
        sampler = StatefulDistributedSampler(range(size), 1, 0)
        sampler.load_state_dict({"yielded": done})
        next(iter(DataLoader(range(size), 32, sampler=sampler, collate_fn=len)))

    versus("`Loader` resumed at 90% of 10^7", 1000, ours, {"`StatefulDistributedSampler`": theirs})
