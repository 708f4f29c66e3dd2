"""A flat plan in which other rows stand in for some, while all else stays where it was."""

from collections.abc import Iterator
from fractions import Fraction
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from ..arithmetic import divide_up
from ..core.past import Past, Twin
from ..core.plan import FlatPlan, Plan, changes_of, past_of, strands_of, twin_of
from ..core.shard import FlatReader, spans
from ..core.strands import Strand
from ..fingerprint import Identity, digest_of
from ..inputs.arguments import MAX_LENGTH
from ..inputs.row_sets import RowSet, read_row_set
from ..kernels.draws import draw_uniform
from ..kernels.keys import derive_key, purpose
from ..kernels.words import ABSENT, Ints
from .indices import MappedIndices
from .parts import all_parts

MOST_REPLACED = Fraction(1, 2)

_STAND_IN = purpose("without stand-in")
_DONOR = purpose("without donor")
_SURVEY = purpose("without survey")
# Stand-ins come from one pass over the rows, or so many draws if that is more. Each epoch of those must be opened.
_DONOR_DRAWS = 1024
_DONOR_EPOCHS = 64
_TRIES_PER_DONOR = 8
_MOST_TRIES = 256
_SURVEYED = 2**16  # Draws that show how many are replaced, where the rows themselves do not.
_MOST_COUNTED = 2**28
_SPARES = 1024


class Replacing(FlatPlan):
    """A plan that leaves rows out. Its `_later_identity` names them, so that a state loads with or without them."""

    def _hash_of_excluded(self) -> str:
        return digest_of(self._later_identity())


def exclusions_in(plan: Plan) -> Identity:
    """Return a hash for each part that leaves rows out, at any depth."""
    return tuple(part.fingerprint for part in all_parts(plan) if isinstance(part, Replacing) and changes_of(part))


def _draws_between(count: int, key: int, number: int, positions: Ints) -> Ints:
    """Return a number below `count` for each position."""
    draws = positions.copy()
    draw_uniform(count, key, number, draws)
    return draws


