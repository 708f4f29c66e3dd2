"""Plans as samplers for a DataLoader of the user's own."""

import copy
from typing import Any

import torch.distributed as dist
from torch.utils.data import DistributedSampler

import idxgen
from idxgen.core.layout import Tail

from .._adapter import Adapter
from .._forms import Flattened, Form, Lists, require_batches
from .._progress import Pass
from .._state import Point
from . import frameworks
from .frameworks import Callers

_DISTRIBUTED = dist.is_available()


class _TorchAdapter(Adapter, DistributedSampler[Any]):  # type: ignore[misc, override]
    """Being a DistributedSampler keeps Lightning from sharding it again. None of that class's code runs."""

    _needs_even_steps = True

    def __init__(
        self,
        plan: idxgen.Plan,
        *,
        seed: int | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        tail: Tail | None = None,
        process_group: Any = None,
    ) -> None:
        super().__init__(plan, self._form_for(plan), seed, rank, world_size, tail)
        self._process_group = process_group
        if rank is not None and world_size is not None:
            self._layout()

    def _form_for(self, plan: idxgen.Plan) -> Form:
        raise NotImplementedError

    @property
    def num_replicas(self) -> int:  # type: ignore[override]
        return self.world_size

    def _placed_by_hand(self) -> bool:
        return self._rank is not None or self._world_size is not None or self._process_group is not None

    def _default_place(self) -> tuple[int, int]:
        # Read late: loaders are often made before the process group.
        if not (_DISTRIBUTED and dist.is_initialized()):
            return 0, 1
        if (rank := dist.get_rank(self._process_group)) < 0:
            raise ValueError(f"process_group must include this process, which is rank {dist.get_rank()} of the world")
        return rank, dist.get_world_size(self._process_group)

    def set_epoch(self, epoch: int) -> None:
        """Choose the epoch of the passes that follow."""
        # A wrapper's own counter restarts at 0 and overrides the user, so `_begin` stands in for it.
        if not frameworks.callers().counting:
            Adapter.set_epoch(self, epoch)

    def _begin(self, advance: bool = False, alone: bool = True) -> Pass:
        above = frameworks.callers()
        if above is frameworks.NOBODY:
            return Adapter._begin(self, advance, alone)
        if above.discarded:
            if self._loaded is not None:  # torchdata knows that the pass was over, even if it dropped a last batch.
                self._loaded = Point(self._loaded.epoch, self._layout().total, self._loaded.step_size)
            return Adapter._begin(copy.copy(self), advance=True)
        frameworks.check_accelerate(above)
        self._check_sharding(above)
        if above.prepared is not None:
            advance = self._follow_accelerate(frameworks.counter_of(above.prepared))
        if above.fit_loop is not None:
            self._follow_lightning(above.fit_loop)
        advance = advance or (above.fabric and self._chosen is None)
        current = super()._begin(advance, above.place in (None, (0, 1)))
        if above.prepared is not None:
            frameworks.follow(above.prepared, current.start.epoch)
        return current

    def _check_sharding(self, above: Callers) -> None:
        if above.place is not None and self.world_size > 1 and (above.place[1] > 1 or not self._placed_by_hand()):
            raise RuntimeError(
                f"Accelerate shards this {type(self).__name__}, which already gives each rank only its share. Prepare "
                "Loader(dataset, sampler.plan, seed=...) instead, or pass rank=0 and world_size=1 to the sampler"
            )
        if above.fit_loop is not None and not self._placed_by_hand():
            replicas = frameworks.lightning_world_size(above.fit_loop)
            if replicas != self.world_size:
                raise RuntimeError(
                    f"Lightning's strategy has {replicas} data-parallel ranks, but the world has {self.world_size}. "
                    "Pass the data-parallel process_group=, or rank= and world_size="
                )

    def _follow_accelerate(self, counter: int) -> bool:
        """Whether this pass is in a new epoch. Accelerate's counter moves on only after a whole pass."""
        latest = self._latest
        after_a_whole_pass = latest.start.epoch + 1 if latest else 0
        if counter > after_a_whole_pass and not self._fresh:  # skip_first_batches has swallowed a set_epoch.
            Adapter.set_epoch(self, counter)
        if self._loaded is not None or latest is None:
            return self._loaded is not None
        # The pass may have run through another wrapper. One of a single step may have been a peek.
        return counter == after_a_whole_pass or (latest.finished and latest.layout.units > 1)

    def _follow_lightning(self, fit_loop: Any) -> None:
        if not self._fresh:  # With workers, Lightning fetches before set_epoch.
            Adapter.set_epoch(self, frameworks.lightning_epoch(fit_loop))
        done = frameworks.lightning_batches_done(fit_loop)
        if self._loaded is not None:
            if done and self._counts_deliveries and self._loaded.step_size != self._step_size():
                raise RuntimeError(
                    f"the checkpoint is {done} batches into an epoch at a step size of {self._loaded.step_size}, and "
                    f"Lightning would miscount the rest at {self._step_size()}. Resume with the same world size * "
                    "batch size, or from a checkpoint saved at an epoch's end"
                )
        elif done and self._latest is None and frameworks.lightning_is_mid_epoch(fit_loop):
            raise RuntimeError(
                f"the checkpoint is {done} batches into an epoch and has no state for this sampler, so they would be "
                "replayed. Resume from a checkpoint saved at an epoch's end; Loader(dataset, sampler.plan, seed=...) "
                "puts its state in every checkpoint"
            )


class Sampler(_TorchAdapter):
    """Yields ints, for `sampler=`. The rank is the process group's unless given, and is read late.

    A batch plan is flattened, with each batch on one rank; it is refused if a rank's count could vary by epoch.

    >>> list(Sampler(idxgen.sequential(5), rank=1, world_size=2, tail="pad"))
    [1, 3, 0]
    """

    def _form_for(self, plan: idxgen.Plan) -> Form:
        if not isinstance(plan, idxgen.BatchPlan):
            return Form()
        form = Flattened()
        form.count(plan, plan.layout())
        return form


class BatchSampler(_TorchAdapter):
    """Yields lists of ints, for `batch_sampler=`. The rank is the process group's unless given, and is read late.

    >>> list(BatchSampler(idxgen.sequential(5).batch(2)))
    [[0, 1], [2, 3], [4]]
    """

    def _form_for(self, plan: idxgen.Plan) -> Form:
        require_batches(plan)
        return Lists()

    @property
    def sampler(self) -> "BatchSampler":
        """Frameworks send `set_epoch` to a batch sampler's `.sampler`."""
        frameworks.check_accelerate(frameworks.callers())  # `prepare` comes here, and does so on every rank.
        return self
