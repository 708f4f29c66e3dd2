"""Batches of frames from a few sequences.

Sequence s is members[offsets[s]:offsets[s + 1]], in time order. Its segments are numbers
segment_offsets[s] and up, longest first; segment g starts at member segment_starts[g], and
segment_totals[g] frames lie in the segments before it. Category c is
category_members[category_offsets[c]:category_offsets[c + 1]]. Empty arrays switch a feature off.
"""

from .jit import helper, kernel
from .keys import below, derive, derive_key, purpose
from .lookup import gather
from .memory import empty, zeros
from .permute import permute_lanes
from .words import Ints, Matrix, bit_length, i64, larger, low_product, smaller, u64

_PURPOSE = purpose("scenes")

# One batch keeps its notes in a small hash table, so that its cost is independent of the number of
# sequences. A note's name is a number and one of these kinds; entries of earlier batches count as empty.
_CATEGORY_DECK, _CATEGORY_TURN, _MEMBER_DECK, _SEQUENCE_DECK, _USED = range(5)
_SPREAD = 0x61C8864680B583EB  # Fibonacci hashing.


@helper
def _note(notes: Matrix, stamp: int, kind: int, number: int, default: int) -> int:
    """The table row of a note, whose value, in column 2, starts as `default`."""
    name = number * 8 + kind
    row = (low_product(name, _SPREAD) >> 32) & (len(notes) - 1)
    while notes[u64(row), 0] == stamp:
        if notes[u64(row), 1] == name:
            return row
        row = (row + 1) & (len(notes) - 1)
    notes[u64(row), 0] = stamp
    notes[u64(row), 1] = name
    notes[u64(row), 2] = default
    return row


@helper
def _deal(notes: Matrix, stamp: int, deck: int, word: int, top: int, end: int) -> int:
    """One step of Fisher-Yates on cards top..end-1, which writes down only the cards it has moved."""
    place = top + below(word, end - top)
    row = u64(_note(notes, stamp, deck, place, place))
    card, notes[row, 2] = notes[row, 2], notes[u64(_note(notes, stamp, deck, top, top)), 2]
    return card


@kernel
def _by_category(
    category_offsets: Ints, category_members: Ints, notes: Matrix, stamp: int, key: int, wanted: int, chosen: Ints
) -> int:
    """Fill `chosen` with the sequences of `wanted` category draws, and return how many they are."""
    categories = len(category_offsets) - 1
    drawn = count = i64(0)
    tally = zeros((smaller(wanted, categories), 2))  # In order of first draw: category, draws.
    for draw in range(wanted):
        word = derive(key, 2 * draw)
        if wanted <= categories:
            category = _deal(notes, stamp, i64(_CATEGORY_DECK), word, draw, categories)
            turn = drawn
        else:
            category = below(word, categories)
            turn = notes[u64(_note(notes, stamp, i64(_CATEGORY_TURN), category, drawn)), 2]
        drawn += turn == drawn
        tally[turn, 0] = category
        tally[turn, 1] += 1
    for turn in range(drawn):
        first, end = category_offsets[tally[turn, 0]], category_offsets[tally[turn, 0] + 1]
        for top in range(first, smaller(first + tally[turn, 1], end)):
            card = _deal(notes, stamp, i64(_MEMBER_DECK), derive(key, 2 * count + 1), top, end)
            chosen[count] = category_members[card]
            count += 1
    return count


@helper
def _window(segment_starts: Ints, segment_totals: Ints, first: int, end: int, k: int, word: int) -> tuple[int, int]:
    """The start and length of a window around a uniform pivot in segments first..end-1."""
    k = smaller(k, segment_totals[first + 1] - segment_totals[first])  # If none has k frames, the longest stay.
    kept = first + 1
    while kept < end:
        middle = (kept + end) >> 1
        if segment_totals[middle + 1] - segment_totals[middle] >= k:
            kept = middle + 1
        else:
            end = middle
    pivot = segment_totals[first] + below(word, segment_totals[kept] - segment_totals[first])
    while kept - first > 1:
        middle = (first + kept) >> 1
        if segment_totals[middle] <= pivot:
            first = middle
        else:
            kept = middle
    last_start = segment_totals[first + 1] - segment_totals[first] - k
    return segment_starts[first] + larger(0, smaller(pivot - segment_totals[first] - k // 2, last_start)), k


@kernel
def scene_batches(
    offsets: Ints,
    members: Ints,
    category_offsets: Ints,
    category_members: Ints,
    segment_offsets: Ints,
    segment_starts: Ints,
    segment_totals: Ints,
    options: Ints,
    batch_size: int,
    refill: bool,
    seed: int,
    epoch: int,
    batches: Ints,
) -> tuple[Ints, Ints]:
    """The batches end to end, and their offsets."""
    sequences = len(offsets) - 1
    consecutive = len(segment_starts) > 0
    lanes = len(batches) * smaller(batch_size, len(members))
    slots = empty(lanes)
    firsts = empty(lanes)
    keys = empty(lanes)
    sizes = empty(lanes)
    chosen = empty(smaller(batch_size, sequences))
    notes = zeros((16 << bit_length(len(chosen) - 1), 3))  # At most 9 notes per sequence.
    batch_offsets = zeros(len(batches) + 1)
    epoch_key = derive_key(i64(_PURPOSE), seed, epoch)
    filled = 0
    for batch in range(len(batches)):
        key = derive(epoch_key, batches[batch])
        stamp = batch + 1
        full = filled + batch_size
        k = options[below(derive(key, i64(0)), len(options))]
        category_key = derive(key, i64(1))
        sequence_key = derive(key, i64(2))
        frame_key = derive(key, i64(3))
        wanted = (batch_size + k - 1) // k
        listed = i64(0)
        if len(category_members):
            wanted = listed = _by_category(
                category_offsets, category_members, notes, stamp, category_key, wanted, chosen
            )
        taken = dealt = i64(0)
        while filled < full and taken < (sequences if refill else smaller(wanted, sequences)):
            if taken < listed:
                sequence = chosen[taken]
            else:
                if dealt == 0:
                    for i in range(listed):
                        _note(notes, stamp, i64(_USED), chosen[i], i64(1))
                sequence = _deal(notes, stamp, i64(_SEQUENCE_DECK), derive(sequence_key, dealt), dealt, sequences)
                dealt += 1
                if listed and notes[u64(_note(notes, stamp, i64(_USED), sequence, i64(0))), 2]:
                    continue
            word = derive(frame_key, taken)
            taken += 1
            if consecutive:
                segment, end = segment_offsets[sequence], segment_offsets[sequence + 1]
                first, size = _window(segment_starts, segment_totals, segment, end, k, word)
            else:
                first = offsets[sequence]
                size = offsets[sequence + 1] - offsets[sequence]
            for slot in range(smaller(smaller(k, size), full - filled)):
                lane = u64(filled)
                slots[lane] = slot
                firsts[lane] = first
                keys[lane] = word
                sizes[lane] = size
                filled += 1
        batch_offsets[batch + 1] = filled
    slots = slots[:filled]
    if not consecutive:
        permute_lanes(slots, keys, sizes)
    for i in range(filled):
        slots[i] += firsts[i]
    gather(members, slots)
    return slots, batch_offsets
