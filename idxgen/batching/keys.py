"""Batches whose rows share a key."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import pairwise
from typing import Any, Literal

import numpy as np

from ..arithmetic import offsets_of
from ..core.calls import recorded
from ..core.plan import BatchPlan, FlatPlan
from ..core.stream import take_batches
from ..fingerprint import Identity
from ..inputs.arguments import flag
from ..inputs.containers import Column
from ..inputs.groups import Groups
from ..inputs.numbering import NumberedGroups, Numbering
from ..kernels.copies import count_copies, deal_copies
from ..kernels.lookup import gather
from ..kernels.ragged import spell_out
from ..kernels.tally import slide_over_keys
from ..kernels.words import Bools, Floats, Ints, Matrix
from .fixed import Slots
from .key_input import number_keys, read_batch_sizes, read_keys
from .order import BatchOrder
from .scanning.batcher import STRETCH_CHUNK, Batcher, Ragged, RowReader, as_costs
from .scanning.plan import scanned
from .scanning.sources import check_no_length, check_source

_ADVICE = "pass drop_last=True to grouped"


def _spans(offsets: Ints, sizes: Ints, keep_short: bool) -> tuple[Ints, Ints, Ints]:
    """Cut keys with these offsets into batches: their starts and ends, and the offsets of each key's batches."""
    counts, rests = np.divmod(np.diff(offsets), sizes)
    if keep_short:
        counts += rests > 0
    key_offsets = offsets_of(counts)
    keys = np.arange(len(counts), dtype=np.int64).repeat(counts)
    starts = offsets[keys] + (np.arange(len(keys), dtype=np.int64) - key_offsets[keys]) * sizes[keys]
    return starts, np.minimum(starts + sizes[keys], offsets[keys + 1]), key_offsets


def _refuse_starved(starved: Bools, keys: Column, rows: Ints, draws: Ints, sizes: Ints) -> None:
    if starved.any():
        first = int(starved.argmax())
        raise ValueError(
            f"with drop_last=True, {rows[starved].sum()} rows would never come, because their keys fill no batch: key "
            f"{keys[first : first + 1].tolist()[0]!r:.80} has {rows[first]} rows, an epoch draws up to "
            f"{draws[first]} of them, and its batch_size is {sizes[first]}. Leave drop_last out, or pass "
            "pad_last=True in its place. To go without those rows, pass check=False"
        )


def _group_every_row(groups: Groups, sizes: Ints, drop_last: bool, shuffle: bool) -> BatchPlan:
    offsets, members = groups.tables()
    starts, ends, _ = _spans(offsets, sizes, keep_short=not drop_last)
    identity = "grouped", groups, sizes, drop_last, shuffle
    order = BatchOrder(len(starts), shuffle)
    advice = _ADVICE if not drop_last and (groups.sizes % sizes).any() else None
    return Slots(identity, groups.dataset_size, (offsets, members), (starts, ends), None, order, None, advice)


