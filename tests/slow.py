"""Plain, slow versions of the laws. `rng` is a `random.Random`."""

import math
from collections import Counter, defaultdict
from fractions import Fraction
from itertools import accumulate


def by_class(labels):
    rows = defaultdict(list)
    for row, label in enumerate(labels):
        rows[label].append(row)
    return dict(sorted(rows.items()))


def deal_units(units, world_size, tail):
    """Every rank's units."""
    if tail == "pad":
        units = [units[at % len(units)] for at in range(math.ceil(len(units) / world_size) * world_size)]
    elif tail == "drop":
        units = units[: len(units) - len(units) % world_size]
    return [units[rank::world_size] for rank in range(world_size)]


def deal_runs(indices, size, world_size, tail):
    """Every rank's batches of `flat.batch(size)`."""
    step = size * world_size
    steps = [indices[start : start + step] for start in range(0, len(indices), step)]
    if steps and len(steps[-1]) < step:
        if tail == "drop":
            steps.pop()
        elif tail == "pad":
            steps[-1] += [indices[at % len(indices)] for at in range(-len(steps[-1]) % world_size)]
        elif size >= 2 and len(steps[-1]) < world_size and len(steps) > 1:
            both = steps[-2] + steps[-1]
            steps[-2:] = both[: math.ceil(len(both) / 2)], both[math.ceil(len(both) / 2) :]
    ranks = [[] for _ in range(world_size)]
    for rest in steps:
        for rank in range(world_size):
            count = math.ceil(len(rest) / (world_size - rank))
            if count:
                ranks[rank].append(rest[:count])
            rest = rest[count:]
    return ranks


def laps(items, rng):
    while True:
        yield from rng.sample(items, len(items)) if rng else items


def balanced(labels, rounds, rng=None):
    cycles = [laps(rows, rng) for rows in by_class(labels).values()]
    order = laps(cycles, rng)
    return [next(next(order)) for _ in range(rounds * len(cycles))]


def capped(labels, target, rng=None):
    groups = by_class(labels).values()
    cap = next(cap for cap in range(len(labels) + 1) if sum(min(cap, len(rows)) for rows in groups) >= target)
    chosen = [row for rows in groups for row in (rng.sample(rows, len(rows)) if rng else rows)[:cap]]
    return rng.sample(chosen, len(chosen)) if rng else chosen


def tempered_counts(sizes, power, total):
    weights = [Fraction(size**power) for size in sizes]
    shares = [total * weight / sum(weights) for weight in weights]
    counts = [math.floor(share) for share in shares]
    for at in sorted(range(len(sizes)), key=lambda at: round(counts[at] - shares[at], 9))[: total - sum(counts)]:
        counts[at] += 1
    return counts


def successive_draws(weights, count, rng):
    weights, drawn = list(weights), []
    for _ in range(count):
        drawn += rng.choices(range(len(weights)), weights)
        weights[drawn[-1]] = 0
    return drawn


def round_robin(labels, batch_size, devices, drop_last, rng=None):
    groups = [rng.sample(rows, len(rows)) if rng else rows for rows in by_class(labels).values()]
    rows, per_batch = list(zip(*groups, strict=False)), batch_size // len(groups)
    batches = [rows[start : start + per_batch] for start in range(0, len(rows), per_batch)]
    if len(batches[-1]) < per_batch:
        batches[-1] = [] if drop_last else batches[-1][: len(batches[-1]) // devices * devices]
    return [[index for row in batch for index in row] for batch in batches if batch]


def gallery_block(rows, cameras, k, rng):
    anchor = rng.choice(rows)
    pool = [row for row in rows if cameras[row] != cameras[anchor]] or [row for row in rows if row != anchor] or rows
    return [anchor, *(rng.sample(pool, k - 1) if len(pool) >= k - 1 else rng.choices(pool, k=k - 1))]


def segments(rows, numbers, gap):
    parts = [[rows[0]]]
    for row in rows[1:]:
        if numbers[row] - numbers[parts[-1][-1]] > gap:
            parts.append([])
        parts[-1].append(row)
    return parts


def window(parts, k, rng):
    longest = max(map(len, parts))
    kept = [part for part in parts if len(part) >= k] or [rng.choice([part for part in parts if len(part) == longest])]
    part, pivot = rng.choice([(part, at) for part in kept for at in range(len(part))])
    start = max(0, min(pivot - k // 2, len(part) - k))
    return part[start : start + k]


def scene_batch(sequences, batch_size, options, rng, categories=None, numbers=None, gap=None, refill=False):
    rows, k = by_class(sequences), rng.choice(options)
    wanted = math.ceil(batch_size / k)
    if categories is None:
        chosen = rng.sample(list(rows), min(wanted, len(rows)))
    else:
        members = [sorted({sequences[row] for row in group}) for group in by_class(categories).values()]
        places = range(len(members))
        draws = Counter(rng.sample(places, wanted) if wanted <= len(members) else rng.choices(places, k=wanted))
        chosen = [name for at, t in draws.items() for name in rng.sample(members[at], min(t, len(members[at])))]
    if refill:
        unused = [name for name in rows if name not in chosen]
        chosen += rng.sample(unused, len(unused))
    batch = []
    for name in chosen:
        if numbers is None:
            batch += rng.sample(rows[name], min(k, len(rows[name])))
        else:
            batch += window(segments(sorted(rows[name], key=numbers.__getitem__), numbers, gap), k, rng)
    return batch[:batch_size]


def repeat_factors(label_lists, threshold):
    carriers = Counter(label for labels in label_lists for label in set(labels))
    return [
        max([1, *(math.sqrt(threshold * len(label_lists) / carriers[label]) for label in labels)])
        for labels in label_lists
    ]


def block_shuffled(size, block_size, window, rng):
    return unequal_blocks([min(block_size, size - start) for start in range(0, size, block_size)], window, rng)


def unequal_blocks(sizes, window, rng):
    blocks = [range(end - size, end) for end, size in zip(accumulate(sizes), sizes, strict=True) if size]
    rng.shuffle(blocks)
    windows = [[row for block in blocks[at : at + window] for row in block] for at in range(0, len(blocks), window)]
    return [row for rows in windows for row in rng.sample(rows, len(rows))]


def bucket_sizes(lengths, batch_size, max_tokens):
    sizes = [0]
    for length in sorted(lengths):
        if sizes[-1] == batch_size or (sizes[-1] + 1) * length > max_tokens:
            sizes.append(0)
        sizes[-1] += 1
    return sizes


def window_starts(sequences, numbers, gap, size, stride):
    parts = [part for rows in by_class(sequences).values() for part in segments(rows, numbers, gap)]
    return sorted(part[at] for part in parts for at in range(0, len(part) - size + 1, stride))
