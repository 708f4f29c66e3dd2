"""The laws of token windows, against a slow version."""

import hashlib
from collections import Counter
from itertools import chain, pairwise

import numpy as np
import pytest
from catalogue import noise, seeds
from chance import ALARM, assert_same_law, fit
from hypothesis import assume, given
from hypothesis import strategies as st
from slow_windows import cut, order_of_documents, spelled, tokens_in, web_lengths, windows_of

import idxgen as ig
from idxgen_adapters.plain import Sampler

LAPS = 4096
laps = st.sampled_from([0, 1, 7, LAPS - 1])


@st.composite
def columns(draw):
    """Up to three blocks of documents, with runs of empty ones."""
    count = draw(st.integers(1, 20) | st.integers(250, 800))
    rng = np.random.default_rng(draw(st.integers(0, 99)))
    lengths = rng.integers(0, draw(st.sampled_from([2, 9, 40])), count) * (rng.random(count) < draw(st.floats(0.02, 1)))
    lengths[rng.integers(count)] += draw(st.sampled_from([1, 30, 400]))
    return lengths.tolist()


@st.composite
def shapes(draw):
    size = draw(st.integers(1, 50))
    return size, draw(st.just(0) | st.integers(0, size - 1))


@given(columns(), shapes(), seeds, laps)
def test_a_lap_is_the_shuffled_documents_cut_into_windows(lengths, shape, seed, lap):
    size, overlap = shape
    expected = cut(tokens_in(order_of_documents(len(lengths), seed, lap), lengths), size, overlap)
    if not expected:
        with pytest.raises(ValueError, match="at least one window"):
            ig.token_windows(lengths, size=size, overlap=overlap, seed=seed)
        return
    plan = ig.token_windows(lengths, size=size, overlap=overlap, seed=seed)
    assert len(plan) == (sum(lengths) - overlap) // (size - overlap)
    assert windows_of(plan, lap) == expected


@given(columns(), shapes())
def test_evaluation_misses_no_token(lengths, shape):
    plan = ig.token_windows(lengths, size=shape[0], overlap=shape[1], shuffle=False)
    assert windows_of(plan) == cut(tokens_in(range(len(lengths)), lengths), *shape, keeps_rest=True)
    assert plan.indices().tolist() == list(range(plan.dataset_size))
    assert plan.layout().tail == "exact"


@given(seeds, st.integers(0, 2**32 - 1))
def test_an_epoch_gives_each_window_of_its_lap_once(seed, epoch):
    plan = ig.token_windows([7] * 100, size=10)
    first = epoch % LAPS * 70
    assert plan.dataset_size == LAPS * 70
    assert sorted(plan.indices(seed=seed, epoch=epoch)) == list(range(first, first + 70))


@given(columns(), st.integers(1, 60), seeds, laps, st.booleans())
def test_whole_windows_hold_every_token_once(lengths, size, seed, lap, shuffle):
    plan = ig.token_windows(lengths, size=size, whole=True, seed=seed, shuffle=shuffle)
    windows = windows_of(plan, lap if shuffle else 0)
    assert all(1 <= len(window) <= size for window in windows)
    assert sorted(chain.from_iterable(windows)) == tokens_in(range(len(lengths)), lengths)
    assert len(plan) == len(ig.token_windows([sum(lengths)], size=size, whole=True))


@pytest.mark.parametrize("size", [1, 2, 3, 8, 9])
@pytest.mark.parametrize("length", [1, 4, 5, 8, 9, 17])
def test_whole_windows_of_equal_documents_over_many_runs(size, length):
    plan = ig.token_windows([length] * 3001, size=size, whole=True)
    spans = [plan.spans(index) for index in range(len(plan))]
    assert all(1 <= (each[:, 2] - each[:, 1]).sum() <= size for each in spans)
    assert len(set(spelled(np.concatenate(spans)))) == 3001 * length


def test_few_web_documents_are_cut():
    lengths = web_lengths(40_000)
    plan = ig.token_windows(lengths, size=4096, whole=True)
    pieces = np.bincount(np.concatenate([plan.spans(index)[:, 0] for index in range(len(plan))]))
    assert lengths.sum() / len(plan) / 4096 > 0.998
    assert (pieces[lengths <= 4096] > 1).mean() < 0.002


def built(lengths, shape, whole, **options):
    assume(sum(lengths) >= shape[0])
    return ig.token_windows(lengths, size=shape[0], overlap=0 if whole else shape[1], whole=whole, **options)


