"""The plan of any rule over a source."""

import math
from bisect import bisect_left
from functools import cached_property, partial
from typing import Any, NamedTuple

from ...arithmetic import divide_up
from ...combinators.without import exclusions_in
from ...core.description import Description, chunk_for
from ...core.past import Change, Past, ReadAhead, Twin
from ...core.plan import BatchPlan, FlatPlan, past_of
from ...core.shard import BatchReader
from ...fingerprint import Identity, digest_of
from ...inputs.arguments import integer
from ...kernels.words import Ints
from ..rule import BatchRule
from .batcher import Batcher, count_of
from .length import Length
from .reader import Recipe, Scan
from .sources import TRIAL_SEED, WindowSize, change_positions, read_draws

_WINDOW = 2**14
_WIDEST_WINDOW = 2**22
_WIDEST_GIVEN_WINDOW = 2**26  # Each rank holds several windows.
_LEAST_BATCHES = 64  # A window's last batch is half empty, so large batches get a wider window.
_LEAST_GROUPS = 32  # Groups of `ranks` are only as even as they are many.
_DIGITS = 12  # Of a hash in a saved state.


class _Phase(NamedTuple):
    """From position `start` of all epochs on: a hash of the rows that have joined."""

    start: int
    newcomers: Identity


def _draws_per_batch(batcher: Batcher, draws: Ints) -> float:
    batches, _ = batcher.form(draws, 0, flush=False)
    return len(batches[0]) / count_of(batches) if count_of(batches) else batcher.most


