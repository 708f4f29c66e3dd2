"""The owner of the epoch and the position: where the next pass starts, and where the run stands."""

import copy
import weakref
from collections.abc import Callable
from enum import Enum, auto
from typing import Any, NamedTuple

from ..inputs.arguments import MAX_EPOCH, integer
from .passes import Pass
from .state import Progress

_FREE_PEEKS = 2


class Advance(Enum):
    """When a pass takes the next epoch by itself. In the last two, a `set_epoch` then counts only once."""

    ON_ONE_RANK = auto()  # If no epoch was ever chosen. Several ranks raise before they would repeat one.
    UNLESS_CHOSEN = auto()
    AFTER_A_WHOLE_PASS = auto()  # And otherwise as ON_ONE_RANK.
    ALWAYS = auto()


class _Books(NamedTuple):
    """All that the cursor knows. It is replaced whole, so a signal handler never finds it half changed."""

    chosen: int | None = None  # The last set_epoch,
    pending: bool = False  # and whether no pass has used it.
    left: bool = False  # Whether the latest pass counts as ended, because the plan has changed.
    endless: bool = False  # Whether the next pass is one of an endless loop.
    loaded: Progress | None = None
    latest: Pass | None = None
    earlier: Pass | None = None  # The pass that was in hand when the latest began.
    before: "_Books | None" = None  # What to go back to, should the latest pass stay a peek.
    peeks: int = 0  # In a row, before the latest pass.
    attempts: int = 0  # Passes in a row over the latest one's epoch.


class Cursor:
    """Follows the rules of docs/running.md. Whether a pass was a peek is known only later, so it is undone then."""

    def __init__(self) -> None:
        self._books = _Books()
        self._before_choice = self._books
        self._passes: weakref.WeakSet[Pass] = weakref.WeakSet()

    @property
    def latest(self) -> Pass | None:
        """The pass in use."""
        return _following_use(self._books).latest

    @property
    def loaded(self) -> Progress | None:
        """A state that waits for its pass."""
        return self._settled().loaded

    @property
    def pending_epoch(self) -> int | None:
        """A chosen epoch that waits for its pass."""
        books = self._settled()
        return books.chosen if books.pending else None

    @property
    def is_endless(self) -> bool:
        """Whether `move_on` has announced the next pass."""
        return self._books.endless

    def _settled(self, alone: bool = False) -> _Books:
        """The books as the next pass would find them."""
        return _without_peek(_following_use(self._books), alone)

    def set_epoch(self, epoch: int) -> None:
        """Choose the epoch of the passes that follow. An open pass finishes its own."""
        epoch = integer(epoch, "epoch", 0, MAX_EPOCH)
        self._before_choice = _following_use(self._books)
        self._act(chosen=epoch, pending=True)

    def undo_set_epoch(self) -> None:
        """Forget the last `set_epoch`, which has turned out to be a wrapper's own counter."""
        if self._books.pending:
            self._books = self._before_choice

    def leave_pass(self) -> None:
        """Count the pass in hand as ended, unless it goes on."""
        self._act(left=True)

    def move_on(self) -> None:
        """Make the next pass one of an endless loop: it takes the next epoch on any number of ranks."""
        self._books = _amended(self._books, endless=True)

    def _act(self, **changes: Any) -> None:
        books = _following_use(self._books)
        for each in filter(None, (books.latest, books.earlier)):
            each.mark()
        if books.peeks >= _FREE_PEEKS:  # The latest pass counts, whatever it turns out to be.
            books = books._replace(before=None)
        self._books = _amended(books, peeks=-1, **changes)  # A new row of peeks starts after the latest pass.

    def load(self, progress: Progress) -> None:
        """Let a state win over every earlier pass, and over any `set_epoch` that one has used."""
        books = self._books
        chosen = books.chosen if books.pending else None
        loaded = _Books(chosen, books.pending, endless=books.endless, loaded=progress)
        self._books = loaded
        self._before_choice = loaded._replace(chosen=None, pending=False)
        for each in self._passes:
            each.supersede()
        self._passes.clear()

    def upcoming(self, advance: Advance, alone: bool) -> Progress:
        """Where a pass would start. `alone` says that no other rank must stay in step."""
        books = self._settled(alone)
        return _start(books, _decided(books, advance), alone)

    def begin(self, open_pass: Callable[[Progress], Pass], advance: Advance, alone: bool) -> Pass:
        """Start a pass where `upcoming` says. If `open_pass` raises, nothing changes."""
        books = self._settled(alone)
        advance = _decided(books, advance)
        current = open_pass(_start(books, advance, alone))
        current.earnest = current.endless = books.endless
        last = books.latest
        hand = self.in_hand()
        earlier = last if hand is self.latest else hand
        if earlier is not None:
            earlier.mark()
        repeats = last is not None and last.start.epoch == current.start.epoch
        self._passes.add(current)
        self._books = _Books(
            chosen=None if advance is Advance.ALWAYS else books.chosen,
            latest=current,
            earlier=earlier,
            before=books._replace(before=None),
            peeks=books.peeks,
            attempts=books.attempts + 1 if repeats else 1,
        )
        return current

    def follow(self, current: Pass) -> None:
        """Of several open passes, let the state follow this one, which has just given a batch."""
        if current is not self._books.latest and not current.is_peek and current in self._passes:
            self._books = _switched(self._books, current)

    def in_hand(self) -> Pass | None:
        """The pass that the state is about, unless a later call has chosen something else."""
        books = _following_use(self._books)
        latest, earlier, before = books.latest, books.earlier, books.before
        if latest is None or earlier is None or before is None or not latest.is_peek or before.pending or before.left:
            return latest
        interrupts = earlier.is_open and not _is_complete(earlier)
        looked_back = latest.start.epoch == earlier.start.epoch and (_is_complete(earlier) or not latest.is_open)
        return earlier if interrupts or looked_back else latest

    def standing(self) -> Progress:
        """Where the run stands: the latest call decides, until a pass goes on."""
        books = _following_use(self._books)
        hand = self.in_hand()
        if hand is not None:
            # After set_epoch, an open pass has most likely been abandoned.
            will_go_on = hand.is_open and not _is_complete(hand) and (hand.endless or not books.pending)
            if not (books.pending or books.left) or will_go_on or (hand.moved and not hand.ended):
                return hand.progress()
        books = self._settled()
        chosen = books.chosen if books.pending else None
        if books.loaded is not None and (chosen is None or chosen <= books.loaded.epoch):
            return books.loaded
        if chosen is None and books.latest is not None:
            return books.latest.progress().completed()
        return Progress(chosen or 0)

    def __getstate__(self) -> _Books:
        return _frozen(_following_use(self._books))

    def __setstate__(self, books: _Books) -> None:
        self._books = books
        self._before_choice = books
        self._passes = weakref.WeakSet()


