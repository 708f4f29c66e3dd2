"""Arithmetic on the positions of an epoch."""

from .divide import NARROW, quotient
from .jit import kernel
from .memory import empty
from .words import Ints, u64


@kernel
def fill_runs(first: int, stride: int, run: int, skip: int, out: Ints) -> None:
    """Runs of `run` consecutive positions that start `stride` apart, without the first `skip` positions."""
    if run == 1 or run == stride:
        gap = stride if run == 1 else 1
        for i in range(len(out)):
            out[i] = first + (skip + i) * gap
        return
    start = first + skip // run * stride
    offset = skip % run
    done = 0
    while done < len(out):
        part = out[done : done + run - offset]
        for i in range(len(part)):
            part[i] = start + offset + i
        start = start + stride
        offset = 0
        done = done + len(part)


@kernel
def alternate_parts(run: int, parts: int, part_length: int, values: Ints) -> None:
    """Run j of `run` positions comes from part j mod `parts`. Positions after the parts stay."""
    end = parts * part_length
    for i in range(len(values)):
        if values[i] < end:
            number = quotient(values[i], run, end < NARROW)
            turn = quotient(number, parts, end < NARROW)
            part = number - turn * parts
            values[i] += part * part_length + (turn - number) * run


@kernel
def spread_runs(numbers: Ints, run: int) -> Ints:
    """The positions of the runs with these numbers, where each run has `run` positions."""
    positions = empty(len(numbers) * run)
    for i in range(len(numbers)):
        for slot in range(run):
            positions[u64(i * run + slot)] = numbers[i] * run + slot
    return positions
