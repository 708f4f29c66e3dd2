"""What holds for a whole step, and the time that it takes."""

import heapq
import time
import tracemalloc

import numpy as np
import pytest
import torch
from datasets import Dataset
from sentence_transformers.base.sampler import NoDuplicatesBatchSampler
from test_batch_rules import ROWS, best_fit, chat, iterated
from timing import drain, in_epoch, long_tailed

import idxgen as ig
from idxgen_adapters.torch import Sampler


def log_normal(size, median, sigma, longest, seed=0):
    return np.random.default_rng(seed).lognormal(np.log(median), sigma, size).astype(np.int64).clip(16, longest)


def over_heaviest(plan, costs):
    """Return the mean over the heaviest of 8 ranks, for the sums of these costs."""
    shards = (plan.shard(seed=0, epoch=0, rank=rank, world_size=8, tail="drop") for rank in range(8))
    loads = np.array([[costs[batch].sum() for batch in shard] for shard in shards])
    return loads.mean(axis=0).sum() / loads.max(axis=0).sum()


@pytest.mark.parametrize("capacity, target", [(8192, 1.5), (32_768, 0.5)])
@pytest.mark.parametrize("has_source", [False, True])
def test_spread(remark, capacity, target, has_source):
    lengths = np.append(log_normal(200_000, 250, 0.6, 8192), log_normal(40_000, 1500, 0.7, 8192, seed=1))
    source = ig.mix([ig.shuffled(200_000), ig.shuffled(40_000)]) if has_source else None
    plans = [ig.packed(lengths, capacity=capacity, source=source, ranks=8, even=even) for even in (True, False)]
    even, plain = (
        ig.audit(plan, np.arange(240_000) >= 200_000, lengths=lengths, seed=0, world_size=8) for plan in plans
    )
    remark(
        f"even packs of {capacity}{' with a source' * has_source}: spread {even.step_spread:.2f} (target: {target}), "
        f"{plain.step_spread:.1f} without even; fill {even.fill:.2%} (99.4%), {plain.fill:.2%} without; "
        f"step efficiency by squares {over_heaviest(plans[0], lengths**2):.1%} (97%)"
    )


@pytest.mark.parametrize("rows", [2000, 10_000, 100_000])
def test_fill_and_companions(remark, rows):
    shapes = (400, 1, 4096), (900, 0.8, 2048), (3000, 1.5, 32_768), (6000, 0.8, 32_768), (10_000, 0.5, 32_768)
    losses, repeats = [], []
    for shape in shapes:
        lengths, capacity = log_normal(rows, *shape), shape[-1]
        plan = ig.packed(lengths, capacity=capacity, even=True)
        fewest = len(ig.packed(lengths, capacity=capacity, shuffle=False))
        losses.append(f"{100 * lengths.sum() / capacity * (1 / fewest - 1 / len(plan)):.2f}")
        first, second = ({frozenset(pack) for pack in plan.shard(seed=0, epoch=e) if len(pack) > 2} for e in (0, 1))
        repeats.append(f"{len(first & second) / len(first):.1%}")
    remark(
        f"even packs of {rows:,} rows in five shapes: points below best fit {', '.join(losses)} (target: 1); "
        f"packs that come again {', '.join(repeats)} (5%)"
    )


def test_even_packs(versus):
    lengths = chat(ROWS)

    def build_and_iterate(epoch):
        iterated(ig.packed(lengths, capacity=4096, even=True))(epoch)

    versus("`packed(even=True)`, 1 M, with construction", 3, build_and_iterate, best_fit(lengths))


@pytest.mark.parametrize("per_rank, target", [(16, 0.99), (8, 0.97)])
def test_split(versus, remark, per_rank, target):
    lengths = chat(ROWS)
    steps = ig.shuffled(ROWS).batch(8 * per_rank)
    plan = steps.split(cost=lengths)
    balanced, plain = (over_heaviest(each, lengths) for each in (plan, steps.split()))
    remark(f"split(cost=), {per_rank} a rank: {balanced:.1%} (target: {target:.0%}), a plain shuffle {plain:.1%}")
    costs = lengths.tolist()

    def deal(step):
        parts = [[] for _ in range(8)]
        lightest = [(0, rank) for rank in range(8)]
        for row in sorted(step, key=costs.__getitem__, reverse=True):
            load, rank = lightest[0]
            parts[rank].append(row)
            if len(parts[rank]) < per_rank:
                heapq.heapreplace(lightest, (load + costs[row], rank))
            else:
                heapq.heappop(lightest)
        return parts[0]

    def in_python(epoch):
        order = np.random.default_rng(epoch).permutation(ROWS).tolist()
        drain(deal(order[start : start + 8 * per_rank]) for start in range(0, ROWS, 8 * per_rank))

    versus(f"`split(cost=)`, 1 M, {per_rank} a rank of 8", 10, iterated(plan, 8), {"Python with a heap": in_python})


def graphs(rows):
    nodes = log_normal(rows, 40, 0.7, 500)
    edges = (nodes * np.random.default_rng(1).lognormal(np.log(2.2), 0.5, rows)).astype(np.int64).clip(0, 1280)
    return {"nodes": nodes, "edges": edges}, {"nodes": 512, "edges": 1280}


