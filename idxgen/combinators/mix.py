"""Several plans interleaved in exact proportions."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from fractions import Fraction
from functools import cache, cached_property, partial
from itertools import chain
from operator import add
from typing import Any, Literal

import numpy as np

from ..arithmetic import divide_up, offsets_of
from ..core.annotations import gives_either_kind
from ..core.calls import recorded
from ..core.description import CHUNK, Supply
from ..core.layout import Layout
from ..core.past import Mark, Past, Twin, length_mark, twin_in_first_epoch
from ..core.plan import AnyPlan, BatchPlan, FlatPlan, Plan, copy_with, past_of
from ..core.shard import Batches, BatchReader, FlatReader
from ..core.strands import Shift, Strand
from ..core.stream import batch_sizes, join_batches, take_batches
from ..fingerprint import Identity, digest_of
from ..inputs.aliases import NumberColumn
from ..inputs.arguments import MAX_WORLD_SIZE, epoch_length, flag, integer
from ..inputs.columns import check_same_length
from ..inputs.shares import in_lowest_terms, whole_shares
from ..kernels.keys import derive_key, purpose
from ..kernels.mixing import merge
from ..kernels.words import Ints
from .batch import kept_whole
from .blocks import numbered_blocks
from .carrying import read_ahead_of, source_mark, weights_mark
from .mixture import Mixture, Routes
from .parts import (
    are_flat,
    check_not_empty,
    check_plans,
    choose_length,
    chunk_for_sources,
    has_full_batches,
    place_sources,
    with_batches_of,
)
from .reach import is_mistimed

_PURPOSE = purpose("mix")


class _Mix(Plan):
    """A position of the mixture stands for `ranks` consecutive units of one source."""

    def __init__(
        self, plans: list[Any], mixture: Mixture, length: int, ranks: int, concatenated: bool, check: bool
    ) -> None:
        description, self._bases = place_sources("mix", length, plans, concatenated)
        self._plans = plans
        self._mixture = mixture
        self._ranks = ranks
        self._concatenated = concatenated
        self._check = check
        self._used = [plans[number] for number in mixture.joined_by(len(mixture.phases))]
        chunk = chunk_for_sources(len(self._used))
        if isinstance(self, FlatPlan):
            super().__init__(description._replace(chunk=chunk))
        else:
            super().__init__(with_batches_of(description, self._used, reads=chunk // CHUNK))

    def _sources(self, numbers: Ints) -> Identity:
        return *numbers.tolist(), *(self._plans[number] for number in numbers), self._bases[numbers]

    def _arguments(self) -> Identity:
        """Return all of the identity that comes before the length."""
        first = self._mixture.phases[0]
        return "mix", *self._sources(first.numbers), first.tree

    def identity(self) -> Identity:
        return *self._arguments(), len(self)

    @cached_property
    def _history(self) -> list[str]:
        """For each change, a hash of it and those before, with the sources that they bring in."""
        hashes = [""]
        for number, phase in enumerate(self._mixture.phases[1:], 1):
            newcomers = self._sources(phase.numbers[self._mixture.first_phases[phase.numbers] == number])
            hashes.append(digest_of((hashes[-1], phase.start, phase.numbers, phase.tree, *newcomers)))
        return hashes[1:]

    def _later_identity(self) -> Identity:
        return tuple(self._history[-1:])

    @cached_property
    def _first_weights(self) -> Identity:
        """Empty if each epoch takes exactly one epoch of each source."""
        first = self._mixture.phases[0]
        rates = first.rates()
        carries_over = any(len(self) * share != len(self._plans[number]) * total for number, share, total in rates)
        # Another batch size in a source moves all that its count of batches stands for.
        batchings = [] if isinstance(self, FlatPlan) else [len(self._plans[number]) for number in first.numbers]
        return (digest_of((first.numbers, first.tree, len(self), self._ranks, *batchings)),) if carries_over else ()

    def _past(self, drawn: int) -> Past:
        positions = divide_up(drawn, self._ranks)
        phase = self._mixture.last_phase(positions)
        counts = [count * self._ranks for count in self._mixture.most_counts(positions)]
        pasts = list(map(past_of, self._plans, counts))
        joined = self._mixture.joined_by(phase)
        begun = [pasts[number] for number in joined if counts[number] or not self._mixture.first_phases[number]]
        changes = [self._history[phase - 1]] if phase else []
        in_first_pass = any(past.in_first_pass for past in begun)

        def rows_of(number: int) -> int:
            past = pasts[number] if counts[number] else past_of(self._plans[number], 1)
            return int(self._bases[number]) + past.rows

        def marks() -> Iterator[Mark]:
            *sources, tree = self._arguments()
            yield length_mark(self, self._arguments())
            yield weights_mark(self, tuple(sources), (tree,), in_first_pass)
            if self._concatenated:
                yield from (
                    source_mark(number, self._plans[number], counts[number], pasts[number]) for number in joined
                )

        return Past(
            rows=max(map(rows_of, joined)),
            in_first_pass=in_first_pass,
            weights=(*self._first_weights, *changes, *chain.from_iterable(past.weights for past in begun)),
            marks=marks if self._check else tuple,
            read_ahead=read_ahead_of(pasts),
        )

    def _facts(self) -> dict[str, Any]:
        counts = self._mixture.expected_counts(0, Fraction(len(self), self._ranks))
        taken = (counts.get(number, 0) * self._ranks for number in range(len(self._plans)))
        return {"epochs": [float(units / max(len(plan), 1)) for units, plan in zip(taken, self._plans, strict=True)]}

    def _twin(self, length: int | None, length_was_given: bool) -> Twin | None:
        if length is None:
            return None
        mixture = self._mixture.with_length(length // self._ranks)
        twin = type(self)(self._plans, mixture, length, self._ranks, self._concatenated, self._check)
        shared = min(mixture.before_short_run(), self._mixture.before_short_run())
        return twin_in_first_epoch(twin, shared * self._ranks)

    def supplies(self) -> Iterator[Supply]:
        rates = chain.from_iterable(phase.rates() for phase in self._mixture.phases)
        for number, share, total in dict.fromkeys(rates):
            to_row = partial(add, int(self._bases[number]))
            yield Supply(self._plans[number], Fraction(len(self) * share, total), to_row)

    def _open_sources(self, seed: int, epoch: int) -> tuple[Callable[[Ints], Routes], Callable[[int], Any]]:
        """The epoch's routing, and a function that gives a source's stream from where the epoch finds it."""
        counts, route = self._mixture.open(seed, epoch)

        @cache
        def stream(number: int) -> Any:
            return self._plans[number].open_stream(derive_key(_PURPOSE, seed, number), counts[number] * self._ranks)

        return route, stream


class _FlatMix(_Mix, FlatPlan):
    def _strands(self, start: int, draws: Fraction) -> Iterator[Strand]:
        counts = self._mixture.most_counts(start)
        for number, amount in self._mixture.expected_counts(start, draws).items():
            yield Strand(self._plans[number], counts[number], amount, to_rows=(Shift(int(self._bases[number])),))

    def open(self, seed: int, epoch: int) -> FlatReader:
        route, stream = self._open_sources(seed, epoch)

        def read(values: Ints) -> None:
            routes = route(values)
            for source, positions in routes.by_source():
                stream(source)(positions)
            merge(self._bases, *routes, values)

        return read


class _BatchMix(_Mix, BatchPlan):
    def identity(self) -> Identity:
        return *super().identity(), self._ranks

    @cached_property
    def _all_full(self) -> bool:
        return all(has_full_batches(plan, self.description.batch_size) for plan in self._used)

    def count_indices(self, layout: Layout) -> int | None:
        return super().count_indices(layout) if self._all_full else None

    def _numbered_blocks(self) -> Plan:
        return copy_with(self, _plans=list(map(numbered_blocks, self._plans)))

    def check_resume(self, position: int, world_size: int) -> None:
        if position % self._ranks and position % world_size:
            raise ValueError(
                f"batch {position} lies inside a group of ranks={self._ranks} batches from one source, so on "
                f"{world_size} ranks a step would hold two sources. Resume on as many ranks as saved the state, "
                f"and change their number at a batch that is a multiple of {self._ranks}"
            )

    def open(self, seed: int, epoch: int) -> BatchReader:
        route, stream = self._open_sources(seed, epoch)

        def read_source(source: int, numbers: Ints) -> Batches:
            indices, offsets = stream(source)(numbers)
            return indices + self._bases[source], offsets

        def read(numbers: Ints) -> Batches:
            groups, slots = np.divmod(numbers, self._ranks)
            routes = route(groups)
            routes.numbers[:] = routes.numbers * self._ranks + slots[routes.places]
            batches = join_batches([read_source(*part) for part in routes.by_source()])
            return take_batches(batches[0], offsets_of(batch_sizes(batches)), routes.places.argsort())

        return read


def _shares(plans: list[Plan], weights: Any) -> list[int]:
    if weights is None:
        if not any(map(len, plans)):
            raise ValueError("plans must not all be empty")
        epoch_length(sum(map(len, plans)))
        return in_lowest_terms([len(plan) for plan in plans])
    shares = whole_shares(weights)
    check_same_length(len(plans), "plans", len(shares), "weights")
    check_not_empty(plans, shares, "weights")
    return shares


def _groups(batches: int, name: str, ranks: int) -> int:
    if batches % ranks:
        raise ValueError(
            f"{name} must be a multiple of ranks={ranks}, such as {divide_up(batches, ranks) * ranks}, got {batches}"
        )
    return batches // ranks


def _changes(plans: list[Plan], changes: Any, ranks: int) -> dict[int, list[int]]:
    """The shares from each position of the mixture on, ascending."""
    if changes is None:
        return {}
    if not isinstance(changes, Mapping):
        raise TypeError(f"changes must map positions to weights, as in {{30_000: [0.4, 0.6]}}, got {changes!r:.80}")
    shares = {}
    for position, weights in changes.items():
        start = _groups(integer(position, "a position in changes"), "a position in changes", ranks)
        try:
            shares[start] = _shares(plans, weights)
        except (TypeError, ValueError) as error:
            raise type(error)(f"in changes[{position}], {error}") from None
    return dict(sorted(shares.items()))


def _check_timing(plans: list[Plan], mixture: Mixture, length: int, ranks: int) -> None:
    if not any(plan.switches for plan in plans):
        return
    for number, share, total in chain.from_iterable(phase.rates() for phase in mixture.phases):
        if is_mistimed(plans[number], Fraction(share, total), length, ranks):
            raise ValueError(
                f"the schedule in {plans[number]!r} at row {number} counts its own epochs, but an epoch of the mix "
                f"takes {length * share / total:.6g} from it, so it would switch at the wrong time. Choose weights "
                f"and num_samples that take {len(plans[number])}, or mix each stage and schedule the mixes. "
                "To let it switch by its own epochs, pass check=False"
            )


@recorded()
@gives_either_kind
def mix(
    plans: Iterable[AnyPlan],
    weights: NumberColumn | None = None,
    *,
    num_samples: int | Literal["first", "all"] = "first",
    changes: Mapping[int, NumberColumn] | None = None,
    ranks: int = 1,
    concatenated: bool = True,
    check: bool = True,
) -> AnyPlan:
    """Interleave flat plans index by index, or batch plans batch by batch.

    Weights default to the plans' lengths. After every 64 positions, each of S sources is within
    max(1, log2 S) of its share. A source that runs out goes on with its own next epoch, and the next mixed
    epoch goes on where this one stopped.

    Args:
        num_samples: sets only the length: a count, "first" for when any source would run out, or "all"
            for when the last would. For batch plans it counts batches, as do the weights and `changes`.
        changes: new weights from each position on, counted over all epochs. Every source goes on where it was.
        ranks: so many consecutive batches come from one source.
        concatenated: whether the sources' datasets are laid end to end, as in torch's `ConcatDataset`, or are
            one and the same.
        check: whether to refuse a schedule among the sources whose epochs are not those of the mix, and a finished
            epoch's state where a source has changed before the run has been through its rows.

    Raises:
        TypeError: unless the plans are all flat or all batched.
        ValueError: for `ranks` above 1 with flat plans, an empty source with a share, or, if `concatenated`, a source
            whose `dataset_size` is unknown.

    >>> from idxgen import shuffled
    >>> plan = mix([shuffled(50), shuffled(50)], [0.7, 0.3], num_samples=100, changes={100: [0.2, 0.8]})
    >>> [int((plan.indices(seed=0, epoch=epoch) < 50).sum()) for epoch in range(2)]
    [70, 20]
    """
    sources = check_plans(plans)
    flat = are_flat(sources)
    ranks = integer(ranks, "ranks", 1, MAX_WORLD_SIZE)
    if flat and ranks > 1:
        raise ValueError(f"ranks={ranks} groups batches, but the plans are flat; call .batch(size) on each of them")
    sources = sources if flat else list(map(kept_whole, sources))
    shares = _shares(sources, weights)
    total = sum(shares)
    lasting = (Fraction(len(plan) * total, share) for plan, share in zip(sources, shares, strict=True) if share)
    length = choose_length(num_samples, "num_samples", lasting, ranks)
    mixture = Mixture(shares, _changes(sources, changes, ranks), _groups(length, "num_samples", ranks))
    check = flag(check, "check")
    if check:
        _check_timing(sources, mixture, length, ranks)
    kind: Any = _FlatMix if flat else _BatchMix
    return kind(sources, mixture, length, ranks, flag(concatenated, "concatenated"), check)
