"""The Plan protocol.

`over`, `batch` and the like import their combinator when called. They are spellings of calls one layer up, and the
only place where an import runs against the layers.
"""

from abc import abstractmethod
from collections.abc import Iterator
from fractions import Fraction
from functools import cached_property, partial
from typing import Any, NamedTuple, NoReturn, TypeVar

from ..fingerprint import Identified, Identity, digest_of
from ..inputs.arguments import MAX_EPOCH, MAX_SEED, integer, rank_in_world
from ..kernels.words import Ints
from .description import Description, Supply
from .layout import Layout, Tail, check_tail
from .shard import BatchReader, BatchShard, FlatReader, FlatShard, Shard
from .stream import batch_stream, flat_stream

AnyPlan = TypeVar("AnyPlan", bound="Plan")


class Change(NamedTuple):
    """New weights in the source of a batch rule: a hash of that source, a position in it, and a hash of the weights."""

    source: str
    position: int
    weights: str


class Plan(Identified):
    """An immutable recipe for epochs: a pure function from (seed, epoch, position) to indices.

    A strategy subclasses `FlatPlan` or `BatchPlan`, passes its description here, and writes `identity` and `open`.
    """

    def __init__(self, description: Description) -> None:
        self._description = description

    @abstractmethod
    def open(self, seed: int, epoch: int) -> Any:
        """The reader of one epoch, with any table that it needs. The seed is a signed 64-bit word."""

    @abstractmethod
    def open_stream(self, seed: int, start: int) -> Any:
        """A reader of all epochs laid end to end, whose position 0 is `start`."""

    @abstractmethod
    def open_shard(self, layout: Layout, seed: int, epoch: int) -> Shard[Any]:
        """The shard that has this layout. The seed is a signed 64-bit word."""

    @abstractmethod
    def count_indices(self, layout: Layout) -> int | None:
        """How many indices a rank gets, or None if that could vary by epoch."""

    def mixing(self, drawn: int) -> Identity:
        """The weights by which mixtures in this plan gave the first `drawn` units of its endless stream.

        A state holds them beside the fingerprint, because other weights would make the sources replay. It is
        empty where no source carries over from epoch to epoch.
        """
        return ()

    def rows_reached(self, drawn: int) -> int:
        """A number above every index in the first `drawn` units of the endless stream, under any seed."""
        return self.index_bound

    def changes(self) -> Identity:
        """What `identity` leaves out, so that a state saved before it takes effect still loads."""
        return ()

    @cached_property
    def changes_digest(self) -> str:
        """A hash of the `changes` of this plan and its parts, or "" if there are none."""
        own = self.changes()
        inner = [part.changes_digest for part in self._description.parts]
        return digest_of((*own, *inner)) if own or any(inner) else ""

    @cached_property
    def scanned_changes(self) -> frozenset[Change]:
        """The changes that batch rules in this plan read ahead to. When they do depends on the seed.

        So `mixing` cannot name them in time. A state holds them all, and a load passes on those that differ.
        """
        return frozenset().union(*(part.scanned_changes for part in self._description.parts))

    def check_changes(self, changes: frozenset[Change], seed: int | None, drawn: int) -> None:
        """Raise if a batch rule has read past one of these changes for the first `drawn` units of the stream.

        With the seed None, `drawn` is an upper bound and the seed is unknown. That is all that the parts are told,
        unless a combinator says otherwise.
        """
        for part in dict.fromkeys(self._description.parts):
            part.check_changes(changes, None, drawn)

    def supplies(self) -> Iterator[Supply]:
        """How an epoch draws on the parts: unless a combinator says otherwise, one epoch of each."""
        for part in self._description.parts:
            yield Supply(part, Fraction(len(part)))

    @cached_property
    def switches(self) -> bool:
        """Whether a schedule in this plan goes from one stage to another."""
        return any(part.switches for part in self._description.parts)

    def group_size(self, epoch: int) -> int:
        """How many consecutive batches of an epoch cost about the same, and so belong in one step."""
        return 1

    def check_resume(self, position: int, world_size: int) -> None:
        """Warn or raise if going on from this position on so many ranks would break a promise of the plan."""

    def made_orders(self) -> Iterator[tuple[str, str]]:
        """A name and a hash for each epoch that users' own code has lately made, for ranks to compare."""
        for part in self._description.parts:
            yield from part.made_orders()

    @property
    def description(self) -> Description:
        return self._description

    def __len__(self) -> int:
        return self._description.length

    def __iter__(self) -> NoReturn:
        raise TypeError(
            f"{self!r} is a plan, which gives indices only for a seed and an epoch. To load data, pass it to "
            "Loader(dataset, plan, seed=0), or pass Sampler(plan, seed=0) as sampler= or BatchSampler(plan, seed=0) "
            "as batch_sampler=; all are in idxgen_adapters.torch. For an array, call plan.indices(seed=0, epoch=0)"
        )

    def __repr__(self) -> str:
        unit = "indices" if isinstance(self, FlatPlan) else "batches"
        return f"<{self._description.name}: {len(self)} {unit} an epoch, dataset_size={self.dataset_size}>"

    @property
    def dataset_size(self) -> int | None:
        """The number of rows the plan was built for, if that is known."""
        return self._description.dataset_size

    @property
    def index_bound(self) -> int:
        """A number that every index is below."""
        size = self._description.dataset_size
        return self._description.highest_index + 1 if size is None else size

    @property
    def needs_seed(self) -> bool:
        return self._description.needs_seed

    @property
    def needs_epoch(self) -> bool:
        """Whether epochs differ from each other."""
        return self._description.needs_epoch

    @property
    def state_key(self) -> str:
        """The hash by which a saved state recognises the plan. `flat.batch(size)` shares that of `flat`."""
        return self.digest

    @property
    def fingerprint(self) -> str:
        """A hash of the strategy and all its input. `flat.batch(size)` shares that of `flat`."""
        return digest_of((self.state_key, self.changes_digest)) if self.changes_digest else self.state_key

    @property
    def total_positions(self) -> int:
        """Where a saved position stands at an epoch's end."""
        return self._description.length

    def deal(self, rank: int, world_size: int, tail: Tail, start: int) -> Layout:
        """`layout`, for arguments that have been checked."""
        return Layout(self._description.length, 1, rank, world_size, tail, start)

    def layout(self, *, rank: int = 0, world_size: int = 1, tail: Tail | None = None, start: int = 0) -> Layout:
        """The positions that fall to a rank from `start` on. They are the same in every epoch."""
        rank, world_size = rank_in_world(rank, world_size)
        tail = self._description.default_tail if tail is None else check_tail(tail)
        return self.deal(rank, world_size, tail, integer(start, "start", 0, self.total_positions))

    def shard(
        self,
        *,
        seed: int | None = None,
        epoch: int | None = None,
        rank: int = 0,
        world_size: int = 1,
        tail: Tail | None = None,
        start: int = 0,
    ) -> Shard[Any]:
        """One rank's share of an epoch, from global position `start` on, computed as it is read.

        A step is `world_size` consecutive units, indices or batches, and rank r takes the r-th. An incomplete
        last step is filled from the epoch's start ("pad"), dealt out as it is ("exact") or left out ("drop").

        >>> import idxgen
        >>> list(idxgen.sequential(5).shard(rank=1, world_size=2, tail="pad"))
        [1, 3, 0]
        """
        layout = self.layout(rank=rank, world_size=world_size, tail=tail, start=start)
        word = seed_word(check_seed(self, seed))
        if epoch is None and self.needs_epoch:
            raise TypeError(f"{self._description.name} depends on the epoch, so epoch= is required")
        if layout.start:
            self.check_resume(layout.start, layout.world_size)
        return self.open_shard(layout, word, 0 if epoch is None else integer(epoch, "epoch", 0, MAX_EPOCH))

    def indices(
        self,
        *,
        seed: int | None = None,
        epoch: int | None = None,
        rank: int = 0,
        world_size: int = 1,
        tail: Tail | None = None,
    ) -> Ints:
        """One rank's share of an epoch as an int64 array: short for `shard(...).indices()`."""
        return self.shard(seed=seed, epoch=epoch, rank=rank, world_size=world_size, tail=tail).indices()

    def over(self: AnyPlan, indices: Any, *, dataset_size: int | None = None) -> AnyPlan:
        """The same plan on a subset: where it gave i, it gives indices[i].

        >>> import idxgen
        >>> idxgen.sequential(3).over([7, 2, 9]).indices().tolist()
        [7, 2, 9]
        """
        from ..combinators.over import over

        return over(self, indices, dataset_size)