def _amended(books: _Books, **changes: Any) -> _Books:
    """With changes that also survive the undoing of a peek."""
    return books._replace(before=books.before and books.before._replace(**changes), **changes)


def _frozen(books: _Books) -> _Books:
    before = books.before and _frozen(books.before)
    return books._replace(latest=copy.copy(books.latest), earlier=copy.copy(books.earlier), before=before)


def _is_complete(current: Pass | None) -> bool:
    return current is not None and current.progress().complete


def _switched(books: _Books, current: Pass) -> _Books:
    latest = books.latest
    if latest is not None and latest.is_peek and books.before is not None:
        books = books.before
    return books._replace(latest=current, earlier=None, before=None, peeks=0)


def _following_use(books: _Books) -> _Books:
    """With the earlier pass as the latest, if that is the one that has gone on."""
    latest, earlier = books.latest, books.earlier
    if latest is None or earlier is None or not earlier.moved:
        return books
    if latest.moved and latest.is_open and not latest.is_peek:
        return books
    return _switched(books, earlier)


def _without_peek(books: _Books, alone: bool) -> _Books:
    if books.latest is None or books.before is None or not books.latest.is_peek:
        return books._replace(peeks=0)
    peeks = books.peeks + 1
    counts = peeks > _FREE_PEEKS or (alone and books.before.loaded is None)
    return (books if counts else books.before)._replace(peeks=peeks)


def _decided(books: _Books, advance: Advance) -> Advance:
    if books.endless:
        return Advance.ALWAYS
    if advance is not Advance.AFTER_A_WHOLE_PASS:
        return advance
    whole = books.loaded is not None or _is_complete(books.latest) or (books.left and books.latest is not None)
    return Advance.ALWAYS if whole else Advance.ON_ONE_RANK


def _start(books: _Books, advance: Advance, alone: bool) -> Progress:
    chosen = books.chosen if books.pending or advance is not Advance.ALWAYS else None
    if books.loaded is not None:
        return _resumed(books.loaded, chosen)
    latest = books.latest
    if chosen is not None or latest is None:
        return Progress(chosen or 0)
    epoch = latest.start.epoch
    if alone or advance is not Advance.ON_ONE_RANK:
        return Progress(epoch + 1)
    spent = _is_complete(latest) or books.left or books.attempts > 1 or books.peeks > _FREE_PEEKS
    if spent and latest.plan.needs_epoch:
        raise RuntimeError(
            f"epoch {epoch} would be repeated: on several ranks, call set_epoch(epoch) on the loader or sampler "
            "before each epoch"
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
    return loaded if chosen == loaded.epoch else Progress(chosen)
