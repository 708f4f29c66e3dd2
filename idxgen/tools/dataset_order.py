"""From what each rank computed back to the order of the dataset."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core.layout import SplitLayout, Tail
from ..core.plan import Plan, check_plan
from ..core.shard import Shard
from ..core.stream import batch_sizes
from ..inputs.aliases import ColumnLike
from ..inputs.columns import is_column
from ..inputs.rows import listed
from ..kernels.words import Ints
from ..running.dealt_plans import was_dealt_in_runs
from ..running.layers import feed_of


def _check_dealing(plan: Plan, world_size: int) -> None:
    if world_size > 1 and was_dealt_in_runs(plan):
        raise ValueError(
            f"{plan!r} has been read as plan.batch(B), which ranks share otherwise than single indices. Pass the "
            "Loader or sampler that gave these results, or plan.batch(B) with its B; for a Sampler, plan.batch(1)"
        )


def _indices_and_positions(shard: Shard[Any]) -> tuple[Ints, Ints]:
    """The shard's indices, and the position in the epoch of each, or of its batch."""
    indices = shard.indices()
    is_split = isinstance(shard.layout, SplitLayout)
    positions = np.arange(len(shard), dtype=np.int64) if is_split else shard.layout.positions(0, shard.layout.size)
    if len(positions) == len(indices):
        return indices, positions
    return indices, positions.repeat(np.concatenate(list(map(batch_sizes, shard.chunks()))))


def _from_container(result: Any) -> NDArray[Any]:
    try:
        return np.asarray(result)
    except (TypeError, RuntimeError):  # A tensor on a GPU, with a gradient, or of a type that NumPy lacks.
        return np.array(result.tolist())


def _from_entries(entries: list[Any]) -> NDArray[Any]:
    """Text, records and entries of unequal shapes, such as generated tokens, stay the objects that they are."""
    if entries and not isinstance(entries[0], str | tuple):
        with suppress(ValueError):
            array = np.array(list(map(_from_container, entries)) if hasattr(entries[0], "shape") else entries)
            if array.dtype.kind not in "US":
                return array
    return np.fromiter(entries, object, len(entries))


def _joined(results: list[Any]) -> NDArray[Any]:
    if all(isinstance(result, list | tuple) for result in results):
        return _from_entries(list(chain.from_iterable(results)))
    arrays = list(map(_from_container, results))
    arrays = [array for array in arrays if len(array)] or arrays[:1]  # An empty list has no shape or type to go by.
    if len({array.shape[1:] for array in arrays}) > 1:
        raise ValueError(
            f"results must have one shape after the first axis, got {[array.shape for array in arrays]!r:.200}; "
            "pad them, or pass each rank's as a list"
        )
    return np.concatenate(arrays)


def _by_rank(results: Any) -> list[Any]:
    by_rank = list(listed(results, "results"))
    if any(isinstance(result, Mapping) for result in by_rank):
        raise TypeError(f"results must hold an array for each rank, got {results!r:.80}; order one key at a time")
    if not by_rank or not all(is_column(result) and not isinstance(result, str) for result in by_rank):
        raise TypeError(f"results must hold an array for each rank, got {results!r:.80}; for one rank, pass [results]")
    return by_rank


def in_dataset_order(
    plan: Any,
    results: Iterable[ColumnLike],
    *,
    seed: int | None = None,
    epoch: int | None = None,
    tail: Tail | None = None,
) -> NDArray[Any]:
    """Join the results of all ranks into one array by ascending index, without the padding.

    `plan`, `seed`, `epoch` and `tail` are those of the run. The results for an index that comes several times keep
    their order in the epoch.

    Args:
        plan: the plan, or a Loader or sampler, which brings all four along from its latest pass. Batches are dealt
            otherwise than single indices, so for a `Loader` with batch_size=B, pass `plan.batch(B)`; for a `Sampler`,
            the flat plan, whatever batches its DataLoader made.
        results: an array for each rank, with an entry for each index that it received, in that order.

    Raises:
        ValueError: if a rank has too few or too many entries, their shapes differ, or the loader has not been read yet.

    >>> from idxgen import sequential
    >>> in_dataset_order(sequential(5), [["a", "c", "e"], ["b", "d", "a"]], tail="pad").tolist()
    ['a', 'b', 'c', 'd', 'e']
    """
    by_rank = _by_rank(results)
    if (feed := feed_of(plan)) is None:
        _check_dealing(check_plan(plan), len(by_rank))
    else:
        if (latest := feed.cursor.in_hand) is None:
            raise ValueError(f"{plan!r} has not been read yet; pass the loader or sampler that gave these results")
        plan, seed, epoch, tail = latest.plan, latest.start.seed, latest.stream_epoch, tail or latest.layout.tail
    keys = []
    for rank, result in enumerate(by_rank):
        shard = plan.shard(seed=seed, epoch=epoch, rank=rank, world_size=len(by_rank), tail=tail)
        indices, positions = _indices_and_positions(shard)
        if len(result) != len(indices):
            raise ValueError(
                f"results must have an entry for each of the {len(indices)} indices of rank {rank} of {len(by_rank)}, "
                f"got {len(result)}. Join each rank's batches into one array, and pass the run's tail and its plan, "
                "with .batch(B) if a Loader read it with batch_size=B"
            )
        keys.append((indices, positions, shard.padding()))
    indices, positions, padding = map(np.concatenate, zip(*keys, strict=True))
    order = np.lexsort((positions, indices))
    return _joined(by_rank)[order[~padding[order]]]
