"""The rows of the matrix. A case maps a size to (build ours, compute the baseline's epoch).

Both sides start from the raw input, so construction is included. A baseline gives the whole epoch, as an array
or as a list of batches, because none of them can compute one rank's share alone.
"""

from functools import partial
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


def by_length(build, baseline):
    def case(size):
        lengths = token_lengths(size).clip(max=2048)
        return lambda: build(lengths), lambda epoch: baseline(lengths, epoch)

    return case


def over_tempered(build, baseline):
    def case(size):
        labels, lengths = tail(size), token_lengths(size).clip(max=2048)

        def draw_and_batch(epoch):
            draws = by_quota(labels, peers.root_quotas, epoch)
            return [draws[batch] for batch in baseline(lengths[draws], epoch)]

        return lambda: build(lengths, source=ig.tempered(labels)), draw_and_batch

    return case


def covering(size):
    labels = rng(0).permutation(size) // 20
    p = min(16, size // 20)
    return (
        lambda: ig.identities(labels, p=p, k=4, cover="items"),
        lambda epoch: [batch for _ in range(5) for batch in peers.identities(peers.rows_by_label(labels), p, 4, epoch)],
    )


def clips(size):
    videos = np.arange(size) // 50
    return (
        lambda: ig.shuffled(ig.window_starts(videos, size=8)),
        lambda epoch: rng(epoch).permutation(np.flatnonzero(videos[7:] == videos[:-7])),
    )


def stack(size):
    count = size // 64

    def baseline(epoch):
        few = peers.numpy_cycle(size // 10, 16 * count, epoch).reshape(-1, 16)
        return list(np.hstack([few, permutation(48 * count, epoch).reshape(-1, 48) + size // 10]))

    return lambda: ig.stack([ig.shuffled(size // 10), ig.shuffled(48 * count)], [16, 48], num_batches=count), baseline


def mix_of_batches(size):
    keys = np.arange(size // 8 * 8) % 8
    return lambda: ig.mix([ig.shuffled(size // 8).batch(64)] * 8), lambda epoch: peers.numpy_grouped(keys, 64, epoch)


def changing_mix(size):
    changes = {size * phase // 10: [phase, 10 - phase] for phase in range(1, 10)}
    return (
        lambda: ig.mix([ig.shuffled(size // 2)] * 2, changes=changes),
        lambda epoch: peers.numpy_mix([size // 2] * 2, epoch),
    )


def unequal_blocks(size):
    sizes = np.bincount(long_tailed(size, size // 1000 + 5))
    return (
        lambda: ig.block_shuffled(size, block_size=sizes, window=8),
        lambda epoch: peers.numpy_blocks(size, min(size // 10, 1000), 8, epoch),
    )


def ready_made(size):
    lists = [batch.tolist() for batch in np.array_split(np.arange(size), size // 50)]
    return lambda: ig.batches(lists), lambda epoch: [lists[at] for at in permutation(len(lists), epoch).tolist()]


def custom(size):
    return (
        lambda: ig.custom(lambda seed, epoch: permutation(size, epoch), length=size, dataset_size=size, name="own"),
        lambda epoch: permutation(size, epoch),
    )


packed = partial(ig.packed, capacity=4096)
in_buckets = partial(ig.bucketed, batch_size=32)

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
    "bucketed, ranks": by_length(partial(in_buckets, ranks=8), lambda n, e: peers.numpy_buckets(n, 32, e)),
    "bucketed, source": over_tempered(in_buckets, lambda n, e: peers.numpy_buckets(n, 32, e)),
    "packed": by_length(packed, peers.best_fit),
    "packed, ranks": by_length(partial(packed, ranks=8), peers.best_fit),
    "packed, source": over_tempered(packed, peers.best_fit),
    "grouped": by_length(lambda n: ig.grouped(n % 7, batch_size=32), lambda n, e: peers.numpy_grouped(n % 7, 32, e)),
    "grouped, source": over_tempered(
        lambda n, source: ig.grouped(n % 7, batch_size=32, source=source),
        lambda n, e: peers.numpy_grouped(n % 7, 32, e),
    ),
    "identities, cover": covering,
    "window_starts": clips,
    "stack": stack,
    "mix of batches": mix_of_batches,
    "mix with changes": changing_mix,
    "repeat": lambda n: (lambda: ig.shuffled(n // 4).repeat(4), lambda e: permutation(n // 4, e).repeat(4)),
    "batch, parts": lambda n: (
        lambda: ig.shuffled(n).batch(8, parts=4),
        lambda e: list(permutation(n, e)[: n // 8 * 8].reshape(-1, 8)),
    ),
    "batch, interleaved": lambda n: (
        lambda: ig.shuffled(n).batch(50, interleaved=True),
        lambda e: list(permutation(n, e).reshape(-1, 50)),
    ),
    "unequal blocks": unequal_blocks,
    "batches": ready_made,
    "custom": custom,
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
