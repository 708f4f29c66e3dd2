"""Shared inputs, and the way that everything is timed: one thread, warm, a new epoch each call, best of several."""

from collections import deque
from itertools import count
from time import perf_counter

import numpy as np

EPOCHS = count()


def drain(iterable):
    deque(iterable, maxlen=0)


def in_epoch(sampler):
    """A function of the epoch that runs through the sampler."""

    def run(epoch):
        sampler.set_epoch(epoch)
        drain(sampler)

    return run


def best_time(work, budget=0.3):
    """Seconds per call of work(epoch). Quick calls are timed in runs of a millisecond."""
    calls, times, end = 1, [], perf_counter() + budget
    while not times or perf_counter() < end or (len(times) < 3 and times[0] < 1):
        start = perf_counter()
        for _ in range(calls):
            work(next(EPOCHS))
        times.append((perf_counter() - start) / calls)
        calls = max(int(1e-3 / times[-1]), 1)
    return min(times)


def long_tailed(size=1_281_167, classes=1000):
    """Class sizes in proportion to rank^-0.8, rows shuffled."""
    shares = np.arange(1, classes + 1) ** -0.8
    sizes = np.maximum((shares / shares.sum() * size).astype(np.int64), 1)
    sizes[0] += size - sizes.sum()
    return np.random.default_rng(0).permutation(np.repeat(np.arange(classes), sizes))


def token_lengths(size):
    return np.random.default_rng(0).lognormal(5, 0.7, size).astype(np.int64) + 1


def label_lists(size):
    labels = long_tailed(3 * size, max(min(size // 10, 1200), 3)).reshape(-1, 3).tolist()
    return [row[: 1 + number % 3] for number, row in enumerate(labels)]
