"""How many batches an epoch of a source needs. Both lengths here are part of the streams, and never change."""

import math
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

from ...core.plan import FlatPlan
from ...kernels.words import Floats
from .batcher import Batcher
from .column import ColumnCosts, strands_in
from .sources import WindowSize, phases
from .trials import TrialRunner, Trials

_DEVIATIONS = 6
_LEAST_TRIALS = 16
_MOST_TRIALS = 64
_SCREENING_TRIALS = 3  # Of many phases, only the few that need most get all their trials.
_FINALISTS = 3
_SHORT_EPOCH = 2**21  # A trial reads such an epoch whole. Of a longer one, it reads windows with _SAMPLED draws in all.
_SAMPLED = 2**18
_LONG_EPOCH = 2**24  # Up to here, whole trials follow where samples leave a margin of more than _WIDE_MARGIN.
_WIDE_MARGIN = 0.01
_LONG_TRIALS = 8  # For "all", where the default has only samples. So few tell less, and need more deviations.
_LONG_DEVIATIONS = 9
_WORST_FILL = 2  # A row is taken to add at most so many times its cost.


class Estimate(NamedTuple):
    """What an epoch needs in one phase.

    Attributes:
        mean: the batches of a usual epoch.
        margin: how many more hold any epoch but a very unlikely one.
        least_margin: with fewer than so many more, some epoch is likely to fail.
    """

    mean: float
    margin: float
    least_margin: float = 0

    @property
    def most(self) -> float:
        return self.mean + self.margin


class Need(NamedTuple):
    """What an epoch needs in any phase.

    Attributes:
        length: the batches that are planned for each epoch.
        usual: those of a usual epoch in the phase that needs most.
        lightest: the same in the phase that needs least.
        least: with fewer, some epoch is likely to fail.
    """

    length: int
    usual: float
    lightest: float
    least: float


def _need_of(estimates: list[Estimate], length: float) -> Need:
    means = [estimate.mean for estimate in estimates]
    least = max(estimate.mean + estimate.least_margin for estimate in estimates)
    return Need(math.ceil(length), max(means), min(means), least)


def _root_of_squares(values: list[float]) -> float:
    return math.sqrt(math.fsum(value * value for value in values))


