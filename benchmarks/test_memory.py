"""The memory that batch rules take beyond their column, and that ranks hold of a plan which they share."""

import multiprocessing
import tracemalloc

import joblib
import numpy as np
import psutil
import pytest

import idxgen as ig
from idxgen_adapters.plain import Sampler

ROWS = 10**7
SHAPES = {"chat": (400, 1, 4096), "web": (550, 1.1, 4096), "long": (900, 0.8, 2048)}


def column(rows, median, sigma, longest):
    return np.random.default_rng(0).lognormal(np.log(median), sigma, rows).astype(np.int64).clip(16, longest)


def bytes_a_row(build):
    """The peak from construction to the first batch and a state, as tracemalloc counts it."""
    for _ in range(2):  # The first run loads the kernels.
        tracemalloc.start()
        sampler = Sampler(build(), seed=0)
        next(iter(sampler))
        sampler.state_dict()
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    return peak / ROWS


@pytest.mark.parametrize("shape", SHAPES)
def test_packed(remark, shape):
    lengths = column(ROWS, *SHAPES[shape])
    peak = bytes_a_row(lambda: ig.packed(lengths, capacity=SHAPES[shape][-1]))
    remark(f"packed, {shape} rows: {peak:.1f} bytes a row (target: 24)")


def test_rules_with_a_source(remark):
    lengths, source = column(ROWS, *SHAPES["chat"]), ig.shuffled(ROWS)
    keys = lengths // 300
    for name, build in {
        "packed": lambda: ig.packed(lengths, capacity=4096, source=source),
        "bucketed": lambda: ig.bucketed(lengths, max_tokens=4096, source=source),
        "grouped": lambda: ig.grouped(keys, batch_size=32, source=source),
    }.items():
        remark(f"{name} with a source: {bytes_a_row(build):.1f} bytes a row (target: 6)")


def own_memory():
    """All that is resident but for the pages of files, which ranks share."""
    memory = psutil.Process().memory_info()
    return memory.rss - memory.shared


def held_by_a_rank(path, rank, mode):
    ig.packed([1, 2], capacity=3).indices(seed=0, epoch=0)
    before = own_memory()
    sampler = Sampler(joblib.load(path, mmap_mode=mode), seed=0, rank=rank, world_size=8)
    for _ in sampler:
        pass
    sampler.state_dict()
    return own_memory() - before


def test_a_plan_that_the_ranks_of_a_node_map(remark, tmp_path):
    plan = ig.packed(column(5 * ROWS, *SHAPES["chat"]), capacity=4096)
    assert plan.fingerprint
    joblib.dump(plan, tmp_path / "plan")
    for mode in (None, "r"):
        with multiprocessing.get_context("spawn").Pool(2, maxtasksperchild=1) as pool:
            held = pool.starmap(held_by_a_rank, [(tmp_path / "plan", rank, mode) for rank in range(2)], chunksize=1)
        remark(f"a plan of 50 M rows, mmap_mode={mode}: each rank holds {[round(each / 1e6, 1) for each in held]} MB")
