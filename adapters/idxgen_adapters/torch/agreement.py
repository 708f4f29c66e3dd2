"""Comparing ranks through their process group's store.

`compare_set` returns the first writer's value and never waits, whereas a collective would hang when one rank peeks.
"""

import json
import os
import time
from collections import Counter
from typing import Any

import torch.distributed as dist
from torch.distributed import distributed_c10d

from .call_stack import call_site

_WAIT_FOR_RANK_0 = 5.0  # Seconds.
_ADVICE = {
    "seed": "Give every rank the same seed, not seed + rank: each takes its own share of one order",
    "plan": "Build it from the same data, in the same order and with the same arguments, on every rank",
    "step size": "Give every rank the same batch size",
    "epoch": "Call set_epoch with the same number, and load the same state, on every rank",
    "position": "Load the same state on every rank",
    "order": "Let `make` use only the seed and epoch that it is given, and no global generator",
}

_built: Counter[str] = Counter()


def _new_name() -> str:
    """Loaders belong together if their ranks built them by the same calls, as the first, second and so on."""
    site = call_site()
    _built[site] += 1
    restart = os.environ.get("TORCHELASTIC_RESTART_COUNT", "0")  # The store can outlive a failed attempt.
    return f"idxgen/{restart}/{site}/{_built[site]}"


class Agreement:
    """One loader's entries in the store."""

    def __init__(self) -> None:
        self._name = _new_name()
        self._passes = 0
        self._last_pass: dict[str, Any] | None = None

    def __reduce__(self) -> Any:
        return Agreement, ()  # A copy runs epochs of its own.

    def compare(self, group: Any, topic: str, facts: dict[str, Any]) -> None:
        """Raise if the first rank to speak on this topic gave other facts."""
        first = self._first_offer(group, topic, {"rank": dist.get_rank(), **facts})
        for name, value in facts.items():
            if first[name] != value:
                raise RuntimeError(
                    f"ranks disagree on the {name}: rank {first['rank']} has {first[name]} and rank "
                    f"{dist.get_rank()} has {value}, so their shares would overlap and miss data. "
                    f"{_ADVICE.get(name, 'Give every rank the same')}. If each rank has data of its own, pass "
                    "rank=0 and world_size=1"
                )

    def compare_pass(self, group: Any, facts: dict[str, Any]) -> None:
        """Compare the next in the sequence of passes. Only some ranks may repeat one, so a repeat is left out."""
        if facts != self._last_pass:
            self.compare(group, f"pass {self._passes}", facts)
            self._passes += 1
            self._last_pass = facts

    def share_seed(self, group: Any, topic: str, seed: int) -> int:
        """Rank 0's seed if it comes soon, or else the first one offered."""
        deadline = time.monotonic() + _WAIT_FOR_RANK_0
        while dist.get_rank(group) and time.monotonic() < deadline and not _store(group).check([self._key(topic)]):
            time.sleep(0.002)
        return self._first_offer(group, topic, seed)

    def _key(self, topic: str) -> str:
        return f"{self._name}/{topic}"

    def _first_offer(self, group: Any, topic: str, value: Any) -> Any:
        return json.loads(_store(group).compare_set(self._key(topic), "", json.dumps(value)))


def _store(group: Any) -> Any:
    group = dist.group.WORLD if group is None else group
    # `ProcessGroup.get_group_store` is newer than the oldest torch that we allow.
    return distributed_c10d._get_process_group_store(group)  # noqa: SLF001
