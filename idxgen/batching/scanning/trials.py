"""Trial epochs of a source, under fixed seeds: how many batches they need, read whole or from samples."""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ...combinators.reach import unshuffled_supplies
from ...core.plan import FlatPlan
from ...kernels.keys import derive_key
from ...kernels.words import Floats, Ints
from .batcher import WHOLE_BATCH, Batcher
from .sources import TRIAL_SEED, WindowSize, read_draws


class Trials(NamedTuple):
    """What some trial epochs of one phase came to.

    Attributes:
        counts: the batches of each.
        varies: whether the epochs could differ, also where their counts do not.
        share_read: the share of an epoch that each has read.
        unseen: the most batches that samples can miss, which are the short ones of rare keys and of the last window.
        costs: for samples, each trial's costs in batches, scaled up to an epoch.
    """

    counts: list[int]
    varies: bool
    share_read: float = 1
    unseen: int = 0
    costs: tuple[Floats, ...] = ()

    @property
    def is_sampled(self) -> bool:
        return bool(self.costs)

    @property
    def mean(self) -> float:
        return sum(self.counts) / len(self.counts)

    def margin(self, deviations: int) -> float:
        """Count an epoch's own deviation, and that of the trials' mean. Equal counts may hide a rare one more."""
        if not self.varies:
            return 0
        trials = len(self.counts)
        variance = (trials * sum(count**2 for count in self.counts) - sum(self.counts) ** 2) / (trials * (trials - 1))
        return max(deviations * math.sqrt(variance * (self.share_read + 1 / trials)), 1)


class TrialRunner:
    def __init__(self, batcher: Batcher, source: FlatPlan, window: WindowSize) -> None:
        self._batcher = batcher
        self._source = source
        self._window = window
        self._drifts = any(unshuffled_supplies(source))  # Then neighbouring epochs can resemble each other.

    def _windows(self, epochs: range, trial: int, samples: int) -> Iterator[Ints]:
        """Yield all the windows of an epoch, or so many `samples`, one from each equal part of it."""
        seed = derive_key(TRIAL_SEED, 0, trial)
        read = self._source.open(seed, epochs[(seed if self._drifts and trial else trial) % len(epochs)])
        length = len(self._source)
        if samples:
            part = (length - self._window.draws) // samples
            starts = (number * part + derive_key(TRIAL_SEED, seed, number) % part for number in range(samples))
            return (read_draws(read, start, start + self._window.draws) for start in starts)
        window = self._window.at_least(self._batcher.least_trial_window)
        borders = [0]
        while borders[-1] < length:
            borders.append(window.end(borders[-1], length))
        return (read_draws(read, start, end) for start, end in pairwise(borders))

    def load(self, epochs: range, trial: int) -> Floats:
        """Return the load of one whole epoch."""
        loads = map(self._batcher.load, self._windows(epochs, trial, samples=0))
        return sum(loads, next(loads))

    def whole(self, epochs: range, trials: int) -> Trials:
        first = self.load(epochs, 0)
        counts = [self._batcher.batches_for(first)]
        varies = False
        for trial in range(1, trials):
            load = self.load(epochs, trial)
            counts.append(self._batcher.batches_for(load))
            varies |= bool((load != first).any())
        return Trials(counts, varies)

    def sampled(self, epochs: range, trials: int, samples: int) -> Trials:
        drawn = samples * self._window.draws
        scale = len(self._source) / drawn
        counts = []
        costs = []
        for trial in range(trials):
            load = cost = np.zeros(1)
            for draws in self._windows(epochs, trial, samples):
                load = load + self._batcher.load(draws)
                cost = cost + self._batcher.costs(draws).sum(axis=1)
            counts.append(self._batcher.batches_for(load * scale))
            costs.append(cost * (scale / WHOLE_BATCH))
        return Trials(counts, True, drawn / len(self._source), len(load), tuple(costs))
