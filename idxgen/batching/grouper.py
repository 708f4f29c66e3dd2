"""Batching a source's draws by key."""

from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise

import numpy as np

from ..arithmetic import go_round, offsets_of
from ..core.stream import take_batches
from ..fingerprint import Identity
from ..inputs.containers import Column
from ..inputs.groups import Groups
from ..inputs.numbering import NumberedGroups, Numbering
from ..kernels.copies import count_copies, deal_copies
from ..kernels.lookup import gather
from ..kernels.ragged import spell_out
from ..kernels.tally import slide_over_keys
from ..kernels.words import ABSENT, Bools, Floats, Ints, Matrix
from .scanning.batcher import STRETCH_CHUNK, Batcher, Ragged, RowReader, as_costs, count_of

ADVICE = "pass drop_last=True to grouped, or pad_last=True to lose no row"


def cut_keys(offsets: Ints, sizes: Ints, keep_short: bool) -> tuple[Ints, Ints, Ints]:
    """Cut keys with these offsets into batches: their starts and ends, and the offsets of each key's batches."""
    counts, rests = np.divmod(np.diff(offsets), sizes)
    if keep_short:
        counts += rests > 0
    key_offsets = offsets_of(counts)
    keys = np.arange(len(counts), dtype=np.int64).repeat(counts)
    starts = offsets[keys] + (np.arange(len(keys), dtype=np.int64) - key_offsets[keys]) * sizes[keys]
    return starts, np.minimum(starts + sizes[keys], offsets[keys + 1]), key_offsets


def refuse_starved(starved: Bools, keys: Column, rows: Ints, draws: Ints, sizes: Ints) -> None:
    if starved.any():
        first = int(starved.argmax())
        raise ValueError(
            f"with drop_last=True, {rows[starved].sum()} rows would never come, because their keys fill no batch: key "
            f"{keys[first : first + 1].tolist()[0]!r:.80} has {rows[first]} rows, an epoch draws up to "
            f"{draws[first]} of them, and its batch_size is {sizes[first]}. Leave drop_last out, or pass "
            "pad_last=True in its place. To go without those rows, pass check=False"
        )


class Grouper(Batcher):
    """A full batch comes at its last draw. A short one comes at its first, or rare keys would always end the epoch."""

    def __init__(self, keys: Numbering, sizes: Ints, drop_last: bool, pad_last: bool, draws: int) -> None:
        self._distinct, self._key_rows, self._keys = keys
        self._ignores_rows = self._key_rows.sum() < len(self._keys)
        self.pad_last = pad_last
        is_never_short = drop_last or pad_last
        self._sizes = sizes if is_never_short else np.minimum(sizes, draws)
        self.settings = "grouped", "padded" if pad_last else drop_last
        self.rows = len(self._keys)
        self.most = int(self._sizes.max())
        self.drop_last = drop_last
        self.most_waiting = sum(self._sizes.tolist())
        self.all_full = is_never_short and bool((sizes == self.most).all())
        self.short_batches = None if is_never_short else ADVICE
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
        refuse_starved(starved, self._distinct, self._key_rows, most_draws.astype(np.int64), self._sizes)

    def form(self, draws: Ints, key: int, flush: bool) -> tuple[Ragged, Ints]:
        by_key = Groups(self._keys_of(draws), ignore=())
        offsets, times = by_key.tables()
        sizes = self._sizes[by_key.classes]
        starts, ends, key_offsets = cut_keys(offsets, sizes, keep_short=flush)
        taken, cuts = spell_out(starts, ends, np.arange(len(starts), dtype=np.int64))
        gather(times, taken)
        indices = draws.take(taken)
        rows, copies = count_copies(indices)
        if len(rows) < len(indices):
            deal_copies(rows, copies, cuts, key_offsets, indices)
        is_full = ends - starts == sizes.repeat(np.diff(key_offsets))
        in_turn = times[np.where(is_full, ends - 1, starts)].argsort(kind="stable")
        return take_batches(indices, cuts, in_turn), np.delete(draws, taken)

    def padded(self, batches: Ragged, earlier_draws: Iterator[Ints]) -> Ragged:
        """Only the source's own draws fill a short batch, so no row comes that the source leaves out."""
        if not self.pad_last or not count_of(batches):
            return batches
        indices, offsets = batches
        keys = self._keys.take(indices.take(offsets[:-1]))
        sizes = self._sizes.take(keys)
        lacking = np.zeros_like(self._sizes)
        np.add.at(lacking, keys, sizes - np.diff(offsets))
        if not lacking.any():
            return batches
        is_short = np.diff(offsets) < sizes
        short_batch_of = np.zeros_like(lacking)
        short_batch_of[keys[is_short]] = np.flatnonzero(is_short)
        used = indices[is_short.repeat(np.diff(offsets))]
        added = self._other_rows(lacking, used, earlier_draws)
        batch_of = np.append(
            np.arange(len(keys), dtype=np.int64).repeat(np.diff(offsets)), short_batch_of[self._keys.take(added)]
        )
        by_batch = Groups(batch_of, ignore=())
        places = by_batch.members.take(go_round(by_batch.offsets, sizes))
        return np.append(indices, added).take(places), offsets_of(sizes)

    def _other_rows(self, lacking: Ints, used: Ints, earlier_draws: Iterator[Ints]) -> Ints:
        """Return the first rows that are drawn and not `used`, up to as many as each key is `lacking`."""
        added = ABSENT
        for draws in map(self.usable, earlier_draws):
            rows, _ = count_copies(draws[lacking.take(self._keys.take(draws)) > 0])
            rows = rows[~np.isin(rows, np.append(used, added))]
            if len(rows):
                by_key = Groups(self._keys.take(rows), ignore=())
                counts = np.minimum(by_key.sizes, lacking[by_key.classes])
                added = np.append(added, rows.take(by_key.members.take(go_round(by_key.offsets, counts))))
                lacking[by_key.classes] -= counts
            if not lacking.any():
                break
        return added

    def count_fitting(self, draws: Ints, batches: int) -> int:
        """Those before the first draw that would begin one batch more. Rare keys would otherwise wait for ever."""
        if self.drop_last or self.batches_for(self.load(draws)) <= batches:
            return len(draws)
        by_key = Groups(self._keys_of(draws), ignore=())
        starts, _, _ = cut_keys(by_key.offsets, self._sizes[by_key.classes], keep_short=True)
        return int(np.sort(by_key.members[starts])[batches])

    def load(self, draws: Ints) -> Floats:
        return np.bincount(self._keys.take(self.usable(draws)), minlength=len(self._sizes)).astype(np.float64)

    def batches_for(self, load: Floats) -> int:
        rounded = np.floor if self.drop_last else np.ceil
        return int(rounded(load / self._sizes).astype(np.int64).sum())
