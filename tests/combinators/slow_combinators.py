"""Plain, slow versions of the combinators' laws."""

from itertools import count, islice

from catalogue import listed

from idxgen.kernels.keys import derive_key, purpose


def source_units(plan, combinator, seed, number):
    """The endless stream that a source gives inside a combinator: ints, or lists of them."""
    signed = seed - 2**64 if seed >= 2**63 else seed
    own_seed = derive_key(purpose(combinator), signed, number) % 2**64
    for epoch in count():
        yield from listed(plan.shard(seed=own_seed, epoch=epoch))


def bases_of(plans):
    return [sum(plan.dataset_size for plan in plans[:number]) for number in range(len(plans))]


def stack(plans, counts, batch_count, seed):
    streams = [source_units(plan, "stack", seed, number) for number, plan in enumerate(plans)]
    layers = list(zip(streams, counts, bases_of(plans), strict=True))
    return [[base + row for rows, size, base in layers for row in islice(rows, size)] for _ in range(batch_count)]


def source_of(unit, plans):
    first = unit[0] if isinstance(unit, list) else unit
    return max(number for number, base in enumerate(bases_of(plans)) if base <= first)


def mix(plans, turns, seed):
    """The units of a mix in which the sources take these turns."""
    streams = [source_units(plan, "mix", seed, number) for number, plan in enumerate(plans)]
    bases = bases_of(plans)
    units = [(bases[number], next(streams[number])) for number in turns]
    return [[base + row for row in unit] if isinstance(unit, list) else base + unit for base, unit in units]


def batches_in_parts(indices, size, parts):
    batches = [indices[start : start + size] for start in range(0, len(indices), size)]
    each = len(indices) // size // parts
    pieces = [batches[part * each : (part + 1) * each] for part in range(parts)]
    return [batch for turn in zip(*pieces, strict=True) for batch in turn] + batches[parts * each :]
