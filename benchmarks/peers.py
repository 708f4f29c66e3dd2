"""What idxgen is timed against: real libraries where there is one, and otherwise the law as users write it."""

import math
import random
from collections import Counter, defaultdict
from itertools import chain

import lightbinpack
import numpy as np
import torch
from torch.utils.data import BatchSampler, DistributedSampler, WeightedRandomSampler


def rows_by_label(labels):
    rows = defaultdict(list)
    for row, label in enumerate(labels.tolist() if hasattr(labels, "tolist") else labels):
        rows[label].append(row)
    return list(rows.values())


def class_index(labels):
    """Class sizes, rows in class order, and where each class starts."""
    _, numbers, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    return sizes, np.argsort(numbers, kind="stable"), sizes.cumsum() - sizes


def generator(epoch):
    return torch.Generator().manual_seed(epoch)


def distributed(size, epoch, world_size=1, batch_size=None, shuffle=True):
    sampler = DistributedSampler(range(size), world_size, 0, shuffle)
    sampler.set_epoch(epoch)
    return sampler if batch_size is None else BatchSampler(sampler, batch_size, False)


def inverse_frequencies(labels, power=0.0):
    _, numbers, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    return torch.from_numpy((sizes ** (power - 1.0))[numbers])


def weighted_sampler(weights, epoch):
    return WeightedRandomSampler(weights, len(weights), generator=generator(epoch))


def round_robin(groups, batch_size, epoch):
    rng, batch = random.Random(epoch), []
    for row in zip(*(rng.sample(rows, len(rows)) for rows in groups), strict=False):
        batch += row
        if len(batch) == batch_size:
            yield batch
            batch = []


def identities(groups, p, k, epoch, cameras=None):
    rng, batch = random.Random(epoch), []
    for rows in rng.sample(groups, len(groups)):
        count = k
        if cameras is not None:
            anchor, count = rng.choice(rows), k - 1
            batch.append(anchor)
            rows = [row for row in rows if cameras[row] != cameras[anchor]] or rows
        batch += rng.sample(rows, count) if len(rows) >= count else rng.choices(rows, k=count)
        if len(batch) == p * k:
            yield batch
            batch = []


