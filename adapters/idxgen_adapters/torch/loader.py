"""The DataLoader that is sharded once and resumes exactly, whatever framework runs it."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, repeat
from typing import Any

from torch.utils.data import DataLoader, DistributedSampler, IterableDataset, default_convert

import idxgen
from idxgen.inputs.arguments import flag
from idxgen.layout import Tail
from idxgen.plan import Runs

from .._progress import Pass
from . import frameworks
from .frameworks import Callers
from .samplers import BatchSampler


class _LoaderBatches(BatchSampler):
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

    def _check_sharding(self, above: Callers) -> None:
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
        if not layout.tail_runs or self._choose_tail() != "pad":
            return 0
        rest = self._plan.layout(start=layout.start + layout.full_steps * layout.step, tail="exact")
        return len(self._plan.shard_of(rest, self._seed, current.start.epoch).indices())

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


class _LoaderIndices(DistributedSampler[int]):
    """A Loader's `.sampler`: this rank's indices in the current epoch. Its type keeps Lightning from replacing it."""

    def __init__(self, source: _LoaderBatches) -> None:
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
        chunks = source.plan.shard_of(source._layout(), source.seed, source.epoch).chunks()
        return chain.from_iterable(indices.tolist() for indices, _ in chunks)

    def set_epoch(self, epoch: int) -> None:
        self._source.set_epoch(epoch)


class _Deliveries:
    """Starts torch's iterator at the first `next`, and counts what comes out of it."""

    def __init__(self, open_batches: Callable[[], Iterator[Any]], source: _LoaderBatches) -> None:
        self._open, self._source = open_batches, source
        self._batches: Iterator[Any] | None = None
        self._pass: Pass | None = None
        self._asked = 0

    def __iter__(self) -> "_Deliveries":
        return self

    def __len__(self) -> int:
        return len(self._source)

    def __next__(self) -> Any:
        if self._batches is None:
            self._batches = self._open()
        self._asked += 1  # A batch that raised is behind the caller too, once a later one has arrived.
        try:
            batch = next(self._batches)
        finally:
            if self._pass is None:
                self._pass, self._source._counted = self._source._latest, True
        self._pass.delivered = self._asked  # type: ignore[union-attr]
        self._source._latest = self._pass  # Of two open iterators, the state follows the one in use.
        return batch


def _only_item(convert: Callable[[Any], Any], items: list[Any]) -> Any:
    return convert(items[0])


def _check_dataset(dataset: Any, plan: idxgen.Plan) -> None:
    if isinstance(dataset, IterableDataset):
        raise TypeError(f"dataset must be read by index, got the IterableDataset {dataset!r:.80}")
    if not hasattr(dataset, "__len__"):
        return
    if plan.dataset_size not in (None, len(dataset)):
        raise ValueError(
            f"{plan!r} was built for {plan.dataset_size} rows, but the dataset has {len(dataset)}. "
            "If it is for a subset, map it onto the subset's rows with plan.over(indices)"
        )
    if plan.reach > len(dataset):
        raise ValueError(f"{plan!r} reaches row {plan.reach - 1}, but the dataset has only {len(dataset)} rows")


class Loader(DataLoader[Any]):
    """A DataLoader over a plan: sharded once, resumable, and right under Lightning, Fabric and Accelerate.

    It takes DataLoader's other arguments too. For a flat plan, `batch_size=B` means `plan.batch(B)`.
    `drop_last=True` means `tail="drop"`. The rank is that of `process_group`, by default the world, and is
    read late.

    >>> loader = Loader(range(10, 15), idxgen.sequential(5), batch_size=2)
    >>> [batch.tolist() for batch in loader]
    [[10, 11], [12, 13], [14]]
    """

    def __init__(
        self,
        dataset: Any,
        plan: idxgen.Plan,
        batch_size: int | None = 1,
        *,
        seed: int | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        tail: Tail | None = None,
        drop_last: bool = False,
        process_group: Any = None,
        **options: Any,
    ) -> None:
        # To predict, Lightning builds the loader again around a wrapper of its batch sampler.
        wrapper = options.pop("batch_sampler", None)
        if options.pop("shuffle", None) or options.pop("sampler", None) is not None or not _wraps_ours(wrapper):
            raise TypeError("the plan decides the order, so Loader takes no shuffle, sampler or batch_sampler")
        if wrapper is not None:
            source = wrapper.origin
        else:
            if flag(drop_last, "drop_last") and tail not in (None, "drop"):
                raise ValueError(f"drop_last=True means tail='drop', but tail={tail!r} was given too")
            if isinstance(plan, idxgen.BatchPlan) and batch_size not in (1, None):
                raise ValueError(f"{plan!r} has its batches already, so leave out batch_size={batch_size}")
            source = _LoaderBatches(
                plan.batch(1 if batch_size is None else batch_size) if isinstance(plan, idxgen.FlatPlan) else plan,
                seed=seed,
                rank=rank,
                world_size=world_size,
                tail="drop" if drop_last else tail,
                process_group=process_group,
            )
            source.unbatched = batch_size is None and isinstance(plan, idxgen.FlatPlan)
            _check_dataset(dataset, plan)
        if source.unbatched and getattr(options.get("collate_fn"), "func", None) is not _only_item:
            options["collate_fn"] = partial(_only_item, options.get("collate_fn") or default_convert)
        super().__init__(dataset, batch_sampler=source if wrapper is None else wrapper, **options)
        source.in_order = self.in_order or self.num_workers < 2
        self.plan, self._source = plan, source
        size = source.plan._size if isinstance(source.plan, Runs) and not source.unbatched else None
        # torch forbids setting these in the usual way.
        vars(self).update(sampler=_LoaderIndices(source), batch_size=size, drop_last=source._tail == "drop")
        # Fabric's wrapper copies attributes but not methods. Bound to self, they would keep its workers alive.
        shortcuts = {"set_epoch": source.set_epoch, "state_dict": source._state, "load_state_dict": source._load}
        for name, shortcut in shortcuts.items():
            if getattr(type(self), name) is getattr(Loader, name):
                vars(self)[name] = shortcut

    def __iter__(self) -> Any:
        return _Deliveries(super().__iter__, self._source)

    @property
    def epoch(self) -> int:
        """The epoch that a loaded state or `set_epoch` chose, or else that of the latest pass."""
        return self._source.epoch

    def set_epoch(self, epoch: int) -> None:
        """Choose the epoch of the passes that follow."""
        self._source.set_epoch(epoch)

    def state_dict(self) -> dict[str, Any]:
        """Where the run stands, counting delivered batches only. It is JSON-safe and the same on all ranks."""
        return self._source._state()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Let the next pass go on from a state. One that does not fit raises ValueError and changes nothing."""
        self._source._load(state)


def _wraps_ours(batch_sampler: Any) -> bool:
    return batch_sampler is None or isinstance(getattr(batch_sampler, "origin", None), _LoaderBatches)