class _Grouper(Batcher):
    """A full batch comes at its last draw. A short one comes at its first, or rare keys would always end the epoch."""

    def __init__(self, keys: Numbering, sizes: Ints, drop_last: bool, draws: int) -> None:
        self._distinct, self._key_rows, self._keys = keys
        self._ignores_rows = self._key_rows.sum() < len(self._keys)
        self._sizes = sizes if drop_last else np.minimum(sizes, draws)
        self.settings = "grouped", drop_last
        self.rows = len(self._keys)
        self.most = int(self._sizes.max())
        self.drop_last = drop_last
        self.most_waiting = sum(self._sizes.tolist())
        self.all_full = drop_last and bool((sizes == self.most).all())
        self.short_batches = None if drop_last else _ADVICE
        self.least_trial_window = len(sizes)

    def column(self, rows: int) -> Identity:
        present = NumberedGroups(self._keys[:rows])
        return present, self._sizes[present.classes]

    def _keys_of(self, draws: Ints) -> Ints:
        keys = self._keys.take(draws)
        if keys.min() < 0:
            raise ValueError(
                f"source must not draw a row that keys ignores, got row {draws[keys.argmin()]}. Build the source "
                "from the same Groups, or pass the plain column as keys"
            )
        return keys

    def usable(self, draws: Ints) -> Ints:
        """Construction refuses an ignored row in the first window. One that is drawn later is left out."""
        return draws[self._keys.take(draws) >= 0] if self._ignores_rows else draws

    @cached_property
    def _costs(self) -> Column:
        """The last entry is for ignored rows."""
        return as_costs(np.append(1 / self._sizes, 0))

    def costs(self, draws: Ints) -> Matrix:
        return self._costs.take(self._keys.take(draws), axis=1).astype(np.int64)

    def stretches(self, read: RowReader, width: int, starts: int) -> Iterator[Floats]:
        """Short batches do not add up, so this counts each key's draws in the stretch."""
        counts = np.zeros_like(self._sizes) if self.drop_last else self._sizes - 1
        batches = 0
        borders = [*range(-width, 0, STRETCH_CHUNK), *range(0, starts, STRETCH_CHUNK), starts]
        for start, end in pairwise(borders):
            entering = self._keys.take(read(start + width, end + width)).astype(np.int64)
            leaving = self._keys.take(read(start, end)).astype(np.int64) if start >= 0 else np.full_like(entering, -1)
            totals = np.empty_like(entering)
            slide_over_keys(entering, leaving, self._sizes, counts, batches, totals)
            batches = int(totals[-1])
            if start >= 0:
                yield totals[None].astype(np.float64)

    def check_loads(self, loads: Iterator[Floats], is_well_mixed: bool) -> None:
        """A source may repeat a small key often enough. In stored order, any other key may come in a later epoch."""
        is_judged = is_well_mixed | (self._key_rows < self._sizes)
        if not self.drop_last or not is_judged.any():
            return
        most_draws = np.zeros(len(self._sizes))
        for load in loads:
            most_draws = np.maximum(most_draws, load)
            if (most_draws >= self._sizes)[is_judged].all():
                return
        starved = is_judged & (most_draws > 0) & (most_draws < self._sizes)
        _refuse_starved(starved, self._distinct, self._key_rows, most_draws.astype(np.int64), self._sizes)

    def form(self, draws: Ints, key: int, flush: bool) -> tuple[Ragged, Ints]:
        by_key = Groups(self._keys_of(draws), ignore=())
        offsets, times = by_key.tables()
        sizes = self._sizes[by_key.classes]
        starts, ends, key_offsets = _spans(offsets, sizes, keep_short=flush)
        taken, cuts = spell_out(starts, ends, np.arange(len(starts), dtype=np.int64))
        gather(times, taken)
        indices = draws.take(taken)
        rows, copies = count_copies(indices)
        if len(rows) < len(indices):
            deal_copies(rows, copies, cuts, key_offsets, indices)
        is_full = ends - starts == sizes.repeat(np.diff(key_offsets))
        in_turn = times[np.where(is_full, ends - 1, starts)].argsort(kind="stable")
        return take_batches(indices, cuts, in_turn), np.delete(draws, taken)

    def count_fitting(self, draws: Ints, batches: int) -> int:
        """Those before the first draw that would begin one batch more. Rare keys would otherwise wait for ever."""
        if self.drop_last or self.batches_for(self.load(draws)) <= batches:
            return len(draws)
        by_key = Groups(self._keys_of(draws), ignore=())
        starts, _, _ = _spans(by_key.offsets, self._sizes[by_key.classes], keep_short=True)
        return int(np.sort(by_key.members[starts])[batches])

    def load(self, draws: Ints) -> Floats:
        return np.bincount(self._keys.take(self.usable(draws)), minlength=len(self._sizes)).astype(np.float64)

    def batches_for(self, load: Floats) -> int:
        rounded = np.floor if self.drop_last else np.ceil
        return int(rounded(load / self._sizes).astype(np.int64).sum())


@recorded(columns=["keys"])
def grouped(
    keys: Any,
    *,
    batch_size: int | Mapping[Any, int],
    source: FlatPlan | None = None,
    num_batches: int | Literal["all"] | None = None,
    drop_last: bool = False,
    shuffle: bool = True,
    check: bool = True,
) -> BatchPlan:
    """Every row once, in batches of one key: an aspect ratio, an image size, a task or a dataset.

    `batch_size` is a count, or a mapping from key to count. A key has at most one short batch, which `drop_last`
    leaves out. Keys take turns at random, in proportion. Unshuffled, they ascend. With `source`, a flat plan over
    the same rows, the batches hold its draws and come as they fill, and `num_batches` can set the length: a count,
    or "all". With `check`, a length that would repeat or lose much of the data is refused, and so is `drop_last`
    where a key never fills a batch.

    >>> plan = grouped(["b", "a", "b", "a", "a"], batch_size={"a": 2, "b": 4}, shuffle=False)
    >>> [batch.tolist() for batch in plan.shard()]
    [[1, 3], [4], [0, 2]]
    """
    drop_last = flag(drop_last, "drop_last")
    shuffle = flag(shuffle, "shuffle")
    check = flag(check, "check")
    if source is None:
        groups, distinct = read_keys(keys)
        sizes = read_batch_sizes(batch_size, distinct)
        check_no_length(num_batches, "keys")
        if drop_last and check:
            _refuse_starved(groups.sizes < sizes, distinct, groups.sizes, groups.sizes, sizes)
        return _group_every_row(groups, sizes, drop_last, shuffle)
    numbering = number_keys(keys)
    sizes = read_batch_sizes(batch_size, numbering.labels)
    check_source(source, len(numbering.numbers), "keys")
    return scanned(_Grouper(numbering, sizes, drop_last, len(source)), source, num_batches, shuffle, check)
