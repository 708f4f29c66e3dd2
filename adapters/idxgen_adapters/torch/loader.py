"""The DataLoader that is sharded once and resumes exactly, whatever framework runs it."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from torch.utils.data import DataLoader, IterableDataset, default_convert

import idxgen
from idxgen.combinators.batch import Batched
from idxgen.core.layout import Tail
from idxgen.inputs.arguments import flag

from .._progress import Pass
from .loader_samplers import LoaderBatches, LoaderIndices


class _Deliveries:
    """Starts torch's iterator at the first `next`, and counts what comes out of it."""

    def __init__(self, open_batches: Callable[[], Iterator[Any]], source: LoaderBatches) -> None:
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
    if plan.index_bound > len(dataset):
        raise ValueError(f"{plan!r} reaches row {plan.index_bound - 1}, but the dataset has only {len(dataset)} rows")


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
            source = LoaderBatches(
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
        size = source.plan.size if isinstance(source.plan, Batched) and not source.unbatched else None
        # torch forbids setting these in the usual way.
        vars(self).update(sampler=LoaderIndices(source), batch_size=size, drop_last=source._tail == "drop")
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
    return batch_sampler is None or isinstance(getattr(batch_sampler, "origin", None), LoaderBatches)
