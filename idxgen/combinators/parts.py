"""The `plans` argument of the plans that are made of other plans."""

from collections.abc import Iterable, Mapping, Set
from itertools import islice
from typing import Any

from ..core.plan import Plan

MAX_PARTS = 2**20


def check_plans(plans: Any) -> list[Any]:
    if not isinstance(plans, Iterable) or isinstance(plans, Set | Mapping):
        raise TypeError(f"plans must be a list of plans, got {plans!r:.80}")
    parts = list(islice(plans, MAX_PARTS + 1))
    if not 0 < len(parts) <= MAX_PARTS:
        raise ValueError(f"plans must hold between 1 and {MAX_PARTS} plans, got {'more' if parts else 'none'}")
    for row, plan in enumerate(parts):
        if not isinstance(plan, Plan):
            raise TypeError(f"plans must hold only plans, got {plan!r:.80} at row {row}")
    return parts
