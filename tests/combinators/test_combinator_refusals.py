"""Every refusal names its cause, and the way out that it names works."""

import itertools
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import idxgen as ig

FOUR = ig.shuffled(4)
PAIRS = FOUR.batch(2)
DEALT = FOUR.batch(2, interleaved=True)
ROWS = [1, 5]
LABELS = np.arange(10) % 2
SUBSET = SimpleNamespace(dataset=range(10), indices=[7, 2, 4, 9])
CHANGED = ig.mix([FOUR, FOUR], changes={3: [1, 2]})


def own(make=lambda seed, epoch: [0], **options):
    return ig.custom(make, **{"length": 1, "dataset_size": 1, "name": "own"} | options)


WRONG_VALUES = [
    (lambda: ig.mix([]), "got none"),
    (lambda: ig.mix(itertools.repeat(FOUR)), "got more"),
    (lambda: ig.mix([FOUR], [1, 2]), "weights must be as long as plans"),
    (lambda: ig.mix([FOUR, FOUR], [1e-30, 1], num_samples="last"), "num_samples.*'last'"),
    (lambda: ig.mix([ig.shuffled(2**40), FOUR], [1e-30, 1], num_samples="all"), r"2\^62"),
    (lambda: ig.mix([FOUR], changes={-1: [1]}), "position in changes must be at least 0"),
    (lambda: ig.mix([FOUR], changes={2**63: [1]}), "position in changes must be at most"),
    (lambda: ig.mix([FOUR], changes={5: [1, 2]}), r"in changes\[5\], weights must be as long as plans"),
    (lambda: ig.mix([FOUR], changes={5: [0]}), r"in changes\[5\], weights must not all be zero"),
    (lambda: ig.mix([FOUR, ig.shuffled(0)], changes={5: [1, 1]}), "zero for an empty source"),
    (lambda: ig.mix([PAIRS], ranks=0), "ranks must be at least 1"),
    (lambda: ig.stack([FOUR], [1, 2]), "counts must be as long as plans"),
    (lambda: ig.stack([FOUR], [0]), "sum of counts must be at least 1"),
    (lambda: ig.stack([FOUR], [2**40]), "sum of counts must be at most"),
    (lambda: ig.stack([FOUR, FOUR], [0.25, 0.75]), "counts must be whole"),
    (lambda: ig.stack([FOUR], [2], num_batches=2**62), r"2\^62"),
    (lambda: FOUR.repeat(0), "k must be at least 1"),
    (lambda: FOUR.repeat(2**61), r"2\^62"),
    (lambda: FOUR.batch(2, parts=0), "parts must be at least 1"),
    (lambda: ig.batches([[1], []]), "hold 1 to .* indices, got 0 at row 1"),
    (lambda: ig.batches([[1], [2, 3]], dataset_size=3), "below dataset_size=3, got 3"),
]
WRONG_KINDS = [
    (lambda: ig.mix(FOUR), "list of plans"),
    (lambda: ig.mix([FOUR], changes={0.5: [1]}), "position in changes must be an integer"),
    (lambda: ig.mix([FOUR], concatenated="no"), "concatenated must be True or False"),
    (lambda: ig.batches([1, 2, 3]), "row 0 of lists, a batch, must be a list"),
    (lambda: ig.batches({(1, 2), (3,)}), "lists must be a list"),
    (lambda: own(name=None), "name must be a string"),
    (lambda: ig.in_dataset_order(FOUR, {0: []}), "results must be a list"),
]
# The call, its message, and the calls that follow its advice.
ADVICE = [
    (
        lambda: ig.mix([ig.shuffled(ROWS), FOUR]),
        r"concatenated=False.*shuffled\(len\(rows\)\).over\(rows, dataset_size=n\)",
        lambda: ig.mix([ig.shuffled(ROWS), ig.shuffled(6)], concatenated=False),
        lambda: ig.mix([ig.shuffled(len(ROWS)).over(ROWS, dataset_size=6), FOUR]),
    ),
    (
        lambda: ig.stack([FOUR, ig.shuffled(9)], [1, 1], concatenated=False),
        r"one dataset of 4 rows.*\.over\(rows\)",
        lambda: ig.stack([FOUR.over(range(4)), ig.shuffled(9)], [1, 1], concatenated=False),
    ),
    (
        lambda: ig.schedule([FOUR, ig.uniform(5, num_samples=4)]),
        r"one dataset.*\.over\(rows\)",
        lambda: ig.schedule([FOUR.over(range(4)), ig.uniform(5, num_samples=4)]),
    ),
    (
        lambda: ig.schedule([FOUR, ig.uniform(4, num_samples=5)]),
        "one length.*one num_samples",
        lambda: ig.schedule([FOUR, ig.uniform(4, num_samples=4)]),
    ),
    (
        lambda: ig.schedule([ig.mix([FOUR, FOUR]), CHANGED]),
        "use one mix, with all the changes",
        lambda: ig.schedule([CHANGED, CHANGED]),
    ),
    (lambda: ig.mix([FOUR, PAIRS]), r"all flat or all batched.*\.batch\(size\)", lambda: ig.mix([PAIRS, PAIRS])),
    (lambda: ig.schedule([FOUR, FOUR.batch(1)]), "all flat or all batched", lambda: ig.schedule([FOUR.batch(1)] * 2)),
    (lambda: ig.mix([FOUR], ranks=2), r"call \.batch\(size\) on each", lambda: ig.mix([PAIRS], ranks=2)),
    (lambda: ig.mix([PAIRS], ranks=4), "empty epoch.*'all'", lambda: ig.mix([PAIRS], ranks=4, num_samples="all")),
    (
        lambda: ig.mix([PAIRS], ranks=4, num_samples=6),
        "num_samples must be a multiple of ranks=4, such as 8",
        lambda: ig.mix([PAIRS], ranks=4, num_samples=8),
    ),
    (
        lambda: ig.mix([PAIRS], ranks=2, changes={3: [1]}),
        "changes must be a multiple of ranks=2, such as 4",
        lambda: ig.mix([PAIRS], ranks=2, changes={4: [1]}),
    ),
    (
        lambda: ig.mix([FOUR, FOUR], changes=[(3, [1, 2])]),
        r"as in \{30_000: \[0.4, 0.6\]\}",
        lambda: ig.mix([FOUR, FOUR], changes={30_000: [0.4, 0.6]}),
    ),
    (
        lambda: ig.mix([FOUR, ig.shuffled(0)], [1, 1]),
        "weights must be zero for an empty source",
        lambda: ig.mix([FOUR, ig.shuffled(0)], [1, 0]),
    ),
    (
        lambda: ig.stack([FOUR, ig.shuffled(0)], [1, 1]),
        "counts must be zero for an empty source",
        lambda: ig.stack([FOUR, ig.shuffled(0)], [1, 0]),
    ),
    (lambda: ig.stack([FOUR], [5], num_batches="first"), "empty epoch.*'all'", lambda: ig.stack([FOUR], [5])),
    (
        lambda: ig.stack([PAIRS], [2]),
        r"leave out \.batch\(size\).*use mix",
        lambda: ig.stack([FOUR], [2]),
        lambda: ig.mix([PAIRS]),
    ),
    (
        lambda: ig.mix([DEALT]),
        r"call \.batch\(2, interleaved=True\) on the result",
        lambda: ig.mix([FOUR]).batch(2, interleaved=True),
    ),
    (
        lambda: ig.schedule([DEALT.over(range(4))] * 2),
        "must not be interleaved",
        lambda: ig.schedule([FOUR.over(range(4))] * 2).batch(2, interleaved=True),
    ),
    (
        lambda: FOUR.batch(2, parts=2, interleaved=True),
        "leave one of them out",
        lambda: FOUR.batch(2, parts=2),
        lambda: FOUR.batch(2, interleaved=True),
    ),
    (
        lambda: ig.balanced(LABELS).over(SUBSET.indices),
        r"10 rows, got 4.*balanced\(labels\[indices\]\) is for.*random_split",
        lambda: ig.balanced(LABELS[SUBSET.indices]),
        lambda: ig.balanced(LABELS[SUBSET.indices]).over(SUBSET.indices),
    ),
    (lambda: FOUR.over(SUBSET), r"pass its \.indices", lambda: FOUR.over(SUBSET.indices)),
    (lambda: own([0]), r"sequential\(indices\) or batches", lambda: ig.sequential([0]), lambda: ig.batches([[0]])),
    (lambda: own(depends_on=[Path("a")]), "a string that names it", lambda: own(depends_on=["a"])),
    (
        lambda: list(FOUR),
        r"<shuffled.*is a plan.*plan.indices\(seed=0, epoch=0\)",
        lambda: ig.sequential(FOUR.indices(seed=0, epoch=0)),
    ),
]


