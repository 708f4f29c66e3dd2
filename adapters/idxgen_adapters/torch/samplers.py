"""Plans as samplers for a DataLoader of the user's own."""

from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any, ClassVar

from torch.utils import data

import idxgen
from idxgen.combinators.split import Split
from idxgen.core.layout import Tail
from idxgen.inputs.arguments import MAX_BATCH
from idxgen.running import Adapter, Form, Indices, Lists, PassIterator, Progress
from idxgen.running.adapter import Derived

from .feed import TorchFeed
from .loader_feed import LoaderFeed

# Untyped, because its writable attributes are computed here.
_DistributedSampler: Any = data.DistributedSampler


def largest_batch(feed: TorchFeed) -> int:
    """A plan that cannot know its batches in advance declares the limit, which would mislead a framework."""
    plan = feed.plan
    declared = plan.description.batch_size
    size = max(plan.index_bound if declared == MAX_BATCH else declared, 1)
    return plan.part_size(size, 0, feed.place()[1]) if isinstance(plan, Split) else size


class TorchAdapter(Adapter):
    """What frameworks expect of any sampler."""

    feed: TorchFeed

    def set_epoch(self, epoch: int) -> None:
        """Choose the epoch of later passes. An open pass finishes its own, and `auto_epoch=True` ignores the call."""
        self.feed.offer_epoch(epoch)

    @property
    def num_replicas(self) -> int:
        return self.world_size

    @property
    def process_group(self) -> Any:
        return self.feed.process_group

    def __setattr__(self, name: str, value: Any) -> None:
        """What the plan decides cannot be assigned, but a user's subclass may keep attributes of such names."""
        is_derived = name in ("drop_last", "generator") or type(getattr(type(self), name, None)) is Derived
        if is_derived and type(self).__module__.startswith("idxgen_adapters") and not isinstance(self, data.DataLoader):
            if value != getattr(self, name, None):
                raise AttributeError(f"{name} follows from the plan, seed and tail; call set_plan, or build another")
        else:
            super().__setattr__(name, value)


class _Distributed(TorchAdapter, _DistributedSampler):  # type: ignore[misc]
    """Being a DistributedSampler keeps Lightning from sharding it again. None of that class's code runs."""

    @Derived
    def num_samples(self) -> int:
        return len(self)

    @Derived
    def total_size(self) -> int:
        """The indices of all ranks together."""
        feed = self.feed
        world_size = self.world_size
        tail = feed.choose_tail(0)
        layouts = (feed.plan.layout(rank=rank, world_size=world_size, tail=tail) for rank in range(world_size))
        return sum(Indices().count(feed.plan, layout) for layout in layouts)

    @Derived
    def shuffle(self) -> bool:
        return self.plan.needs_seed

    @Derived
    def drop_last(self) -> bool:
        return self.feed.tail == "drop"

    @Derived
    def dataset(self) -> Any:
        """A plan knows only the numbers of its rows."""
        return range(self.plan.index_bound)


class IndexView(_Distributed):
    """The `.sampler` of a batch sampler or Loader: this rank's indices in the current epoch."""

    def __init__(self, feed: TorchFeed, dataset: Any = None) -> None:
        self.feed = feed
        self._dataset = dataset

    @Derived
    def dataset(self) -> Any:
        return range(self.plan.index_bound) if self._dataset is None else self._dataset

    def __len__(self) -> int:
        count = self.plan.count_indices(self.feed.layout(self.plan))
        if count is None:
            raise TypeError(f"with {self.plan!r}, a rank's number of indices varies by epoch")
        return count

    def __iter__(self) -> Iterator[int]:
        standing = self.feed.cursor.standing()
        seed = self.seed if standing.seed is None else standing.seed
        start = Progress(standing.epoch, plan=self.plan, seed=seed, drawn=standing.drawn)
        pieces = Indices().pieces(self.feed.open_pass(self, start))
        return chain.from_iterable(piece.items for piece in pieces)


