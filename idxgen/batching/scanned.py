"""The plan of any rule over a source."""

import math
from bisect import bisect_left
from fractions import Fraction
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple

from ..arithmetic import divide_up
from ..combinators.reach import unshuffled_supplies
from ..core.description import Description
from ..core.plan import BatchPlan, FlatPlan
from ..core.shard import BatchReader
from ..fingerprint import Identity, digest_of
from ..inputs.arguments import MAX_LENGTH, integer
from ..kernels.words import Ints
from .batcher import Batcher, count_of
from .demand import TRIAL_SEED, batches_needed
from .rule import BatchRule, chunk_for
from .scan import Recipe, Scan
from .sources import change_positions, joined_sources, read_draws, unshuffled_cut

_WINDOW = 2**14
_WIDEST_WINDOW = 2**22
_LEAST_BATCHES = 64  # A window's last batch is half empty, so large batches get a wider window.
_LEAST_GROUPS = 32  # Groups of `ranks` are only as even as they are many.
_RATE_SAMPLES = 8
_RATE_SLACK = 1.1


class _Phase(NamedTuple):
    """From position `start` of all epochs on: the most draws to a batch, and a hash of the rows that have joined."""

    start: int
    draws_per_batch: float
    newcomers: Identity


def _sample(source: FlatPlan, position: int) -> Ints:
    epoch, start = divmod(position, len(source))
    end = min(start + _WINDOW, len(source))
    return read_draws(source.open(TRIAL_SEED, epoch), start, end)


def _draws_per_batch(batcher: Batcher, draws: Ints) -> float:
    batches, _ = batcher.form(draws, 0, flush=False)
    return len(batches[0]) / count_of(batches) if count_of(batches) else batcher.most


def _rows_reached(source: FlatPlan, draws: Ints, rows: int) -> int:
    """The end of the last of a mixture's sources that is among the draws."""
    ends = accumulate(part.index_bound for part in joined_sources(source))
    return next((end for end in ends if end > draws.max()), rows)


class _Scanned(BatchRule):
    """Sources that a mixture brings in later are left out of the identity, and so are their rows of the column."""

    def __init__(self, recipe: Recipe, draws_per_batch: float, first_rows: int) -> None:
        batcher, source = recipe.batcher, recipe.source
        largest = min(batcher.most, len(source))
        is_ordered = source.description.default_tail == "exact" and not recipe.shuffle
        description = Description(
            str(batcher.settings[0]),
            recipe.length,
            dataset_size=batcher.rows,
            needs_seed=recipe.reorders or source.needs_seed,
            needs_epoch=recipe.reorders or source.needs_epoch,
            default_tail="exact" if is_ordered else "pad",
            batch_size=largest,
            short_batches=batcher.short_batches,
            chunk=chunk_for(math.ceil(draws_per_batch), 1, largest),
            parts=(source,),
        )
        super().__init__(description, batcher.cost, batcher.all_full)
        self._recipe = recipe
        self._first_rows = first_rows

    def identity(self) -> Identity:
        batcher, source, _, length, _, shuffle = self._recipe
        return *batcher.settings, source, *batcher.column(self._first_rows), length, shuffle

    def changes(self) -> Identity:
        batcher = self._recipe.batcher
        return batcher.column(batcher.rows) if self._first_rows < batcher.rows else ()

    def open(self, seed: int, epoch: int) -> BatchReader:
        return Scan(self._recipe, seed, epoch)

    @cached_property
    def _phases(self) -> list[_Phase]:
        """Empty if the source's weights never change."""
        batcher, source = self._recipe.batcher, self._recipe.source
        changes = list(change_positions(source))
        phases = []
        rate = 0.0
        rows = self._first_rows
        newcomers: Identity = ()
        for start, end in zip([0, *changes], [*changes, MAX_LENGTH], strict=True) if changes else ():
            step = max(min(end - start, len(source)) // _RATE_SAMPLES, _WINDOW)
            samples = [_sample(source, position) for position in range(start, end, step)[:_RATE_SAMPLES]]
            rate = max(rate, *(_RATE_SLACK * _draws_per_batch(batcher, draws) for draws in samples))
            if (reached := _rows_reached(source, samples[0], batcher.rows)) > rows:
                rows = reached
                newcomers = (digest_of(batcher.column(rows)),)
            phases.append(_Phase(start, min(rate, batcher.most), newcomers))
        return phases

    def mixing(self, drawn: int) -> Identity:
        """The draws that a scan has read depend on the seed, so this allows for the largest batches that it saw."""
        batcher, source, window, length, _, _ = self._recipe
        if not drawn:
            return source.mixing(0)
        epochs, last_batch = divmod(drawn - 1, length)
        passed = epochs * len(source)
        batches = (
            last_batch + 2 * self._ranks
        )  # A group is formed whole, and a stream rotates the epoch by less than one.
        ahead = 2 * window + 3 * batcher.most_waiting
        read = passed + len(source)
        for number, phase in enumerate(self._phases):
            read = passed + min(math.ceil(batches * phase.draws_per_batch) + ahead, len(source))
            if bisect_left(self._phases, read, key=lambda phase: phase.start) == number + 1:
                return *source.mixing(read), *phase.newcomers
        return source.mixing(read)


def _check_cut(batcher: Batcher, source: FlatPlan, window: int, length: int) -> None:
    if not any(unshuffled_supplies(source)):
        return
    needed = batches_needed(batcher, source, window)
    if length < needed and (cut := unshuffled_cut(source, Fraction(length, needed))):
        raise ValueError(
            f"num_batches={length} would cut the unshuffled {cut!r} short, and its last draws would be missed. "
            f"Shuffle it, leave num_batches out, or pass at least {needed}"
        )


def scanned(batcher: Batcher, source: FlatPlan, num_batches: Any, shuffle: bool) -> BatchPlan:
    if batcher.drop_last and batcher.most > len(source):
        raise ValueError(
            f"batch_size must be at most the source's {len(source)} draws when only full batches are kept, got "
            f"{batcher.most}. Lower it, or leave drop_last out"
        )
    first_draws = _sample(source, 0)
    draws_per_batch = _draws_per_batch(batcher, first_draws)
    ranks = batcher.cost.ranks if batcher.cost else 1
    wanted = math.ceil(draws_per_batch * max(_LEAST_BATCHES, _LEAST_GROUPS * ranks)) if batcher.cost else 0
    window = _WINDOW * max(divide_up(min(wanted, _WIDEST_WINDOW), _WINDOW), 1)
    if num_batches is None:
        length = integer(batches_needed(batcher, source, window), "the number of batches")
        first_rows = batcher.rows
    else:
        length = integer(num_batches, "num_batches", 1)
        first_rows = _rows_reached(source, first_draws, batcher.rows)
        _check_cut(batcher, source, window, length)
    may_cut = num_batches is not None or batcher.drop_last
    return _Scanned(Recipe(batcher, source, window, length, may_cut, shuffle), draws_per_batch, first_rows)
