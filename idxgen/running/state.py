"""The saved form of a point of a run. That is a stored format: later releases must read every version.

All formats have the same keys, because `torch.distributed.checkpoint` loads only into a dict with the saved keys.
"""

import json
import zlib
from collections.abc import Iterator, Mapping
from typing import Any

from ..core.past import Change
from ..core.plan import Plan
from ..inputs.arguments import MAX_EPOCH, MAX_SEED, integer
from .progress import Progress
from .replay import Trace, place_in, trace_of, weights_at

FORMAT = 3
_FIELDS = ("format", "plan", "seed", "epoch", "position", "step_size", "partial")
# The words that can follow the plan's key.
_LENGTH = "length="
_GIVEN = "given"
_MIXING = "mixing="
_CHANGE = "change="
_MARK = "mark="
_DRAWN = "drawn"


def save(plan: Plan, progress: Progress) -> dict[str, Any]:
    words = list(_words_of(trace_of(plan, progress)))
    if progress.drawn:
        words.append(_DRAWN)
    seed = progress.seed if plan.needs_seed else None
    partial = None if progress.complete else progress.partial
    values = [FORMAT, " ".join(words), seed, progress.epoch, progress.position, progress.step_size, partial]
    return dict(zip(_FIELDS, values, strict=True), checksum=_checksum(values))


def load(plan: Plan, state: Any) -> Progress:
    """Return the point of `plan` at which a state goes on. The caller checks the seed."""
    progress = _read(state)
    words = state["plan"].split(" ")
    saved = _read_trace(words)
    if state["format"] == 1 and saved.key == plan.state_key:  # It names no weights, and no plan then had changes.
        point = (progress.epoch, progress.position) if saved.key == plan.fingerprint else (0, 0)
        saved = saved._replace(weights=weights_at(plan, *point))
    return place_in(plan, progress._replace(drawn=_DRAWN in words), saved)


def _words_of(trace: Trace) -> Iterator[str]:
    yield trace.key
    yield f"{_LENGTH}{trace.length}"
    if trace.length_was_given:
        yield _GIVEN
    if trace.weights:
        yield _MIXING + trace.weights
    yield from (_CHANGE + ":".join(map(str, change)) for change in sorted(trace.changes))
    yield from (f"{_MARK}{name}:{value}" for name, value in trace.marks.items())


def _read_trace(words: list[str]) -> Trace:
    def after(prefix: str) -> Iterator[str]:
        return (word.removeprefix(prefix) for word in words if word.startswith(prefix))

    changes = (change.split(":") for change in after(_CHANGE))
    return Trace(
        key=words[0],
        length=next(map(int, after(_LENGTH)), None),
        length_was_given=_GIVEN in words,
        weights=next(after(_MIXING), ""),
        changes=frozenset(Change(source, int(position), weights) for source, position, weights in changes),
        marks=dict(mark.split(":") for mark in after(_MARK)),
    )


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
