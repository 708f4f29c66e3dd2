"""Given the same order of documents, the windows are those of Megatron-Core's own `build_sample_idx`."""

import importlib.util
from importlib import metadata

import numpy as np
import pytest
from slow_windows import order_of_documents, web_lengths

import idxgen as ig


@pytest.fixture(scope="module")
def helpers():
    """Load its compiled library alone, since importing the package needs much else."""
    try:
        files = metadata.files("megatron-core")
    except metadata.PackageNotFoundError:
        pytest.skip("Megatron-Core is not installed")
    path = next(file.locate() for file in files if file.name.startswith("helpers_cpp"))
    spec = importlib.util.spec_from_file_location("helpers_cpp", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.mark.parametrize("lap", [0, 3])
@pytest.mark.parametrize("overlap", [0, 1])
@pytest.mark.parametrize("context", [7, 512, 4096])
def test_each_window_starts_and_ends_where_megatron_s_does(helpers, context, overlap, lap):
    lengths = web_lengths(30 if context == 7 else 3000)
    order = np.array(order_of_documents(len(lengths), 9, lap), np.int32)
    borders = helpers.build_sample_idx_int64(lengths, order, context, 1, int(lengths.sum()), True, overlap).tolist()
    plan = ig.token_windows(lengths, size=context + overlap, overlap=overlap, seed=9)
    assert len(plan) == len(borders) - 1
    for window in range(len(plan)):
        (first, start), (last, end) = borders[window : window + 2]
        pieces = [[document, 0, lengths[document]] for document in order[first : last + 1]]
        pieces[0][1], pieces[-1][2] = start, end + overlap
        assert plan.spans(lap * len(plan) + window).tolist() == [piece for piece in pieces if piece[1] < piece[2]]