class _Without(Replacing):
    def __init__(self, inner: FlatPlan, excluded: RowSet) -> None:
        name = f"{inner.description.name}.without(...)"
        super().__init__(inner.description._replace(name=name, parts=(inner,), favours_no_row=False))
        self.inner = inner
        self.excluded = excluded
        (strand,) = strands_of(Strand(inner, 0, Fraction(len(inner))))
        self._epochs_per_pass = divide_up(strand.plan.index_bound, max(len(inner), 1))
        donor_epochs = max(self._epochs_per_pass, divide_up(_DONOR_DRAWS, max(len(inner), 1)))
        self._donor_length = min(len(inner) * min(donor_epochs, _DONOR_EPOCHS), MAX_LENGTH)
        sample = self._sample()
        self._spares = np.delete(sample, excluded.places_in(sample))
        self.replaced = self._exact_share(strand) or Fraction(len(sample) - len(self._spares), max(len(sample), 1))
        self._spares = self._spares[:_SPARES].copy()

    def _sample(self) -> Ints:
        """Return rows as the stand-ins are drawn, under a few seeds."""
        if len(self) == 0:
            return ABSENT
        sample = np.arange(_SURVEYED, dtype=np.int64)
        for number, part in enumerate(np.split(sample, 4 if self._donor_length >= _DONOR_DRAWS else 16)):
            self._draw(self._open_donor(derive_key(_SURVEY, 0, number), 0, 0), _SURVEY, number, part)
        return sample

    def _exact_share(self, strand: Strand) -> Fraction | None:
        rows = strand.plan.index_bound
        if not strand.plan.description.favours_no_row or rows == 0 or (strand.to_rows and rows > _MOST_COUNTED):
            return None
        if not strand.to_rows:
            return Fraction(len(self.excluded.rows), rows)
        count = 0
        for start, end in spans(rows, _SURVEYED):
            piece = np.arange(start, end, dtype=np.int64)
            for to_rows in strand.to_rows:
                to_rows(piece)
            count += len(self.excluded.places_in(piece))
        return Fraction(count, rows)

    def identity(self) -> Identity:
        return self.inner.identity()

    @cached_property
    def digest(self) -> str:
        return self.inner.digest

    def _later_identity(self) -> Identity:
        return ("without", self.excluded.rows) if len(self.excluded.rows) else ()

    def _column_hash(self) -> str:
        return self._hash_of_excluded()

    def _facts(self) -> dict[str, Any]:
        return {"replaced": float(self.replaced)}

    def _past(self, drawn: int) -> Past:
        return past_of(self.inner, drawn)

    def _twin(self, length: int | None, length_was_given: bool) -> Twin | None:
        return twin_of(self.inner, length, length_was_given)  # The inner plan has the same key.

    def _strands(self, start: int, draws: Fraction) -> Iterator[Strand]:
        yield Strand(self.inner, start, draws, to_rows=(self._put_spares,))

    def _put_spares(self, rows: Ints) -> None:
        """Replace excluded rows with a few that construction has drawn."""
        places = self.excluded.places_in(rows)
        rows[places] = self._spares.take(rows[places], mode="wrap")

    def _open_donor(self, seed: int, epoch: int, number: int) -> FlatReader:
        """Open the stream at a random epoch within one pass over the rows from here, or within a later pass."""
        (ahead,) = _draws_between(self._epochs_per_pass, derive_key(_DONOR, seed, epoch), number, np.zeros(1, np.int64))
        return self.inner.open_stream(seed, (epoch + number * self._epochs_per_pass + int(ahead)) * len(self))

    def _draw(self, donor: FlatReader, key: int, attempt: int, positions: Ints) -> None:
        """Replace positions with the rows at random places of the donor. It is read in order, an epoch at a time."""
        places = _draws_between(self._donor_length, key, attempt, positions)
        order = places.argsort()
        rows = places[order]
        if len(rows):
            donor(rows)
        positions[order] = rows

    def open(self, seed: int, epoch: int) -> FlatReader:
        read = self.inner.open(seed, epoch)
        seed = seed if self.needs_seed else 0
        epoch = epoch if self.needs_epoch else 0
        key = derive_key(_STAND_IN, seed, epoch)
        donor = lru_cache(4)(lambda number: self._open_donor(seed, epoch, number))

        def read_others(values: Ints) -> None:
            positions = values.copy()
            read(values)
            places = self.excluded.places_in(values)
            for attempt in range(_MOST_TRIES):
                if len(places) == 0:
                    return
                rows = positions[places]
                self._draw(donor(attempt // _TRIES_PER_DONOR), key, attempt, rows)
                values[places] = rows
                places = places[self.excluded.places_in(rows)]
            self._put_spares(values)  # Under this seed, the plan gives nothing but excluded rows.

        return read_others


def _check_plan(plan: FlatPlan) -> None:
    for part in all_parts(plan):
        if hasattr(part, "without_documents"):
            raise TypeError(f"the rows of {part!r} are other windows in each lap; use without_documents(documents)")
        if part.description.parts and not isinstance(part, MappedIndices | _Without):
            raise TypeError(
                f"without would break the shares or the order of {part!r}. Call it on the source that has those "
                "rows, with that source's own row numbers, and combine the result"
            )
    if plan.description.default_tail == "exact":
        raise ValueError(
            f"{plan!r} evaluates, so other rows must not stand in. For a subset, use sequential(len(kept)).over(kept). "
            "To train in order, use cycle(n, num_samples=n, shuffle=False), which takes the states of sequential(n)"
        )


def without(plan: FlatPlan, rows: Any) -> FlatPlan:
    _check_plan(plan)
    excluded = read_row_set(rows, "rows", plan.dataset_size)
    if isinstance(plan, _Without):
        excluded = RowSet(np.union1d(plan.excluded.rows, excluded.rows))
        plan = plan.inner
    result = _Without(plan, excluded)
    if result.replaced > MOST_REPLACED:
        raise ValueError(
            f"these rows are {float(result.replaced):.0%} of the draws of {plan!r}, and at most half can be replaced. "
            "Build the plan for the other rows, and map it onto them with .over(kept), which makes another plan"
        )
    return result
