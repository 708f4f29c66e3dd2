"""Plain, slow versions of the batch rules' laws, and the inputs that they are measured on."""

from collections import Counter

import numpy as np


def chat_lengths(size):
    return np.random.default_rng(0).lognormal(np.log(400), 1, size).astype(np.int64).clip(16, 4096)


def long_lengths(size):
    return np.random.default_rng(0).lognormal(np.log(900), 0.8, size).astype(np.int64).clip(16, 2048)


def best_fit_decreasing(lengths, capacity, max_items=None):
    packs = []
    for length in sorted(lengths, reverse=True):
        fitting = [pack for pack in packs if sum(pack) + length <= capacity and len(pack) != max_items]
        if fitting:
            max(fitting, key=sum).append(length)
        else:
            packs.append([length])
    return packs


def count_best_fit_packs(lengths, capacity):
    """The same for many rows, from the number of packs with each amount of room."""
    with_room = np.zeros(capacity + 1, np.int64)
    for length in sorted(lengths.tolist(), reverse=True):
        room = length + int(with_room[length:].astype(bool).argmax())
        if with_room[room]:
            with_room[room] -= 1
        else:
            room = capacity
        with_room[room - length] += 1
    return int(with_room.sum())


def bucket_sizes(lengths, batch_size, max_tokens, multiple_of):
    left, sizes = sorted(lengths), []
    while left:
        size = max(n for n in range(1, len(left) + 1) if n <= (batch_size or n) and n * left[n - 1] <= max_tokens)
        sizes.append(size if size < multiple_of else size // multiple_of * multiple_of)
        del left[: sizes[-1]]
    return sizes


def key_batch_sizes(keys, size_of, drop_last=False):
    """How many batches there are of each key and size."""
    sizes = Counter()
    for key, rows in Counter(keys).items():
        full, rest = divmod(rows, size_of[key])
        sizes[key, size_of[key]] += full
        sizes[key, rest] += bool(rest) and not drop_last
    return +sizes


def step_efficiency(plan, lengths, world_size, cost, real=np.sum, epoch=0):
    """Batches that only pad the last step take time, and count for nothing."""
    shards = [plan.shard(seed=0, epoch=epoch, rank=rank, world_size=world_size) for rank in range(world_size)]
    heaviest = sum(max(cost(lengths[batch]) for batch in step) for step in zip(*shards, strict=True))
    return real(lengths[plan.indices(seed=0, epoch=epoch)]) / (world_size * heaviest)


def padded(lengths):
    return len(lengths) * lengths.max()


def squares(lengths):
    return (lengths**2).sum()


def pairs_that_meet_again(plan):
    """The share of the pairs in one batch of epoch 0 that are in one batch of epoch 1."""
    homes = np.empty((2, plan.dataset_size), np.int64)
    for epoch in (0, 1):
        for number, batch in enumerate(plan.shard(seed=0, epoch=epoch)):
            homes[epoch, batch] = number
    again, first = (np.unique(rows, axis=1, return_counts=True)[1] for rows in (homes, homes[:1]))
    return (again * (again - 1)).sum() / (first * (first - 1)).sum()


def share_with_copies(batches):
    return np.mean([len(set(batch)) < len(batch) for batch in batches])
