"""Choosing the length of a rule with a source, and refusing one that would repeat or lose much of the data."""

import math
from fractions import Fraction
from typing import Any

import numpy as np

from ...combinators.reach import unshuffled_supplies
from ...core.plan import FlatPlan
from ...inputs.arguments import integer
from .batcher import WHOLE_BATCH, Batcher
from .demand import Demand, Need
from .sources import TRIAL_SEED, WindowSize, unshuffled_cut

_FEW_BATCHES = 64  # A top-up of so few is never refused.
_ABOVE_ALL = 0.02
_MOST_TOP_UP = 0.1
_UNCUT_SHARE = 0.7  # An unshuffled source must not be cut, so it is advised to stay well within the count.
_GLANCES = 128  # So many short runs of an epoch show roughly what it costs.
_GLANCE = 32
_SURELY_NOT_DOUBLE = 1.6


def _exceeds(length: float, needed: float, share: float) -> bool:
    return length - needed > max(share * needed, _FEW_BATCHES)


class Length:
    """The number of batches in each epoch.

    Attributes:
        batches: that number.
        is_given: whether the user gave it as a count.
    """

    def __init__(
        self, batcher: Batcher, source: FlatPlan, window: WindowSize, full_batch: float, num_batches: Any
    ) -> None:
        """`full_batch` is how many draws a batch holds that is not short."""
        self._batcher = batcher
        self._source = source
        self._full_batch = full_batch
        self._demand = Demand(batcher, source, window)
        self._is_all = isinstance(num_batches, str)
        self.is_given = num_batches is not None and not self._is_all
        if self._is_all and num_batches != "all":
            raise ValueError(f"num_batches must be a count, 'all' or None, got {num_batches!r:.80}")
        if self.is_given:
            self.batches = integer(num_batches, "num_batches", 1)
            self._check_cut()
        else:
            self.batches = integer(self._demand.whole.length if self._is_all else self.default, "the number of batches")

    @property
    def default(self) -> int:
        return self._demand.default.length

    def top_up(self) -> float:
        """Estimate how many draws a usual epoch gains, as a share of the source's, in the phase that needs least."""
        if self.is_given and self.batches * self._batcher.fullest() <= len(self._source):
            return 0
        return self._extra_draws(self._best_known_need().lightest)

    def _best_known_need(self) -> Need:
        if self.is_given:
            return self._demand.rough
        return self._demand.whole if self._is_all else self._demand.checked

    def _extra_draws(self, needed: float) -> float:
        """A top-up adds full batches, and a rule without lengths can have many short ones."""
        share_per_batch = 1 / max(needed, 1) if self._batcher.cost else self._full_batch / len(self._source)
        return max(self.batches - needed, 0) * share_per_batch

    def check(self) -> None:
        """Refuse what `check=False` would build."""
        self._batcher.check_loads(self._demand.whole_loads(), self._demand.is_well_mixed)
        if self.is_given:
            self._check_doubling()
        elif self._is_all:
            self._check_spread(self._demand.whole)
        else:
            self._check_default()

    def _check_default(self) -> None:
        checked = self._demand.checked
        if self.batches >= checked.least and not _exceeds(self.batches, checked.usual - self._demand.doubt, _ABOVE_ALL):
            return
        whole = self._demand.whole
        least = min(math.floor(whole.least), len(self._source))
        if self.batches < least:
            fault = f"some epoch needs about {least} and would fail in mid-run"
        elif _exceeds(self.batches, whole.length, _ABOVE_ALL) or _exceeds(self.batches, whole.usual, _MOST_TOP_UP):
            extra = self._extra_draws(whole.usual)
            fault = f"a usual one needs {math.ceil(whole.usual)}, so {extra:.0%} of the draws would come twice"
        else:
            return
        self._check_spread(whole)
        raise ValueError(
            f"trials of the source {self._source!r} give {self._batcher.settings[0]} {self.batches} batches an epoch, "
            f'but {fault}. Pass num_batches="all", which gives {whole.length}. To keep this length, pass check=False'
        )

    def _check_spread(self, whole: Need) -> None:
        if _exceeds(whole.length, whole.usual, _MOST_TOP_UP):
            rule = self._batcher.settings[0]
            raise ValueError(
                f"epochs of the source {self._source!r} differ too much for one length: a usual one needs "
                f"{math.ceil(whole.usual)} batches, and would be topped up to the {whole.length} that another may "
                f"need. Make its epochs longer, with num_samples. Or give each plan in it a rule of its own, over all "
                f"its rows, and mix the rules: mix([{rule}(..., source=part) for part in parts], weights, "
                'num_samples=batches). To accept the top-up, pass num_batches="all" and check=False'
            )

    def _check_cut(self) -> None:
        if not any(unshuffled_supplies(self._source)) or self.batches >= self.default:
            return
        needed = self._demand.whole.length
        if self.batches < needed and (cut := unshuffled_cut(self._source, Fraction(self.batches, self.default))):
            raise ValueError(
                f"num_batches={self.batches} would cut the unshuffled {cut!r} short, and its last draws would be "
                f"missed. Shuffle it, or pass at least {needed}"
            )

    def _check_doubling(self) -> None:
        if self.batches <= _SURELY_NOT_DOUBLE * self._glance():
            return
        whole = self._demand.whole
        if self.batches > whole.length and (extra := self._extra_draws(whole.usual)) > 1:
            draws = math.ceil(len(self._source) * (1 + extra))
            advised = math.ceil(draws * _UNCUT_SHARE) if any(unshuffled_supplies(self._source)) else draws
            raise ValueError(
                f"num_batches={self.batches} takes about {draws} draws, but an epoch of the source {self._source!r} "
                f"has only {len(self._source)}, so those would come again and again. Make the source longer, as with "
                f'num_samples={advised} on mix or cycle, or pass num_batches="all". To repeat them, pass check=False'
            )

    def _glance(self) -> float:
        """Return roughly the fewest batches that the first epoch could fill."""
        length = len(self._source)
        if self.batches * self._batcher.fullest() <= length:
            return self.batches
        starts = np.array([run * length // _GLANCES for run in range(_GLANCES)], np.int64)
        draws = np.unique(np.minimum(np.add.outer(starts, np.arange(_GLANCE, dtype=np.int64)), length - 1))
        self._source.open(TRIAL_SEED, 0)(draws)
        return float(self._batcher.costs(draws)[0].mean()) * length / WHOLE_BATCH
