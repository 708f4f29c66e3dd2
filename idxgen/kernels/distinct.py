"""Batches in which no key comes twice.

`keys` holds three tables and a set. Row r has the keys listed[offsets[r]:offsets[r + 1]], the commonest first, and rows
beyond the offsets have none. Key k has the slots regions[k] to regions[k + 1] of the set, twice as many as it has rows.
They are a hash table of the batches that hold it, each as its number plus one.
"""

from typing import TypeAlias

from .jit import helper, kernel
from .keys import below, derive
from .memory import empty
from .words import Ints, high_product, i64, low_product, smaller, u64

# Offsets, listed, regions and the set.
Keys: TypeAlias = tuple[Ints, Ints, Ints, Ints]

LEFT_OUT = -1
_NOBODY = 2**62  # A row without keys.
_SPREAD = 0x9E3779B97F4A7C15 - 2**64
_PROBES_PER_ROW = 32  # Rows that need fewer save them up for later ones, so the time stays linear.
_FIRST_SAVINGS = 2**16
_TRIES = 4  # To find a row to trade places with.


@helper
def _entries(keys: Keys, row: int) -> tuple[int, int]:
    offsets = keys[0]
    return (offsets[u64(row)], offsets[u64(row + 1)]) if row < len(offsets) - 1 else (i64(0), i64(0))


@helper
def _slot(keys: Keys, key: int, mark: int) -> int:
    """Return the slot of a key that has this mark, or else the empty one where it belongs."""
    _, _, regions, marks = keys
    first = regions[u64(key)]
    end = regions[u64(key + 1)]
    slot = first + high_product(low_product(mark, _SPREAD), end - first)
    while marks[u64(slot)] != mark and marks[u64(slot)] != 0:
        slot = slot + 1 if slot + 1 < end else first
    return slot


@helper
def _fits(keys: Keys, row: int, batch: int, leaving: int) -> bool:
    """Return whether the row can join this batch once another has left it."""
    _, listed, _, marks = keys
    first, end = _entries(keys, row)
    other, other_end = _entries(keys, leaving)
    for entry in range(first, end if batch != LEFT_OUT else first):
        key = listed[u64(entry)]
        if marks[u64(_slot(keys, key, batch + 1))]:
            while other < other_end and listed[u64(other)] < key:
                other += 1
            if other == other_end or listed[u64(other)] != key:
                return False
    return True


@helper
def _enter(keys: Keys, row: int, batch: int) -> None:
    _, listed, _, marks = keys
    first, end = _entries(keys, row)
    for entry in range(first, end):
        marks[u64(_slot(keys, listed[u64(entry)], batch + 1))] = batch + 1


@helper
def _leave(keys: Keys, row: int, batch: int) -> None:
    """The marks that follow a removed one are put in again, or a search would stop at the gap."""
    _, listed, regions, marks = keys
    first, end = _entries(keys, row)
    for entry in range(first, end):
        key = listed[u64(entry)]
        slot = _slot(keys, key, batch + 1)
        marks[u64(slot)] = 0
        while True:
            slot = slot + 1 if slot + 1 < regions[u64(key + 1)] else regions[u64(key)]
            mark = marks[u64(slot)]
            if mark == 0:
                break
            marks[u64(slot)] = 0
            marks[u64(_slot(keys, key, mark))] = mark


@kernel
def fill_batches(keys: Keys, order: Ints, rooms: Ints, batch_of: Ints) -> None:
    """Put each row, in this order, into the next batch that has room and none of its keys, or else mark it as LEFT_OUT.

    Where none will do, the row takes the place of an earlier one that can move to such a batch. `rooms` counts down.
    """
    queue = empty(len(rooms))  # A ring of the batches that have room.
    for batch in range(len(rooms)):
        queue[batch] = batch
    waiting = len(rooms)
    head = tail = draws = i64(0)
    savings = i64(_FIRST_SAVINGS)
    for turn in range(len(order)):
        row = order[turn]
        batch_of[row] = LEFT_OUT
        savings += _PROBES_PER_ROW
        for probe in range(savings // 8 if waiting else 0):
            savings -= 1
            batch = queue[u64(head)]
            head = head + 1 if head + 1 < len(queue) else 0
            mover = row
            if probe >= waiting:
                draws += 1
                mover = order[u64(below(derive(i64(0), draws), turn))]
            vacated = batch_of[u64(mover)]
            if _fits(keys, mover, batch, i64(_NOBODY)) and (
                mover == row or (vacated != LEFT_OUT and vacated != batch and _fits(keys, row, vacated, mover))
            ):
                if mover != row:
                    _leave(keys, mover, vacated)
                    _enter(keys, row, vacated)
                    batch_of[row] = vacated
                _enter(keys, mover, batch)
                batch_of[u64(mover)] = batch
                rooms[u64(batch)] -= 1
            if rooms[u64(batch)]:
                queue[u64(tail)] = batch
                tail = tail + 1 if tail + 1 < len(queue) else 0
            else:
                waiting -= 1
            if batch_of[row] != LEFT_OUT:
                break


@kernel
def trade_batches(keys: Keys, key: int, within_key: bool, batch_of: Ints) -> None:
    """Shuffle the rows' batches by swaps that bring no key into a batch twice.

    With `within_key`, rows trade only with others of the same commonest key, which a crowded batch still allows.
    """
    offsets, listed, _, _ = keys
    first = i64(0)
    for row in range(len(offsets) - 1 if within_key else len(batch_of)):
        if within_key and listed[offsets[row]] != listed[offsets[first]]:
            first = row
        for attempt in range(_TRIES):
            other = first + below(derive(key, row * i64(_TRIES) + attempt), row - first + 1)
            batch = batch_of[row]
            other_batch = batch_of[u64(other)]
            if smaller(row, other) < len(offsets) - 1 and batch != other_batch:
                if not (_fits(keys, row, other_batch, other) and _fits(keys, other, batch, row)):
                    continue
                _leave(keys, row, batch)
                _leave(keys, other, other_batch)
                _enter(keys, row, other_batch)
                _enter(keys, other, batch)
            batch_of[row] = other_batch
            batch_of[u64(other)] = batch
            break
