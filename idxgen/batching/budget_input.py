"""The lengths and capacities that `packed` is given."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..inputs.arguments import integer
from ..inputs.columns import check_same_length, refuse_rows
from ..inputs.containers import Column
from ..inputs.lengths import read_lengths
from ..inputs.libraries import column_names
from ..inputs.numbering import is_whole


def _read_budget(lengths: Any, capacity: Any, suffix: str = "") -> tuple[Column, int]:
    """`suffix` says which of several budgets this is."""
    if capacity is None:
        raise TypeError(f"capacity{suffix} must be a number, got None")
    name = f"lengths{suffix}"
    column, limit = read_lengths(lengths, capacity, f"capacity{suffix}", name)
    if not is_whole(column):
        refuse_rows(np.floor(column) != column, column, name, f"be whole numbers, such as np.ceil({name})")
    return column, integer(limit, f"capacity{suffix}", 1)


def read_budgets(lengths: Any, capacity: Any) -> list[tuple[Column, int]]:
    """Return each column with its capacity. A frame may have further columns, but a mapping must not."""
    if not isinstance(capacity, Mapping) and not isinstance(lengths, Mapping):
        return [_read_budget(lengths, capacity)]
    names = column_names(lengths)
    wanted = list(capacity) if isinstance(capacity, Mapping) else []
    if not wanted or not set(wanted) <= set(names) or (isinstance(lengths, Mapping) and len(names) > len(wanted)):
        raise TypeError(
            "for several budgets, lengths and capacity must have the same keys, as in packed({'tokens': a, 'images': "
            f"b}}, capacity={{'tokens': 1024, 'images': 6}}), got {names!r:.80} and capacity={capacity!r:.80}. "
            "For one, pass a plain column and a number"
        )
    budgets = [_read_budget(lengths[name], capacity[name], f"[{name!r}]") for name in wanted]
    for name, (column, _) in zip(wanted, budgets, strict=True):
        check_same_length(len(budgets[0][0]), f"lengths[{wanted[0]!r}]", len(column), f"lengths[{name!r}]")
    return budgets
