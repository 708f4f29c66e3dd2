"""A point of a run."""

from typing import NamedTuple

from ..core.plan import Plan


class Progress(NamedTuple):
    """How far all ranks together have come.

    Attributes:
        step_size: the positions of one step of all ranks.
        partial: indices received from the next batch, where batches are flattened.
        complete: whether the epoch is over.
        plan: what the position counts in. None stands for whichever plan and seed the next pass takes.
        drawn: whether the seed was drawn for this pass alone, which then reads epoch 0 of that seed.
        reopened: whether the epoch was over when this was saved, and goes on because the plan has become longer.
    """

    epoch: int
    position: int = 0
    step_size: int = 0
    partial: int = 0
    complete: bool = False
    plan: Plan | None = None
    seed: int | None = None
    drawn: bool = False
    reopened: bool = False

    def completed(self) -> "Progress":
        total = self.plan.total_positions if self.plan is not None else 0
        return self._replace(position=total, partial=0, complete=True, reopened=False)
