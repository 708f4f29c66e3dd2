"""Sorting rows into classes."""

from .jit import kernel
from .keys import derive
from .memory import zeros
from .words import Ints, Matrix, i64, u64


@kernel
def count_labels(labels: Ints, lowest: int, counts: Ints) -> None:
    for row in range(len(labels)):
        counts[u64(labels[row] - lowest)] += 1


@kernel
def place_rows(labels: Ints, first_row: int, lowest: int, cursors: Ints, members: Ints) -> None:
    """Write each row where its label's cursor stands, and move that on."""
    for row in range(len(labels)):
        slot = u64(labels[row] - lowest)
        members[u64(cursors[slot])] = first_row + row
        cursors[slot] += 1


@kernel
def pack_rows(labels: Ints, lowest: int, dropped_bits: int, row_bits: int, packed: Ints) -> None:
    for row in range(len(labels)):
        packed[row] = i64((u64(labels[row]) - u64(lowest)) >> u64(dropped_bits)) << row_bits | row


@kernel
def unpack_rows(labels: Ints, row_bits: int, packed: Ints, sorted_labels: Ints) -> bool:
    """Leave only the rows in `packed`, and fetch their labels. Returns whether those ascend."""
    for i in range(len(packed)):
        packed[i] &= (1 << row_bits) - 1
        sorted_labels[i] = labels[u64(packed[i])]
    falls = 0
    for i in range(len(packed) - 1):
        falls += sorted_labels[i] > sorted_labels[i + 1]
    return falls == 0


@kernel
def keep_distinct(sorted_labels: Ints, offsets: Ints) -> int:
    """Move the distinct labels to the front, write where each began, and return how many they are."""
    count = 1
    offsets[0] = 0
    previous = sorted_labels[0]
    for i in range(1, len(sorted_labels)):
        label = sorted_labels[u64(i)]
        sorted_labels[u64(count)] = label
        offsets[u64(count)] = i
        count = count + (label != previous)
        previous = label
    offsets[count] = len(sorted_labels)
    return count


@kernel
def number_rows(rows: Matrix, codes: Ints, firsts: Ints) -> int:
    """Give equal rows of a matrix equal codes, in order of appearance. Returns how many there are."""
    for row in range(len(rows)):
        word = i64(0)
        for j in range(rows.shape[1]):
            word = derive(word, rows[row, j])
        codes[row] = word
    table = zeros((256, 2))  # Each slot: a hash, and its code plus one.
    count = 0
    for row in range(len(rows)):
        if count > (len(table) >> 4 if count < 2**13 else len(table) >> 1):  # Sparse while it fits the cache.
            old = table
            table = zeros((4 * len(table), 2))
            for entry in range(len(old)):
                if old[entry, 1]:
                    slot = old[entry, 0] & (len(table) - 1)
                    while table[u64(slot), 1]:
                        slot = (slot + 1) & (len(table) - 1)
                    table[u64(slot), 0], table[u64(slot), 1] = old[entry, 0], old[entry, 1]
        slot = codes[row] & (len(table) - 1)
        while table[u64(slot), 1]:
            same = table[u64(slot), 0] == codes[row]
            if same:
                first = u64(firsts[u64(table[u64(slot), 1] - 1)])
                for j in range(rows.shape[1]):
                    same &= rows[first, j] == rows[row, j]
            if same:
                break
            slot = (slot + 1) & (len(table) - 1)
        if table[u64(slot), 1] == 0:
            firsts[count] = row
            count += 1
            table[u64(slot), 0] = codes[row]
            table[u64(slot), 1] = count
        codes[row] = table[u64(slot), 1] - 1
    return count


@kernel
def label_rows(offsets: Ints, members: Ints, numbers: Ints) -> None:
    """Write each row's class number."""
    for number in range(len(offsets) - 1):
        for slot in range(offsets[number], offsets[number + 1]):
            numbers[u64(members[u64(slot)])] = number