def dialogues(rows):
    images = np.random.default_rng(1).choice([0, 1, 2, 4], rows, p=[0.4, 0.3, 0.2, 0.1])
    return {"tokens": log_normal(rows, 150, 1, 1024), "images": images}, {"tokens": 1024, "images": 6}


def crowded_dialogues(rows):
    """Both budgets are nearly used up, with fewer than four rows a pack."""
    images = np.random.default_rng(1).poisson(1.5, rows).clip(0, 6)
    return {"tokens": log_normal(rows, 200, 0.8, 1024), "images": images}, {"tokens": 1024, "images": 6}


@pytest.mark.parametrize("data", [graphs, dialogues, crowded_dialogues])
def test_several_budgets(remark, data):
    columns, capacity = data(100_000)
    shares = np.array([columns[name] / capacity[name] for name in capacity])
    folded = ig.packed(np.ceil(shares.max(axis=0) * 3 * 2**20), capacity=3 * 2**20)
    ours, theirs = (
        len(plan) / shares.sum(axis=1).max() - 1 for plan in (ig.packed(columns, capacity=capacity), folded)
    )
    remark(f"{data.__name__}: {ours:.1%} more packs than the lower bound (target: 4%), one folded cost {theirs:.1%}")


def text_pairs(rows, repeated):
    """About this share of the anchors come twice or more."""
    anchors = np.random.default_rng(0).integers(rows / -np.log1p(-repeated), size=rows)
    return {
        "anchor": [f"what is the answer to question {number}?" for number in anchors.tolist()],
        "positive": [f"this passage has the answer, and its number is {number}" for number in range(rows)],
    }


@pytest.mark.parametrize("repeated", [0.1, 0.9])
def test_distinct(versus, remark, repeated):
    dataset = Dataset.from_dict(text_pairs(ROWS, repeated))

    def theirs(hashes):
        options = {"generator": torch.Generator(), "precompute_hashes": hashes, "precompute_num_proc": 0}
        return lambda epoch: in_epoch(NoDuplicatesBatchSampler(dataset, 256, drop_last=False, **options))(epoch)

    def ours(epoch):
        iterated(ig.distinct(dataset, batch_size=256))(epoch)

    peers = {"sentence-transformers with hashes": theirs(True)}
    versus(f"`distinct`, 1 M pairs of strings, {repeated:.0%} tied, with construction", 3, ours, peers)
    remark(f"distinct, {repeated:.0%} tied: {len(ig.distinct(dataset, batch_size=256))} batches, of 3907 at least")


def test_stratified(versus):
    labels = long_tailed(ROWS, 100)
    by_class = [np.flatnonzero(labels == label) for label in range(100)]

    def in_numpy(epoch):
        rng = np.random.default_rng(epoch)
        rows = np.concatenate([rng.permutation(rows) for rows in by_class])
        places = np.concatenate([(np.arange(len(rows)) + rng.random()) / len(rows) for rows in by_class])
        order = rows[places.argsort()]
        drain(rng.permutation(order[start : start + 256]).tolist() for start in range(0, ROWS, 256))

    versus("`stratified`, 1 M, B=256", 3, iterated(ig.stratified(labels, batch_size=256)), {"plain NumPy": in_numpy})


def test_proportioned(versus):
    labels = long_tailed(ROWS, 100)
    shares = np.arange(1, 101) / 5050
    plan = ig.proportioned(labels, dict(enumerate(shares)))
    weights = (shares / np.bincount(labels))[labels]

    def in_numpy(epoch):
        drain(np.random.default_rng(epoch).choice(ROWS, ROWS, p=weights).tolist())

    versus("`proportioned`, 1 M", 3, in_epoch(Sampler(plan, seed=0)), {"plain NumPy": in_numpy})


def builders(rows):
    lengths, labels, (budgets, capacity) = chat(rows), long_tailed(rows), dialogues(rows)
    pairs = {"anchor": np.random.default_rng(0).integers(rows, size=rows), "positive": rows + np.arange(rows)}
    return {
        "split(cost=)": lambda: ig.shuffled(rows).batch(128).split(cost=lengths),
        "packed(even=True)": lambda: ig.packed(lengths, capacity=4096, even=True, ranks=8),
        "several budgets": lambda: ig.packed(budgets, capacity=capacity),
        "stratified": lambda: ig.stratified(labels, batch_size=256),
        "distinct": lambda: ig.distinct(pairs, batch_size=256),
        "grouped(pad_last=True)": lambda: ig.grouped(labels, batch_size=32, pad_last=True),
    }


@pytest.mark.parametrize("name", builders(2000))
def test_growth(remark, name):
    """It times construction and one rank's epoch of 8, and then takes the peak of both in a second run."""
    iterated(builders(2000)[name](), 8)(0)
    figures = []
    for rows in (ROWS, 10 * ROWS):
        build = builders(rows)[name]
        start = time.perf_counter()
        plan = build()
        built = time.perf_counter()
        iterated(plan, 8)(0)
        nanoseconds = np.diff([start, built, time.perf_counter()]) * 1e9 / rows
        tracemalloc.start()
        iterated(build(), 8)(0)
        figures.append(
            "{:.0f} + {:.0f} ns and {:.0f} bytes".format(*nanoseconds, tracemalloc.get_traced_memory()[1] / rows)
        )
        tracemalloc.stop()
    remark(f"{name}, for each row: {figures[0]} at a million, {figures[1]} at ten million")