class FlatPlan(Plan):
    """A plan whose epoch is a sequence of indices."""

    @abstractmethod
    def open(self, seed: int, epoch: int) -> FlatReader: ...

    def open_stream(self, seed: int, start: int) -> FlatReader:
        return flat_stream(partial(self.open, seed), len(self), start)

    def open_shard(self, layout: Layout, seed: int, epoch: int) -> Shard[Any]:
        return FlatShard(layout, partial(self.open, seed, epoch), self._description.chunk)

    def count_indices(self, layout: Layout) -> int:
        return layout.size

    def batch(self, size: int, *, parts: int | None = None, interleaved: bool = False) -> "BatchPlan":
        """Consecutive runs of `size` indices; the last may be short.

        With `parts`, the epoch is cut into so many contiguous parts, and batch j comes from part j mod `parts`.
        With `interleaved`, rank r of W takes positions r, r + W, ... of each step, as `DistributedSampler` deals.

        >>> import idxgen
        >>> [batch.tolist() for batch in idxgen.sequential(9).batch(2, parts=2).shard()]
        [[0, 1], [4, 5], [2, 3], [6, 7], [8]]
        >>> [batch.tolist() for batch in idxgen.sequential(8).batch(2, interleaved=True).shard(world_size=2)]
        [[0, 2], [4, 6]]
        """
        from ..combinators.batch import batch

        return batch(self, size, parts, interleaved)

    def repeat(self, k: int) -> "FlatPlan":
        """Each index `k` times in a row, so the epoch is `k` times as long.

        >>> import idxgen
        >>> idxgen.sequential(3).repeat(2).indices().tolist()
        [0, 0, 1, 1, 2, 2]
        """
        from ..combinators.repeat import repeat

        return repeat(self, k)

    def repeat_augment(self, k: int, *, check: bool = True) -> "FlatPlan":
        """Repeated augmentation: the same length, and position p holds what stood at p // k.

        That reads only the start of each epoch. A plan that would then never reach some of its rows is refused,
        unless `check` is False.
        """
        from ..combinators.repeat import repeat_augment

        return repeat_augment(self, k, check)


