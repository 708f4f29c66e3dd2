"""All randomness: keys derived by hashing, and the bounded draw.

A key is 64 bits in an int64. Each strategy hashes its own purpose with the seed, then the
epoch, then whatever else sets a draw apart, always one field at a time. The purposes' names are part of
the streams and never change.
"""

import hashlib

from .jit import helper, kernel
from .words import high_product, i64, low_product, shift_right, u64, wrapping_add

# SplitMix64 (Steele, Lea and Flood, 2014), with its constants as signed words.
_GOLDEN = 0x9E3779B97F4A7C15 - 2**64
_FIRST = 0xBF58476D1CE4E5B9 - 2**64
_SECOND = 0x94D049BB133111EB - 2**64


def purpose(name: str) -> int:
    """A number that keeps one use of a seed apart from all others."""
    return int.from_bytes(hashlib.sha256(name.encode()).digest()[:8], "little", signed=True)


@helper
def derive(key: int, field: int) -> int:
    """Output number `field` of the SplitMix64 generator whose state is `key`."""
    word = wrapping_add(key, low_product(wrapping_add(field, 1), _GOLDEN))
    word = low_product(word ^ shift_right(word, 30), _FIRST)
    word = low_product(word ^ shift_right(word, 27), _SECOND)
    return word ^ shift_right(word, 31)


@kernel
def derive_key(use: int, seed: int, field: int) -> int:
    """The key of one epoch, lap or source, for a `purpose`."""
    return derive(derive(derive(i64(0), use), seed), field)


@helper
def below(word: int, bound: int) -> int:
    """An unbiased draw from range(bound), given a random word (Lemire, 2019)."""
    if u64(low_product(word, bound)) < u64(bound):  # Spares nearly every draw the division.
        attempt = i64(0)
        while u64(low_product(word, bound)) < u64(-bound) % u64(bound):
            word = derive(word, attempt)
            attempt += 1
    return high_product(word, bound)
