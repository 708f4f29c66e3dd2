"""What a plan carries from epoch to epoch. From these records, a saved state tells whether it would replay data."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, NamedTuple

from ..fingerprint import Identity, digest_of

if TYPE_CHECKING:
    from .plan import Plan

MARK_DIGITS = 8  # Of a hash in a mark. A mixture has a mark for each of its sources.


class Mark(NamedTuple):
    """Something that the next epoch goes on from. Another plan with a mark of this name must give it the same value.

    Attributes:
        binds: whether the run depends on it yet, and still does.
        refusal: why a plan with this mark cannot go on from another value, and what to do.
    """

    name: str
    value: str
    binds: bool
    refusal: str


class Change(NamedTuple):
    """New weights in the source of a batch rule: a hash of that source, a position in it, and a hash of the weights."""

    source: str
    position: int
    weights: str


class ReadAhead(NamedTuple):
    """A batch rule reads its source ahead. How far depends on the seed, so `Past.weights` cannot name changes in time.

    Attributes:
        changes: all the changes of its source. A state holds them.
        check: it takes changes and the run's seed, if that is known, and raises if the rule has read past one.
    """

    changes: frozenset[Change]
    check: Callable[[frozenset[Change], int | None], None]

    def under_another_seed(self) -> "ReadAhead":
        """Return the same for a rule whose seed is derived from that of the run."""
        return self._replace(check=lambda changes, seed: self.check(changes, None))


class Past(NamedTuple):
    """What the first so many units of a plan's endless stream leave behind. Saved states hold hashes of it.

    Attributes:
        rows: a number above every index in those units, under any seed.
        in_first_pass: whether the plan still owes rows, which it will give before it repeats any.
        weights: those by which mixtures gave the units. It is empty where no source carries over.
        marks: a function that lists them. They hash the input, so only the end of an epoch asks.
        read_ahead: an entry for each batch rule with a source.
        length_was_given: whether the plan is such a rule, with a count for its `num_batches`.
    """

    rows: int
    in_first_pass: bool
    weights: Identity = ()
    marks: Callable[[], Iterable[Mark]] = tuple
    read_ahead: tuple[ReadAhead, ...] = ()
    length_was_given: bool = False


class Twin(NamedTuple):
    """The same plan with another length.

    Attributes:
        agrees: it takes a seed, an epoch and a position, and says whether both streams are the same up to there.
        advice: what to do where they are not.
    """

    plan: "Plan"
    agrees: Callable[[int, int, int], bool]
    advice: str


def starts_afresh(plan: "Plan", drawn: int) -> Past:
    """Return the past of a plan whose every epoch is a new pass over its rows."""
    return Past(plan.index_bound, in_first_pass=drawn < len(plan))


def draws_independently(plan: "Plan", drawn: int) -> Past:
    """Return the past of a plan whose draws owe nothing to earlier ones."""
    return Past(plan.index_bound, in_first_pass=False)


def length_mark(plan: "Plan", other_arguments: Identity) -> Mark:
    """Return the mark of a plan whose epochs are cut from one stream, so that its length says where each begins."""
    refusal = (
        f"{plan.description.name} has another length than in the run so far, so its next epoch would begin at another "
        "place and replay or skip data. Keep the length, and run more epochs"
    )
    return Mark(f"length-{digest_of(other_arguments)[:MARK_DIGITS]}", str(len(plan)), True, refusal)


def twin_in_first_epoch(twin: "Plan", shared: int) -> Twin:
    """Return the twin of a plan like that. The first `shared` positions of epoch 0 are the same in both."""
    advice = (
        f"Only a state from the first {shared} positions of epoch 0 can go on in this one. "
        "Keep the length, and run more epochs"
    )
    return Twin(twin, lambda seed, epoch, position: epoch == 0 and position <= shared, advice)
