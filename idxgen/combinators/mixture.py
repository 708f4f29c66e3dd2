"""Which source of a mixture stands at a position, and how much of it came before. It knows shares, and no plans.

Positions count over all epochs. Each change of weights begins a phase, and each source goes on from its count.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator
from fractions import Fraction
from functools import cached_property, lru_cache, partial
from itertools import pairwise
from math import ceil
from typing import NamedTuple

import numpy as np

from ..core.stream import equal_stretches
from ..inputs.sorting import sort_codes
from ..kernels.keys import derive_key, purpose
from ..kernels.mixing import RUN, assign
from ..kernels.words import Ints, Matrix
from ..unpickling import HoldsTables

_RUNS = purpose("mixing")
_CHANGE = purpose("mix change")
_KEPT_SEEDS = 4  # A batch rule tries each phase under the same few seeds.
_TILE = 2048  # Positions at a time, whose working arrays stay in the cache.


class Phase(HoldsTables):
    """The shares that hold from position `start` on. The kernel's docstring describes the tree.

    The tree counts from position 0 in every phase. Counting from the phase's start would round a small share
    down to nothing in each of many short phases.

    Attributes:
        numbers: the sources that have a share, which are the tree's leaves.
    """

    def __init__(self, start: int, shares: list[int], length: int) -> None:
        self.start = start
        self.numbers = np.flatnonzero(shares).astype(np.int64)
        self._length = length
        self._leaves = 1 << (len(self.numbers) - 1).bit_length()
        tree = [0] * self._leaves + [share for share in shares if share] + [0] * (self._leaves - len(self.numbers))
        for node in range(self._leaves - 1, 0, -1):
            tree[node] = tree[2 * node] + tree[2 * node + 1]
        self.tree = np.array(tree, np.int64)
        self._counts_at_start = np.array(self._descend(start)[1], np.int64)

    def rates(self) -> Iterator[tuple[int, int, int]]:
        """Each source that has a share, with that share and the sum of all shares."""
        total = int(self.tree[1])
        for number, share in zip(self.numbers.tolist(), self.tree[self._leaves :].tolist(), strict=False):
            yield number, share, total

    def _descend(self, position: int) -> tuple[list[int], list[int]]:
        """Each node's remainder, and each leaf's count, after so many positions."""
        tree = self.tree.tolist()
        counts = [0, position] + [0] * (len(tree) - 2)
        carries = [0] * self._leaves
        for node in range(1, self._leaves):
            if weight := tree[node]:
                left, carries[node] = divmod(counts[node] * tree[2 * node] + weight // 2, weight)
                counts[2 * node] = left
                counts[2 * node + 1] = counts[node] - left
        return carries, counts[self._leaves :][: len(self.numbers)]

    def counts(self, earlier: Ints, position: int) -> list[int]:
        """Each source's count at a border between runs, given its count at the phase's start."""
        counts = earlier.tolist()
        leaves = zip(self.numbers.tolist(), self._counts_at_start.tolist(), self._descend(position)[1], strict=True)
        for number, at_start, now in leaves:
            counts[number] += now - at_start
        return counts

    def run_around(self, position: int) -> tuple[int, int]:
        """The nearest borders between runs, before and after. Runs begin afresh with each epoch and phase."""
        epoch_start = position - position % self._length
        first = position - (position - max(epoch_start, self.start)) % RUN
        return first, first if first == position else min(first + RUN, epoch_start + self._length)

    def open(self, seed: int, epoch: int) -> Callable[[Ints, Ints], None]:
        """A function of positions of the epoch, and an array in which it writes their sources.

        It replaces each position with its number within its source, counted from where the phase enters the epoch.
        """
        entry = max(self.start - epoch * self._length, 0)
        carries = np.array(self._descend(epoch * self._length + entry)[0], np.int64)
        phase_seed = derive_key(_CHANGE, seed, self.start) if self.start else seed
        assign_leaves = partial(assign, self.tree, carries, self._length - entry, derive_key(_RUNS, phase_seed, epoch))
        leaves_are_sources = self.numbers[-1] < len(self.numbers)

        def assign_sources(values: Ints, sources: Ints) -> None:
            if entry:
                values -= entry
            for start in range(0, len(values), _TILE):
                assign_leaves(values[start : start + _TILE], sources[start:])
            if not leaves_are_sources:
                sources[:] = self.numbers[sources]

        return assign_sources


class Routes(NamedTuple):
    """Positions sorted by source: source `sources[i]` has entries offsets[i]:offsets[i + 1] of the first two.

    Attributes:
        places: where each position stood.
        numbers: its number within its source, counted from the epoch's start.
    """

    places: Ints
    numbers: Ints
    sources: Ints
    offsets: Ints

    def by_source(self) -> Iterator[tuple[int, Ints]]:
        for source, (first, end) in zip(self.sources.tolist(), pairwise(self.offsets.tolist()), strict=True):
            yield source, self.numbers[first:end]


class Mixture(HoldsTables):
    """The phases of a mixture whose epochs have `length` positions.

    Attributes:
        first_phases: for each source, the number of the first phase in which it has a share, or a larger one than any.
    """

    def __init__(self, shares: list[int], changes: dict[int, list[int]], length: int) -> None:
        self._length = max(length, 1)
        self._shares = shares
        self._changes = changes
        self._source_count = len(shares)
        self.phases = [Phase(start, amounts, self._length) for start, amounts in [(0, shares), *changes.items()]]
        self._starts = np.array([phase.start for phase in self.phases], np.int64)
        self._by_seed: dict[int, Matrix] = {}
        self.first_phases = np.full(len(shares), len(self.phases) + 1, np.int64)
        for number in reversed(range(len(self.phases))):
            self.first_phases[self.phases[number].numbers] = number

    def with_length(self, length: int) -> "Mixture":
        return Mixture(self._shares, self._changes, length)

    def joined_by(self, phase: int) -> list[int]:
        """Return the sources that have had a share up to this phase."""
        return np.flatnonzero(self.first_phases <= phase).tolist()

    def before_short_run(self) -> int:
        """Return how many positions of epoch 0 come before any run that the epoch's end cuts short."""
        ends = [*self._starts[1:].tolist(), self._length]
        for phase, end in zip(self.phases, ends, strict=True):
            short_run = self._length - (self._length - phase.start) % RUN
            if phase.start <= short_run < end:
                return short_run
        return self._length

    def last_phase(self, drawn: int) -> int:
        """The number of the last phase that has had a say in the first `drawn` positions."""
        return max(bisect_left(self.phases, drawn, key=lambda phase: phase.start) - 1, 0)

    def most_counts(self, drawn: int) -> list[int]:
        """The most that each source can have given to the first `drawn` positions, under any seed."""
        number = self.last_phase(drawn)
        phase = self.phases[number]
        return phase.counts(self._most_at_starts[number], phase.run_around(drawn)[1])

    def expected_counts(self, start: int, positions: Fraction) -> dict[int, Fraction]:
        """Return how many of so many positions from `start` on fall to each source that has a share in them."""
        end = start + positions
        phases = self.phases[self.last_phase(start + 1) : self.last_phase(ceil(end)) + 1]
        borders: list[Fraction | int] = [start, *(phase.start for phase in phases[1:]), end]
        counts: dict[int, Fraction] = defaultdict(Fraction)
        for phase, (first, last) in zip(phases, pairwise(borders), strict=True):
            for number, share, total in phase.rates():
                counts[number] += (last - first) * Fraction(share, total)
        return counts

    @cached_property
    def _most_at_starts(self) -> Matrix:
        counts = np.zeros((len(self.phases), self._source_count), np.int64)
        for number, (phase, following) in enumerate(pairwise(self.phases)):
            counts[number + 1] = phase.counts(counts[number], phase.run_around(following.start)[1])
        return counts

    def _counts_at_starts(self, seed: int) -> Matrix:
        """Each source's count at each phase's start. A change cuts a shuffled run, so it depends on the seed."""
        if (known := self._by_seed.get(seed)) is not None:
            return known
        counts = np.zeros((len(self.phases), self._source_count), np.int64)
        for number, (phase, following) in enumerate(pairwise(self.phases)):
            run_start, _ = phase.run_around(following.start)
            counts[number + 1] = phase.counts(counts[number], run_start)
            if run_start < following.start:
                epoch, first = divmod(run_start, self._length)
                cut_run = first + np.arange(following.start - run_start, dtype=np.int64)
                sources = np.empty_like(cut_run)
                phase.open(seed, epoch)(cut_run, sources)
                counts[number + 1] += np.bincount(sources, minlength=self._source_count)
        self._by_seed = dict([*self._by_seed.items(), (seed, counts)][-_KEPT_SEEDS:])  # Other threads may read it.
        return counts

    def _phases_of(self, epoch_start: int, first_phase: int, values: Ints) -> Iterator[tuple[int, slice]]:
        """Cut positions of an epoch into stretches of one phase."""
        if first_phase + 1 == len(self.phases):
            return iter([(first_phase, slice(None))])
        starts = self._starts - epoch_start
        lowest, highest = starts.searchsorted([values.min(), values.max()], "right").tolist()
        if lowest == highest:  # Spares nearly every chunk a search for each position.
            return iter([(lowest - 1, slice(None))])
        return equal_stretches(starts.searchsorted(values, "right") - 1)

    def open(self, seed: int, epoch: int) -> tuple[list[int], Callable[[Ints], Routes]]:
        """Each source's count at the epoch's start, and a function that routes positions, overwriting them."""
        epoch_start = epoch * self._length
        first_phase = bisect_right(self.phases, epoch_start, key=lambda phase: phase.start) - 1
        at_starts = self._counts_at_starts(seed)
        counts = self.phases[first_phase].counts(at_starts[first_phase], epoch_start)

        @lru_cache(2)
        def open_phase(number: int) -> Callable[[Ints, Ints], None]:
            return self.phases[number].open(seed, epoch)

        def route(values: Ints) -> Routes:
            sources = np.empty_like(values)
            for number, stretch in self._phases_of(epoch_start, first_phase, values):
                open_phase(number)(values[stretch], sources[stretch])
                if number > first_phase:
                    values[stretch] += (at_starts[number] - counts)[sources[stretch]]
            present, offsets, places, _ = sort_codes(sources, 0, self._source_count)
            return Routes(places, values.take(places), present, offsets)

        return counts, route
