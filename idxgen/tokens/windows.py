"""The plan whose rows are windows of tokens."""

from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from ..arithmetic import offsets_of
from ..combinators.without import MOST_REPLACED, Replacing
from ..core.calls import recorded
from ..core.description import CHUNK, Description
from ..core.past import starts_afresh
from ..core.plan import FlatPlan, seed_word
from ..core.shard import FlatReader
from ..fingerprint import Identity
from ..inputs.aliases import Integers, NumberColumn
from ..inputs.arguments import MAX_LENGTH, MAX_SEED, flag, integer
from ..inputs.row_sets import read_row_set
from ..kernels.keys import derive_key, purpose
from ..kernels.permute import permute
from ..kernels.ragged import spell_out
from ..kernels.tokens import LENGTH
from ..kernels.words import Ints, Matrix
from .column import read_length_column
from .cuts import Cut, CutAnywhere, CutWhole
from .laps import Laps

LAPS = 4096
MAX_SIZE = 2**31

_WINDOW_ORDER = purpose("token windows window order")
_STAND_IN = purpose("token windows stand-in")


class _Settings(NamedTuple):
    size: int
    overlap: int
    whole: bool
    shuffle: bool
    seed: int


class TokenWindows(FlatPlan):
    """Gives windows of tokens as its rows. `token_windows` makes it, and its index is lap * len(plan) + window.

    >>> plan = token_windows([3, 0, 6], size=4, shuffle=False)
    >>> len(plan), plan.size, plan.document_count
    (3, 4, 3)
    """

    _past = starts_afresh

    def __init__(self, laps: Laps, cut: Cut, settings: _Settings) -> None:
        shuffle = settings.shuffle
        lap_count = LAPS if shuffle else 1
        description = Description(
            "token_windows",
            cut.windows,
            dataset_size=lap_count * cut.windows,
            needs_seed=shuffle,
            needs_epoch=shuffle,
            default_tail="pad" if shuffle else "exact",
            chunk=4 * CHUNK,
            is_well_mixed=shuffle,
            laps=lap_count,
        )
        super().__init__(description)
        self._laps = laps
        self._cut = cut
        self._settings = settings

    @property
    def size(self) -> int:
        """The tokens of a full window."""
        return self._settings.size

    @property
    def overlap(self) -> int:
        """How many tokens a window shares with the one before it."""
        return self._settings.overlap

    @property
    def document_count(self) -> int:
        return len(self._laps.column)

    def identity(self) -> Identity:
        return "token_windows", self.document_count, self._laps.tokens, self._laps.digest, *self._settings

    def _column_hash(self) -> str:
        return f"{self._laps.digest:016x}"

    def open(self, seed: int, epoch: int) -> FlatReader:
        key = derive_key(_WINDOW_ORDER, seed, epoch)

        def read(values: Ints) -> None:
            if self._settings.shuffle:
                permute(values, key, len(self))
                values += epoch % LAPS * len(self)

        return read

    def pieces(self, index: int) -> Matrix:
        """Return `spans`, with the whole document's length in a fourth column."""
        index = integer(index, "index", -MAX_LENGTH)
        if not 0 <= index < self.index_bound:
            raise IndexError(f"index {index} is outside the {self.index_bound} windows of all laps of {self!r}")
        lap, window = divmod(index, self._cut.windows)
        return self._cut.pieces(self._laps[lap], window)

    def spans(self, index: int) -> Matrix:
        """Return an int64 array with a row (document, start, stop) for each piece of this window, in order.

        Raises:
            IndexError: if the index is not below `dataset_size`.

        >>> token_windows([3, 0, 6], size=4, shuffle=False).spans(0).tolist()
        [[0, 0, 3], [2, 0, 1]]
        """
        return self.pieces(index)[:, :LENGTH].copy()

    def _ranges_holding(self, documents: Ints, lap: int) -> tuple[Ints, Ints]:
        """Return the starts and ends of ascending runs of windows, none of which is empty or overlaps another."""
        starts, ends = self._cut.holding(self._laps[lap], documents)
        starts[1:] = np.maximum(starts[1:], ends[:-1])
        return starts[starts < ends], ends[starts < ends]

    def holding(self, documents: Integers, *, lap: int = 0) -> Ints:
        """Return the ascending indices of the windows of a lap that hold a piece of these documents.

        Args:
            documents: the number of one document, or several.
            lap: epoch e reads lap e.

        Raises:
            ValueError: for a document that is not below `document_count`.

        >>> token_windows([3, 0, 6], size=4, shuffle=False).holding([2]).tolist()
        [0, 1, 2]
        """
        lap = integer(lap, "lap") % self.description.laps
        starts, ends = self._ranges_holding(read_row_set(documents, "documents", self.document_count).rows, lap)
        return spell_out(starts, ends, np.arange(len(starts), dtype=np.int64))[0] + lap * len(self)

    @recorded(columns=["documents"])
    def without_documents(self, documents: Integers) -> "TokenWindows":
        """Return the same plan, in which each window that holds one of these documents gives way to another of its lap.

        All other positions and the length stay, so a state loads with or without it.

        Raises:
            ValueError: if that would replace more than half the windows, or the plan is not shuffled.

        >>> plan = token_windows([5] * 100, size=10).without_documents([7])
        >>> any(7 in plan.spans(index)[:, 0] for index in plan.shard(seed=0, epoch=0))
        False
        """
        if not self._settings.shuffle:
            raise ValueError(
                f"{self!r} evaluates, so other windows must not stand in. Give those documents a length of 0 instead"
            )
        return self._without(read_row_set(documents, "documents", self.document_count).rows)

    def _without(self, documents: Ints) -> "TokenWindows":
        return _WithoutDocuments(self._laps, self._cut, self._settings, documents)