class BatchPlan(Plan):
    """A plan whose epoch is a sequence of batches. They stay whole when it is sharded.

    One whose batches can hold fewer than its description's `batch_size` also writes `count_indices`.
    """

    @abstractmethod
    def open(self, seed: int, epoch: int) -> BatchReader: ...

    def open_stream(self, seed: int, start: int) -> BatchReader:
        """Each epoch is rotated by a few batches, so that its groups start at multiples of their size in the stream."""

        def open_rotated(epoch: int) -> BatchReader:
            read = self.open(seed, epoch)
            shift = epoch * len(self) % self.group_size(epoch)
            return (lambda numbers: read((numbers + shift) % len(self))) if shift else read

        return batch_stream(open_rotated, len(self), start)

    def open_shard(self, layout: Layout, seed: int, epoch: int) -> Shard[Any]:
        size = max(self._description.batch_size, 1)
        chunk = max(self._description.chunk // size, 1)
        return BatchShard(layout, partial(self.open, seed, epoch), chunk, size, self.count_indices)

    def count_indices(self, layout: Layout) -> int | None:
        return layout.units * self._description.batch_size


def check_plan(plan: Any) -> Plan:
    if not isinstance(plan, Plan):
        raise TypeError(f"plan must be an idxgen plan, such as idxgen.shuffled(len(dataset)), got {plan!r:.80}")
    return plan


def check_seed(plan: Plan, seed: Any) -> int | None:
    if seed is None and plan.needs_seed:
        raise TypeError(f"{plan!r} depends on the seed, so seed= is required")
    return None if seed is None else integer(seed, "seed", 0, MAX_SEED)


def seed_word(seed: int | None) -> int:
    """A user's seed as kernels take it."""
    seed = seed or 0
    return seed - 2**64 if seed >> 63 else seed
