"""Several flat plans interleaved in exact proportions."""

from itertools import accumulate, chain, pairwise
from typing import Any, Literal

import numpy as np

from ..arithmetic import divide_up
from ..core.description import CHUNK, Description
from ..core.plan import FlatPlan
from ..core.shard import FlatReader
from ..fingerprint import Identity
from ..inputs.arguments import epoch_length, integer
from ..inputs.columns import check_same_length
from ..inputs.shares import in_lowest_terms, whole_shares
from ..kernels.keys import derive_key, purpose
from ..kernels.mixing import merge, route
from ..kernels.words import Ints
from .parts import check_plans

_PURPOSE = purpose("mix")


class _Mix(FlatPlan):
    """The kernel's docstring describes the tree. Only sources with a share are its leaves."""

    def __init__(self, plans: list[FlatPlan], shares: list[int], length: int) -> None:
        *bases, total = accumulate((plan.index_bound for plan in plans), initial=0)
        self._numbers = [number for number, share in enumerate(shares) if share]
        self._sources = [plans[number] for number in self._numbers]
        self._bases = np.array([bases[number] for number in self._numbers], np.int64)
        leaves = 1 << (len(self._sources) - 1).bit_length()
        tree = [0] * leaves + [shares[number] for number in self._numbers] + [0] * (leaves - len(self._sources))
        for node in range(leaves - 1, 0, -1):
            tree[node] = tree[2 * node] + tree[2 * node + 1]
        self._tree = np.array(tree, np.int64)
        description = Description(
            "mix",
            length,
            dataset_size=integer(total, "the sum of the sources' dataset sizes"),
            chunk=min(max(4 * CHUNK, 1024 * len(self._sources)), 2**20),  # Each source costs a call per chunk.
            parts=tuple(plans),
        )
        super().__init__(description)

    def identity(self) -> Identity:
        return "mix", *self._numbers, *self._sources, self._bases, self._tree, len(self)

    def mixing(self, drawn: int) -> Identity:
        _, counts = self._descend(len(self))
        carries_over = any(count != len(source) for source, count in zip(self._sources, counts, strict=False))
        own: Identity = (*self._numbers, self._tree, len(self)) if carries_over else ()
        _, counts = self._descend(drawn)
        inner = (source.mixing(count) for source, count in zip(self._sources, counts, strict=False))
        return *own, *chain.from_iterable(inner)

    def _descend(self, position: int) -> tuple[Ints, list[int]]:
        """Each node's remainder, and each source's count, after `position` positions of all epochs."""
        tree = self._tree.tolist()
        leaves = len(self._tree) // 2
        counts = [0, position] + [0] * (len(tree) - 2)
        carries = [0] * leaves
        for node in range(1, leaves):
            if weight := tree[node]:
                left, carries[node] = divmod(counts[node] * tree[2 * node] + weight // 2, weight)
                counts[2 * node], counts[2 * node + 1] = left, counts[node] - left
        return np.array(carries, np.int64), counts[leaves:]

    def open(self, seed: int, epoch: int) -> FlatReader:
        carries, starts = self._descend(epoch * len(self))
        readers: dict[int, FlatReader] = {}

        def read(values: Ints) -> None:
            places, numbers, sources, offsets = route(self._tree, carries, len(self), seed, epoch, values)
            for source, (first, end) in zip(sources.tolist(), pairwise(offsets.tolist()), strict=True):
                if source not in readers:
                    source_seed = derive_key(_PURPOSE, seed, self._numbers[source])
                    readers[source] = self._sources[source].open_stream(source_seed, starts[source])
                readers[source](numbers[first:end])
            merge(self._bases, places, numbers, sources, offsets, values)

        return read


def _shares(plans: list[FlatPlan], weights: Any) -> list[int]:
    if weights is None:
        if not any(map(len, plans)):
            raise ValueError("plans must not all be empty")
        epoch_length(sum(map(len, plans)))
        return in_lowest_terms([len(plan) for plan in plans])
    shares = whole_shares(weights)
    check_same_length(len(plans), "plans", len(shares), "weights")
    for row, (plan, share) in enumerate(zip(plans, shares, strict=True)):
        if share and len(plan) == 0:
            raise ValueError(f"weights must be zero for an empty source, but {plan!r} at row {row} has a share")
    return shares


def _length(plans: list[FlatPlan], shares: list[int], num_samples: Any) -> int:
    if not isinstance(num_samples, str):
        return integer(num_samples, "num_samples")
    total = sum(shares)
    spans = [(len(plan) * total, share) for plan, share in zip(plans, shares, strict=True) if share]
    if num_samples == "first":
        return epoch_length(min(span // share for span, share in spans))
    if num_samples == "all":
        return epoch_length(max(divide_up(span, share) for span, share in spans))
    raise ValueError(f"num_samples must be a count, 'first' or 'all', got {num_samples!r:.80}")


def mix(plans: Any, weights: Any = None, *, num_samples: int | Literal["first", "all"] = "first") -> FlatPlan:
    """Interleave flat plans whose datasets are laid end to end, as in torch's `ConcatDataset`.

    Weights default to the plans' lengths. After every 64 positions, each of S sources is within
    max(1, log2 S) of its share. A source that runs out goes on with its own next epoch, and the next mixed
    epoch goes on where this one stopped. `num_samples` sets only the length: a count, "first" for when the
    first source would run out, or "all" for when the last would.

    >>> from idxgen import shuffled
    >>> indices = mix([shuffled(50), shuffled(50)], [0.7, 0.3], num_samples=100).indices(seed=0, epoch=0)
    >>> int((indices < 50).sum())
    70
    """
    sources = check_plans(plans)
    for row, plan in enumerate(sources):
        if not isinstance(plan, FlatPlan):
            raise TypeError(f"plans must be flat, got {plan!r} at row {row}; mix first, then batch")
        if plan.dataset_size is None:
            raise ValueError(
                f"plans must have a known dataset_size, got {plan!r} at row {row}; "
                "give it with .over(indices, dataset_size=...)"
            )
    shares = _shares(sources, weights)
    return _Mix(sources, shares, _length(sources, shares, num_samples))
