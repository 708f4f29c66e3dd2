"""What the plans that are made of several plans have in common."""

from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from fractions import Fraction
from functools import partial
from itertools import accumulate, islice
from math import ceil, floor
from typing import Any

import numpy as np

from ..core.description import CHUNK, Description
from ..core.plan import FlatPlan, Plan, refuse_split
from ..inputs.arguments import epoch_length, integer
from ..kernels.words import Ints
from .batch import Batched

MAX_PARTS = 2**20


def check_plans(plans: Any) -> list[Any]:
    if not isinstance(plans, Iterable) or isinstance(plans, Plan | Set | Mapping):
        raise TypeError(f"plans must be a list of plans, got {plans!r:.80}")
    parts = list(islice(plans, MAX_PARTS + 1))
    if not 0 < len(parts) <= MAX_PARTS:
        raise ValueError(f"plans must hold between 1 and {MAX_PARTS} plans, got {'more' if parts else 'none'}")
    for row, plan in enumerate(parts):
        if not isinstance(plan, Plan):
            raise TypeError(f"plans must hold only plans, got {plan!r:.80} at row {row}")
        refuse_split(plan, "Combine the plans without it, and call .split() on the result")
        if isinstance(plan, Batched) and plan.interleaved:
            raise ValueError(
                f"plans must not be interleaved, since their batches stay whole, got {plan!r} at row {row}. "
                f"Combine the flat plans, and call .batch({plan.size}, interleaved=True) on the result"
            )
    return parts


def all_parts(plan: Plan) -> Iterator[Plan]:
    """Yield the plan and every plan in it, at any depth."""
    yield plan
    for part in dict.fromkeys(plan.description.parts):
        yield from all_parts(part)


def has_full_batches(plan: Plan, size: int) -> bool:
    """Whether each batch of the plan is known to hold `size` indices."""
    return plan.count_indices(plan.layout()) == len(plan) * size


def are_flat(plans: Sequence[Plan]) -> bool:
    """Whether the plans are flat. They must be of one kind."""
    flat = isinstance(plans[0], FlatPlan)
    for row, plan in enumerate(plans):
        if isinstance(plan, FlatPlan) != flat:
            raise TypeError(
                f"plans must be all flat or all batched, got {plans[0]!r} and, at row {row}, {plan!r}; "
                "call .batch(size) on the flat ones"
            )
    return flat


def shared_dataset(name: str, length: int, plans: Sequence[Plan]) -> Description:
    """The description of a plan whose parts all index one dataset."""
    sized = next((plan for plan in plans if plan.dataset_size is not None), plans[0])
    size = sized.dataset_size
    for row, plan in enumerate(plans):
        if size is not None and (plan.dataset_size not in (None, size) or plan.index_bound > size):
            raise ValueError(
                f"plans must be for one dataset of {size} rows, as {sized!r} is, got {plan!r} at row {row}. "
                "Map whichever is for only some of the rows onto those, with .over(rows)"
            )
    highest = max(plan.index_bound for plan in plans) - 1
    return Description(name, length, size, highest_index=highest, parts=tuple(plans))


def place_sources(name: str, length: int, plans: Sequence[Plan], concatenated: bool) -> tuple[Description, Ints]:
    """The description of a plan over these sources, and the row at which each source's dataset begins."""
    if not concatenated:
        return shared_dataset(name, length, plans), np.zeros(len(plans), np.int64)
    for row, plan in enumerate(plans):
        if plan.dataset_size is None:
            raise ValueError(
                f"plans must have a known dataset_size, got {plan!r} at row {row}. If all index one dataset, pass "
                "concatenated=False. Otherwise give the size, as in shuffled(len(rows)).over(rows, dataset_size=n)"
            )
    *bases, total = accumulate((plan.index_bound for plan in plans), initial=0)
    size = integer(total, "the sum of the sources' dataset sizes")
    return Description(name, length, size, parts=tuple(plans)), np.array(bases, np.int64)


def with_batches_of(description: Description, plans: Sequence[Plan], reads: int = 1) -> Description:
    """The description of a plan whose units are those of these plans. Its chunk is worth `reads` of theirs."""
    parts = [plan.description for plan in plans]
    batch_size = max(part.batch_size for part in parts)
    units = min(max(part.chunk // max(part.batch_size, 1), 1) for part in parts)
    short_batches = next((part.short_batches for part in parts if part.short_batches), None)
    chunk = reads * units * batch_size
    top_up = partial(_largest_top_up, plans)
    block_size = parts[0].block_size if len({part.block_size for part in parts}) == 1 else 0
    return description._replace(
        batch_size=batch_size, block_size=block_size, chunk=chunk, short_batches=short_batches, top_up=top_up
    )


def _largest_top_up(plans: Sequence[Plan]) -> float:
    return max(plan.description.top_up() for plan in plans)


def chunk_for_sources(sources: int) -> int:
    """How many indices to read at a time, where each source costs a call per chunk."""
    return min(max(4 * CHUNK, 1024 * sources), 2**20)


def check_not_empty(plans: Sequence[Plan], amounts: Sequence[int], name: str) -> None:
    for row, (plan, amount) in enumerate(zip(plans, amounts, strict=True)):
        if amount and len(plan) == 0:
            raise ValueError(f"{name} must be zero for an empty source, but {plan!r} at row {row} has a share")


def choose_length(value: Any, name: str, lasting: Iterable[Fraction], multiple: int = 1) -> int:
    """A count, or for how long the "first" source or "all" of them last, rounded to a `multiple`."""
    if not isinstance(value, str):
        return integer(value, name)
    if value == "all":
        return epoch_length(ceil(max(lasting) / multiple) * multiple)
    if value != "first":
        raise ValueError(f"{name} must be a count, 'first' or 'all', got {value!r:.80}")
    length = floor(min(lasting) / multiple) * multiple
    if length == 0:
        raise ValueError(f"{name}='first' would give an empty epoch, as a source is too short; pass 'all' or a count")
    return epoch_length(length)
