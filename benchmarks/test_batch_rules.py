"""The batch rules beside their peers: the time that they take, and the time that they save the model."""

from collections import defaultdict

import numpy as np
import pytest
import torch
from lightbinpack import obfd
from timing import drain, in_epoch, long_tailed
from torch.utils.data import DistributedSampler, WeightedRandomSampler
from transformers.trainer_pt_utils import LengthGroupedSampler

import idxgen as ig
from idxgen_adapters.torch import BatchSampler

ROWS = 10**6


def log_normal(size, median, sigma, longest):
    return np.random.default_rng(0).lognormal(np.log(median), sigma, size).astype(np.int64).clip(16, longest)


def chat(size):
    return log_normal(size, 400, 1, 4096)


def iterated(plan, world_size=1):
    return in_epoch(BatchSampler(plan, seed=0, rank=0, world_size=world_size))


def best_fit(lengths):
    listed = lengths.tolist()  # Its quickest input, made outside the clock.
    return {"`lightbinpack.obfd`": lambda epoch: drain(obfd(listed, 4096))}


def test_packed_with_construction(versus):
    lengths = chat(ROWS)

    def build_and_iterate(epoch):
        iterated(ig.packed(lengths, capacity=4096))(epoch)

    versus("`packed`, 1 M, with construction", 3, build_and_iterate, best_fit(lengths))


@pytest.mark.parametrize("work, world_size, target", [("a later epoch", 1, 5), ("one rank of 8", 8, 25)])
def test_packed(versus, work, world_size, target):
    lengths = chat(ROWS)
    versus(f"`packed`, 1 M, {work}", target, iterated(ig.packed(lengths, capacity=4096), world_size), best_fit(lengths))


def test_packed_over_tempered(versus, remark):
    lengths, labels = chat(ROWS), long_tailed(ROWS)
    source = ig.tempered(labels)
    plan = ig.packed(lengths, capacity=4096, source=source)
    sampler = WeightedRandomSampler(torch.from_numpy(ig.class_weights(labels, power=0.5)), ROWS)

    def draw_and_pack(epoch):
        rows = list(sampler)
        drain([rows[place] for place in pack] for pack in obfd(lengths[rows].tolist(), 4096))

    versus("`packed` over `tempered`, 1 M", 3, iterated(plan), {"`WeightedRandomSampler`, then `obfd`": draw_and_pack})
    report = ig.audit(plan, lengths=lengths, seed=0, epochs=3)
    remark(f"packed over tempered: fill {report.fill:.2%}, top-up {report.samples / (3 * ROWS) - 1:.2%}")


def test_grouped(versus):
    keys = np.random.default_rng(0).integers(7, size=ROWS)
    listed, sampler = keys.tolist(), DistributedSampler(range(ROWS), num_replicas=1, rank=0)

    def batches(epoch):
        sampler.set_epoch(epoch)
        waiting = defaultdict(list)
        for row in sampler:
            batch = waiting[listed[row]]
            batch.append(row)
            if len(batch) == 32:
                yield waiting.pop(listed[row])
        yield from waiting.values()

    peer = {"a Python grouper over `DistributedSampler`": lambda epoch: drain(batches(epoch))}
    versus("`grouped`, 1 M, 7 keys, B=32", 5, iterated(ig.grouped(keys, batch_size=32)), peer)


@pytest.mark.parametrize("name, shape", [("chat", (400, 1, 4096)), ("long", (900, 0.8, 2048))])
@pytest.mark.parametrize("rows", [100_000, ROWS])
def test_fill(remark, name, shape, rows):
    lengths, capacity = log_normal(rows, *shape), shape[-1]
    counts = len(ig.packed(lengths, capacity=capacity)), len(obfd(lengths.tolist(), capacity))
    ours, theirs = (lengths.sum() / (count * capacity) for count in counts)
    remark(f"fill of packs, {rows:,} {name} rows: {ours:.3%}, lightbinpack {theirs:.3%} (target: within 0.05 points)")


@pytest.mark.parametrize("ranks, target", [(2, 0.99), (8, 0.98), (64, 0.94)])
def test_step_efficiency(remark, ranks, target):
    lengths = chat(100_000)
    order = list(LengthGroupedSampler(16, lengths=lengths.tolist(), generator=torch.Generator().manual_seed(0)))
    plans = ig.bucketed(lengths, batch_size=16, ranks=ranks), ig.sequential(order).batch(16)
    ours, theirs = (ig.audit(plan, lengths=lengths, seed=0, world_size=ranks).step_efficiency for plan in plans)
    remark(f"step efficiency, {ranks} ranks: {ours:.1%}, LengthGroupedSampler {theirs:.1%} (target: {target:.0%})")
