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
    """The conditions of a pass that is about to begin. Each host that reads it fills in its part."""

    advance: Advance | None = None  # When the pass takes the next epoch by itself.
    epoch: int | None = None  # The epoch that the host has chosen.
    epoch_lag: int = 0  # How far the host's count has run ahead of ours, by taking an unfinished epoch for done.
    side_epoch: int | None = None  # The epoch to read, if the pass must not change where the run stands.
    last_pass_ended: bool = False  # The host knows that the pass before this one is over.
    in_loaded_epoch: bool = False  # The host stands inside the loaded state's epoch, even if no batch of it is left.
    resumes: bool = False  # The host goes on from an earlier run, so starting at epoch 0 would be wrong.
    skipped: int = 0  # How many batches the host throws away at the start.
    tail: Tail | None = None  # The tail to use, where the user gave none.
    may_be_peek: bool = True  # The reader might only look at one batch.
    fetched_ahead: int = 0  # How many batches are read before the user asks for them.
    items_per_batch: int = 1  # How many of the sampler's items make one of the user's batches.
    on_start: tuple[Callable[[Pass], None], ...] = ()  # What hosts do to their own objects once the pass has begun.
