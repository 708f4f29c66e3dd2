"""The owner of the epoch and the position: where the next pass starts, and where the run stands.

A new pass is watched until it goes beyond one batch, unless a peek would count too. So no peek has to be undone.
"""

import copy
from collections.abc import Callable, Iterable
from enum import Enum, auto
from functools import cache
from typing import NamedTuple

from ..inputs.arguments import MAX_EPOCH, integer
from .passes import Pass
from .progress import Progress

_FREE_PEEKS = 2


class Advance(Enum):
    """When a pass takes the next epoch by itself. In the last two, a `set_epoch` then counts only once."""

    ON_ONE_RANK = auto()  # If no epoch was ever chosen. Several ranks raise before they would repeat one.
    UNLESS_CHOSEN = auto()
    AFTER_A_WHOLE_PASS = auto()  # And otherwise as ON_ONE_RANK.
    ALWAYS = auto()


class _Watch(NamedTuple):
    """A pass that may still go on. Its items leave at C speed, so the cursor looks for itself whether it has."""

    current: Pass
    choice: int  # How many calls of `set_epoch` came before it.
    advance: Advance
    seen: tuple[int, bool] | None = None  # How far it had come at the last look, once it was no peek.


class _Record(NamedTuple):
    """All that the cursor knows. It is replaced whole, so a signal handler never finds it half changed."""

    auto_epoch: bool = False  # Whether each pass takes the next epoch, and a peek never does.
    chosen: int | None = None  # The epoch of the last `set_epoch`.
    choice: int = 0  # The number of that call.
    pending: bool = False  # Whether nothing but peeks have used it.
    interrupted: bool = False  # Whether the epoch or the plan was set after the pass in hand last went on.
    loaded: Progress | None = None
    last: Pass | None = None  # The pass that the next one follows.
    last_choice: int = 0  # The `choice` that it began with.
    attempts: int = 0  # Passes in a row over its epoch.
    in_hand: Pass | None = None
    peeks: int = 0  # Passes in a row that have not gone beyond one batch.
    endless: bool = False  # Whether the next pass is one of an endless loop.
    watches: tuple[_Watch, ...] = ()


class Cursor:
    """It follows the rules of docs/running.md."""

    def __init__(self, auto_epoch: bool) -> None:
        self._record = _Record(auto_epoch)

    @property
    def in_hand(self) -> Pass | None:
        """The pass that began or went on last. A peek does not take the place of a pass that it interrupts."""
        return _caught_up(self._record).in_hand

    @property
    def loaded(self) -> Progress | None:
        """A state that waits for its pass."""
        return _caught_up(self._record).loaded

    @property
    def pending_epoch(self) -> int | None:
        """A chosen epoch that waits for its pass."""
        record = _caught_up(self._record)
        return record.chosen if record.pending else None

    @property
    def knows_epoch(self) -> bool:
        """Whether a state, a `set_epoch` or an earlier pass says which epoch comes next."""
        record = _caught_up(self._record)
        return record.pending or record.loaded is not None or record.last is not None

    @property
    def is_endless(self) -> bool:
        """Whether `move_on` has announced the next pass."""
        return self._record.endless

    def set_epoch(self, epoch: int) -> None:
        """Choose the epoch of the passes that follow. An open pass finishes its own."""
        epoch = integer(epoch, "epoch", 0, MAX_EPOCH)
        record = _caught_up(self._record)
        self._record = record._replace(chosen=epoch, choice=record.choice + 1, pending=True, interrupted=True, peeks=0)

    def forget_peek(self) -> None:
        """Take a finished peek out of the state, as `set_epoch` does."""
        record = _caught_up(self._record)
        if record.in_hand is not None and record.in_hand.is_peek and not record.in_hand.is_open:
            self._record = record._replace(in_hand=None)

    def leave_pass(self) -> None:
        """Count every pass so far as ended, unless it goes on."""
        record = _caught_up(self._record)
        for each in filter(None, (record.last, record.in_hand, *(watch.current for watch in record.watches))):
            each.left = True
        self._record = record._replace(interrupted=True, peeks=0)

    def end_pass(self) -> None:
        """Take the word of a framework that the pass in hand, or else that of the loaded state, is over."""
        record = _caught_up(self._record)
        if record.in_hand is not None and not record.in_hand.is_open:
            record.in_hand.end()
        elif record.in_hand is None and record.loaded is not None:
            self._record = record._replace(loaded=record.loaded.completed())

    def move_on(self) -> None:
        """Make the next pass one of an endless loop: it takes the next epoch on any number of ranks."""
        self._record = self._record._replace(endless=True)

    def load(self, progress: Progress) -> None:
        """Let a state win over every earlier pass, and over any `set_epoch` that one has used."""
        record = self._record
        pending = _awaits_pass(record)
        chosen = record.chosen if pending else None
        self._record = _Record(
            record.auto_epoch, chosen, record.choice, pending, loaded=progress, endless=record.endless
        )
        for watch in record.watches:
            watch.current.supersede()

    def upcoming(self, advance: Advance, alone: bool) -> Progress:
        """Return where a pass would start. `alone` says that no other rank must stay in step."""
        record = _caught_up(self._record)
        return _start(record, _decided(record, advance), alone)

    def begin(self, open_pass: Callable[[Progress], Pass], advance: Advance, alone: bool) -> Pass:
        """Start a pass where `upcoming` says. If `open_pass` raises, nothing changes."""
        record = _caught_up(self._record)
        advance = _decided(record, advance)
        current = open_pass(_start(record, advance, alone))
        watch = _Watch(current, record.choice, advance)
        current.endless = record.endless
        shown = _shown(record)
        if shown is None or not (shown.is_open or (shown.start.epoch == current.start.epoch and not shown.is_peek)):
            record = record._replace(in_hand=current, interrupted=False)
        if _counts_as_a_peek_too(record, current, alone):
            record = _counted(record, watch)
        watches = (*_still_open(record.watches), watch)
        self._record = record._replace(peeks=record.peeks + 1, endless=False, watches=watches)
        return current

    def follow(self, current: Pass) -> None:
        """Of several open passes, let the state follow this one, which has just given a batch."""
        if current is not self._record.last:
            self._record = _caught_up(self._record, current)

    def standing(self) -> Progress:
        """Return where the run stands. The latest call decides that, until a pass goes on."""
        record = _caught_up(self._record)
        if (shown := _shown(record)) is not None:
            return shown.progress()
        chosen = record.chosen if record.pending else None
        if record.loaded is not None and (chosen is None or chosen <= record.loaded.epoch):
            return record.loaded
        if chosen is None and record.last is not None:
            return record.last.progress().completed()
        return Progress(chosen or 0)

    def __getstate__(self) -> dict[str, _Record]:
        record = _caught_up(self._record)
        closed = cache(copy.copy)  # A copy of a pass has no reader.
        watches = tuple(watch._replace(current=closed(watch.current)) for watch in record.watches)
        return {"_record": record._replace(last=closed(record.last), in_hand=closed(record.in_hand), watches=watches)}


