"""Sums over steps, from which follows how much their mixtures differ."""

from .jit import helper, kernel
from .words import Floats, Ints, u64

# The rows of a table with a column for each set of rows, and a last one for all rows together.
IN_STEP, TOTAL, ROW_SQUARES, STEP_SQUARES, STEP_PRODUCTS = range(5)
SUMS = 5


@helper
def _add(sums: Floats, column: int, length: float) -> None:
    sums[IN_STEP, u64(column)] += length
    sums[ROW_SQUARES, u64(column)] += length * length


@kernel
def add_steps(
    steps: Ints, kinds: Ints, lengths: Floats, set_offsets: Ints, sets: Ints, sums: Floats, in_step: Ints
) -> None:
    """Add samples, which come in order of step. Sample i is in sets[set_offsets[k]:set_offsets[k + 1]], for its kind k.

    `in_step` has the step that is open, how many sets it holds, and those. A sample of another step closes it.
    """
    everything = sums.shape[1] - 1
    for i in range(len(steps)):
        if steps[i] != in_step[0]:
            whole = sums[IN_STEP, everything]
            in_step[2 + in_step[1]] = everything
            for column in in_step[2 : 3 + in_step[1]]:
                amount = sums[IN_STEP, u64(column)]
                sums[IN_STEP, u64(column)] = 0
                sums[TOTAL, u64(column)] += amount
                sums[STEP_SQUARES, u64(column)] += amount * amount
                sums[STEP_PRODUCTS, u64(column)] += amount * whole
            in_step[0] = steps[i]
            in_step[1] = 0
        if lengths[i]:
            _add(sums, everything, lengths[i])
            for column in sets[set_offsets[u64(kinds[i])] : set_offsets[u64(kinds[i] + 1)]]:
                if sums[IN_STEP, u64(column)] == 0:
                    in_step[2 + in_step[1]] = column
                    in_step[1] += 1
                _add(sums, column, lengths[i])
