"""Finding tokens in a lap: all documents in shuffled order, laid end to end.

A lap's `table` has the tokens that come before every BLOCK-th place, and then their total. Its `header` says how it is
shuffled and where the lengths lie in `raw`. Those are read as bytes, so that one kernel serves any integer type, in
place and unaligned.
"""

from .jit import helper, kernel
from .memory import empty
from .permute import permute, unpermute
from .words import Bytes, Ints, Matrix, high_product, i64, larger, low_product, smaller, u64, wrapping_add

BLOCK_BITS = 8  # It is no part of the stream. A block costs 8 bytes, and a lookup reads a quarter of one.
BLOCK = 1 << BLOCK_BITS
_TILE = 32  # Lengths that are read at a time, so that their cache misses overlap.

# The entries of a header. A length's lowest byte is at FIRST + document * STRIDE, and the next BYTE_STEP further on.
KEY, IS_SHUFFLED, DOCUMENTS, FIRST, STRIDE, BYTE_STEP, BYTES = range(7)
# The columns of a matrix of pieces. LENGTH is that of the whole document.
DOCUMENT, START, STOP, LENGTH = range(4)

_ODD = 0x2545F4914F6CDD1D


@kernel
def add_to_blocks(lengths: Ints, first_document: int, header: Ints, totals: Ints) -> tuple[int, int]:
    """Add each length to the total of the block that its document is shuffled into.

    Return a hash that adds up over the column, and all the bits that any length has.
    """
    places = empty(len(lengths))
    bits = i64(0)
    for i in range(len(lengths)):
        places[i] = first_document + i
        bits |= lengths[i]
    if header[IS_SHUFFLED]:
        permute(places, header[KEY], header[DOCUMENTS])
    for i in range(len(lengths)):
        totals[u64(places[i] >> BLOCK_BITS)] += lengths[i]
    digest = i64(0)
    factor = low_product(first_document, _ODD)
    for i in range(len(lengths)):
        factor = wrapping_add(factor, _ODD)
        word = lengths[i] ^ _ODD
        digest = wrapping_add(digest, high_product(word, factor) ^ low_product(word, factor))
    return digest, bits


@kernel
def _read_places(raw: Bytes, header: Ints, first_place: int, documents: Ints, lengths: Ints) -> None:
    """Write the documents that stand at consecutive places of the lap, and their lengths."""
    for i in range(len(documents)):
        documents[i] = first_place + i
        lengths[i] = 0
    if header[IS_SHUFFLED]:
        unpermute(documents, header[KEY], header[DOCUMENTS])
    stride = header[STRIDE]
    for byte in range(header[BYTES]):
        first = header[FIRST] + byte * header[BYTE_STEP]
        for i in range(len(documents)):
            lengths[i] |= i64(raw[u64(first + documents[i] * stride)]) << (8 * byte)


@helper
def _block_of(table: Ints, token: int) -> int:
    block = i64(0)
    count = len(table) - 1
    while count > 1:
        half = count >> 1
        block += half if table[u64(block + half)] <= token else 0
        count -= half
    return block


@kernel
def _place_before(raw: Bytes, header: Ints, table: Ints, token: int, tile: Matrix) -> tuple[int, int]:
    """Return a place at or before the document with this token, and that place's first token."""
    block = _block_of(table, token)
    first_place = block << BLOCK_BITS
    if token - table[block] <= table[block + 1] - token:
        return first_place, table[block]
    place = smaller(first_place + BLOCK, header[DOCUMENTS])  # The block's end is nearer, so walk back from there.
    reached = table[block + 1]
    while reached > token and place > first_place:
        count = smaller(place - first_place, _TILE)
        _read_places(raw, header, place - count, tile[0][:count], tile[1])
        while reached > token and count:
            count -= 1
            place -= 1
            reached -= tile[1, count]
    return place, reached


@kernel
def pieces_between(raw: Bytes, header: Ints, table: Ints, start: int, end: int) -> Matrix:
    """Return a row for each piece of a document among these tokens of the lap, in order."""
    tile = empty((2, _TILE))
    place, token = _place_before(raw, header, table, start, tile)
    last_place = smaller((_block_of(table, end - 1) + 1) << BLOCK_BITS, header[DOCUMENTS])
    pieces = empty((smaller(last_place - place, end - start), 4))
    count = 0
    while token < end and place < last_place:
        documents = tile[0][: smaller(last_place - place, _TILE)]
        lengths = tile[1]
        _read_places(raw, header, place, documents, lengths)
        for i in range(len(documents)):
            first = larger(start - token, 0)
            stop = smaller(end - token, lengths[i])
            if first < stop:
                pieces[count, DOCUMENT] = documents[i]
                pieces[count, START] = first
                pieces[count, STOP] = stop
                pieces[count, LENGTH] = lengths[i]
                count += 1
            token += lengths[i]
        place += len(documents)
    return pieces[:count]


@kernel
def tokens_at(raw: Bytes, header: Ints, table: Ints, places: Ints, starts: Ints, ends: Ints) -> None:
    """Write where in the lap the documents at these ascending places start and end."""
    documents = empty(BLOCK)
    lengths = empty(BLOCK)
    first = 0
    while first < len(places):
        block = places[first] >> BLOCK_BITS
        end = first + 1
        while end < len(places) and places[end] >> BLOCK_BITS == block:
            end += 1
        first_place = block << BLOCK_BITS
        count = places[end - 1] - first_place + 1
        _read_places(raw, header, first_place, documents[:count], lengths)
        token = table[block]
        for i in range(count):
            if places[first] == first_place + i:
                starts[first] = token
                ends[first] = token + lengths[i]
                first += 1
            token += lengths[i]
