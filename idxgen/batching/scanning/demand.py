"""How many batches an epoch of a source needs, estimated from trial epochs with fixed seeds."""

import math
from typing import NamedTuple

from ...combinators.reach import unshuffled_supplies
from ...core.plan import FlatPlan
from ...kernels.keys import derive_key, purpose
from ...kernels.words import Floats
from .batcher import Batcher
from .sources import phases, read_draws

TRIAL_SEED = purpose("batch rule trials")

_DEVIATIONS = 6
_LEAST_TRIALS = 16
_MOST_TRIALS = 64
_SCREENING_TRIALS = 3  # Of many phases, only the dearest few get all their trials.
_FINALISTS = 3
_SHORT_EPOCH = 2**21  # A trial reads such an epoch whole. Of a longer one, it reads windows with _SAMPLED draws in all.
_SAMPLED = 2**18
_LONG_EPOCH = 2**24  # Up to here, whole trials follow where samples leave a margin of more than _WIDE_MARGIN.
_WIDE_MARGIN = 0.01


def window_end(start: int, window: int, length: int) -> int:
    """A window takes along what would be less than half of another."""
    return length if length - start < window * 3 // 2 else start + window


class _Estimate(NamedTuple):
    mean: float
    margin: float


class _Trials:
    def __init__(self, batcher: Batcher, source: FlatPlan, window: int) -> None:
        self._batcher = batcher
        self._source = source
        self._window = window
        self._is_fixed = not source.needs_seed and not source.needs_epoch
        self._drifts = any(unshuffled_supplies(source))  # Then neighbouring epochs can resemble each other.

    def _load(self, epochs: range, trial: int, samples: int) -> Floats:
        """That of a whole epoch, or scaled up to one from `samples` windows, one in each equal part of it."""
        seed = derive_key(TRIAL_SEED, 0, trial)
        read = self._source.open(seed, epochs[(seed if self._drifts and trial else trial) % len(epochs)])
        length = len(self._source)
        if samples:
            part = (length - self._window) // samples
            starts = [number * part + derive_key(TRIAL_SEED, seed, number) % part for number in range(samples)]
            ends = [start + self._window for start in starts]
        else:
            starts = [0]
            while (end := window_end(starts[-1], self._window, length)) < length:
                starts.append(end)
            ends = [*starts[1:], length]
        loads = (self._batcher.load(read_draws(read, start, end)) for start, end in zip(starts, ends, strict=True))
        return sum(loads, next(loads)) * (length / (samples * self._window) if samples else 1)

    def _run(self, epochs: range, trials: int, samples: int = 0) -> _Estimate:
        first = self._load(epochs, 0, samples)
        counts = [self._batcher.batches_for(first)]
        varies = samples > 0
        for trial in range(1, trials):
            load = self._load(epochs, trial, samples)
            counts.append(self._batcher.batches_for(load))
            varies |= bool((load != first).any())
        if not varies:
            return _Estimate(counts[0], 0)
        variance = (trials * sum(count**2 for count in counts) - sum(counts) ** 2) / (trials * (trials - 1))
        share_read = samples * self._window / len(self._source) if samples else 1
        # An epoch's own deviation, and that of the trials' mean. Equal counts may hide a rare one more.
        margin = max(_DEVIATIONS * math.sqrt(variance * (share_read + 1 / trials)), 1)
        unseen = len(first) if samples else 0  # Samples miss the short batches of rare keys and of the last window.
        return _Estimate(sum(counts) / trials + unseen, margin)

    def estimate(self, epochs: range, most_trials: int = _MOST_TRIALS) -> _Estimate:
        length = len(self._source)
        trials = min(max(_SHORT_EPOCH // (2 * length), _LEAST_TRIALS), most_trials)
        if self._is_fixed and length <= 4 * _LONG_EPOCH:
            return self._run(epochs, 1)
        if length > max(_SHORT_EPOCH, 2 * self._window):
            sampled = self._run(epochs, trials, samples=max(_SAMPLED // self._window, 1))
            if length > _LONG_EPOCH or sampled.margin <= _WIDE_MARGIN * sampled.mean:
                return sampled
        return self._run(epochs, trials)


def batches_needed(batcher: Batcher, source: FlatPlan, window: int) -> int:
    """What an epoch needs in the source's dearest phase, plus six standard deviations."""
    exact = batcher.exact_batches(len(source))
    if exact is not None:
        return exact
    trials = _Trials(batcher, source, window)
    candidates = phases(source)
    if len(candidates) <= _FINALISTS:
        return math.ceil(max(mean + margin for mean, margin in map(trials.estimate, candidates)))
    screened = {epochs: trials.estimate(epochs, _SCREENING_TRIALS) for epochs in candidates}
    finalists = sorted(screened, key=lambda epochs: screened[epochs].mean + screened[epochs].margin)[-_FINALISTS:]
    finals = list(map(trials.estimate, finalists))
    return math.ceil(max(mean for mean, _ in [*screened.values(), *finals]) + max(margin for _, margin in finals))
