"""The loader that `PlanMixin` gives a Trainer. It takes the place of one that Accelerate has prepared."""

from collections.abc import Callable
from typing import Any

from accelerate.utils import send_to_device

from idxgen.running import Advance

from ..torch import Loader
from ..torch.deliveries import Deliveries
from ..torch.hosts.accelerate import ACCELERATE, mark_last_step
from ..torch.hosts.terms import Placement
from .trl import Repeats


class _LoaderInUse:
    """All that Accelerate reads of the loader that is being iterated."""

    def __init__(self, gradient_state: Any) -> None:
        self.gradient_state = gradient_state
        self.end_of_dataloader = False

    def mark_end(self) -> None:
        self.end_of_dataloader = True
        with ACCELERATE.inside():
            if not self.gradient_state.end_of_dataloader:
                raise ACCELERATE.changed("it did not learn that the loader has come to its end")


class TrainerLoader(Loader):
    """It moves batches to the device, and repeats them as the Trainer's own sampler would.

    Attributes:
        before_next_pass: it is called once, with the iterator of the next pass.
        first_copy: how many copies of the next batch an earlier run has trained on.
    """

    _is_accelerate_prepared = True
    before_next_pass: Callable[[Deliveries], None] | None = None
    first_copy = 0

    def __init__(self, accelerator: Any, place: Placement, repeats: Repeats | None, **options: Any) -> None:
        super().__init__(**options)
        self.feed.finds_hosts = False
        self.feed.placement = place
        self.feed.advance = Advance.AFTER_A_WHOLE_PASS
        self.repeats = repeats
        self.copies = repeats.batches if repeats else 1
        self.total_batch_size = self.batch_sampler.batch_size * place.world_size  # type: ignore[union-attr]
        with ACCELERATE.inside():
            self._gradient_state = accelerator.gradient_state
        self._device = accelerator.device if accelerator.device_placement else None
        self._non_blocking = accelerator.non_blocking

    def __len__(self) -> int:
        return super().__len__() * self.copies

    def __iter__(self) -> Any:
        deliveries = super().__iter__()
        if (prepare := vars(self).pop("before_next_pass", None)) is not None:
            prepare(deliveries)
        if hasattr(self.dataset, "set_epoch"):
            self.dataset.set_epoch(self.feed.upcoming().epoch)
        in_use = _LoaderInUse(self._gradient_state)
        with ACCELERATE.inside():
            self._gradient_state._add_dataloader(in_use)
            remove = self._gradient_state._remove_dataloader
        try:
            for number, batch in enumerate(deliveries, 1):
                if number == 1:
                    deliveries.current.gathered_for_logs = True  # An evaluation's results go through `RowGatherer`.
                    mark_last_step(in_use, deliveries.current)
                if self._device is not None:
                    batch = send_to_device(batch, self._device, non_blocking=self._non_blocking)
                for copy in range(vars(self).pop("first_copy", 0), self.copies):
                    if number == deliveries.current.layout.units and copy == self.copies - 1:
                        in_use.mark_end()
                    yield batch
        finally:
            remove(in_use)