class LoaderBatches(TorchAdapter):
    """A Loader's batch sampler, which is all that Accelerate keeps when it builds the loader again."""

    feed: LoaderFeed

    def __init__(self, feed: LoaderFeed) -> None:
        self.feed = feed
        self.sampler = IndexView(feed, feed.dataset)

    @property
    def batch_size(self) -> int:
        self.feed.look_around()  # Accelerate shows its dealer while it asks for this.
        return self.feed.batch_size or largest_batch(self.feed)

    def __iter__(self) -> Iterator[list[int]]:
        return chain.from_iterable(self._runs())

    def _runs(self) -> Iterator[Iterator[list[int]]]:
        """Nothing happens before the first batch, since torch makes spare iterators."""
        reader: set[None] = set()  # The pass is open for as long as this lives.
        yield from self.feed.read(self.feed.take_claimed() or self.feed.begin(reader))


class _Bare(TorchAdapter):
    _form: ClassVar[Form]
    draw_seed: ClassVar[Callable[[], int] | None] = None  # A drop-in's source of seeds, if it is given none.

    def __init__(
        self,
        plan: idxgen.Plan,
        *,
        seed: int | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        tail: Tail | None = None,
        process_group: Any = None,
        auto_epoch: bool = False,
    ) -> None:
        place: dict[str, Any] = {"rank": rank, "world_size": world_size, "tail": tail, "process_group": process_group}
        self.feed = TorchFeed(
            plan, self._form, seed=seed, draw_seed=type(self).draw_seed, auto_epoch=auto_epoch, **place
        )

    def __iter__(self) -> Any:
        return PassIterator(self.feed)


class Sampler(_Bare, _Distributed):
    """Yield a plan's indices as ints, for a DataLoader's `sampler=`.

    A batch plan is flattened, with each batch on one rank; it is refused if a rank's count could vary by epoch. Unless
    given, the rank is the framework's or the process group's. It is read late.

    Args:
        seed: the same number on every rank. A random plan needs one.
        tail: how to settle a last step that cannot serve every rank: "pad" repeats, "drop" leaves it out, and "exact"
            lets the ranks differ.
        process_group: the group, or the axis of a mesh, whose ranks share the data.
        auto_epoch: whether each pass takes the next epoch on every rank, whatever `set_epoch` says.

    Raises:
        ValueError: if ranks would take unequal numbers of steps and there is no `tail`.

    >>> list(Sampler(idxgen.sequential(5), rank=1, world_size=2, tail="pad"))
    [1, 3, 0]
    """

    _form = Indices()


class BatchSampler(_Bare, data.Sampler[list[int]]):
    """Yield a plan's batches as lists of ints, for a DataLoader's `batch_sampler=`.

    Unless given, the rank is the framework's or the process group's. It is read late.

    Args:
        seed: the same number on every rank. A random plan needs one.
        tail: how to settle a last step that cannot serve every rank: "pad" repeats, "drop" leaves it out, and "exact"
            lets the ranks differ.
        process_group: the group, or the axis of a mesh, whose ranks share the data.
        auto_epoch: whether each pass takes the next epoch on every rank, whatever `set_epoch` says.

    Raises:
        ValueError: if ranks would take unequal numbers of steps and there is no `tail`.

    >>> list(BatchSampler(idxgen.sequential(5).batch(2)))
    [[0, 1], [2, 3], [4]]
    """

    _form = Lists()

    @Derived
    def batch_size(self) -> int:
        """The most indices in a batch."""
        self.feed.look_around()  # Accelerate shows its dealer while it asks for this.
        return largest_batch(self.feed)

    @property
    def sampler(self) -> IndexView:
        """Frameworks send `set_epoch` here."""
        view = vars(self).get("sampler")
        if view is None or view.feed is not self.feed:
            view = vars(self)["sampler"] = IndexView(self.feed)
        return view
