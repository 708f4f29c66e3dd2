"""The lengths of rules with a source: how often they fail on clustered data, and what they cost to find."""

from collections import Counter
from time import perf_counter

import numpy as np
import pytest
from clustered import RULES, files, fits, random_case

import idxgen as ig

PLANS = 240


def test_misses_and_refusals(remark):
    counts = Counter()
    for seed in range(PLANS):
        rows, draws = [2000, 20_000, 100_000][seed % 3], [40, 400, 4000, 30_000][seed % 4]
        _, source, build = random_case(seed, rows, draws)
        epochs = int(np.clip(1_000_000 // len(source), 10, 500))
        misses = {}
        for name, options in {"unchecked": {"check": False}, "default": {}, "all": {"num_batches": "all"}}.items():
            try:
                plan = build(**options)
            except ValueError:
                counts[name, "refused"] += 1
                continue
            if len(plan) not in misses:
                misses[len(plan)] = sum(not fits(plan, epoch) for epoch in range(epochs))
            counts[name, "epochs"] += epochs
            counts[name, "plans that miss"] += misses[len(plan)] > 0
            counts[name, "epochs that miss"] += misses[len(plan)]
    for name in ("unchecked", "default", "all"):
        figures = (
            f"{kind} {counts[name, kind]:,}" for kind in ("refused", "plans that miss", "epochs", "epochs that miss")
        )
        remark(f"{PLANS} clustered plans, {name}: {', '.join(figures)}")


def seconds(build):
    start = perf_counter()
    plan = build()
    return perf_counter() - start, plan


def test_seventeen_million_rows_in_different_files(remark):
    rows = 17_000_000
    lengths = files(rows, 20_000, [300, 900, 4000], [0.9, 0.08, 0.02])
    source = ig.block_shuffled(rows, block_size=20_000, window=2)
    for options in ({"check": False}, {"num_batches": "all"}):
        took, plan = seconds(lambda options=options: RULES["packed"](lengths, source=source, **options))
        remark(f"17 M rows in files, {options}: {took:.1f} s, top-up {ig.audit(plan, seed=0).top_up:.2%}")


@pytest.mark.parametrize("rows", [10**6, 10**7])
def test_the_check_of_a_right_default(remark, rows):
    options = {"lengths": files(rows, rows, [400]), "source": ig.shuffled(rows)}
    times = [
        min(seconds(lambda c=check: RULES["packed"](**options, check=c))[0] for _ in range(3))
        for check in (False, True)
    ]
    remark(f"packed over shuffled({rows:,}): {times[0]:.2f} s unchecked, {times[1]:.2f} s checked")


@pytest.mark.parametrize("count", [250, 1000])
def test_a_change_each_epoch(remark, count):
    changes = {2000 * epoch: [epoch, count] for epoch in range(1, count + 1)}
    source = ig.mix([ig.shuffled(1000)] * 2, changes=changes)
    took, _ = seconds(lambda: RULES["packed"](files(2000, 1000, [100, 900]), source=source))
    remark(f"packed over {count:,} changes: {took:.1f} s")
