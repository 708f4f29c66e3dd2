"""The `source` of a rule: checking it, and finding where it changes its law."""

from bisect import bisect_left
from collections.abc import Iterator
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from ...combinators.reach import find_cut_source
from ...core.plan import FlatPlan, Plan, changes_of, past_of
from ...core.shard import FlatReader
from ...fingerprint import Identity
from ...inputs.arguments import MAX_EPOCH, MAX_LENGTH
from ...kernels.keys import purpose
from ...kernels.words import Ints

TRIAL_SEED = purpose("batch rule trials")


class _Law(NamedTuple):
    """It names the stage, since two stages can have the same weights, and a search needs values that never recur."""

    stage: int
    weights: Identity


def check_no_length(num_batches: Any, column: str, window: Any = None) -> None:
    """Without a source every row comes once, which "all" asks for too."""
    if window is not None:
        raise TypeError(
            f"window={window!r:.80} needs a source; for the stored order, pass source=sequential(len({column}))"
        )
    if num_batches is not None and not (isinstance(num_batches, str) and num_batches == "all"):
        raise TypeError(f"num_batches={num_batches!r:.80} needs a source; pass source=shuffled(len({column}))")


def check_source(source: Any, rows: int, column: str) -> None:
    if not isinstance(source, FlatPlan):
        raise TypeError(
            f"source must be a flat plan, such as shuffled(len({column})), got {source!r:.80}. Leave out any "
            ".batch(size); for an array of indices, pass shuffled(indices)"
        )
    if source.dataset_size not in (None, rows) or source.index_bound > rows:
        raise ValueError(
            f"source must be for the {rows} rows of {column}, got {source!r} with rows up to {source.index_bound - 1}. "
            f"Pass {column} for the whole dataset, and map a source that is for some rows onto them with .over(rows)"
        )
    if len(source) == 0:
        raise ValueError(f"source must not be empty, got {source!r}")


class WindowSize(NamedTuple):
    """How many draws are batched together, and whether the user has set that."""

    draws: int
    is_given: bool = False

    def at_least(self, draws: int) -> "WindowSize":
        return self._replace(draws=max(self.draws, draws))

    def end(self, start: int, length: int) -> int:
        """Unless its size was given, a window takes along what would be less than half of another."""
        longest = self.draws if self.is_given else self.draws * 3 // 2
        return length if length - start < longest else start + self.draws


def read_draws(read: FlatReader, start: int, end: int) -> Ints:
    draws = np.arange(start, end, dtype=np.int64)
    read(draws)
    return draws


def unshuffled_cut(source: FlatPlan, share: Fraction) -> Plan | None:
    """An unshuffled plan in the source that loses draws if only the first `share` of an epoch is read."""
    return find_cut_source(source, share) if source.needs_seed else source


def change_positions(source: FlatPlan, epochs: range = range(MAX_EPOCH + 1)) -> Iterator[int]:
    """Where mixtures in the source take new weights after the start of `epochs`, counted over all epochs."""
    if not changes_of(source):
        return
    end = min(len(source) * epochs.stop, MAX_LENGTH)
    switches = sorted(len(source) * epoch for epoch in _switch_epochs(source))

    def law_of(drawn: int) -> _Law:
        return _Law(bisect_left(switches, drawn), past_of(source, drawn).weights)

    def search(first: int, first_law: _Law, last: int, last_law: _Law) -> Iterator[int]:
        if first_law == last_law:
            return
        if last - first > 1:
            middle = (first + last) // 2
            middle_law = law_of(middle)
            yield from search(first, first_law, middle, middle_law)
            yield from search(middle, middle_law, last, last_law)
        elif first_law.weights != last_law.weights:
            yield first

    start = min(len(source) * epochs.start + 1, end)
    yield from search(start, law_of(start), end, law_of(end))


def _switch_epochs(plan: Plan) -> set[int]:
    """Every epoch in which a schedule in the plan can switch, and perhaps others."""
    epochs = {0}
    if plan.switches:
        parts = plan.description.parts
        for number, part in enumerate(parts):
            if number == 0 or part.digest != parts[number - 1].digest:
                inner = _switch_epochs(part)
                epochs |= inner | {number + epoch for epoch in inner}
    return epochs


def phases(source: FlatPlan) -> list[range]:
    """All epochs, in runs that each follow one law."""
    starts = _switch_epochs(source)
    for position in change_positions(source):
        epoch, offset = divmod(position, len(source))
        starts |= {epoch, epoch + (offset > 0)}
    borders = sorted({*starts, MAX_EPOCH + 1})
    return list(map(range, borders, borders[1:]))