@given(columns(), shapes(), st.booleans(), st.booleans(), laps, st.data())
def test_holding_is_a_search_of_the_lap(lengths, shape, whole, shuffle, lap, data):
    plan = built(lengths, shape, whole, shuffle=shuffle)
    lap *= shuffle
    documents = [*data.draw(st.lists(st.integers(0, len(lengths) - 1))), int(np.argmax(lengths))]
    indices = range(lap * len(plan), (lap + 1) * len(plan))
    expected = [index for index in indices if set(plan.spans(index)[:, 0]) & set(documents)]
    assert plan.holding(documents, lap=lap).tolist() == expected
    assert plan.holding([], lap=lap).tolist() == []


def test_holding_a_document_that_fills_many_runs():
    plan = ig.token_windows([3] * 2000 + [9000], size=4, whole=True)
    assert plan.holding(2000).tolist() == [index for index in range(len(plan)) if 2000 in plan.spans(index)[:, 0]]


@given(columns(), shapes(), st.booleans(), seeds, laps, st.data())
def test_without_documents_replaces_only_their_windows(lengths, shape, whole, seed, lap, data):
    plan = built(lengths, shape, whole)
    documents = data.draw(st.sets(st.integers(0, len(lengths) - 1), max_size=5))
    share = len(plan.holding(documents)) / len(plan)
    if share > 0.5:
        with pytest.raises(ValueError, match="at most half"):
            plan.without_documents(documents)
        return
    clean = plan.without_documents(documents)
    old, new = (each.indices(seed=seed, epoch=lap) for each in (plan, clean))
    holding = plan.holding(documents, lap=lap)
    assert (old != new).tolist() == np.isin(old, holding).tolist()
    assert not documents & {document for index in new for document in clean.spans(index)[:, 0]}
    assert len(holding) == len(plan) or set(new) <= set(old)
    assert clean.describe()["replaced"] == share


def test_stand_ins_are_uniform_and_exclusions_add_up():
    plan = ig.token_windows([10] * 30, size=10)
    clean = plan.without_documents([1, 2]).without_documents([2, 9])
    assert clean.fingerprint == plan.without_documents([9, 2, 1]).fingerprint != plan.fingerprint
    uses = Counter(index for seed in range(1500) for index in clean.indices(seed=seed, epoch=0).tolist())
    assert len(uses) == 27
    assert max(max(np.bincount(clean.indices(seed=seed, epoch=0))) for seed in range(200)) == 2
    assert fit([count - 1500 for count in uses.values()]) > ALARM


def test_a_lap_with_no_other_window_takes_those_of_lap_0():
    plans = (ig.token_windows([4, 4, 4], size=6, seed=seed) for seed in range(99))
    plan = next(plan for plan in plans if len(plan.holding(0)) == 1)
    lap = next(lap for lap in range(99) if len(plan.holding(0, lap=lap)) == 2)
    assert all(0 not in plan.spans(index)[:, 0] for index in plan.without_documents(0).indices(seed=0, epoch=lap))


def test_a_state_loads_with_or_without_documents_also_in_a_mix():
    web, code = ig.token_windows([7] * 500, size=10), ig.token_windows([9] * 500, size=10)
    old, new = (ig.mix([each, code], [1, 1], num_samples=128) for each in (web, web.without_documents(range(30))))
    running, resumed = Sampler(old, seed=0), Sampler(new, seed=0)
    list(running)
    for state, epoch, position in ((running.state_dict(steps=50), 0, 50), (running.state_dict(), 1, 0)):
        resumed.load_state_dict(state)
        assert list(resumed) == new.indices(seed=0, epoch=epoch)[position:].tolist()


def test_documents_meet_as_in_an_exact_shuffle():
    count, rng = 300, np.random.default_rng(0)
    plan = ig.token_windows([1] * count, size=count)
    ours = [plan.spans(lap)[:, 0] for lap in range(1500)]
    exact = [rng.permutation(count) for _ in range(1500)]
    for figure in (
        lambda a, b: (a - b) % count,
        lambda a, b: a // 20 * 15 + b // 20,
        lambda a, b: a % 16 * 16 + b % 16,
    ):
        assert_same_law(
            *(np.concatenate([figure(order[:-1:2], order[1::2]) for order in orders]) for orders in (ours, exact))
        )

    def met_again(orders):
        return [len(set(pairwise(first)) & set(pairwise(second))) for first, second in pairwise(orders)]

    assert_same_law(met_again(ours), met_again(exact))


