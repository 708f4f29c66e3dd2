"""The shuffle must not be told from an exact one. IDXGEN_TRIALS=4000000 runs these at full strength."""

import math
import os
from pathlib import Path

import numpy as np
import pytest
from chance import ALARM, fit
from hypothesis import given
from hypothesis import strategies as st

import idxgen
from idxgen.kernels import permute as kernels

TRIALS = int(os.environ.get("IDXGEN_TRIALS", 100_000))


def images(size, positions, trials=TRIALS, permute_lanes=kernels.permute_lanes):
    """One row per key, one column per position."""
    keys = np.random.default_rng(size).integers(-(2**63), 2**63, trials)
    columns = [np.full(trials, position) for position in positions]
    for column in columns:
        permute_lanes(column, keys, np.full(trials, size))
    return np.stack(columns, axis=1)


def laps(size, count=TRIALS, seed=1):
    """The orders of consecutive epochs, as users get them."""
    return idxgen.cycle(size, num_samples=size * count).indices(seed=seed, epoch=0).reshape(count, size)


def order_numbers(orders):
    numbers = np.zeros(len(orders), np.int64)
    for place in range(orders.shape[1]):
        numbers = numbers * (orders.shape[1] - place) + (orders[:, place + 1 :] < orders[:, [place]]).sum(axis=1)
    return numbers


def joint_fit(first, second, size):
    return fit(np.bincount(first * size + second, minlength=size * size))


