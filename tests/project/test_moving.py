"""The rows of docs/moving.md, against the peer itself or, where that is not installed, a plain version of its law."""

import math
from collections import Counter, defaultdict
from pathlib import Path

import datasets
import grain
import numpy as np
import pytest
import torch
from pytorch_metric_learning.samplers import MPerClassSampler
from sentence_transformers.base.sampler import (
    NoDuplicatesBatchSampler,
    ProportionalBatchSampler,
    RoundRobinBatchSampler,
)
from torch.utils import data
from transformers.trainer_pt_utils import LengthGroupedSampler
from trl import pack_dataset
from trl.trainer.utils import RepeatSampler

import idxgen

PAGE = (Path(__file__).parents[2] / "docs" / "moving.md").read_text()
LENGTHS = np.random.default_rng(0).integers(1, 200, size=2000)
LABELS = np.repeat(np.arange(10), [3000, 1500, 600, 300, 200, 200, 100, 60, 37, 3])


@pytest.fixture(autouse=True)
def seeded_peers():
    torch.manual_seed(0)
    np.random.seed(0)


def advised(call, **values):
    """The plan that the page gives, word for word."""
    assert f"`{call}`" in PAGE
    return eval(call, {**vars(idxgen), "ceil": math.ceil, **values})


def epoch_of(plan, epoch=0, **place):
    return plan.indices(seed=0, epoch=epoch, **place).tolist()


def batches_of(plan, **place):
    return [batch.tolist() for batch in plan.shard(seed=0, epoch=0, **place)]


def shares(values, count):
    return np.bincount(values, minlength=count) / len(values)


@pytest.mark.parametrize(("n", "world_size"), [(10, 4), (12, 3), (2, 5)])
@pytest.mark.parametrize("tail", ["pad", "drop"])
def test_distributed_sampler(n, world_size, tail):
    plan = advised("shuffled(n)", n=n)
    order = epoch_of(plan)
    for rank in range(world_size):
        places = data.DistributedSampler(order, world_size, rank, shuffle=False, drop_last=tail == "drop")
        assert epoch_of(plan, rank=rank, world_size=world_size, tail=tail) == [order[place] for place in places]


def test_random_samplers():
    assert sorted(epoch_of(advised("shuffled(n)", n=9))) == sorted(data.RandomSampler(range(9)))
    subset = [7, 2, 2, 9]
    assert sorted(epoch_of(advised("shuffled(indices)", indices=subset))) == sorted(data.SubsetRandomSampler(subset))

    laps = epoch_of(advised("cycle(n, num_samples=count)", n=10, count=25))
    assert sorted(np.bincount(laps)) == sorted(np.bincount(list(data.RandomSampler(range(10), num_samples=25))))
    draws = epoch_of(advised("uniform(n, num_samples=count)", n=5000, count=5000))
    assert len(set(draws)) == pytest.approx(len(set(data.RandomSampler(range(5000), True))), rel=0.05)


@pytest.mark.parametrize(("count", "replacement"), [(5, True), (2, False)])
def test_weighted_random_sampler(count, replacement):
    weights = [8.0, 0.0, 1.0, 3.0]
    plan = advised("weighted(weights, num_samples=count, replacement=replacement)", **locals())
    peer = data.WeightedRandomSampler(weights, count, replacement)
    ours = np.array([epoch_of(plan, epoch) for epoch in range(4000)])
    theirs = np.array([list(peer) for _ in range(4000)])
    for draw in range(count):
        assert shares(ours[:, draw], 4) == pytest.approx(shares(theirs[:, draw], 4), abs=0.05)


@pytest.mark.parametrize("batch_size", [32, 40])
def test_m_per_class_sampler(batch_size):
    m, num_batches = 8, 600
    p = batch_size // m
    passes = advised("ceil(num_batches / ceil(classes / p))", classes=10, **locals())
    ours = epoch_of(advised("identities(labels, p=p, k=m, passes=passes)", labels=LABELS, p=p, m=m, passes=passes))
    theirs = np.ravel(list(MPerClassSampler(LABELS, m, batch_size, num_batches)))
    assert len(ours) == len(theirs)
    assert shares(LABELS[ours], 10) == pytest.approx(shares(LABELS[theirs], 10), abs=0.02)
    for indices in (ours, theirs):
        for batch in LABELS[indices].reshape(-1, batch_size):
            assert list(Counter(batch).values()) == [m] * p