def test_neighbours_in_a_large_corpus_are_unrelated():
    count = 3_000_001
    order = ig.token_windows(np.ones(count, np.int8), size=400_000).spans(3)[:, 0]
    for digits in (order * 32 // count, order % 32, order >> 11 & 31):
        assert fit(np.bincount(digits[0::2] * 32 + digits[1::2], minlength=1024)) > ALARM


@pytest.mark.parametrize("whole", [False, True])
def test_one_document_of_a_trillion_tokens(whole):
    plan = ig.token_windows([5, 2**40, 2**33, 7], size=4096, whole=whole)
    assert len(plan) == pytest.approx((2**40 + 2**33) / 4096, rel=0.001)
    spans = np.concatenate([plan.spans(index) for index in plan.shard(seed=0, epoch=3)[:50]])
    assert spans[:, 2].max() > 2**39
    assert (spans[:, 2] - spans[:, 1]).max() == 4096
    clean = plan.without_documents([2, 3])
    assert all(set(plan.spans(index)[:, 0]) <= {0, 1} for index in clean.shard(seed=0, epoch=1)[:1000])
    assert all(2 in plan.spans(index)[:, 0] for index in plan.holding(2)[[0, 2**20, -1]])


def test_narrow_lengths_add_up_beyond_32_bits():
    plan = ig.token_windows(np.full(100_000, 2**16 - 1, np.uint16), size=2**16 - 1)
    assert len(plan) == 100_000
    assert plan.spans(99_999)[0, 1:].tolist() == [0, 2**16 - 1]


def test_thousands_of_corpora_in_one_mix():
    sources = [ig.token_windows([40 + number % 50] * 5, size=16, seed=number) for number in range(2000)]
    plan = ig.mix(sources, np.arange(1, 2001), num_samples=10**9)
    firsts = np.cumsum([0, *(source.dataset_size for source in sources)])
    for index in plan.shard(seed=0, epoch=0)[-200:]:
        number = firsts.searchsorted(index, "right") - 1
        assert len(spelled(sources[number].spans(index - firsts[number]))) == 16


def test_the_spans_are_the_same_on_every_machine():
    lengths = noise(5000, 4) % 300 * (noise(5000, 5) % 9 > 0)
    digest = hashlib.sha256()
    for options in ({"overlap": 1}, {"whole": True}):
        plan = ig.token_windows(lengths, size=256, seed=2**64 - 1, **options)
        digest.update(plan.fingerprint.encode())
        for index in plan.shard(seed=0, epoch=5):
            digest.update(plan.spans(index).astype("<i8").tobytes())
    assert digest.hexdigest()[:16] == "e287c0c76e3b9985"


WINDOWS = ig.token_windows([9] * 9, size=4)


@pytest.mark.parametrize(
    "call, kind, message",
    [
        (lambda: ig.token_windows([], size=4), ValueError, "lengths must not be empty"),
        (lambda: ig.token_windows([0, 0], size=4, shuffle=False), ValueError, "all be zero"),
        (lambda: ig.token_windows(np.array([9, -1], np.int8), size=4), ValueError, "got -1 at row 1"),
        (lambda: ig.token_windows(np.array([9, 2**63], np.uint64), size=4), ValueError, f"got {2**63} at row 1"),
        (lambda: ig.token_windows(np.full(9, 2**61), size=4), ValueError, "add up to at most"),
        (lambda: ig.token_windows([2**61], size=4), ValueError, "number of windows"),
        (lambda: ig.token_windows([9, 1.5], size=4), ValueError, "whole numbers"),
        (lambda: ig.token_windows([9, None], size=4), ValueError, "missing"),
        (lambda: ig.token_windows([[1, 2], [3, 4]], size=4), ValueError, r"map\(len"),
        (lambda: ig.token_windows([9], size=0), ValueError, "size must be at least 1"),
        (lambda: ig.token_windows([9], size=4, overlap=4), ValueError, "overlap must be below"),
        (lambda: ig.token_windows([9], size=4, overlap=1, whole=True), ValueError, "cannot go with overlap"),
        (lambda: WINDOWS.spans(-1), IndexError, "outside"),
        (lambda: WINDOWS.spans(WINDOWS.dataset_size), IndexError, "outside"),
        (lambda: WINDOWS.holding([9]), ValueError, "documents must be below 9"),
        (lambda: WINDOWS.without([1]), TypeError, "without_documents"),
        (lambda: ig.token_windows([9], size=4, shuffle=False).without_documents(0), ValueError, "length of 0"),
    ],
)
def test_bad_input_is_refused(call, kind, message):
    with pytest.raises(kind, match=message):
        call()
