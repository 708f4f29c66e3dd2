"""A different plan from epoch to epoch."""

from collections.abc import Iterable, Iterator
from fractions import Fraction
from functools import cached_property
from itertools import groupby, pairwise
from operator import attrgetter
from typing import Any

from ..core.annotations import gives_either_kind
from ..core.calls import recorded
from ..core.description import Supply
from ..core.layout import Layout
from ..core.past import Past
from ..core.plan import BatchPlan, FlatPlan, Plan, changes_of, copy_with, past_of
from ..core.strands import Strand
from ..fingerprint import Identity
from ..inputs.arguments import flag
from ..kernels.keys import derive_key, purpose
from .batch import Batched, kept_whole
from .blocks import numbered_blocks
from .carrying import read_ahead_of
from .parts import are_flat, check_plans, shared_dataset, with_batches_of
from .reach import find_restarted_source, is_unfinished, unshuffled_supplies

_PURPOSE = purpose("schedule")


class _Schedule(Plan):
    def __init__(self, plans: list[Any]) -> None:
        description = shared_dataset("schedule", len(plans[0]), plans)._replace(
            needs_seed=any(plan.needs_seed for plan in plans),
            needs_epoch=len(plans) > 1 or plans[0].needs_epoch,
            default_tail="exact" if all(plan.description.default_tail == "exact" for plan in plans) else "pad",
        )
        super().__init__(with_batches_of(description, plans))
        self._plans = plans
        self._read_plans = plans  # Only a twin that numbers blocks reads others than it compares.

    def identity(self) -> Identity:
        return "schedule", *self._plans

    def _first_use(self, epoch: int) -> int:
        """The epoch since which this epoch's plan has been in use."""
        first_use = min(epoch, len(self._plans) - 1)
        while first_use and self._plans[first_use - 1].digest == self._plans[first_use].digest:
            first_use -= 1
        return first_use

    @cached_property
    def _first_epochs(self) -> dict[Plan, int]:
        return {plan: epoch for epoch, plan in reversed(list(enumerate(self._plans)))}

    def _past(self, drawn: int) -> Past:
        """Earlier stages leave nothing behind. The rows that later ones begin with count, as the identity has them."""
        length = max(len(self), 1)
        first_use = self._first_use(max(drawn - 1, 0) // length)
        in_use = past_of(self._plans[first_use], drawn - first_use * len(self))
        stages = [past_of(plan, max(drawn - epoch * len(self), 1)) for plan, epoch in self._first_epochs.items()]
        goes_on = self._first_use(drawn // length) == first_use
        return Past(
            rows=max(stage.rows for stage in stages),
            in_first_pass=in_use.in_first_pass,
            weights=("schedule", first_use, *in_use.weights) if in_use.weights else (),
            marks=in_use.marks if goes_on else tuple,
            read_ahead=read_ahead_of(stages),
        )

    def _strands(self, start: int, draws: Fraction) -> Iterator[Strand]:
        while draws:
            epoch = start // len(self)
            first_use = self._first_use(epoch)
            is_last = epoch + 1 >= len(self._plans)
            taken = draws if is_last else min(draws, Fraction((epoch + 1) * len(self) - start))
            yield Strand(self._plans[first_use], start - first_use * len(self), taken)
            start = (epoch + 1) * len(self)
            draws -= taken

    def supplies(self) -> Iterator[Supply]:
        yield Supply(self._plans[-1], Fraction(len(self)))  # The one that goes on for ever.

    @cached_property
    def switches(self) -> bool:
        return self._first_use(len(self._plans)) > 0 or self._plans[0].switches

    def group_size(self, epoch: int) -> int:
        first_use = self._first_use(epoch)
        return self._plans[first_use].group_size(epoch - first_use)

    def check_resume(self, position: int, world_size: int) -> None:
        for plan in dict.fromkeys(self._plans):
            plan.check_resume(position, world_size)

    def open(self, seed: int, epoch: int) -> Any:
        first_use = self._first_use(epoch)
        return self._read_plans[first_use].open(derive_key(_PURPOSE, seed, first_use), epoch - first_use)


class _FlatSchedule(_Schedule, FlatPlan):
    pass


class _BatchSchedule(_Schedule, BatchPlan):
    def count_indices(self, layout: Layout) -> int | None:
        counts = {plan.count_indices(layout) for plan in self._plans}
        return counts.pop() if len(counts) == 1 else None

    def _numbered_blocks(self) -> Plan:
        return copy_with(self, _read_plans=list(map(numbered_blocks, self._plans)))


def _check_changes(plans: list[Plan]) -> None:
    """Stages are compared as states compare plans, to which `changes` alone make no difference."""
    for row, (earlier, plan) in enumerate(pairwise(plans), 1):
        if changes_of(earlier) != changes_of(plan) and earlier.digest == plan.digest:
            raise ValueError(
                f"plans must differ in more than a mixture's changes or the rows of `without`, got {plan!r} at row "
                f"{row}; use one mix, with all the changes, or one `without`, for both epochs"
            )


def _check_restarts(plans: list[Plan]) -> None:
    supplies = (supply for plan in dict.fromkeys(plans) for supply in unshuffled_supplies(plan))
    if not any(is_unfinished(supply, 1) for supply in supplies):  # Spares most schedules the hashing of their input.
        return
    stages = (list(epochs) for _, epochs in groupby(plans, attrgetter("digest")))
    source = find_restarted_source((epochs[0], len(epochs)) for epochs in stages)
    if source is not None:
        raise ValueError(
            f"each switch would start the unshuffled {source!r} again before it has ended, so its first rows would "
            "be replayed and its last ones missed. For new weights, use one mix(plans, weights, changes={position: "
            "weights}), whose sources go on. Otherwise shuffle that source. To start it again, pass check=False"
        )


@recorded()
@gives_either_kind
def schedule(plans: Iterable[Plan], *, check: bool = True) -> Any:
    """Use plans[e] in epoch e, and the last one from then on.

    Each plan gets a seed of its own and counts epochs from its first use, so coverage and carry-over start afresh at a
    switch. The same plan in consecutive epochs is no switch.

    Args:
        check: whether to refuse stages that keep starting an unshuffled source and never finish it.

    Raises:
        TypeError: unless the plans are all flat or all batched.
        ValueError: if their lengths differ, or if they differ only in a mixture's `changes` or the rows of `without`.

    >>> from idxgen import tempered
    >>> labels = [0] * 90 + [1] * 10
    >>> plan = schedule([tempered(labels, power=power) for power in (1, 0.5, 0)])
    >>> [int((plan.indices(seed=0, epoch=epoch) >= 90).sum()) for epoch in range(4)]
    [10, 25, 50, 50]
    """
    stages = check_plans(plans)
    flat = are_flat(stages)
    for row, plan in enumerate(stages):
        if len(plan) != len(stages[0]):
            raise ValueError(
                f"plans must have one length, got {len(stages[0])} and, at row {row}, {len(plan)}; "
                "give them one num_samples or num_batches, or call set_plan on the loader between epochs"
            )
    _check_changes(stages)
    if flag(check, "check"):
        _check_restarts(stages)
    if flat:
        return _FlatSchedule(stages)
    all_cut_from_flat = all(isinstance(plan, Batched) for plan in stages)
    if all_cut_from_flat and len({(len(plan.flat), plan.size) for plan in stages}) == 1:
        return _FlatSchedule([plan.flat for plan in stages]).batch(stages[0].size)
    return _BatchSchedule(list(map(kept_whole, stages)))
