"""The saved state of a sampler. It is a stored format: later releases must read every version."""

import json
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from idxgen import Plan
from idxgen.inputs.arguments import MAX_EPOCH, integer

FORMAT = 1
_FIELDS = ("format", "plan", "seed", "epoch", "position", "step_size", "partial")


@dataclass(slots=True)
class Point:
    """A point of a run. `partial` counts indices received from the next batch, where batches are flattened."""

    epoch: int
    position: int = 0
    step_size: int = 0
    partial: int = 0


def _checksum(values: list[Any]) -> int:
    return zlib.crc32(json.dumps(values).encode())


def _seed(plan: Plan, seed: int | None) -> int | None:
    return seed if plan.needs_seed else None


def save(plan: Plan, seed: int | None, point: Point) -> dict[str, Any]:
    values = [FORMAT, plan.fingerprint, _seed(plan, seed), point.epoch, point.position, point.step_size, point.partial]
    return dict(zip(_FIELDS, values, strict=True), checksum=_checksum(values))


def load(plan: Plan, seed: int | None, state: Any) -> Point:
    if not isinstance(state, Mapping):
        raise ValueError(f"the state is damaged or not from idxgen: expected a dict, got {state!r:.80}")
    if type(version := state.get("format")) is int and version > FORMAT:
        raise ValueError(f"the state has format {version} and this idxgen reads up to {FORMAT}; upgrade idxgen")
    try:
        values = [state[field] for field in _FIELDS]
        if _checksum(values) != state["checksum"]:
            raise ValueError("its checksum does not match")
        point = Point(*(integer(state[field], field, 0, 2**128) for field in _FIELDS[3:]))
    except KeyError as error:
        raise ValueError(f"the state is damaged or not from idxgen: it has no field {error}") from None
    except (TypeError, ValueError) as error:
        raise ValueError(f"the state is damaged: {error}") from None
    if state["plan"] != plan.fingerprint:
        raise ValueError(
            f"the state is from another plan or other data: its fingerprint is {state['plan']}, "
            f"and that of {plan!r} is {plan.fingerprint}"
        )
    if state["seed"] != _seed(plan, seed):
        raise ValueError(
            f"the state was saved with seed={state['seed']}, but this sampler has seed={seed}; pass the saved one"
        )
    if point.epoch > MAX_EPOCH or point.position > plan.layout().total:
        raise ValueError(f"the state is damaged: epoch {point.epoch}, position {point.position} is out of range")
    return point
