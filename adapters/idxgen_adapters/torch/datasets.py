"""Whether a plan fits the dataset that a Loader reads."""

from typing import Any

from torch.utils.data import IterableDataset

import idxgen


def check_dataset(dataset: Any, plan: idxgen.Plan) -> None:
    if isinstance(dataset, IterableDataset):
        raise TypeError(f"dataset must be read by index, got the IterableDataset {dataset!r:.80}")
    if not hasattr(dataset, "__len__"):
        return
    rows = len(dataset)
    if plan.dataset_size is not None and plan.dataset_size > rows:
        raise ValueError(
            f"{plan!r} was built for {plan.dataset_size} rows, but the dataset has {rows}. If the dataset is a "
            "subset, as from random_split, build the plan from that subset's rows: labels[subset.indices]"
        )
    if plan.dataset_size not in (None, rows):
        raise ValueError(
            f"{plan!r} was built for {plan.dataset_size} rows, but the dataset has {rows}. If the plan is for a "
            "subset of them, map it onto those rows with plan.over(indices)"
        )
    if plan.index_bound > rows:
        raise ValueError(f"{plan!r} reaches row {plan.index_bound - 1}, but the dataset has only {rows} rows")
    if _takes_a_column_for_indices(plan, rows):
        raise ValueError(
            f"{plan!r} was given one index for each of the dataset's {rows} rows, but none above "
            f"{plan.index_bound - 1}, as labels or a 0/1 mask would be. To read every row, pass len(dataset); for a "
            f"mask, np.flatnonzero(mask). If these indices are meant, say so: plan.over(indices, dataset_size={rows})"
        )


def _takes_a_column_for_indices(plan: idxgen.Plan, rows: int) -> bool:
    if plan.dataset_size is not None:
        return False
    while plan.dataset_size is None and len(plan.description.parts) == 1:
        plan, outer = plan.description.parts[0], plan
        if plan.dataset_size == rows:
            return 2 * outer.index_bound <= rows
    return False
