"""Every plan and drop-in, through every interface, by size and world size, construction included.

    python benchmarks/matrix.py [--sizes 10000 1000000] [--only balanced] [--csv cells.csv]

A cell is the baseline's time over ours for one rank's first epoch. The baseline computes the whole epoch and
hands out its share in the cheapest way, with `tolist` and slices and no sampler class. Prints each case's worst
cell at each size, how time and memory grow between the last two sizes, and the cells that lose.
"""

import argparse
import csv
import tracemalloc

import numpy as np
import torch
from cases import DROP_INS, PLANS
from timing import best_time, drain
from torch.utils.data import DataLoader

import idxgen as ig
from idxgen_adapters import megengine, plain
from idxgen_adapters.torch import BatchSampler, Loader, Sampler

WORLDS = (1, 8, 1024)


def as_lists(share, batch_size):
    if isinstance(share, list):
        return share if isinstance(share[0], list) else [batch.tolist() for batch in share]
    flat = share.tolist()
    return [flat[start : start + batch_size] for start in range(0, len(flat), batch_size)]


def interfaces(build, flat, name):
    """For each: what we do given a rank, and what the baseline does with its share."""
    rows = range(build().index_bound)

    def batched(batch_size=64):
        return build().batch(batch_size) if flat else build()

    found = {
        "array": (lambda **place: build().indices(epoch=0, **place), np.ascontiguousarray if flat else np.concatenate),
        "plain": (
            lambda **place: drain(plain.Sampler(build(), **place)),
            lambda share: drain(share.tolist() if flat else map(np.asarray, share)),
        ),
        "BatchSampler": (lambda **place: drain(BatchSampler(batched(), **place)), lambda s: drain(as_lists(s, 64))),
        "PlanSampler": (
            lambda **place: drain(megengine.PlanSampler(batched(), **place)),
            lambda s: drain(as_lists(s, 64)),
        ),
        "Loader": (
            lambda **place: drain(Loader(rows, batched(), collate_fn=len, **place)),
            lambda share: drain(DataLoader(rows, batch_sampler=as_lists(share, 64), collate_fn=len)),
        ),
    }
    if flat:
        found["Sampler"] = lambda **place: drain(Sampler(build(), **place)), lambda share: drain(share.tolist())
    if name in ("shuffled", "balanced, long tail"):
        for b in (1, 8192):
            found[f"BatchSampler, B={b}"] = (
                lambda b=b, **place: drain(BatchSampler(batched(b), **place)),
                lambda share, b=b: drain(as_lists(share, b)),
            )
    return found


def drop_in_interface(build):
    if isinstance(next(iter(build(rank=0, world_size=1))), list):
        return {"drop-in": (lambda seed, tail, **place: drain(build(**place)), lambda s: drain(as_lists(s, 64)))}
    return {"drop-in": (lambda seed, tail, **place: drain(build(**place)), lambda share: drain(share.tolist()))}


def measure(name, size):
    """Yields (interface, world size, our seconds, the baseline's seconds), and first our peak bytes."""
    build, baseline = {**PLANS, **DROP_INS}[name](size)
    ways = interfaces(build, isinstance(build(), ig.FlatPlan), name) if name in PLANS else drop_in_interface(build)
    first = next(iter(ways.values()))[0]
    first(seed=0, rank=0, world_size=1, tail="pad")
    if name in PLANS:
        tracemalloc.start()
        first(seed=0, rank=0, world_size=1, tail="pad")
    yield tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    whole, whole_seconds = baseline(0), best_time(baseline, 0.05)
    for interface, (ours, hand_out) in ways.items():
        for world in WORLDS:
            mine = best_time(lambda seed: ours(seed=seed, rank=0, world_size=world, tail="pad"), 0.02)  # noqa: B023
            theirs = whole_seconds + best_time(lambda _: hand_out(whole[::world]), 0.02)  # noqa: B023
            yield interface, world, mine, theirs


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[10**6, 10**7])
    parser.add_argument("--only", default="", help="only the cases whose name contains this")
    parser.add_argument("--csv", help="write every cell here")
    options = parser.parse_args()
    torch.set_num_threads(1)
    print("| Case |", " | ".join(f"{size:,}" for size in options.sizes), "| Time grows | Memory grows |")
    print("|---|" + "--:|" * (len(options.sizes) + 2))
    cells = []
    for name in (name for name in (*PLANS, *DROP_INS) if options.only in name):
        spans, seconds, peaks = [], [], []
        for size in options.sizes:
            peak, *found = measure(name, size)
            cells += [(name, size, *cell) for cell in found]
            ratios = [theirs / mine for *_, mine, theirs in found]
            spans.append(" to ".join(f"{r:,.0f}" if r >= 10 else f"{r:.2f}" for r in (min(ratios), max(ratios))))
            seconds, peaks = [*seconds[-1:], found[0][2]], [*peaks[-1:], peak]
        growth = [f"{pair[-1] / pair[0]:.1f}x" if pair[0] else "" for pair in (seconds, peaks)]
        print(f"| {name} |", " | ".join([*spans, *growth]), "|", flush=True)
    for size in options.sizes:
        of_size = [cell for cell in cells if cell[1] == size]
        losses = [mine - theirs for *_, mine, theirs in of_size if mine > theirs]
        lost_by = (
            f", by {np.median(losses) * 1e6:,.0f} µs in the median and {max(losses) * 1e6:,.0f} µs at most"
            if losses
            else ""
        )
        print(f"{size:,} items: {len(losses)} of {len(of_size)} cells lose{lost_by}")
    if options.csv:
        with open(options.csv, "w", newline="") as file:
            csv.writer(file).writerows([("case", "size", "interface", "world_size", "seconds", "baseline"), *cells])


if __name__ == "__main__":
    main()