class Demand:
    """It keeps the trials that it has run, so that no question repeats them."""

    def __init__(self, batcher: Batcher, source: FlatPlan, window: WindowSize) -> None:
        self._batcher = batcher
        self._source = source
        self._window = window
        self._samples = max(_SAMPLED // window.draws, 1)
        self._exact = batcher.exact_batches(len(source))
        self._known: dict[tuple[range, int], Trials] = {}

    @cached_property
    def _runner(self) -> TrialRunner:
        return TrialRunner(self._batcher, self._source, self._window)

    @cached_property
    def _phases(self) -> list[range]:
        return phases(self._source)

    @cached_property
    def _column(self) -> ColumnCosts:
        return ColumnCosts(self._batcher, self._source, is_coarse=len(self._phases) > _FINALISTS)

    @property
    def _longest_whole(self) -> int:
        """The longest epoch that "all" reads whole. Many keys raise that, as samples cannot count short batches."""
        return max(_LONG_EPOCH, 4 * self._batcher.rows, min(50 * self._batcher.most_waiting, 16 * _LONG_EPOCH))

    def _over_phases(self, screen: Callable[[range], Estimate], estimate: Callable[[range], Estimate]) -> Need:
        if self._exact is not None:
            return _need_of([Estimate(self._exact, 0)], self._exact)
        if len(self._phases) <= _FINALISTS:
            finals = list(map(estimate, self._phases))
            return _need_of(finals, max(final.most for final in finals))
        screened = {epochs: screen(epochs) for epochs in self._phases}
        finals = list(map(estimate, sorted(screened, key=lambda epochs: screened[epochs].most)[-_FINALISTS:]))
        estimates = [*screened.values(), *finals]
        return _need_of(estimates, max(each.mean for each in estimates) + max(final.margin for final in finals))

    def _trials(self, epochs: range, most_trials: int) -> Trials:
        """Return the trials that the default length comes from."""
        if (epochs, most_trials) not in self._known:
            self._known[epochs, most_trials] = self._run_trials(epochs, most_trials)
        return self._known[epochs, most_trials]

    def _run_trials(self, epochs: range, most_trials: int) -> Trials:
        length = len(self._source)
        plenty = 0 if self._window.is_given else _SHORT_EPOCH // (2 * length)  # Small windows make trials slow.
        count = min(max(plenty, _LEAST_TRIALS), most_trials)
        if not (self._source.needs_seed or self._source.needs_epoch) and length <= 4 * _LONG_EPOCH:
            return self._runner.whole(epochs, 1)
        if length > max(_SHORT_EPOCH, 2 * self._window.draws):
            sampled = self._runner.sampled(epochs, count, self._samples)
            if length > _LONG_EPOCH or sampled.margin(_DEVIATIONS) <= _WIDE_MARGIN * (sampled.mean + sampled.unseen):
                return sampled
        return self._runner.whole(epochs, count)

    @cached_property
    def default(self) -> Need:
        """The length without `num_batches`: the trials' mean, and six standard deviations."""

        def estimate(epochs: range, most_trials: int = _MOST_TRIALS) -> Estimate:
            trials = self._trials(epochs, most_trials)
            return Estimate(trials.mean + trials.unseen, trials.margin(_DEVIATIONS))

        return self._over_phases(lambda epochs: estimate(epochs, _SCREENING_TRIALS), estimate)

    @cached_property
    def checked(self) -> Need:
        """The default's own trials, held against the column. This costs little, but is rough where they are samples."""
        return self._over_phases(self._screened, lambda epochs: self._against_column(epochs, _MOST_TRIALS))

    @cached_property
    def whole(self) -> Need:
        """The length of `num_batches="all"`."""
        return self._over_phases(self._screened, self._from_whole)

    @cached_property
    def rough(self) -> Need:
        """A quick estimate of the means, with margins that say little."""
        return self._over_phases(self._screened, self._screened)

    @property
    def doubt(self) -> float:
        """By how many batches `checked` may be too high."""
        return max((trials.unseen for trials in self._known.values()), default=0)

    @property
    def is_well_mixed(self) -> bool:
        """Whether any epoch of the first phase is a fair sample."""
        return all(strand.plan.description.is_well_mixed for strand in strands_in(self._source, 0))

    def whole_loads(self) -> Iterator[Floats]:
        """Yield the loads of a few whole epochs from all over the run, unless those are too long to read."""
        length = len(self._source)
        if length <= self._longest_whole:
            count = min(max(_LONG_EPOCH // length, 2), _LEAST_TRIALS)
            for trial in range(count):
                yield self._runner.load(self._phases[trial * (len(self._phases) - 1) // (count - 1)], trial)

    def _screened(self, epochs: range) -> Estimate:
        """So few trials tell nothing of the deviation that some epoch is likely to reach."""
        estimate = self._against_column(epochs, _SCREENING_TRIALS)
        return estimate._replace(least_margin=max(self._column.clusters(epochs.start).excesses, default=0))

    def _against_column(self, epochs: range, most_trials: int) -> Estimate:
        trials = self._trials(epochs, most_trials)
        margin = trials.margin(_DEVIATIONS)
        if not trials.is_sampled:
            return self._with_clusters(epochs, Estimate(trials.mean, margin, margin / 2))
        mean = max(mean for mean, _ in self._corrected(epochs, trials))
        excess = max(self._column.clusters(epochs.start).excesses, default=0)
        return Estimate(mean, margin + trials.unseen + 2 * excess, margin / 2 + trials.unseen + excess)

    def _from_whole(self, epochs: range) -> Estimate:
        if not self._trials(epochs, _MOST_TRIALS).is_sampled:
            estimate = self._against_column(epochs, _MOST_TRIALS)
            # Trials that all agree prove little where they have not met every row.
            may_miss_rows = self._source.needs_epoch and _MOST_TRIALS * len(self._source) < self._batcher.rows
            return estimate._replace(margin=max(estimate.margin, may_miss_rows))
        if len(self._source) > self._longest_whole:
            return self._from_column(epochs)
        trials = self._runner.whole(epochs, _LONG_TRIALS)
        margin = trials.margin(_LONG_DEVIATIONS)
        return self._with_clusters(epochs, Estimate(trials.mean, margin, margin / 2))

    def _with_clusters(self, epochs: range, estimate: Estimate) -> Estimate:
        """Make room for the heaviest stretches, which whole trials may have missed. Two can meet in one epoch."""
        excesses, variance = self._column.clusters(epochs.start)
        if not excesses:
            return estimate
        seen = estimate.least_margin
        other_noise = math.sqrt(max(seen * seen - variance * (_DEVIATIONS / 2) ** 2, 0))
        margin = max(estimate.margin, 2 * _root_of_squares(excesses))
        return Estimate(estimate.mean, margin, max(seen, max(excesses) + other_noise))

    def _corrected(self, epochs: range, trials: Trials) -> Iterator[tuple[float, float]]:
        """For each kind of cost, yield the mean that samples with the column's cost would have, and its variance."""
        total = self._column.total(epochs.start)
        count = len(trials.counts)
        for kind, (column_cost, variance) in enumerate(zip(*total, strict=True)):
            costs = [float(each[kind]) for each in trials.costs]
            mean_cost = math.fsum(costs) / count
            slope = min(trials.mean / mean_cost, _WORST_FILL) if mean_cost else _WORST_FILL
            pairs = zip(trials.counts, costs, strict=True)
            spread = _root_of_squares([batches - trials.mean - slope * (cost - mean_cost) for batches, cost in pairs])
            unexplained = spread * spread / (count - 1) * (trials.share_read + 1 / count)
            yield trials.mean + slope * (float(column_cost) - mean_cost), unexplained + slope * slope * float(variance)

    def _from_column(self, epochs: range) -> Estimate:
        """An epoch goes round the column several times, so that gives its cost, and samples only say how full it is."""
        excesses, cluster_variance = self._column.clusters(epochs.start)
        trials = self._trials(epochs, _MOST_TRIALS)
        samples = self._samples
        while True:
            kinds = self._corrected(epochs, trials)
            estimates = (
                Estimate(mean, _DEVIATIONS * math.sqrt(variance + cluster_variance)) for mean, variance in kinds
            )
            mean, margin, _ = max(estimates, key=lambda estimate: estimate.most)
            samples *= 4
            if margin <= _WIDE_MARGIN * mean or samples * self._window.draws > self._longest_whole // 2:
                break
            trials = self._runner.sampled(epochs, _LEAST_TRIALS, samples)
        return Estimate(mean, margin + trials.unseen + math.fsum(excesses), margin / 2 + max(excesses, default=0))
