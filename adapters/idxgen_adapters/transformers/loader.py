"""The loader that `PlanMixin` gives a Trainer. It takes the place of one that Accelerate has prepared."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
from accelerate.utils import send_to_device

from idxgen.running import Advance, Pass

from ..torch import Loader
from ..torch.hosts.accelerate import ACCELERATE, mark_last_step
from ..torch.hosts.terms import Placement
from .trl import Repeats


class Order(NamedTuple):
    """What the Trainer's own next pass needs.

    Attributes:
        on_start: gets that pass, once it has begun.
        copies_done: how many copies of the first batch an earlier run has trained on.
        is_mid_epoch: whether the pass goes on with an epoch that an earlier run began.
    """

    on_start: Callable[[Pass], None] | None = None
    copies_done: int = 0
    is_mid_epoch: bool = False


class _LoaderInUse:
    """All that Accelerate reads of the loader that is being iterated."""

    def __init__(self, gradient_state: Any) -> None:
        self.gradient_state = gradient_state
        self.end_of_dataloader = False
        self.remainder = 0

    def mark_end(self) -> None:
        self.end_of_dataloader = True
        with ACCELERATE.inside():
            if not self.gradient_state.end_of_dataloader:
                raise ACCELERATE.changed("it did not learn that the loader has come to its end")


class TrainerLoader(Loader):
    """It moves batches to the device, and repeats them as the Trainer's own sampler would."""

    _is_accelerate_prepared = True
    order = Order()

    def __init__(
        self, accelerator: Any, place: tuple[int, int], repeats: Repeats | None, *arguments: Any, **options: Any
    ) -> None:
        super().__init__(*arguments, **options)
        self.feed.finds_hosts = False
        self.feed.placement = Placement(*place)
        self.feed.advance = Advance.AFTER_A_WHOLE_PASS
        self.repeats = repeats
        self.copies = repeats.batches if repeats else 1
        with ACCELERATE.inside():
            self._gradient_state = accelerator.gradient_state
        self._device = accelerator.device if accelerator.device_placement else None
        self._non_blocking = accelerator.non_blocking

    def __len__(self) -> int:
        return super().__len__() * self.copies

    def __iter__(self) -> Any:
        in_use = _LoaderInUse(self._gradient_state)
        with ACCELERATE.inside():
            self._gradient_state._add_dataloader(in_use)
            remove = self._gradient_state._remove_dataloader
        try:
            yield from self._batches(in_use)
        finally:
            remove(in_use)

    def _batches(self, in_use: _LoaderInUse) -> Iterator[Any]:
        order = self.order
        self.order = Order()
        # torch draws a seed as a pass starts. A run that was never stopped draws none in the middle of an epoch.
        self.generator = torch.Generator().set_state(torch.get_rng_state()) if order.is_mid_epoch else None
        if hasattr(self.dataset, "set_epoch"):
            self.dataset.set_epoch(self.feed.upcoming().epoch)
        deliveries = super().__iter__()
        for number, batch in enumerate(deliveries, 1):
            current = deliveries.current
            if number == 1:
                mark_last_step(in_use, current)
                if order.on_start is not None:
                    order.on_start(current)
            if self._device is not None:
                batch = send_to_device(batch, self._device, non_blocking=self._non_blocking)
            for copy in range(order.copies_done if number == 1 else 0, self.copies):
                if number == current.layout.units and copy == self.copies - 1:
                    in_use.mark_end()
                yield batch
