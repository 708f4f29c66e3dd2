"""What a combinator carries from epoch to epoch on behalf of its parts."""

from collections.abc import Iterable

from ..core.past import MARK_DIGITS, Mark, Past, ReadAhead
from ..core.plan import Plan
from ..fingerprint import Identity, digest_of

FOR_NEW_WEIGHTS = (
    "Keep the first weights and length, and give the new weights as mix(..., changes={position: weights}) with "
    "a position that the run has not reached, counted over all epochs"
)


def other_weights(plan: Plan) -> str:
    return (
        f"{plan.description.name} mixes its sources otherwise than the run has so far, so they would replay or skip "
        f"data. {FOR_NEW_WEIGHTS}"
    )


def weights_mark(plan: Plan, sources: Identity, weights: Identity, in_first_pass: bool) -> Mark:
    """`Past.weights` are empty where each epoch takes whole epochs of the sources, but those too would replay."""
    name = f"weights-{digest_of(sources)[:MARK_DIGITS]}"
    return Mark(name, digest_of(weights)[:MARK_DIGITS], in_first_pass, other_weights(plan))


def read_ahead_of(parts: Iterable[Past]) -> tuple[ReadAhead, ...]:
    """Return that of all the parts, each of which has a seed of its own."""
    return tuple(rule.under_another_seed() for part in parts for rule in part.read_ahead)


def source_mark(number: int, source: Plan, drawn: int, past: Past) -> Mark:
    """A changed source has another order, so from the same count on it would give rows that have come already."""
    refusal = (
        f"source {number}, {source.description.name}, has changed before the run has been through its rows, so it "
        "would replay some before it gives the rest. Build it as it was. To leave rows out, use source.without(rows); "
        "to add rows, make them a new source with mix(..., changes=). With check=False, a mix or stack lets its "
        "sources change, if its weights and length stay"
    )
    return Mark(f"source-{number}", source.digest[:MARK_DIGITS], drawn > 0 and past.in_first_pass, refusal)
