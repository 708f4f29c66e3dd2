"""Train a tiny model for one epoch of the same rows in three orders, and print its loss on held-out text.

The text is Python's standard library: paragraphs of docstrings as a source of short rows, and functions as one of long
rows. The model predicts a byte from the eight before it. One process takes each step of eight ranks at once.
"""

import argparse
import ast
import sysconfig
from itertools import zip_longest
from pathlib import Path

import numpy as np
import torch
from torch import nn

import idxgen as ig

RANKS = 8
CAPACITY = 1024
CONTEXT = 8


def read_sources():
    prose, code = {}, {}
    for path in sorted(Path(sysconfig.get_path("stdlib")).glob("*.py")):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and (text := ast.get_docstring(node)):
                prose |= dict.fromkeys(paragraph.encode("ascii", "ignore") for paragraph in text.split("\n\n"))
                node.body = node.body[1:]
            if isinstance(node, ast.FunctionDef):
                code[ast.unparse(node).encode("ascii", "ignore")] = None
    return [row for row in prose if 16 <= len(row) <= 256], [row for row in code if 256 < len(row) <= CAPACITY]


def examples(row):
    """Return each byte with those before it."""
    return np.lib.stride_tricks.sliding_window_view(np.frombuffer(bytes(CONTEXT) + row, np.uint8), CONTEXT + 1)


def loss_of(model, rows):
    windows = torch.from_numpy(np.concatenate(rows).astype(np.int64))
    return nn.functional.cross_entropy(model(windows[:, :-1]), windows[:, -1])


def train(steps, rows, held_out, seed):
    torch.manual_seed(seed)
    layers = nn.Embedding(128, 16), nn.Flatten(), nn.Linear(16 * CONTEXT, 128), nn.ReLU(), nn.Linear(128, 128)
    model = nn.Sequential(*layers)
    optimizer = torch.optim.AdamW(model.parameters(), 0.02)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, len(steps))
    for step in steps:
        optimizer.zero_grad()
        loss_of(model, [rows[row] for row in step]).backward()
        optimizer.step()
        schedule.step()
    with torch.no_grad():
        return loss_of(model, held_out).item()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=8)
    seeds = range(parser.parse_args().seeds)
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    prose, code = read_sources()
    every_row = list(map(examples, prose + code))
    kept = np.flatnonzero(np.arange(len(every_row)) % 20)
    rows, held_out = [every_row[row] for row in kept], every_row[::20]
    lengths = np.array(list(map(len, rows)))
    packs = {even: ig.packed(lengths, capacity=CAPACITY, ranks=RANKS, even=even) for even in (False, True)}
    rows_a_step = round(RANKS * len(rows) / len(packs[False]))
    plans = {
        "a shuffle": ig.shuffled(len(rows)).batch(rows_a_step).split(),
        "packed(ranks=8)": packs[False],
        "packed(even=True, ranks=8)": packs[True],
    }
    is_code = kept >= len(prose)
    print(f"{len(rows):,} rows of {lengths.sum():,} bytes, {lengths[is_code].sum() / lengths.sum():.0%} of them code")
    shuffled = None
    for name, plan in plans.items():
        losses = []
        for seed in seeds:
            shards = (
                plan.shard(seed=seed, epoch=0, rank=rank, world_size=RANKS, tail="exact") for rank in range(RANKS)
            )
            steps = list(map(np.concatenate, zip_longest(*shards, fillvalue=kept[:0])))
            losses.append(train(steps, rows, held_out, seed))
        shuffled = np.array(losses) if shuffled is None else shuffled
        gaps = losses - shuffled
        spread = ig.audit(plan, is_code, lengths=lengths, seed=0, world_size=RANKS).step_spread
        print(
            f"{name}: {len(steps)} steps, spread {spread:.1f}, loss {np.mean(losses):.4f}, over the shuffle "
            f"{gaps.mean():+.4f} (from {gaps.min():+.4f} to {gaps.max():+.4f})",
            flush=True,
        )


if __name__ == "__main__":
    main()
