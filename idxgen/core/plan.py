"""The Plan protocol.

`over`, `batch` and the like import their combinator when called. They are spellings of calls one layer up, and the
only place where an import runs against the layers.
"""

import copy
from abc import abstractmethod
from collections.abc import Iterator
from fractions import Fraction
from functools import cached_property, partial
from typing import Any, NoReturn, TypeVar

from ..fingerprint import Identified, Identity, digest_of
from ..inputs.aliases import Integers, NumberColumn, RowNumbers
from ..inputs.arguments import MAX_EPOCH, MAX_SEED, integer, rank_in_world
from ..kernels.words import Ints
from .calls import Call, recorded
from .describing import LEAST_TOP_UP, describe, tree_lines
from .description import Description, Supply
from .layout import Layout, Tail, check_tail
from .past import MARK_DIGITS, Mark, Past, Twin
from .shard import BatchReader, BatchShard, FlatReader, FlatShard, Shard
from .strands import Strand
from .stream import batch_stream, flat_stream

AnyPlan = TypeVar("AnyPlan", bound="Plan")


class Plan(Identified):
    """Describes every epoch of a run, as an immutable, pure function from (seed, epoch, position) to indices.

    A strategy subclasses `FlatPlan` or `BatchPlan`, passes its description here, and writes `identity`, `open` and
    `_past`.

    >>> import idxgen
    >>> plan = idxgen.shuffled(10)
    >>> len(plan), plan.dataset_size, plan.needs_seed
    (10, 10, True)
    """

    _built_by: Call | None = None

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

    def _past(self, drawn: int) -> Past:
        """Return what the first `drawn` units of the endless stream leave behind.

        Every plan gives its own. Of one that does not, the worst is assumed: it carries all that it is made of.
        """

        def marks() -> Iterator[Mark]:
            refusal = (
                f"{self!r} follows another plan, and neither says what it carries from epoch to epoch. If each epoch "
                "starts afresh, write `_past = idxgen.core.past.starts_afresh` in its class"
            )
            yield Mark("plan", self.state_key[:MARK_DIGITS], True, refusal)

        changes = changes_of(self)
        return Past(self.index_bound, in_first_pass=True, weights=(changes,) if changes else (), marks=marks)

    def _twin(self, length: int | None, length_was_given: bool) -> Twin | None:
        """Return this plan with the length that a state names, if such a state could go on in this one."""
        return None

    def _strands(self, start: int, draws: Fraction) -> Iterator[Strand]:
        """Yield how this stretch of a flat plan draws on its parts. One that yields nothing is read as a whole."""
        return iter(())

    def _numbered_blocks(self) -> "Plan":
        """A plan whose blocks vary in size writes this. See `numbered_blocks`."""
        raise NotImplementedError

    def _later_identity(self) -> Identity:
        """Return what `identity` leaves out, so that a state which was saved before it takes effect still loads."""
        return ()

    @cached_property
    def _changes(self) -> str:
        own = self._later_identity()
        inner = list(map(changes_of, self._description.parts))
        return digest_of((*own, *inner)) if own or any(inner) else ""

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
        share = self._description.top_up()
        top_up = f" with a top-up of about {share:.1%}" if share >= LEAST_TOP_UP else ""
        return (
            f"<{self._description.name}: {len(self)} {self._unit} an epoch{top_up}, dataset_size={self.dataset_size}>"
        )

    def __str__(self) -> str:
        return "\n".join(tree_lines(self.describe()))

    @property
    def _unit(self) -> str:
        return "indices" if isinstance(self, FlatPlan) else "batches"

    def _column_hash(self) -> str:
        """Return a hash of the tables that the plan has made of its columns."""
        tables = tuple(part for part in self.identity() if not isinstance(part, str | int | float | Plan))
        return digest_of(tables) if tables else self.digest

    def _facts(self) -> dict[str, Any]:
        """Return what `describe` says of this plan beside its call. "epochs" has an entry for each part."""
        return {}

    def describe(self) -> dict[str, Any]:
        """Return a dict of JSON values for a run's log. It is no stored format, and `print(plan)` shows it as a tree.

        It has the call's `name`, the `arguments` that were given, with a column as its length and a hash, and the
        same for the `parts`. A source of a mixture also has how many of its own `epochs` the first epoch takes.

        >>> import idxgen
        >>> print(idxgen.mix([idxgen.shuffled(90), idxgen.shuffled(10)], [1, 1], num_samples=60))
        mix(weights=[1, 1], num_samples=60): 60 indices an epoch
          shuffled(items=90): 90 indices an epoch, 0.3333 of its epochs taken
          shuffled(items=10): 10 indices an epoch, 3 of its epochs taken
        """
        return describe(self)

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
        return digest_of((self.state_key, self._changes)) if self._changes else self.state_key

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
        """Return one rank's share of an epoch, as a sequence that is computed when it is read.

        A step is `world_size` consecutive units, indices or batches, and rank r takes the r-th.

        Args:
            tail: whether an incomplete last step is filled from the epoch's start ("pad"), dealt out as it is ("exact")
                or left out ("drop"). The default is "exact" for plans that evaluate, and otherwise "pad".
            start: the global position to go on from, counted over all ranks.

        Raises:
            TypeError: if the plan needs a `seed` or an `epoch` that is not given.
            ValueError: if `rank` is not below `world_size`, or `start` is past the epoch's end.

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
        """Return one rank's share of an epoch as an int64 array.

        It is short for `shard(...).indices()`, and has the arguments and refusals of `shard`, except for `start`.

        >>> import idxgen
        >>> idxgen.sequential(5).indices(rank=0, world_size=2).tolist()
        [0, 2, 4]
        """
        return self.shard(seed=seed, epoch=epoch, rank=rank, world_size=world_size, tail=tail).indices()

    @recorded(columns=["indices"])
    def over(self: AnyPlan, indices: RowNumbers, *, dataset_size: int | None = None) -> AnyPlan:
        """Return the same plan on a subset: where it gave i, it gives indices[i].

        Args:
            indices: for each of the plan's rows, its row in the whole dataset.
            dataset_size: the rows of the whole dataset, which a `mix` needs to lay datasets end to end.

        Raises:
            ValueError: unless there is one index for each of the plan's rows, and all are below `dataset_size`.

        >>> import idxgen
        >>> idxgen.sequential(3).over([7, 2, 9]).indices().tolist()
        [7, 2, 9]
        """
        from ..combinators.over import over

        return over(self, indices, dataset_size)


def _missing_method(why: str) -> Any:
    """Return a stand-in for a method of the other kind of plan. `hasattr` still says that it is not there."""

    def refuse(plan: Plan) -> NoReturn:
        raise AttributeError(f"{plan!r} {why}")

    return cached_property(refuse)  # Unlike a property, it lets a subclass have an attribute of that name.


def _for_flat_plans(advice: str) -> Any:
    return _missing_method(f"has its batches already, and this method is for flat plans. {advice}")


class FlatPlan(Plan):
    """Gives each epoch as a sequence of indices. Calls such as `shuffled` and `weighted` make one.

    >>> import idxgen
    >>> list(idxgen.sequential(3).shard())
    [0, 1, 2]
    """

    split = _missing_method("has no batches to split. Call .batch(size).split(), where size is that of a whole step")

    @abstractmethod
    def open(self, seed: int, epoch: int) -> FlatReader: ...

    def open_stream(self, seed: int, start: int) -> FlatReader:
        return flat_stream(partial(self.open, seed), len(self), start)

    def open_shard(self, layout: Layout, seed: int, epoch: int) -> Shard[Any]:
        return FlatShard(layout, partial(self.open, seed, epoch), self._description.chunk)

    def count_indices(self, layout: Layout) -> int:
        return layout.size

    @recorded()
    def batch(self, size: int, *, parts: int | None = None, interleaved: bool = False) -> "BatchPlan":
        """Cut each epoch into batches of `size` consecutive indices. The last may be short.

        Args:
            parts: the epoch is cut into so many contiguous parts, and batch j comes from part j mod `parts`.
            interleaved: whether rank r of W takes positions r, r + W, ... of each step, as `DistributedSampler` deals.

        Raises:
            ValueError: for `parts` with `interleaved`.

        >>> import idxgen
        >>> [batch.tolist() for batch in idxgen.sequential(9).batch(2, parts=2).shard()]
        [[0, 1], [4, 5], [2, 3], [6, 7], [8]]
        >>> [batch.tolist() for batch in idxgen.sequential(8).batch(2, interleaved=True).shard(world_size=2)]
        [[0, 2], [4, 6]]
        """
        from ..combinators.batch import batch

        return batch(self, size, parts, interleaved)

    @recorded()
    def repeat(self, k: int) -> "FlatPlan":
        """Give each index `k` times in a row, so the epoch is `k` times as long.

        >>> import idxgen
        >>> idxgen.sequential(3).repeat(2).indices().tolist()
        [0, 0, 1, 1, 2, 2]
        """
        from ..combinators.repeat import repeat

        return repeat(self, k)

    @recorded()
    def repeat_augment(self, k: int, *, check: bool = True) -> "FlatPlan":
        """Give each index `k` times in a row and keep the epoch's length, for repeated augmentation.

        Position p holds what stood at p // k, so only the start of each epoch is read.

        Args:
            check: whether to refuse a plan that would then never reach some of its rows.

        Raises:
            ValueError: with `check`, for such a plan, as an unshuffled one is.

        >>> import idxgen
        >>> idxgen.sequential(6).repeat_augment(2, check=False).indices().tolist()
        [0, 0, 1, 1, 2, 2]
        """
        from ..combinators.repeat import repeat_augment

        return repeat_augment(self, k, check)

    @recorded(columns=["rows"])
    def without(self, rows: Integers) -> "FlatPlan":
        """Return the same plan, in which each of these rows gives way to the row of a random other position.

        All other positions and the length stay. So a state loads with or without it, also where it is a source of a
        `mix` or `stack`.

        Raises:
            TypeError: for a mixture, a repeat or a schedule, where it belongs on the source.
            ValueError: for a plan that evaluates, and where more than half the draws would be replaced.

        >>> import idxgen
        >>> 3 in idxgen.shuffled(9).without([3]).indices(seed=0, epoch=0)
        False
        """
        from ..combinators.without import without

        return without(self, rows)


class BatchPlan(Plan):
    """Gives each epoch as a sequence of batches, which stay whole when it is sharded.

    A subclass whose batches can hold fewer than its description's `batch_size` also writes `count_indices`.

    >>> import idxgen
    >>> [batch.tolist() for batch in idxgen.sequential(3).batch(2).shard()]
    [[0, 1], [2]]
    """

    batch = _for_flat_plans(
        "Pass it to Loader as it is. For larger batches, raise its own capacity, max_tokens or batch_size"
    )
    without = _for_flat_plans("Call it on the flat plan, before .batch(size), or on a rule's source")
    repeat = _for_flat_plans("Repeat a flat plan, and then batch that or pass it as a rule's source")
    repeat_augment = _for_flat_plans("Call it on a flat plan, and then batch that or pass it as a rule's source")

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

    @recorded(columns=["cost"])
    def split(self, *, cost: NumberColumn | None = None, pad: bool = False) -> "BatchPlan":
        """Make each batch one step, and divide it among however many ranks there are.

        Whatever holds for a batch then holds for a step. The plan keeps its length, its fingerprint and its saved
        positions. The ranks' parts differ in size by at most 1, where a block of `identities` or a clip of `scenes`
        stays whole and counts as one row. Call it last.

        Args:
            cost: a number for each row of the dataset, such as its tokens. Rows are then dealt so that the parts
                have nearly equal sums. Without it, each part is a consecutive run.
            pad: whether to repeat a few of the batch's rows, so that all parts have one size. A batch with fewer
                rows than ranks is always padded. `shard.padding()` marks the repeats.

        Raises:
            ValueError: for a `stack`, whose counts are those of one rank, and for interleaved batches.

        >>> import idxgen
        >>> plan = idxgen.sequential(10).batch(5).split()
        >>> [[part.tolist() for part in plan.shard(rank=rank, world_size=2)] for rank in (0, 1)]
        [[[0, 1, 2], [5, 6, 7]], [[3, 4], [8, 9]]]
        """
        from ..combinators.split import split

        return split(self, cost, pad)


def past_of(plan: Plan, drawn: int) -> Past:
    return plan._past(drawn)


def twin_of(plan: Plan, length: int | None, length_was_given: bool) -> Twin | None:
    return plan._twin(length, length_was_given)


def numbered_blocks_of(plan: Plan) -> Plan:
    return plan._numbered_blocks()


def copy_with(plan: AnyPlan, **attributes: Any) -> AnyPlan:
    twin = copy.copy(plan)
    vars(twin).update(attributes)
    return twin


def refuse_split(plan: Plan, advice: str) -> None:
    if plan.description.is_split:
        raise ValueError(f"split only deals batches to the ranks, so it comes last, but {plan!r} has it. {advice}")


def strands_of(whole: Strand) -> Iterator[Strand]:
    """Yield the strands that this one is made of, at any depth."""
    parts = list(whole.plan._strands(whole.start, whole.draws))
    if not parts:
        yield whole
    for part in parts:
        yield from strands_of(part.within(whole))


def changes_of(plan: Plan) -> str:
    """Return a hash of all that the identities of a plan and its parts leave out, or "" if that is nothing."""
    return plan._changes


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