def pair_fits(size, **options):
    """For several lags: the pair as a whole, and its difference, where a Feistel network's bias collects."""
    columns = 1 << ((size - 1).bit_length() // 2)
    lags = sorted({1, 2, 3, columns, columns + 1, 2 * columns, size // 2, size - 1} - {size})
    rows = images(size, [0, *lags], **options)
    for column in range(1, rows.shape[1]):
        gaps = (rows[:, column] - rows[:, 0]) % size - 1
        yield fit(np.bincount(gaps, minlength=size - 1))
        if size * size * 5 <= len(rows):
            yield fit(np.bincount(rows[:, 0] * (size - 1) + gaps, minlength=size * (size - 1)))


@pytest.mark.parametrize("bits", range(1, 22))
def test_is_a_permutation_around_powers_of_two(bits):
    for size in (2**bits - 1, 2**bits, 2**bits + 1):
        assert np.array_equal(np.sort(idxgen.shuffled(size).indices(seed=bits, epoch=0)), np.arange(size))


@pytest.mark.parametrize("size", [2**31 - 1, 2**32, 2**32 + 1, 10**12, 2**61 + 1, 2**62 - 1, 2**62])
def test_huge_sizes_stay_distinct_and_in_range(size):
    shard = idxgen.shuffled(size).shard(seed=0, epoch=3)
    indices = np.concatenate([shard[:50_000], shard[-50_000:]])
    assert len(np.unique(indices)) == len(indices) and indices.min() >= 0 and indices.max() < size
    assert fit(np.bincount(indices // -(-size // 100))) > ALARM


@given(st.lists(st.tuples(st.integers(-(2**63), 2**63 - 1), st.integers(1, 300) | st.integers(1, 2**62)), min_size=1))
def test_a_lane_does_not_depend_on_its_neighbours(lanes):
    keys, sizes = np.array(lanes).T.copy()
    together = keys % sizes
    alone = together.copy()
    kernels.permute_lanes(together, keys, sizes)
    for lane, (key, size) in enumerate(lanes):
        kernels.permute(alone[lane : lane + 1], key, size)
    assert np.array_equal(together, alone)


@pytest.mark.parametrize("size", range(2, 9))
def test_all_orders_are_equally_likely(size):
    count = max(TRIALS, 6 * math.factorial(size))
    assert fit(np.bincount(order_numbers(laps(size, count)), minlength=math.factorial(size))) > ALARM


@pytest.mark.parametrize("size", [9, 12, 16, 17, 18, 21, 31, 32, 33, 40, 64, 65, 100, 128, 129, 257, 513, 2049, 8193])
def test_pairs_at_several_lags(size):
    assert min(pair_fits(size)) > ALARM


@pytest.mark.parametrize("size", [17, 33, 129, 513])
def test_relative_order_of_a_rectangle_of_the_grid(size):
    columns = 1 << ((size - 1).bit_length() // 2)
    rows = images(size, [0, 1, columns, columns + 1, 2, 2 * columns])
    assert fit(np.bincount(order_numbers(rows), minlength=720)) > ALARM


@pytest.mark.parametrize("size", [5, 16, 17, 25, 32, 64])
def test_parity_is_fair(size):
    orders = laps(size, TRIALS // 4).astype(np.int8)
    inversions = sum((orders[:, place + 1 :] < orders[:, [place]]).sum(axis=1) for place in range(size))
    assert fit(np.bincount(inversions % 2)) > ALARM


@pytest.mark.parametrize("size", [10**6, 2**24, 10**9, 2**62])
@pytest.mark.parametrize("stride", [1, 8, 1024])
def test_large_shuffles_are_flat_and_neighbours_unrelated(size, stride):
    indices = idxgen.shuffled(size).shard(seed=5, epoch=0, world_size=stride)[: min(10 * TRIALS, size // 50)]
    bins = 8 if len(indices) < 10_000 else 32
    for digits in (indices // -(-size // bins), indices % bins, (indices >> (size.bit_length() // 2)) % 4):
        even = len(digits) // 2 * 2
        assert joint_fit(digits[0:even:2], digits[1:even:2], digits.max() + 1) > ALARM


@pytest.mark.parametrize("size", [3, 20, 70])
def test_laps_and_epochs_are_independent(size):
    orders = laps(size, TRIALS // 2 * 2)
    assert joint_fit(orders[0::2, 0], orders[1::2, 0], size) > ALARM
    assert np.array_equal(orders[7], idxgen.shuffled(size).indices(seed=1, epoch=7))


def test_seeds_are_independent_of_each_other_and_of_epochs():
    plan = idxgen.cycle(20, num_samples=40)
    rows = np.array([plan.indices(seed=seed, epoch=0)[[0, 20]] for seed in range(TRIALS // 8 * 2)])
    assert joint_fit(rows[0::2, 0], rows[1::2, 0], 20) > ALARM
    assert joint_fit(rows[0::2, 1], rows[1::2, 0], 20) > ALARM  # Seed s at lap 1 against seed s + 1 at lap 0.


def test_classes_and_their_laps_are_independent():
    indices = idxgen.balanced([0] * 5 + [1] * 5, per_class=5 * (TRIALS // 2 * 2)).indices(seed=2, epoch=0)
    first, second = indices[indices < 5][::5], indices[indices >= 5][::5] - 5
    assert joint_fit(first, second, 5) > ALARM
    assert joint_fit(first[0::2], first[1::2], 5) > ALARM


def test_seeds_and_epochs_do_not_overlap():
    fields = [(0, 0), (0, 1), (1, 0), (2**32, 0), (2**63, 0), (2**64 - 1, 0), (0, 2**32 - 1)]
    orders = {idxgen.shuffled(50).indices(seed=seed, epoch=epoch).tobytes() for seed, epoch in fields}
    assert len(orders) == len(fields)


def test_the_pair_test_fails_when_rounds_are_cut():
    source = Path(kernels.__file__).read_text() + "\nMIXING_BITS, LEAST_ROUNDS = 1, 2\n"
    weakened = {"__name__": "weakened", "__package__": "idxgen.kernels"}
    exec(source, weakened)
    for size in (17, 65, 129):
        assert min(pair_fits(size, trials=100_000, permute_lanes=weakened["permute_lanes"])) < ALARM


@pytest.mark.parametrize("strategy", [idxgen.shuffled, idxgen.uniform])
def test_nearby_sizes_are_unrelated(strategy):
    first, second = (strategy(size).shard(seed=0, epoch=0)[:90_000] // 10_000 for size in (100_000, 99_999))
    assert joint_fit(first, second, 10) > ALARM


def test_nearby_tiny_sizes_are_unrelated():
    assert fit(np.bincount(laps(5)[:, 0] * 6 + laps(6)[:, 0])) > ALARM


def test_running_backwards_is_the_inverse_at_every_small_size():
    for size in range(1, 1100):
        values = np.arange(size)
        kernels.permute(values, size * 977, size)
        kernels.unpermute(values, size * 977, size)
        assert np.array_equal(values, np.arange(size))


@pytest.mark.parametrize("bits", range(10, 63))
def test_running_backwards_is_the_inverse_around_powers_of_two(bits):
    for size in (2**bits - 1, 2**bits, min(2**bits + 1, 2**62), 3 * 2 ** (bits - 2) + 5):
        places = np.append(np.random.default_rng(bits).integers(size, size=2000), [0, size - 1])
        values = places.copy()
        kernels.unpermute(values, -bits, size)
        assert 0 <= values.min() <= values.max() < size
        kernels.permute(values, -bits, size)
        assert np.array_equal(values, places)
