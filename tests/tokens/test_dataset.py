"""The items of WindowDataset."""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import idxgen as ig
from idxgen_adapters.plain import WindowDataset


def slow_item(plan, documents, index, pad, separate):
    pieces = [list(documents[document][start:stop]) for document, start, stop in plan.spans(index).tolist()]
    padding = plan.size - sum(map(len, pieces))
    labels = [-100 if separate and not place else token for piece in pieces for place, token in enumerate(piece)]
    if index % len(plan):
        labels[: plan.overlap] = [-100] * plan.overlap
    item = {
        "input_ids": [token for piece in pieces for token in piece] + [pad] * padding,
        "labels": labels + [-100] * padding,
    }
    positions = [place for length in [*map(len, pieces), padding] for place in range(length)]
    return item | {"position_ids": positions} if separate else item


@given(
    documents=st.lists(st.lists(st.integers(0, 255), max_size=20), min_size=1, max_size=12),
    size=st.integers(3, 16),
    kind=st.sampled_from([{}, {"overlap": 2}, {"whole": True}, {"overlap": 1, "shuffle": False}]),
    container=st.sampled_from([list, tuple, bytes, lambda tokens: np.array(tokens, np.uint8)]),
    separate=st.booleans(),
)
def test_items_are_the_spans_with_padding_and_labels(documents, size, kind, container, separate):
    assume(sum(map(len, documents)) >= size)
    plan = ig.token_windows(map(len, documents), size=size, **kind)
    dataset = WindowDataset(plan, list(map(container, documents)), pad=999, separate=separate)
    assert len(dataset) == plan.dataset_size
    for index in plan.shard(seed=0, epoch=3):
        item = dataset[index]
        assert {values.dtype for values in item.values()} == {np.dtype(np.int64)}
        assert {name: values.tolist() for name, values in item.items()} == slow_item(
            plan, documents, index, 999, separate
        )


def test_an_evaluation_scores_each_token_once_and_ends():
    documents = [range(1, 12), range(12, 15), range(15, 40)]
    plan = ig.token_windows([11, 3, 25], size=8, overlap=3, shuffle=False)
    labels = np.concatenate([item["labels"] for item in WindowDataset(plan, documents)])
    assert labels[labels != -100].tolist() == list(range(1, 40))


def test_columns_of_pandas_and_arrow_are_read_by_position():
    documents = [[1, 2], [3, 4], [5, 6]]
    plan = ig.token_windows([2, 2, 2], size=6, shuffle=False)
    arrow = pytest.importorskip("pyarrow")
    for column in (pytest.importorskip("pandas").Series(documents, [2, 0, 1]), arrow.chunked_array([documents])):
        assert WindowDataset(plan, column)[0]["input_ids"].tolist() == [1, 2, 3, 4, 5, 6]


PLAN = ig.token_windows([3, 2], size=5)


@pytest.mark.parametrize(
    "call, kind, message",
    [
        (lambda: WindowDataset(PLAN, [[1, 2, 3], [4, 5, 6]])[0], ValueError, r"documents\[1\] has 3 tokens.*told 2"),
        (lambda: WindowDataset(PLAN, [[1, 2], [4, 5]])[0], ValueError, r"documents\[0\] has 2 tokens.*told 3"),
        (lambda: WindowDataset(PLAN, np.arange(5)), ValueError, "2 lengths, got 5"),
        (lambda: WindowDataset(PLAN, [{"input_ids": [1]}] * 2)[0], TypeError, "its column"),
        (lambda: WindowDataset(PLAN, ["abc", "de"])[0], TypeError, "sequence of tokens"),
        (lambda: WindowDataset(PLAN, iter([])), TypeError, "read by index"),
        (lambda: WindowDataset(PLAN.batch(2), [[1], [2]]), TypeError, "what token_windows returned"),
    ],
)
def test_wrong_documents_are_refused(call, kind, message):
    with pytest.raises(kind, match=message):
        call()