def scenes(sequences, numbers, batch_size, num_batches, k, consecutive, epoch):
    """NumPy calls for each sequence of each batch. Windows are cut at jumps of the frame number."""
    rng = np.random.default_rng(epoch)
    for _ in range(num_batches):
        parts = []
        for name in rng.choice(len(sequences), min(math.ceil(batch_size / k), len(sequences)), replace=False):
            rows = sequences[name]
            if not consecutive:
                parts.append(rng.choice(rows, min(k, len(rows)), replace=False))
                continue
            segments = np.split(rows, np.flatnonzero(np.diff(numbers[rows]) > 1) + 1)
            kept = [segment for segment in segments if len(segment) >= k] or [max(segments, key=len)]
            ends = np.cumsum([len(segment) for segment in kept])
            pivot = rng.integers(ends[-1])
            at = np.searchsorted(ends, pivot, "right")
            start = max(0, min(pivot - ends[at] + len(kept[at]) - k // 2, len(kept[at]) - k))
            parts.append(kept[at][start : start + k])
        yield np.concatenate(parts)[:batch_size].tolist()


def python_quotas(groups, quotas, epoch):
    rng = random.Random(epoch)
    indices = []
    for rows, quota in zip(groups, quotas, strict=True):
        indices += rows * (quota // len(rows)) + rng.sample(rows, quota % len(rows))
    rng.shuffle(indices)
    return indices


def numpy_quotas(index, quotas, epoch):
    """Each class's quota from a fresh order of its rows, then a shuffle."""
    (sizes, members, starts), rng = index, np.random.default_rng(epoch)
    fresh = members[np.argsort(np.repeat(np.arange(len(sizes)), sizes) + rng.random(len(members)))]
    slots = np.arange(quotas.sum()) - np.repeat(quotas.cumsum() - quotas, quotas)
    return rng.permutation(fresh[np.repeat(starts, quotas) + slots % np.repeat(sizes, quotas)])


def root_quotas(sizes):
    return np.maximum(np.rint(np.sqrt(sizes) / np.sqrt(sizes).sum() * sizes.sum()), 1).astype(np.int64)


def repeat_factors(label_lists, threshold):
    counts = Counter(label for labels in label_lists for label in set(labels))
    factors = {label: max(1, math.sqrt(threshold * len(label_lists) / count)) for label, count in counts.items()}
    return [max((factors[label] for label in labels), default=1) for labels in label_lists]


def python_repeat_factor(factors, epoch):
    rng = random.Random(epoch)
    indices = [row for row, factor in enumerate(factors) for _ in range(int(factor + rng.random()))]
    rng.shuffle(indices)
    return indices


def numpy_repeat_factor(factors, epoch):
    rng = np.random.default_rng(epoch)
    return rng.permutation(np.repeat(np.arange(len(factors)), (factors + rng.random(len(factors))).astype(np.int64)))


def python_repeat_augment(size, k, epoch):
    indices = list(range(size))
    random.Random(epoch).shuffle(indices)
    return [index for index in indices for _ in range(k)][:size]


def numpy_repeat_augment(size, k, epoch):
    return np.random.default_rng(epoch).permutation(size)[: -(-size // k)].repeat(k)[:size]


def python_blocks(size, block_size, window, epoch):
    rng, starts, indices = random.Random(epoch), list(range(0, size, block_size)), []
    rng.shuffle(starts)
    for at in range(0, len(starts), window):
        rows = [row for start in starts[at : at + window] for row in range(start, min(start + block_size, size))]
        rng.shuffle(rows)
        indices += rows
    return indices


def numpy_blocks(size, block_size, window, epoch):
    rng = np.random.default_rng(epoch)
    blocks = rng.permutation(-(-size // (block_size * window)) * window)
    rows = (blocks[:, None] * block_size + np.arange(block_size)).reshape(-1, block_size * window)
    rows = rng.permuted(rows, axis=1).ravel()
    return rows[rows < size]


def numpy_cycle(size, length, epoch):
    laps = np.tile(np.arange(size), (-(-length // size), 1))
    return np.random.default_rng(epoch).permuted(laps, axis=1).ravel()[:length]


def numpy_mix(sizes, epoch):
    rng = np.random.default_rng(epoch)
    sources = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    indices = np.empty(len(sources), np.int64)
    orders = [base + rng.permutation(size) for base, size in zip(np.cumsum(sizes) - sizes, sizes, strict=True)]
    indices[np.argsort(sources.astype(np.uint16), kind="stable")] = np.concatenate(orders)
    return indices


def numpy_buckets(lengths, batch_size, epoch):
    """Sort by a jittered length, cut, and shuffle the batches."""
    rng = np.random.default_rng(epoch)
    order = np.argsort(lengths + rng.random(len(lengths)))
    return [order[start : start + batch_size] for start in rng.permutation(range(0, len(order), batch_size)).tolist()]


def send_to_device(value, device):
    if isinstance(value, list | tuple):
        return type(value)(send_to_device(each, device) for each in value)
    if isinstance(value, dict):
        return type(value)({key: send_to_device(each, device) for key, each in value.items()})
    return value.to(device) if hasattr(value, "to") else value


def concatenate(batches):
    first = batches[0]
    if isinstance(first, torch.Tensor):
        return torch.cat(batches)
    if isinstance(first, dict):
        return {key: concatenate([batch[key] for batch in batches]) for key in first}
    return [concatenate([batch[at] for batch in batches]) for at in range(len(first))]


class SideBySide:
    def __init__(self, datasets):
        self.datasets = datasets

    def __getitem__(self, index):
        return list(chain(*[dataset[index] for dataset in self.datasets]))


def best_fit(lengths, epoch):
    return lightbinpack.obfd(lengths.tolist(), 4096)


def numpy_grouped(keys, batch_size, epoch):
    generator = np.random.default_rng(epoch)
    groups = (generator.permutation(np.flatnonzero(keys == key)) for key in range(keys.max() + 1))
    batches = [rows[start : start + batch_size] for rows in groups for start in range(0, len(rows), batch_size)]
    return [batches[at] for at in generator.permutation(len(batches))]
