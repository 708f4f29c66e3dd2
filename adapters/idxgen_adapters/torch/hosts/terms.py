"""What a host tells a feed. Only the feed acts on it."""

from collections.abc import Callable
from typing import NamedTuple

from idxgen.core.layout import Tail
from idxgen.running import Advance, Pass


class Placement(NamedTuple):
    """The data-parallel rank and size. With `is_dealt`, the host takes each rank's share out of a whole epoch."""

    rank: int
    world_size: int
    is_dealt: bool = False


class Terms(NamedTuple):
    """The conditions of a pass that is about to begin. Each host that reads it fills in its part.

    Attributes:
        advance: when the pass takes the next epoch by itself.
        epoch: the epoch that the host has chosen.
        epoch_lag: how far the host's count has run ahead of ours, by taking an unfinished epoch for done.
        side_epoch: the epoch to read, if the pass must not change where the run stands.
        last_pass_ended: whether the host knows that the pass before this one is over.
        in_loaded_epoch: whether the host stands inside the loaded state's epoch, even if no batch of it is left.
        resumes: whether the host goes on from an earlier run, so that starting at epoch 0 would be wrong.
        skipped: how many batches the host throws away at the start.
        tail: the tail to use, where the user gave none.
        may_be_peek: whether the reader might only look at one batch.
        fetched_ahead: how many batches are read before the user asks for them.
        items_per_batch: how many of the sampler's items make one of the user's batches.
        on_start: what the hosts must do to their own objects once the pass has begun.
    """

    advance: Advance | None = None
    epoch: int | None = None
    epoch_lag: int = 0
    side_epoch: int | None = None
    last_pass_ended: bool = False
    in_loaded_epoch: bool = False
    resumes: bool = False
    skipped: int = 0
    tail: Tail | None = None
    may_be_peek: bool = True
    fetched_ahead: int = 0
    items_per_batch: int = 1
    on_start: tuple[Callable[[Pass], None], ...] = ()
