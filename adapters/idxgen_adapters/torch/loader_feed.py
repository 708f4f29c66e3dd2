"""The feed of a Loader, which knows the dataset and counts delivered batches."""

from typing import Any

from idxgen import Plan
from idxgen.combinators.batch import Batched
from idxgen.core.plan import check_plan
from idxgen.running import Lists, Pass, Progress

from .datasets import check_dataset
from .feed import TorchFeed


class LoaderFeed(TorchFeed):
    """It does not hold its Loader, whose workers it would keep alive.

    Attributes:
        given_plan: the plan as the user gave it, perhaps flat.
        unbatched: whether items come one by one, without a batch axis.
        batched: the Loader's argument of that name.
        in_order: whether batches leave in the order in which they were asked for.
        claimed: the pass that a Loader has begun, and that its batch sampler is to serve.
    """

    counts_deliveries = True
    batched: bool | None = None
    in_order = True
    claimed: Pass | None = None

    def __init__(self, dataset: Any, plan: Plan, batch_size: int | None, drop_last: bool, **options: Any) -> None:
        self.dataset = dataset
        self.given_plan = check_plan(plan)
        self.unbatched = batch_size is None and _can_be_cut(plan)
        self._drop_last = drop_last
        if not _can_be_cut(plan) and batch_size not in (1, None):
            raise ValueError(f"{plan!r} has its batches already, so leave out batch_size={batch_size}")
        size = 1 if batch_size is None else batch_size
        super().__init__(self.in_batches(plan, size), Lists(), **options)
        self.batch_size = size if _can_be_cut(plan) else _size_of(plan)

    def in_batches(self, plan: Any, size: int | None) -> Plan:
        """Return the batch plan that this feed would read, or raise if the plan does not fit."""
        check_dataset(self.dataset, plan)
        if _can_be_cut(plan):
            if size is None:
                raise TypeError(f"this Loader has no batch size for the flat {plan!r}; pass plan.batch(size)")
            plan = plan.batch(size)
        elif self.unbatched:
            raise TypeError(f"a Loader with batch_size=None takes a flat plan, got {plan!r}; build a new Loader")
        if self._drop_last and plan.description.short_batches:
            advice = plan.description.short_batches
            raise ValueError(f"a Loader or Trainer cannot drop the short batches of {plan!r}; {advice}")
        return plan

    def set_plan(self, plan: Plan) -> None:
        """Use another plan from the next pass on. A flat one is cut into batches of the present size."""
        super().set_plan(self.in_batches(check_plan(plan), self.batch_size))
        self.given_plan = plan
        if not _can_be_cut(plan):
            self.batch_size = _size_of(plan)

    def take_claimed(self) -> Any:
        current = self.claimed
        self.claimed = None
        return current

    def save(self, progress: Progress) -> dict[str, Any]:
        current = self.cursor.in_hand
        if current is not None and progress == current.progress():
            if current.received is None and current.handed_out():
                raise RuntimeError("another DataLoader is reading this Loader's batches, so it cannot count them")
            if current.received and not self.in_order and not progress.complete:
                raise RuntimeError(
                    "with in_order=False no position tells which batches arrived; save at an epoch's end"
                )
        return super().save(progress)


def _can_be_cut(plan: Plan) -> bool:
    """Whether it is flat, or made of blocks that join into batches."""
    return hasattr(plan, "batch")


def _size_of(plan: Plan) -> int | None:
    return plan.size if isinstance(plan, Batched) else None