def test_identities_as_in_torchreid():
    """An identity's rows are cut into blocks of m, and a batch takes one block of each of p identities."""
    sizes = np.arange(40) % 13 + 1
    labels = np.arange(40).repeat(sizes)
    ours = epoch_of(advised('identities(labels, p=p, k=m, cover="items")', labels=labels, p=4, m=4))
    assert all(list(Counter(batch).values()) == [4] * 4 for batch in labels[ours].reshape(-1, 16))
    extra_blocks = np.bincount(labels[ours]) // 4 - np.maximum(sizes // 4, 1)
    assert set(ours) == set(range(len(labels))) and set(extra_blocks) <= {0, 1, 2}


def test_two_streams_as_in_mean_teacher():
    """The first stream comes once, in full batches, while the second goes round."""
    call = "stack(plans, counts, num_batches=count, concatenated=False)"
    plan = advised(
        call, plans=[idxgen.shuffled(range(10, 110)), idxgen.shuffled(range(10))], counts=[6, 2], count=100 // 6
    )
    first, second = np.split(np.array(batches_of(plan)), [6], axis=1)
    assert len(set(first.flat) - set(range(10))) == 96
    assert sorted(np.bincount(second.flat)) == [3] * 8 + [4] * 2


def test_no_duplicates_batch_sampler():
    dataset = datasets.Dataset.from_dict({"a": [f"{n % 50}" for n in range(99)], "b": [f"{n + 45}" for n in range(99)]})
    call = "distinct(dataset.select_columns(texts), batch_size=B)"
    ours = batches_of(advised(call, dataset=dataset, texts=["a", "b"], B=8))
    theirs = list(NoDuplicatesBatchSampler(dataset, 8, drop_last=False))
    assert sorted(np.concatenate(ours)) == sorted(np.concatenate(theirs))
    assert all(len({*dataset[batch]["a"], *dataset[batch]["b"]}) == 2 * len(batch) for batch in (*ours, *theirs))


def test_length_grouped_sampler():
    ours = batches_of(advised("bucketed(lengths, batch_size=B)", lengths=LENGTHS, B=16))
    theirs = list(data.BatchSampler(LengthGroupedSampler(16, lengths=LENGTHS.tolist()), 16, False))
    assert sorted(np.concatenate(ours)) == sorted(np.concatenate(theirs)) and len(ours) == len(theirs)
    padded = [sum(len(batch) * LENGTHS[batch].max() for batch in batches) for batches in (ours, theirs)]
    assert padded[0] <= padded[1]


@pytest.mark.parametrize("multiple", [1, 8])
def test_a_token_budget_as_in_fairseq(multiple):
    """Each batch is the most rows, in ascending length, that fit when padded, rounded down to the multiple."""
    call = "bucketed(lengths, max_tokens=budget, batch_size=B, multiple_of=multiple)"
    plan = advised(call, lengths=LENGTHS, budget=2000, B=100, multiple=multiple)
    left, sizes = sorted(LENGTHS), []
    while left:
        most = max(count for count, length in enumerate(left[:100], 1) if count * length <= 2000)
        sizes.append(most - most % multiple if multiple <= most < len(left) else most)
        left = left[sizes[-1] :]
    ours = batches_of(plan)
    assert all(len(batch) * LENGTHS[batch].max() <= 2000 for batch in ours)
    assert len(sizes) <= len(ours) <= len(sizes) + (multiple > 1)
    assert multiple > 1 or sorted(map(len, ours)) == sorted(sizes)


def test_trl_packing():
    rows = datasets.Dataset.from_dict({"input_ids": [[0] * length for length in LENGTHS]})
    theirs = pack_dataset(rows, 512, "bfd", {"batch_size": len(rows)})
    assert len(advised("packed(lengths, capacity=seq_length)", lengths=LENGTHS, seq_length=512)) == len(theirs)


def test_trl_repeat_sampler():
    plan = advised("shuffled(n).repeat(k)", n=9, k=4)
    order = epoch_of(idxgen.shuffled(9))
    assert epoch_of(plan) == [order[place] for place in RepeatSampler(order, 4, shuffle=False)]


@pytest.mark.parametrize("weights", [[1, 1], [0.7, 0.3], [1, 4]])
def test_grain_mix(weights):
    ours = np.array(epoch_of(advised("mix(plans, weights)", plans=[idxgen.shuffled(700)] * 2, weights=weights)))
    theirs = np.array(list(grain.MapDataset.mix([grain.MapDataset.range(s, s + 700) for s in (0, 700)], weights)))
    assert len(ours) == pytest.approx(len(theirs), abs=1)
    assert (ours < 700).sum() == pytest.approx((theirs < 700).sum(), abs=4)