def _caught_up(record: _Record, latest: Pass | None = None) -> _Record:
    """Count the passes that have gone on since the last look. Of several, follow `latest` or the first open one."""
    watches = [watch._replace(seen=watch.current.reached) for watch in record.watches]
    moved = [watch for watch in reversed(watches) if watch not in record.watches]
    for watch in sorted(moved, key=lambda watch: (watch.current is latest, watch.current.is_open)):
        if watch.choice == record.choice:
            record = record._replace(pending=False, chosen=None if watch.advance is Advance.ALWAYS else record.chosen)
        record = _counted(record, watch)
        record = record._replace(in_hand=watch.current, interrupted=False, peeks=0, watches=_still_open(watches))
    return record


def _still_open(watches: Iterable[_Watch]) -> tuple[_Watch, ...]:
    return tuple(watch for watch in watches if watch.current.is_open)


def _counts_as_a_peek_too(record: _Record, current: Pass, alone: bool) -> bool:
    """A loop that only ever takes one batch from each pass must still move on."""
    if record.auto_epoch:
        return current.steps == 1 and not current.start.position
    return record.peeks >= _FREE_PEEKS or (alone and record.loaded is None)


def _counted(record: _Record, watch: _Watch) -> _Record:
    """Make this the pass that the next one follows. It uses up the loaded state."""
    current, last = watch.current, record.last
    if current is last:
        return record
    repeats = last is not None and last.start.epoch == current.start.epoch
    attempts = record.attempts + 1 if repeats else 1
    return record._replace(last=current, last_choice=watch.choice, loaded=None, attempts=attempts)


def _shown(record: _Record) -> Pass | None:
    """Return the pass in hand, unless a later call has moved the run past it."""
    hand = record.in_hand
    if hand is None:
        return None
    if not (record.interrupted or (hand.ended and record.pending)):
        return hand
    # After `set_epoch`, an open pass has most likely been abandoned.
    will_go_on = hand.is_open and not _is_complete(hand) and (hand.endless or not _awaits_pass(record))
    return hand if will_go_on else None


def _awaits_pass(record: _Record) -> bool:
    """Return whether no pass, not even a peek, has used the last `set_epoch`."""
    return record.pending and all(watch.choice < record.choice for watch in record.watches)


def _is_complete(current: Pass | None) -> bool:
    return current is not None and current.progress().complete


def _decided(record: _Record, advance: Advance) -> Advance:
    if record.endless or record.auto_epoch:
        return Advance.ALWAYS
    if advance is not Advance.AFTER_A_WHOLE_PASS:
        return advance
    whole = record.loaded is not None or (record.last is not None and (record.last.left or _is_complete(record.last)))
    return Advance.ALWAYS if whole else Advance.ON_ONE_RANK


def _start(record: _Record, advance: Advance, alone: bool) -> Progress:
    is_unused = record.pending and record.last_choice < record.choice
    chosen = record.chosen if is_unused or advance is not Advance.ALWAYS else None
    if record.loaded is not None:
        return _resumed(record.loaded, chosen)
    last = record.last
    if chosen is not None or last is None:
        return Progress(chosen or 0)
    epoch = last.start.epoch
    if alone or advance is not Advance.ON_ONE_RANK:
        return Progress(epoch + 1)
    spent = _is_complete(last) or last.left or record.attempts > 1 or record.peeks > _FREE_PEEKS
    if spent and last.plan.needs_epoch:
        raise RuntimeError(
            f"epoch {epoch} would be repeated: on several ranks, call set_epoch(epoch) on the loader or sampler "
            "before each epoch, or build it with auto_epoch=True"
        )
    return Progress(epoch)


def _resumed(loaded: Progress, chosen: int | None) -> Progress:
    if chosen is None:
        return Progress(loaded.epoch + 1) if loaded.complete else loaded
    if chosen < loaded.epoch:
        raise ValueError(
            f"the loaded state is in epoch {loaded.epoch}, but set_epoch({chosen}) chose an earlier one. "
            f"Go on from set_epoch({loaded.epoch}); the state has that number as state['epoch']"
        )
    if chosen > loaded.epoch and loaded.reopened:
        raise ValueError(
            f"epoch {loaded.epoch} was over when the state was saved, but the plan has become longer, so epoch "
            f"{chosen} would skip the rest of it. Go on from set_epoch({loaded.epoch}), or keep the plan's length"
        )
    return loaded if chosen == loaded.epoch else Progress(chosen)
