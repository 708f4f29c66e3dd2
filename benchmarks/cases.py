"""The rows of the matrix. A case maps a size to (build ours, compute the baseline's epoch).

Both sides start from the raw input, so construction is included. A baseline gives the whole epoch, as an array
or as a list of batches, because none of them can compute one rank's share alone.
"""

from itertools import islice, pairwise
from types import SimpleNamespace

import numpy as np
import peers
import torch
from timing import label_lists, long_tailed, token_lengths

import idxgen as ig
from idxgen_adapters import megengine, plain
from idxgen_adapters import torch as drop_ins

rng = np.random.default_rng


def permutation(size, epoch):
    return torch.randperm(size, generator=peers.generator(epoch)).numpy()


def multinomial(weights, epoch, replacement=True):
    return torch.multinomial(
        torch.as_tensor(weights), len(weights), replacement, generator=peers.generator(epoch)
    ).numpy()


def by_quota(labels, quotas, epoch):
    index = peers.class_index(labels)
    return peers.numpy_quotas(index, quotas(index[0]), epoch)


def mean_quotas(sizes):
    return np.full(len(sizes), sizes.sum() // len(sizes))


def tail(size):
    return long_tailed(size, min(size // 10, 1000))


SHAPES = {
    "long tail": tail,
    "2 classes": lambda size: rng(0).integers(0, 2, size),
    "classes of 2": lambda size: rng(0).permutation(size) // 2,
    "one giant class": lambda size: np.where(rng(0).random(size) < 0.98, 0, np.arange(size) % 50),
    "sparse ids": lambda size: tail(size) * 10**12 + 7,
    "string array": lambda size: np.char.add("n0", tail(size).astype("U4")),
    "string list": lambda size: SHAPES["string array"](size).tolist(),
    "int list": lambda size: tail(size).tolist(),
}


def balanced(shape):
    def case(size):
        labels = SHAPES[shape](size)
        return lambda: ig.balanced(labels), lambda epoch: by_quota(labels, mean_quotas, epoch)

    return case


def capped(size):
    labels = tail(size)
    return lambda: ig.capped(labels, per_class="mean"), lambda e: by_quota(
        labels, lambda n: np.minimum(n, mean_quotas(n)), e
    )


def tempered(shape):
    def case(size):
        labels = SHAPES[shape](size)
        return lambda: ig.tempered(labels), lambda epoch: by_quota(labels, peers.root_quotas, epoch)

    return case


def schedule(size):
    labels = tail(size)

    def ours():
        groups = ig.Groups(labels)
        return ig.schedule([ig.tempered(groups, power=power) for power in (1, 0.5)])

    return ours, lambda epoch: by_quota(labels, peers.root_quotas, epoch)


def weighted(replacement):
    def case(size):
        weights = rng(0).random(size)
        return lambda: ig.weighted(weights, replacement=replacement), lambda e: multinomial(weights, e, replacement)

    return case


def repeat_factor(size):
    lists = label_lists(size)
    return (
        lambda: ig.repeat_factor(lists, threshold=0.003),
        lambda epoch: peers.numpy_repeat_factor(np.array(peers.repeat_factors(lists, 0.003)), epoch),
    )


def mix(sources):
    def case(size):
        sizes = np.diff(np.linspace(0, size, min(sources, size // 2) + 1).astype(int)).tolist()
        return lambda: ig.mix(map(ig.shuffled, sizes)), lambda epoch: peers.numpy_mix(sizes, epoch)

    return case


def round_robin(size):
    labels = rng(0).permutation(size) % 10
    return lambda: ig.round_robin(labels, batch_size=60), lambda e: list(
        peers.round_robin(peers.rows_by_label(labels), 60, e)
    )


def identities(items_each, with_cameras=False):
    def case(size):
        labels, p = rng(0).permutation(size) // items_each, min(16, size // items_each)
        cameras = rng(1).integers(0, 6, size) if with_cameras else None

        def baseline(epoch):
            return list(
                peers.identities(peers.rows_by_label(labels), p, 4, epoch, (with_cameras and cameras.tolist()) or None)
            )

        return lambda: ig.identities(labels, p=p, k=4, cameras=cameras), baseline

    return case


def scenes(consecutive):
    def case(size):
        rows, count = np.arange(size), size // 640 + 1
        sequences, numbers = rows // min(100, size // 20), rows + rows // 40 * 3
        options = {"consecutive": True, "frame_numbers": numbers, "max_frame_gap": 1} if consecutive else {}

        def baseline(epoch):
            _, members, starts = peers.class_index(sequences)
            return list(peers.scenes(np.split(members, starts[1:]), numbers, 64, count, 4, consecutive, epoch))

        return lambda: ig.scenes(
            sequences, batch_size=64, num_batches=count, frames_per_sequence=4, **options
        ), baseline

    return case


def bucketed(fractional):
    def case(size):
        lengths = token_lengths(size) + (rng(0).random(size) if fractional else 0)
        return lambda: ig.bucketed(lengths, batch_size=32), lambda epoch: peers.numpy_buckets(lengths, 32, epoch)

    return case


PLANS = {
    "sequential": lambda n: (lambda: ig.sequential(n), lambda e: np.arange(n)),
    "shuffled": lambda n: (lambda: ig.shuffled(n), lambda e: permutation(n, e)),
    "cycle": lambda n: (lambda: ig.cycle(n // 7, num_samples=n), lambda e: peers.numpy_cycle(n // 7, n, e)),
    "uniform": lambda n: (lambda: ig.uniform(n), lambda e: rng(e).integers(0, n, n)),
    "weighted": weighted(True),
    "weighted, no replacement": weighted(False),
    **{f"balanced, {shape}": balanced(shape) for shape in SHAPES},
    "capped": capped,
    **{f"tempered, {shape}": tempered(shape) for shape in ("long tail", "classes of 2")},
    "schedule": schedule,
    "repeat_factor": repeat_factor,
    "repeat_augment": lambda n: (
        lambda: ig.shuffled(n).repeat_augment(3),
        lambda e: peers.numpy_repeat_augment(n, 3, e),
    ),
    "block_shuffled": lambda n: (
        lambda: ig.block_shuffled(n, block_size=min(n // 10, 1000), window=8),
        lambda e: peers.numpy_blocks(n, min(n // 10, 1000), 8, e),
    ),
    "mix of 8": mix(8),
    "mix of 300": mix(300),
    "round_robin": round_robin,
    "identities": identities(20),
    "identities of 2": identities(2),
    "identities, cameras": identities(20, with_cameras=True),
    "scenes, scattered": scenes(False),
    "scenes, consecutive": scenes(True),
    "bucketed": bucketed(False),
    "bucketed, durations": bucketed(True),
}


class Dataset(SimpleNamespace):
    def __len__(self):
        return self.size


def class_aware(kind, quotas, *arguments):
    def case(size):
        pairs = list(pairwise([0, *np.bincount(tail(size)).cumsum().tolist()]))
        dataset = Dataset(size=size, num_classes=lambda: len(pairs), get_class_boundaries=lambda: pairs)

        def baseline(epoch):
            starts, ends = np.array(pairs).T
            return peers.numpy_quotas((ends - starts, np.arange(size), starts), quotas(ends - starts), epoch)

        return lambda **place: kind(dataset, *(argument(size) for argument in arguments), **place), baseline

    return case


def speech(perfect):
    def case(size):
        items = [{"language": language} for language in range(10)]
        dataset = Dataset(size=size, items=[items[at] for at in rng(0).permutation(size) % 10])

        def baseline(epoch):
            labels = [item["language"] for item in dataset.items]
            if perfect:
                return list(peers.round_robin(peers.rows_by_label(labels), 60, epoch))
            return multinomial(peers.inverse_frequencies(labels), epoch)

        if perfect:
            return lambda **place: drop_ins.PerfectBatchSampler(dataset, range(10), 60, **place), baseline
        return lambda **place: drop_ins.RandomImbalancedSampler(dataset, **place), baseline

    return case


def gallery(size):
    triples = [("", row // 20, row % 6) for row in range(size)]

    def baseline(epoch):
        people, cameras = [row[1] for row in triples], [row[2] for row in triples]
        return np.array(list(peers.identities(peers.rows_by_label(people), 1, 4, epoch, cameras))).ravel()

    return lambda **place: drop_ins.RandomMultipleGallerySampler(triples, **place), baseline


def scene_batches(size):
    length, count = min(100, size // 20), size // 64 + 1
    dataset = Dataset(
        sequence_names=lambda: range(size // length),
        sequence_indices_in_order=lambda name: iter(range(name * length, (name + 1) * length)),
    )

    def baseline(epoch):
        sequences = [np.array(list(dataset.sequence_indices_in_order(name))) for name in dataset.sequence_names()]
        return list(peers.scenes(sequences, None, 64, count, 4, False, epoch))

    return lambda **place: drop_ins.SceneBatchSampler(dataset, 64, count, [4], category_aware=False, **place), baseline


def subset(size):
    indices = rng(0).permutation(size)
    return lambda **place: drop_ins.SubsetSampler(indices, **place), lambda epoch: indices


def meg(kind, order):
    return lambda n: (lambda **place: kind(range(n), 64, seed=0, **place), lambda epoch: order(n, epoch))


def cycle_iter(size):
    data = list(range(size // 3))
    return (
        lambda **place: islice(plain.CycleIter(data, **place), -(-size // place["world_size"])),
        lambda epoch: np.array(data)[peers.numpy_cycle(len(data), size, epoch)],
    )


DROP_INS = {
    "ClassAwareDistributedSampler": class_aware(drop_ins.ClassAwareDistributedSampler, lambda n: np.full(len(n), 1000)),
    "ClassAwareAverageSampler": class_aware(drop_ins.ClassAwareAverageSampler, mean_quotas),
    "ClassAwareMedianSampler": class_aware(
        drop_ins.ClassAwareMedianSampler, lambda n: np.full(len(n), int(np.median(n)))
    ),
    "ClassAwareTargetSizeSampler": class_aware(drop_ins.ClassAwareTargetSizeSampler, lambda n: n, lambda size: size),
    "SceneBatchSampler": scene_batches,
    "RandomImbalancedSampler": speech(perfect=False),
    "PerfectBatchSampler": speech(perfect=True),
    "SubsetSampler": subset,
    "RandomMultipleGallerySampler": gallery,
    "CycleIter": cycle_iter,
    "SequentialSampler": meg(megengine.SequentialSampler, lambda n, e: np.arange(n)),
    "RandomSampler": meg(megengine.RandomSampler, permutation),
    "ReplacementSampler": meg(megengine.ReplacementSampler, lambda n, e: rng(e).integers(0, n, n)),
}