@pytest.mark.parametrize("until", ["first", "all"])
def test_interleave_datasets(until):
    parts = [datasets.Dataset.from_dict({"row": range(*ends)}) for ends in ((0, 3000), (3000, 9000))]
    theirs = datasets.interleave_datasets(parts, [0.6, 0.4], seed=0, stopping_strategy=f"{until}_exhausted")
    plans = [idxgen.sequential(3000), idxgen.sequential(6000)]
    ours = epoch_of(advised("mix(plans, weights, num_samples=count)", plans=plans, weights=[0.6, 0.4], count=until))
    counts = [np.bincount(np.array(rows) >= 3000) for rows in (ours, theirs["row"][:])]
    assert counts[0] == pytest.approx(counts[1], rel=0.08)


def test_a_blend_as_in_megatron():
    """Each sample comes from the source that lags its share the most."""
    weights, counts = np.array([0.5, 0.3, 0.2]), np.zeros(3)
    plans = [idxgen.shuffled(1000)] * 3
    plan = advised("mix(plans, weights, num_samples=count)", plans=plans, weights=weights, count=6400)
    sources = np.array(epoch_of(plan)) // 1000
    for done in range(1, 6401):
        counts[np.argmax(weights * max(done - 1, 1) - counts)] += 1
        assert done % 64 or np.bincount(sources[:done]) == pytest.approx(counts, abs=2)


def test_sentence_transformers_samplers():
    parts = [range(50), range(21), range(9)]
    plans = [idxgen.shuffled(len(part)).batch(4) for part in parts]
    samplers = [data.BatchSampler(part, 4, False) for part in parts]
    rows = [(ProportionalBatchSampler, "mix(batch_plans)")]
    rows += [(RoundRobinBatchSampler, "mix(batch_plans, [1] * len(batch_plans))")]
    for peer, call in rows:
        theirs = list(peer(data.ConcatDataset(parts), samplers, torch.Generator(), 0))
        ours = batches_of(advised(call, batch_plans=plans))
        counts = [np.bincount(np.digitize([batch[0] for batch in batches], [50, 71])) for batches in (ours, theirs)]
        assert len(ours) == len(theirs) and counts[0] == pytest.approx(counts[1], abs=1)


def test_repeat_factors_as_in_detectron2():
    """An image takes its rarest label's factor, and is rounded up or down at random."""
    objects = [[0] + [1] * (row % 10 == 0) + [2, 2] * (row % 70 == 0) for row in range(1400)] + [[]]
    images = Counter(label for labels in objects for label in set(labels))
    factors = [max([1, *(math.sqrt(0.3 * 1401 / images[label]) for label in labels)]) for labels in objects]
    plan = advised("repeat_factor(label_lists, threshold=repeat_thresh)", label_lists=objects, repeat_thresh=0.3)
    uses = np.array([np.bincount(epoch_of(plan, epoch)) for epoch in range(1000)])
    assert (np.floor(factors) <= uses).all() and (uses <= np.ceil(factors)).all()
    assert uses.mean(0) == pytest.approx(factors, abs=0.12)


def test_groups_as_in_torchvision():
    """A batch leaves as soon as its key's draws fill it."""
    keys, source = LENGTHS % 3, idxgen.shuffled(2000)
    waiting, full = defaultdict(list), []
    for row in epoch_of(source):
        waiting[keys[row]].append(row)
        if len(waiting[keys[row]]) == 16:
            full.append(sorted(waiting.pop(keys[row])))
    plan = advised("grouped(keys, batch_size=B, source=plan, drop_last=True)", keys=keys, B=16, plan=source)
    assert list(map(sorted, batches_of(plan))) == full


@pytest.mark.parametrize("world_size", [1, 3, 4])
def test_repeated_augmentation_as_in_timm(world_size):
    """Ranks take turns along the order with each row three times, until an epoch's worth is dealt."""
    plan = advised("shuffled(n).repeat_augment(3).batch(B, interleaved=True)", n=768, B=16)
    copies = np.repeat(epoch_of(idxgen.shuffled(768)), 3).tolist()
    for rank in range(world_size):
        assert epoch_of(plan, rank=rank, world_size=world_size) == copies[rank:768:world_size]
