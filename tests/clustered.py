"""Columns that are clustered as real corpora are, and sources and rules to read them with."""

import numpy as np

import idxgen as ig

CAPACITY = 4096


def files(rows, file_size, medians, shares=None, seed=0):
    """Runs of rows whose lengths are log-normal about a median of their own."""
    rng = np.random.default_rng(seed)
    by_row = rng.choice(medians, size=-(-rows // file_size), p=shares).repeat(file_size)[:rows]
    return (by_row * rng.lognormal(0, 0.7, rows)).astype(np.int64).clip(16, CAPACITY)


def with_one_file(lengths, file_size, number, length=CAPACITY):
    lengths[number * file_size : (number + 1) * file_size] = length
    return lengths


def random_column(rng, rows, file_size):
    seed = rng.integers(2**32)
    rare_file = rng.integers(rows // file_size)
    return {
        "even": lambda: files(rows, file_size, [400], seed=seed),
        "sorted": lambda: np.sort(files(rows, file_size, [400], seed=seed)),
        "similar files": lambda: files(rows, file_size, [380, 400, 440], seed=seed),
        "different files": lambda: files(rows, file_size, [300, 900, 4000], [0.9, 0.08, 0.02], seed),
        "one long file": lambda: with_one_file(files(rows, file_size, [200], seed=seed), file_size, rare_file),
        "one awkward file": lambda: with_one_file(np.full(rows, 2048), file_size, rare_file, 2100),
    }


def random_source(rng, rows, file_size, draws):
    small = min(1000, rows // 10)
    window = int(rng.choice([1, 2, 8]))

    def beside_a_small_set(part):
        return ig.mix([part, ig.shuffled(small)], [9, 1], num_samples=draws)

    return {
        "shuffled": lambda: ig.shuffled(rows),
        "uniform": lambda: ig.uniform(rows, num_samples=draws),
        "tempered": lambda: ig.tempered(np.arange(rows) * 7 // rows // 3, num_samples=draws),
        "blocks": lambda: ig.block_shuffled(rows, block_size=file_size, window=window),
        "cycle in order": lambda: ig.cycle(rows, num_samples=draws, shuffle=False),
        "mix of blocks": lambda: beside_a_small_set(
            ig.block_shuffled(rows - small, block_size=file_size, window=window)
        ),
        "mix in order": lambda: beside_a_small_set(ig.sequential(rows - small)),
        "repeats": lambda: ig.cycle(rows, num_samples=draws // 4 + 1).repeat(4),
    }


RULES = {
    "packed": lambda lengths, **options: ig.packed(lengths, capacity=CAPACITY, **options),
    "bucketed": lambda lengths, **options: ig.bucketed(lengths, max_tokens=2 * CAPACITY, **options),
    "few keys": lambda lengths, **options: ig.grouped(lengths // 500, batch_size=16, **options),
    "many keys": lambda lengths, **options: ig.grouped(lengths, batch_size=16, **options),
}


def random_case(seed, rows, draws):
    """Return a name, a source, and a function from a rule's options to the rule."""
    rng = np.random.default_rng(seed)
    file_size = int(rows // rng.choice([20, 200, 1000]))
    choices = random_column(rng, rows, file_size), random_source(rng, rows, file_size, draws), RULES
    names = [list(choice)[rng.integers(len(choice))] for choice in choices]
    lengths, source = choices[0][names[0]](), choices[1][names[1]]()
    name = f"{', '.join(names)}; {rows} rows in files of {file_size}, {len(source)} draws"
    return name, source, lambda **options: RULES[names[2]](lengths, source=source, **options)


def fits(plan, epoch, seed=0):
    try:
        plan.shard(seed=seed, epoch=epoch)[-1]
    except RuntimeError:
        return False
    return True
