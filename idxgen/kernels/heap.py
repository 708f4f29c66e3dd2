"""A heap of packs, with the roomiest on top. It is a matrix whose root is row 1, and whose row 0 holds its size."""

from .jit import helper
from .memory import empty
from .words import Matrix, u64

_ROOM, _PACK = range(2)


@helper
def new_heap(most: int) -> Matrix:
    heap = empty((most + 1, 2))
    heap[0, 0] = 0
    return heap


@helper
def most_room(heap: Matrix) -> int:
    """It is -1 for an empty heap."""
    return heap[1, _ROOM] if heap[0, 0] else -1


@helper
def push(heap: Matrix, room: int, pack: int) -> None:
    at = heap[0, 0] = heap[0, 0] + 1
    while at > 1 and heap[u64(at >> 1), _ROOM] < room:
        heap[u64(at), _ROOM] = heap[u64(at >> 1), _ROOM]
        heap[u64(at), _PACK] = heap[u64(at >> 1), _PACK]
        at >>= 1
    heap[u64(at), _ROOM] = room
    heap[u64(at), _PACK] = pack


@helper
def pop(heap: Matrix) -> int:
    roomiest = heap[1, _PACK]
    last = heap[0, 0]
    heap[0, 0] = last - 1
    at = 1
    while 2 * at < last:
        child = 2 * at + (heap[u64(2 * at + 1), _ROOM] > heap[u64(2 * at), _ROOM])
        if heap[u64(child), _ROOM] <= heap[u64(last), _ROOM]:
            break
        heap[u64(at), _ROOM] = heap[u64(child), _ROOM]
        heap[u64(at), _PACK] = heap[u64(child), _PACK]
        at = child
    heap[u64(at), _ROOM] = heap[u64(last), _ROOM]
    heap[u64(at), _PACK] = heap[u64(last), _PACK]
    return roomiest
