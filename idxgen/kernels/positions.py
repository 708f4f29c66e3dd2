"""The positions of an epoch that fall to one rank."""

from .jit import kernel
from .words import Ints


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
