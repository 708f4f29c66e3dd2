"""Chi-squared checks. Each has a false-alarm rate of ALARM, and all inputs are seeded."""

from collections import Counter

import numpy as np
from scipy import stats

ALARM = 1e-6


def fit(counts, shares=None):
    """The p-value of counts against shares, by default equal ones."""
    counts = np.asarray(counts, float)
    shares = np.ones(len(counts)) if shares is None else np.asarray(shares, float)
    return stats.chisquare(counts, shares / shares.sum() * counts.sum()).pvalue


def assert_follows(outcomes, law):
    """`law` maps each possible outcome to its weight."""
    seen = Counter(outcomes)
    assert set(seen) <= set(law)
    assert len(law) == 1 or fit([seen[outcome] for outcome in law], list(law.values())) > ALARM


def assert_same_law(ours, theirs):
    """Two samples of hashable outcomes. Rare outcomes are pooled."""
    ours, theirs = Counter(ours), Counter(theirs)
    table = np.array([[ours[outcome], theirs[outcome]] for outcome in {**ours, **theirs}])
    common = table.sum(axis=1) >= 20
    assert table[common].sum() > 0.5 * table.sum(), "too many distinct outcomes for a meaningful test"
    table = np.vstack([table[common], table[~common].sum(axis=0)])
    table = table[table.any(axis=1)]
    assert len(table) == 1 or stats.chi2_contingency(table).pvalue > ALARM
