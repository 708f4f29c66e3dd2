"""The two samplers that a Loader shows to frameworks."""

from collections.abc import Iterator
from functools import partial
from itertools import chain, repeat
from typing import Any

from torch.utils.data import DistributedSampler

import idxgen
from idxgen.core.layout import Tail
from idxgen.core.plan import seed_word

from .._progress import Pass
from . import frameworks
from .samplers import BatchSampler


class LoaderBatches(BatchSampler):
    """A Loader's batch sampler, which is all that Accelerate keeps when it rebuilds the loader.

    Accelerate takes every world_size-th batch, so it is shown each of this rank's batches that many times.
    """

    _counts_deliveries = True
    in_order = True
    unbatched = False
    _counted = True  # Whether someone counts the latest pass's delivered batches.

    def __init__(self, plan: idxgen.Plan, **options: Any) -> None:
        super().__init__(plan, **options)
        self.origin = self  # Lightning's wrapper for prediction copies attributes, and so leads back here.

    @property
    def batch_size(self) -> int:
        frameworks.check_accelerate(frameworks.callers())  # Asked for by split_batches=True.
        raise AttributeError("batch_size")

    def _default_place(self) -> tuple[int, int]:
        place = frameworks.callers().place
        return super()._default_place() if place is None or self._process_group is not None else place

    def _choose_tail(self) -> Tail | None:
        # Accelerate gathers equal shapes only, and takes the padding off again in gather_for_metrics.
        return "pad" if self._tail is None and frameworks.callers().place else self._tail

    def _check_sharding(self, above: frameworks.Callers) -> None:
        if above.place is None:
            super()._check_sharding(above)
        elif above.place != self._place():
            raise RuntimeError(
                f"Accelerate makes this process rank {above.place[0]} of {above.place[1]}, but the Loader was told "
                f"rank {self.rank} of {self.world_size}. Leave out rank, world_size and process_group"
            )

    def _begin(self, advance: bool = False, alone: bool = True) -> Pass:
        above, current = frameworks.callers(), super()._begin(advance, alone)
        current.delivered, self._counted = above.skipped, above.prepared is not None
        if above.skipped and current.start.position:
            raise RuntimeError("a loaded state already skips the batches that were seen; drop skip_first_batches")
        if above.prepared is not None:
            frameworks.report_to(above.prepared, self._real_in_last_step(current), partial(_deliver, current))
        return current

    def _real_in_last_step(self, current: Pass) -> int:
        """How many indices of a padded last step are not padding, or 0 without such a step."""
        layout = current.layout
        if not layout.tail_units or self._choose_tail() != "pad":
            return 0
        rest = self._plan.layout(start=layout.start + layout.full_steps * layout.step, tail="exact")
        return len(self._plan.open_shard(rest, seed_word(self._seed), current.start.epoch).indices())

    def __len__(self) -> int:
        return super().__len__() * _copies()

    def __iter__(self) -> Any:
        batches, copies = super().__iter__(), _copies()
        return batches if copies == 1 else chain.from_iterable(map(repeat, batches, repeat(copies)))

    def _state(self) -> dict[str, Any]:
        point, latest = self._point(), self._latest
        if self._loaded is None and latest is not None and point.step_size:
            if not self._counted:
                raise RuntimeError("another DataLoader is reading this Loader's batches, so it cannot count them")
            if not self.in_order and latest.start.position < point.position < latest.layout.total:
                raise RuntimeError(
                    "with in_order=False no position tells which batches arrived; save at an epoch's end"
                )
        return self._save(point)


def _deliver(current: Pass) -> None:
    current.delivered = (current.delivered or 0) + 1


def _copies() -> int:
    place = frameworks.callers().place
    return place[1] if place else 1


class LoaderIndices(DistributedSampler[int]):
    """A Loader's `.sampler`: this rank's indices in the current epoch. Its type keeps Lightning from replacing it."""

    def __init__(self, source: LoaderBatches) -> None:
        self._source = source

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._source, name)

    def __len__(self) -> int:
        count = self._source.plan.count_indices(self._source._layout())
        if count is None:
            raise TypeError(f"with {self._source.plan!r}, a rank's number of indices varies by epoch")
        return count

    def __iter__(self) -> Iterator[int]:
        source = self._source
        chunks = source.plan.open_shard(source._layout(), seed_word(source.seed), source.epoch).chunks()
        return chain.from_iterable(indices.tolist() for indices, _ in chunks)

    def set_epoch(self, epoch: int) -> None:
        self._source.set_epoch(epoch)
