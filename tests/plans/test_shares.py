"""Shares that the user names, and shares of a column such as tokens."""

from fractions import Fraction

import numpy as np
import pytest
from catalogue import label_columns, seeds, stream
from hypothesis import assume, given
from hypothesis import strategies as st

import idxgen as ig


def slow_counts(weights, length):
    exact = [length * Fraction(weight) / sum(map(Fraction, weights)) for weight in weights]
    counts = list(map(int, exact))
    for number in sorted(range(len(exact)), key=lambda number: counts[number] - exact[number])[: length - sum(counts)]:
        counts[number] += 1
    return counts


def counts_of(plan, labels, seed=0):
    drawn = np.array(labels)[plan.indices(seed=seed, epoch=0)]
    return [int((drawn == label).sum()) for label in sorted(set(labels))]


@given(label_columns, st.integers(2000, 3000), seeds, st.booleans(), st.data())
def test_counts_are_the_shares_by_largest_remainder(labels, length, seed, uses_by, data):
    shares = {label: data.draw(st.integers(0, 9)) for label in sorted(set(labels))}
    assume(any(shares.values()))
    by = data.draw(st.lists(st.integers(1, 9), min_size=len(labels), max_size=len(labels))) if uses_by else None
    sums = {
        label: sum(amount for amount, own in zip(by or [1] * 40, labels, strict=False) if own == label)
        for label in shares
    }
    weights = [Fraction(share * labels.count(label), sums[label]) for label, share in shares.items()]
    plan = ig.proportioned(labels, shares, by=by, num_samples=length)
    assert counts_of(plan, labels, seed) == slow_counts(weights, length)


@given(label_columns, st.floats(0, 1))
def test_tempering_by_ones_is_tempering_the_rows(labels, power):
    plans = (ig.tempered(labels, power=power, by=by, num_samples=999) for by in (None, [1] * len(labels)))
    first, second = (counts_of(plan, labels) for plan in plans)
    assert np.abs(np.subtract(first, second)).max() <= 1


def test_shares_of_the_column_follow_its_totals_to_the_power():
    labels = np.repeat([0, 1, 2], [6000, 3000, 1000])
    seconds = np.array([2.0, 30.0, 0.5])[labels]
    report = ig.audit(ig.tempered(labels, power=0.3, by=seconds), labels, lengths=seconds, seed=0)
    wanted = np.bincount(labels, seconds) ** 0.3
    assert report.sample_length_shares == pytest.approx(wanted / wanted.sum(), rel=0.005)
    assert report.data_length_shares == pytest.approx(np.array([12_000, 90_000, 500]) / 102_500)
    assert "of sample length" in str(report)


def test_tempering_hours_keeps_the_whole_of_common_voice(real_data):
    clips = real_data("commonvoice17_counts")["train_clips"]
    language = np.arange(len(clips), dtype=np.int8).repeat(clips)
    seconds = (3 + np.arange(len(clips)) % 5)[language]
    plan = ig.tempered(language, power=0.3, by=seconds)
    report = ig.audit(plan, language, lengths=seconds, seed=0)
    wanted = report.data_length_shares**0.3
    assert len(plan) == clips.sum()
    assert report.sample_length_shares == pytest.approx(wanted / wanted.sum(), rel=0.01)


def test_coverage_is_even_and_a_share_of_zero_never_comes():
    labels = np.repeat(["a", "b", "c"], [70, 20, 10])
    uses = np.bincount(stream(ig.proportioned(labels, {"a": 0.25, "b": 0, "c": 0.75}), 7), minlength=100)
    assert [set(uses[labels == label]) for label in "abc"] == [{2, 3}, {0}, {52, 53}]


def test_ignored_rows_spans_of_time_and_labels_of_any_kind():
    groups = ig.Groups([(0, "x"), (0, "x"), (1, "y"), (2, "?")], ignore="?")
    by = np.array([1, 1, 3, 99], "m8[s]")
    plan = ig.proportioned(groups, {(0, "x"): 1, (np.int8(1), "y"): 1, (7, "z"): 0}, by=by, num_samples=8)
    assert np.bincount(plan.indices(seed=0, epoch=0)).tolist() == [3, 3, 2]


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: ig.proportioned([0, 1], [1, 1]), "must map each class"),
        (lambda: ig.proportioned([0, 1], {0: 1}), "none for 1"),
        (lambda: ig.proportioned([0, 1], {0: 1, 1: 1, 2: 1}), "only classes that have rows, got 2"),
        (lambda: ig.proportioned([0, 1], {0: 1, 1: -1}), r"shares\[1\] must be between 0"),
        (lambda: ig.proportioned([0, 1], {0: 0, 1: 0}), "shares must not all be zero"),
        (lambda: ig.proportioned([0, 1], {0: 999, 1: 1}), "class 1 gets none"),
        (lambda: ig.proportioned([0, 1], {0: 1, 1: 1}, by=[1, 0]), "more than zero.*class 1"),
        (lambda: ig.tempered([0, 1], by=[1]), "by must be as long as labels"),
        (lambda: ig.tempered([0, 1], by=[1, -1]), "by must be finite and not negative"),
    ],
)
def test_refusals(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