class _Scanned(BatchRule):
    """Sources that a mixture brings in later are left out of the identity, and so are their rows of the column."""

    def __init__(self, recipe: Recipe, draws_per_batch: float, chosen: Length, is_given: bool) -> None:
        """`chosen` is the length that the user asked for. A twin has another one in its recipe."""
        batcher, source = recipe.batcher, recipe.source
        largest = batcher.most if batcher.pad_last else min(batcher.most, len(source))
        is_ordered = source.description.default_tail == "exact" and not recipe.shuffle
        description = Description(
            str(batcher.settings[0]),
            recipe.length,
            dataset_size=batcher.rows,
            needs_seed=recipe.needs_seed,
            needs_epoch=recipe.needs_epoch,
            default_tail="exact" if is_ordered else "pad",
            batch_size=largest,
            short_batches=batcher.short_batches,
            chunk=chunk_for(math.ceil(draws_per_batch), 1, largest),
            parts=(source,),
            top_up=chosen.top_up,
        )
        super().__init__(description, batcher.cost, batcher.all_full)
        self._recipe = recipe
        self._draws_per_batch = draws_per_batch
        self._chosen = chosen
        self._is_given = is_given
        self._first_rows = past_of(source, 1).rows if is_given else batcher.rows

    def identity(self) -> Identity:
        batcher, source, window, length, _, shuffle = self._recipe
        settings = *batcher.settings, *(("window", window.draws) if window.is_given else ())
        return *settings, source, *batcher.column(self._first_rows), length, shuffle, *exclusions_in(source)

    def _later_identity(self) -> Identity:
        batcher = self._recipe.batcher
        return batcher.column(batcher.rows) if self._first_rows < batcher.rows else ()

    def open(self, seed: int, epoch: int) -> BatchReader:
        return Scan(self._recipe, seed, epoch)

    @cached_property
    def _phases(self) -> list[_Phase]:
        """One for each change of the source's weights."""
        batcher, source = self._recipe.batcher, self._recipe.source
        phases = []
        rows = self._first_rows
        newcomers: Identity = ()
        for start in change_positions(source):
            if (reached := past_of(source, start + 1).rows) > rows:
                rows = reached
                newcomers = (digest_of(batcher.column(rows)),)
            phases.append(_Phase(start, newcomers))
        return phases

    def _source_past(self, draws: int) -> Past:
        past = past_of(self._recipe.source, draws)
        begun = bisect_left(self._phases, draws, key=lambda phase: phase.start)
        return past._replace(weights=(*past.weights, *(self._phases[begun - 1].newcomers if begun else ())))

    def _past(self, drawn: int) -> Past:
        """The source's past goes up to the start of the current epoch. Only a scan tells how far that has been read."""
        epochs, batches = divmod(drawn, len(self))
        past = self._source_past(epochs * len(self._recipe.source) + (batches > 0))
        read_ahead = ReadAhead(self._source_changes, partial(self._check_changes, drawn))
        return past._replace(rows=self.index_bound, read_ahead=(read_ahead,), length_was_given=self._is_given)

    def _twin(self, length: int | None, length_was_given: bool) -> Twin:
        """A state before format 3 names no length, and only the default one can be found again."""
        may_cut = length_was_given or self._recipe.batcher.drop_last
        recipe = self._recipe._replace(length=self._chosen.default if length is None else length, may_cut=may_cut)

        def agrees(seed: int, epoch: int, position: int) -> bool:
            if position >= min(recipe.length, len(self)):
                return False
            return all(Scan(each, seed, epoch).is_before_last_window(position) for each in (recipe, self._recipe))

        advice = (
            "Only a state from before the last window of both lengths can go on. Use an earlier one, or finish the "
            "epoch with the length that it had"
        )
        return Twin(_Scanned(recipe, self._draws_per_batch, self._chosen, length_was_given), agrees, advice)

    @cached_property
    def _source_changes(self) -> frozenset[Change]:
        """The identity has a schedule's switches. Only the weights tell them from changes at an epoch's start."""
        source = self._recipe.source
        return frozenset(
            Change(source.digest[:_DIGITS], start, digest_of(self._source_past(start + 1).weights)[:_DIGITS])
            for start, _ in self._phases
            if start % len(source) or not source.switches
        )

    def _draws_read(self, seed: int | None, drawn: int) -> int:
        """For the first `drawn` batches, over all epochs. Without a seed, the most under any seed."""
        batcher, source, window, length, _, _ = self._recipe
        epochs, batches = divmod(drawn, length)
        if not batches:
            read = 0
        elif seed is None:
            formed = batches + 2 * self._ranks  # A group is formed whole, and a stream rotates the epoch.
            read = formed * batcher.fullest() + 2 * window.draws + 3 * batcher.most_waiting
        else:
            read = Scan(self._recipe, seed, epochs).draws_read(batches - 1)
        return epochs * len(source) + min(read, len(source))

    def _check_changes(self, drawn: int, changes: frozenset[Change], seed: int | None) -> None:
        name = self._recipe.source.digest[:_DIGITS]
        first = min((change.position for change in changes if change.source == name), default=None)
        if first is None or first >= self._draws_read(None, drawn):  # Spares the scan.
            return
        if first < (read := self._draws_read(seed, drawn)):
            raise ValueError(
                f"the source of {self!r} has other changes than in the run so far, from position {first} on. Its "
                f"windows {'may ' if seed is None else ''}have read past that, so rows would be replayed or skipped. "
                f"In mix(..., changes=), keep the earlier ones as they were, and give new ones a position of "
                f"at least {read}"
            )


def _choose_window(batcher: Batcher, draws_per_batch: float, window: Any) -> WindowSize:
    if window is not None:
        return WindowSize(integer(window, "window", 1, _WIDEST_GIVEN_WINDOW), is_given=True)
    wanted = math.ceil(draws_per_batch * max(_LEAST_BATCHES, _LEAST_GROUPS * batcher.cost.ranks)) if batcher.cost else 0
    return WindowSize(_WINDOW * max(divide_up(min(wanted, _WIDEST_WINDOW), _WINDOW), 1))


def scanned(
    batcher: Batcher, source: FlatPlan, num_batches: Any, shuffle: bool, check: bool, window: Any = None
) -> BatchPlan:
    if batcher.drop_last and batcher.most > len(source):
        raise ValueError(
            f"batch_size must be at most the source's {len(source)} draws when only full batches are kept, got "
            f"{batcher.most}. Lower it, or leave drop_last out"
        )
    first_draws = read_draws(source.open(TRIAL_SEED, 0), 0, min(_WINDOW, len(source)))
    draws_per_batch = _draws_per_batch(batcher, first_draws)
    window = _choose_window(batcher, draws_per_batch, window)
    length = Length(batcher, source, window, draws_per_batch, num_batches)
    if check:
        length.check()
    may_cut = length.is_given or batcher.drop_last
    recipe = Recipe(batcher, source, window, length.batches, may_cut, shuffle)
    return _Scanned(recipe, draws_per_batch, length, length.is_given)