@pytest.mark.parametrize("call, message", WRONG_VALUES)
def test_wrong_values(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("call, message", WRONG_KINDS)
def test_wrong_kinds(call, message):
    with pytest.raises(TypeError, match=message):
        call()


@pytest.mark.parametrize("row", ADVICE, ids=lambda row: row[1])
def test_advice_works(row):
    call, message, *ways_out = row
    with pytest.raises((TypeError, ValueError), match=message):
        call()
    for way_out in ways_out:
        assert len(way_out().indices(seed=0, epoch=0))


def test_a_plan_as_a_sampler_is_sent_to_the_adapters():
    data = pytest.importorskip("torch.utils.data")
    from idxgen_adapters.torch import BatchSampler, Loader, Sampler

    for wrong in ({"sampler": FOUR}, {"batch_sampler": PAIRS}):
        with pytest.raises(TypeError, match=r"Loader\(dataset, plan, seed=0\).*Sampler\(plan, seed=0\) as sampler="):
            list(data.DataLoader(range(4), **wrong))
    for loader in (
        Loader(range(4), FOUR, seed=0),
        data.DataLoader(range(4), sampler=Sampler(FOUR, seed=0)),
        data.DataLoader(range(4), batch_sampler=BatchSampler(PAIRS, seed=0)),
    ):
        assert sorted(row for batch in loader for row in batch.tolist()) == [0, 1, 2, 3]
