"""Whether a run can go on in a plan from a saved point, or would replay or skip data there."""

from typing import NamedTuple

from ..combinators.carrying import FOR_NEW_WEIGHTS, other_weights
from ..core.past import Change, Past
from ..core.plan import Plan, past_of, seed_word, twin_of
from ..fingerprint import digest_of
from .progress import Progress


class Trace(NamedTuple):
    """What a state keeps of its plan and of that plan's past.

    Attributes:
        key: the plan's `state_key`.
        length: the positions of an epoch. States before format 3 do not have it.
        weights: a hash of `Past.weights`, or "" if there are none.
        changes: all those that batch rules read ahead to.
        marks: the value of each mark that binds, by name. Only a finished epoch has them.
    """

    key: str
    length: int | None
    length_was_given: bool
    weights: str
    changes: frozenset[Change]
    marks: dict[str, str]


def trace_of(plan: Plan, progress: Progress) -> Trace:
    past = _past_at(plan, progress.epoch, progress.position)
    marks = {mark.name: mark.value for mark in past.marks() if mark.binds} if progress.complete else {}
    length = plan.total_positions
    return Trace(plan.state_key, length, past.length_was_given, _weights_in(past), _changes_in(past), marks)


def weights_at(plan: Plan, epoch: int, position: int) -> str:
    return _weights_in(_past_at(plan, epoch, position))


def _past_at(plan: Plan, epoch: int, position: int) -> Past:
    return past_of(plan, epoch * plan.total_positions + position)


def _weights_in(past: Past) -> str:
    return digest_of(past.weights) if past.weights else ""


def _changes_in(past: Past) -> frozenset[Change]:
    return frozenset().union(*(rule.changes for rule in past.read_ahead))


def _begun(progress: Progress) -> int:
    """Return the position after every unit of which some index has been received."""
    return progress.position + (progress.step_size if progress.partial else 0)


def place_in(plan: Plan, progress: Progress, saved: Trace) -> Progress:
    """Return the point of `plan` at which a saved run goes on, or raise ValueError."""
    if saved.key == plan.state_key:
        return _in_same_plan(plan, progress, saved)
    may_be_resized = saved.length != plan.total_positions and not (progress.complete and saved.length is None)
    twin = twin_of(plan, saved.length, saved.length_was_given) if may_be_resized else None
    if twin is not None and twin.plan.state_key != saved.key:
        twin = None
    if twin is not None and twin.agrees(seed_word(progress.seed), progress.epoch, _begun(progress)):
        return _with_other_length(plan, _in_same_plan(twin.plan, progress, saved))
    if progress.complete:
        return _after_other_plan(plan, progress, saved)
    if twin is not None:
        raise ValueError(
            f"the state is from this plan with another length, {twin.plan.total_positions}, and at position "
            f"{progress.position} of epoch {progress.epoch} their streams differ. {twin.advice}"
        )
    raise ValueError(_why_another_plan(plan, progress, saved))


def check_switch(old: Plan, new: Plan, progress: Progress, is_loaded: bool) -> None:
    """Refuse to go on in another plan from here, if that would replay data."""
    is_same = old.state_key == new.state_key
    if is_same and is_loaded:
        _in_same_plan(new, progress, trace_of(old, progress))
        return
    saved = trace_of(old, progress.completed())
    there = _after_other_plan(new, progress, saved)
    if is_same:
        _check_changes(new, there, saved)


def _in_same_plan(plan: Plan, progress: Progress, saved: Trace) -> Progress:
    progress = progress._replace(plan=plan)
    if progress.complete or progress.position == plan.total_positions:
        progress = progress.completed()
    if progress.position > plan.total_positions:
        raise ValueError(f"the state is damaged: position {progress.position} is out of range")
    _check_changes(plan, progress, saved)
    if saved.weights != weights_at(plan, progress.epoch, progress.position):
        raise ValueError(other_weights(plan))
    return progress


def _with_other_length(plan: Plan, progress: Progress) -> Progress:
    there = progress._replace(plan=plan, complete=False, reopened=progress.complete)
    return there.completed() if there.position == plan.total_positions else there


def _after_other_plan(plan: Plan, progress: Progress, saved: Trace) -> Progress:
    """The epoch is over, so only what both plans carry into the next one matters."""
    there = progress._replace(plan=plan).completed()
    past = _past_at(plan, there.epoch, there.position)
    for mark in past.marks() if saved.marks else ():
        if saved.marks.get(mark.name, mark.value) != mark.value:
            raise ValueError(mark.refusal)
    if saved.weights and past.weights and saved.weights != _weights_in(past):
        raise ValueError(other_weights(plan))
    return there


def _check_changes(plan: Plan, progress: Progress, saved: Trace) -> None:
    past = _past_at(plan, progress.epoch, min(_begun(progress), plan.total_positions))
    if differing := saved.changes ^ _changes_in(past):
        seed = None if progress.seed is None and plan.needs_seed else seed_word(progress.seed)
        for rule in past.read_ahead:
            rule.check(differing, seed)


def _why_another_plan(plan: Plan, progress: Progress, saved: Trace) -> str:
    """Say what differs, as far as the state can tell. The end of an epoch is advised only where it helps."""
    message = (
        f"the state is from another plan or other data: its fingerprint is {saved.key}, and that of {plan!r} is "
        f"{plan.state_key}. "
    )
    if saved.length not in (None, plan.total_positions):
        message += f"Its epochs had {saved.length} positions, and these have {plan.total_positions}. "
    past = _past_at(plan, progress.epoch, progress.position)
    if saved.weights and past.weights:
        if saved.weights != _weights_in(past):
            return f"{message}The mixture's weights, counts or length differ. {FOR_NEW_WEIGHTS}"
        return (
            f"{message}The mixture's weights are the same, so a source or a batch rule differs. Build the plan as it "
            "was. To leave rows out, use source.without(rows); to add rows, make them a new source with changes="
        )
    advice = "Build the plan as it was, or use a state that was saved after an epoch's last batch"
    return message + ("Build the plan as it was" if any(past.marks()) else advice)
