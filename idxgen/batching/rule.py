"""What the plans of all batch rules have in common."""

import math
import warnings
from typing import Any, NamedTuple

from ..core.description import Description
from ..core.layout import Layout
from ..core.plan import BatchPlan
from ..inputs.arguments import MAX_WORLD_SIZE, integer


class Cost(NamedTuple):
    """What a batch costs the model.

    Attributes:
        padded: whether it costs its count times its longest length, and not the sum of its lengths.
        budget: the cost up to which it is filled, or infinity.
        ranks: how many consecutive batches cost about the same.
        even: whether each pack holds long and short rows.
    """

    padded: bool = True
    budget: float = math.inf
    ranks: int = 1
    even: bool = False


class BatchRule(BatchPlan):
    """`cost` is None for a rule that knows no lengths. `all_full` says that all batches have the largest size."""

    def __init__(self, description: Description, cost: Cost | None, all_full: bool) -> None:
        super().__init__(description)
        self.cost = cost
        self._ranks = cost.ranks if cost else 1
        self._all_full = all_full

    def group_size(self, epoch: int) -> int:
        return self._ranks

    def count_indices(self, layout: Layout) -> int | None:
        return super().count_indices(layout) if self._all_full or not layout.units else None

    def check_resume(self, position: int, world_size: int) -> None:
        ranks = self._ranks
        if position % ranks and position % world_size and position < len(self):
            warnings.warn(
                f"{self!r} resumes at batch {position}, inside a group of ranks={ranks}. No data is lost, but until "
                f"the epoch ends, the {world_size} ranks can wait for each other. To avoid that, save at a multiple "
                f"of {ranks} batches, counted over all ranks",
                stacklevel=2,
            )


def read_ranks(ranks: Any) -> int:
    return integer(ranks, "ranks", 1, MAX_WORLD_SIZE)
