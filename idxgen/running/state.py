"""A point of a run, and its saved form. That is a stored format: later releases must read every version.

Format 2 has the keys of format 1, because `torch.distributed.checkpoint` loads only into a dict with the saved keys.
"""

import json
import zlib
from collections.abc import Mapping
from typing import Any, NamedTuple

from ..core.plan import Change, Plan, seed_word
from ..fingerprint import digest_of
from ..inputs.arguments import MAX_EPOCH, MAX_SEED, integer

FORMAT = 2
_FIELDS = ("format", "plan", "seed", "epoch", "position", "step_size", "partial")
_MIXING = "mixing="
_CHANGE = "change="
_DRAWN = "drawn"


class Progress(NamedTuple):
    """How far all ranks together have come.

    Attributes:
        step_size: the positions of one step of all ranks.
        partial: indices received from the next batch, where batches are flattened.
        complete: whether the epoch is over.
        plan: what the position counts in. None stands for whichever plan and seed the next pass takes.
        drawn: whether the seed was drawn for this pass alone, which then reads epoch 0 of that seed.
    """

    epoch: int
    position: int = 0
    step_size: int = 0
    partial: int = 0
    complete: bool = False
    plan: Plan | None = None
    seed: int | None = None
    drawn: bool = False

    def completed(self) -> "Progress":
        total = self.plan.total_positions if self.plan is not None else 0
        return self._replace(position=total, partial=0, complete=True)


def save(plan: Plan, progress: Progress) -> dict[str, Any]:
    words = [plan.state_key]
    if mixing := _mixing_at(plan, progress):
        words.append(mixing)
    words += (_CHANGE + ":".join(map(str, change)) for change in sorted(plan.scanned_changes))
    if progress.drawn:
        words.append(_DRAWN)
    seed = progress.seed if plan.needs_seed else None
    partial = None if progress.complete else progress.partial
    values = [FORMAT, " ".join(words), seed, progress.epoch, progress.position, progress.step_size, partial]
    return dict(zip(_FIELDS, values, strict=True), checksum=_checksum(values))


def load(plan: Plan, state: Any) -> Progress:
    """The point of `plan` at which a state goes on. The caller checks the seed."""
    progress = _read(state)._replace(plan=plan)
    key, *tags = state["plan"].split(" ")
    same_plan = key == plan.state_key
    if not (same_plan or progress.complete):
        raise ValueError(
            f"the state is from another plan or other data: its fingerprint is {key}, and that of {plan!r} is "
            f"{plan.state_key}. Build the plan as it was, or use a state that was saved after an epoch's last batch"
        )
    if progress.complete or progress.position == plan.total_positions:
        progress = progress.completed()
    if progress.position > plan.total_positions:
        raise ValueError(f"the state is damaged: position {progress.position} is out of range")
    saved = next((tag for tag in tags if tag.startswith(_MIXING)), "")
    if state["format"] == 1:  # It names no weights, but no plan of its time changed them.
        saved = _mixing_at(plan, progress if key == plan.fingerprint else Progress(0))
    if same_plan:
        _check_changes(plan, progress, _read_changes(tags))
    _check_mixing(plan, progress, saved, same_plan)
    return progress._replace(drawn=_DRAWN in tags)


def check_switch(old: Plan, new: Plan, progress: Progress) -> None:
    """Refuse to go on in another plan from here, if the sources of a mixture would replay."""
    if old.state_key == new.state_key:
        _check_changes(new, progress, old.scanned_changes)
    if saved := _mixing_at(old, progress):
        there = progress._replace(plan=new).completed() if progress.complete else progress
        _check_mixing(new, there, saved, same_plan=False)


def _read_changes(tags: list[str]) -> frozenset[Change]:
    fields = (tag.removeprefix(_CHANGE).split(":") for tag in tags if tag.startswith(_CHANGE))
    return frozenset(Change(source, int(position), weights) for source, position, weights in fields)


def _check_changes(plan: Plan, progress: Progress, saved: frozenset[Change]) -> None:
    if differing := saved ^ plan.scanned_changes:
        begun = min(progress.position + (progress.step_size if progress.partial else 0), plan.total_positions)
        seed = None if progress.seed is None and plan.needs_seed else seed_word(progress.seed)
        plan.check_changes(differing, seed, progress.epoch * plan.total_positions + begun)


def _check_mixing(plan: Plan, progress: Progress, saved: str, same_plan: bool) -> None:
    wanted = _mixing_at(plan, progress)
    if saved != wanted and (same_plan or (saved and wanted)):
        raise ValueError(
            f"{plan!r} mixes its sources otherwise than the run has so far, so they would replay or skip data. Keep "
            "the first weights and length, and give the new weights as mix(..., changes={position: weights}) with "
            "a position that the run has not reached, counted over all epochs"
        )


def _mixing_at(plan: Plan, progress: Progress) -> str:
    mixing = plan.mixing(progress.epoch * plan.total_positions + progress.position)
    return _MIXING + digest_of(mixing) if mixing else ""


def _checksum(values: list[Any]) -> int:
    return zlib.crc32(json.dumps(values).encode())


def _read(state: Any) -> Progress:
    if not isinstance(state, Mapping):
        raise ValueError(f"the state is damaged or not from idxgen: expected a dict, got {state!r:.80}")
    version = state.get("format")
    if type(version) is int and version > FORMAT:
        raise ValueError(f"the state has format {version} and this idxgen reads up to {FORMAT}; upgrade idxgen")
    try:
        if _checksum([state[field] for field in _FIELDS]) != state["checksum"]:
            raise ValueError("its checksum does not match")
        if not isinstance(state["plan"], str):
            raise ValueError("it names no plan")
        return Progress(
            epoch=integer(state["epoch"], "epoch", 0, MAX_EPOCH),
            position=integer(state["position"], "position"),
            step_size=integer(state["step_size"], "step_size", 0, 2**128),
            partial=integer(state["partial"] or 0, "partial"),
            complete=state["partial"] is None,
            seed=None if state["seed"] is None else integer(state["seed"], "seed", 0, MAX_SEED),
        )
    except KeyError as error:
        raise ValueError(f"the state is damaged or not from idxgen: it has no field {error}") from None
    except (TypeError, ValueError) as error:
        raise ValueError(f"the state is damaged: {error}") from None