class _WithoutDocuments(TokenWindows, Replacing):
    def __init__(self, laps: Laps, cut: Cut, settings: _Settings, documents: Ints) -> None:
        super().__init__(laps, cut, settings)
        self._documents = documents
        self._in_first_lap = self._ranges_holding(documents, 0)
        starts, ends = self._in_first_lap
        self._replaced = Fraction(int((ends - starts).sum()), len(self))
        if self._replaced > MOST_REPLACED:
            raise ValueError(
                f"these {len(documents)} documents are in {float(self._replaced):.0%} of the windows, and at most half "
                "can be replaced. Give them a length of 0 instead, which makes another plan"
            )

    def _without(self, documents: Ints) -> TokenWindows:
        return super()._without(np.union1d(self._documents, documents))

    def _later_identity(self) -> Identity:
        return ("without documents", self._documents) if len(self._documents) else ()

    def _column_hash(self) -> str:
        return self._hash_of_excluded()

    def _facts(self) -> dict[str, Any]:
        return {"replaced": float(self._replaced)}

    def _excluded(self, lap: int) -> tuple[Ints, Ints]:
        return self._ranges_holding(self._documents, lap) if lap else self._in_first_lap

    def open(self, seed: int, epoch: int) -> FlatReader:
        read = super().open(seed, epoch)
        if len(self._documents) == 0:
            return read
        lap = donor = epoch % LAPS
        starts, ends = donor_starts, donor_ends = self._excluded(lap)
        if (ends - starts).sum() == len(self):  # In a tiny corpus, the documents can be in every window of a lap.
            donor = 0
            donor_starts, donor_ends = self._in_first_lap
        excluded_before = offsets_of(ends - starts)
        passed_over = offsets_of(donor_ends - donor_starts)
        clean_before = donor_starts - passed_over[:-1]
        clean = len(self) - int(passed_over[-1])
        borders = np.stack([starts, ends], axis=1).reshape(-1)

        def read_clean(values: Ints) -> None:
            """The k-th excluded window takes the k-th of the shuffled others, so none of those stands in twice."""
            read(values)
            windows = values - lap * len(self)
            runs, is_excluded = np.divmod(borders.searchsorted(windows, "right"), 2)
            places = np.flatnonzero(is_excluded)
            stand_ins = (windows[places] - starts[runs[places]] + excluded_before[runs[places]]) % clean
            permute(stand_ins, derive_key(_STAND_IN, seed, epoch), clean)
            stand_ins += passed_over[clean_before.searchsorted(stand_ins, "right")]
            values[places] = stand_ins + donor * len(self)

        return read_clean


@recorded(columns=["lengths"])
def token_windows(
    lengths: NumberColumn, *, size: int, overlap: int = 0, whole: bool = False, shuffle: bool = True, seed: int = 0
) -> TokenWindows:
    """Return a flat plan whose rows are windows of `size` tokens. Read them with `WindowDataset`.

    Epoch e is lap e: it shuffles the documents, lays them end to end, and cuts them into windows, which come in an
    order that the run's seed decides. Less than one window is left out of each lap.

    Args:
        lengths: the tokens of each document, with any separator. A read-only array of integers, such as a memory map,
            is read in place and must not change. Anything else is copied.
        overlap: how many tokens each window repeats from the one before it.
        whole: whether to keep documents in one piece wherever they fit. A window then holds up to `size` tokens.
        shuffle: False gives one lap in stored order, with a short last window, for evaluation.
        seed: with the lap, it decides which documents meet.

    Raises:
        ValueError: for a negative length, too few tokens for one window, or `whole` with `overlap`.

    >>> plan = token_windows([3, 0, 6], size=4, shuffle=False)
    >>> [plan.spans(index).tolist() for index in plan.shard()]
    [[[0, 0, 3], [2, 0, 1]], [[2, 1, 5]], [[2, 5, 6]]]
    """
    size = integer(size, "size", 1, MAX_SIZE)
    overlap = integer(overlap, "overlap")
    if overlap >= size:
        raise ValueError(f"overlap must be below size={size}, got {overlap}")
    whole = flag(whole, "whole")
    if whole and overlap:
        raise ValueError(f"whole=True gives each token once, so it cannot go with overlap={overlap}; leave one out")
    shuffle = flag(shuffle, "shuffle")
    seed = integer(seed, "seed", 0, MAX_SEED)
    laps = Laps(read_length_column(lengths), seed_word(seed) if shuffle else None)
    if laps.tokens == 0:
        raise ValueError("lengths must not all be zero")
    cut = (
        CutWhole(laps.tokens, size, len(laps.column)) if whole else CutAnywhere(laps.tokens, size, overlap, not shuffle)
    )
    if cut.windows < 1:
        raise ValueError(
            f"lengths must add up to at least one window of size={size}, got {laps.tokens} tokens. Lower size, or "
            "allow a short window with whole=True"
        )
    integer(cut.windows, "the number of windows in a lap", 1, MAX_LENGTH // LAPS)
    return TokenWindows(laps, cut, _Settings(size, overlap, whole, shuffle, seed if shuffle else 0))
