"""Comparing ranks through their process group's store.

`compare_set` returns the first writer's value and never waits, whereas a collective would hang when one rank peeks.
"""

import json
import time
from collections import Counter
from functools import cache
from typing import Any

import psutil
import torch.distributed as dist
from torch.distributed import distributed_c10d

from .call_stack import call_site
from .hosts.pytorch import PYTORCH

_WAIT_FOR_RANK_0 = 5.0  # Seconds.
_ADVICE = {
    "seed": "Give every rank the same seed, not seed + rank: each takes its own share of one order",
    "plan": "Build it from the same data, in the same order and with the same arguments, on every rank",
    "step size": "Give every rank the same batch size",
    "epoch": "Before each epoch, call set_epoch with the same number on every rank",
    "position": "Load the same state on every rank",
    "order": "Let `make` use only the seed and epoch that it is given, and no global generator",
}

_IMPORTED_AT = time.time()
_visits: Counter[str] = Counter()


def _next_visit(place: str) -> str:
    """A name that ranks share if they have come to this place equally often."""
    _visits[place] += 1
    return f"idxgen/{place}/{_visits[place]}"


def can_compare(group: Any) -> bool:
    """These two back ends have only a placeholder for a store."""
    return dist.get_backend(group) not in ("fake", "mpi")


class Agreement:
    """One loader's entries in the store. Loaders belong together if their ranks built them by the same calls."""

    def __init__(self) -> None:
        self._name = _next_visit(call_site())
        self._last_passes: dict[str, dict[str, Any]] = {}

    def __reduce__(self) -> Any:
        return Agreement, ()  # A copy runs epochs of its own.

    def compare(self, group: Any, topic: str, facts: dict[str, Any]) -> None:
        """Raise if the first rank to speak on this topic gave other facts."""
        first = _first_offer(group, f"{self._name}/{topic}", {"rank": dist.get_rank(), **facts})
        for name, value in facts.items():
            if first[name] != value:
                raise RuntimeError(
                    f"ranks disagree on the {name}: rank {first['rank']} has {first[name]} and rank "
                    f"{dist.get_rank()} has {value}, so their shares would overlap and miss data. "
                    f"{_ADVICE.get(name, 'Give every rank the same')}. If each rank has data of its own, pass "
                    "rank=0 and world_size=1"
                )

    def compare_pass(self, group: Any, facts: dict[str, Any]) -> None:
        """Passes belong together if the same calls began them, so what one rank reads alone is never compared."""
        site = call_site()
        if facts != self._last_passes.get(site):  # Only some ranks may repeat a pass.
            self.compare(group, _next_visit(f"{self._name}/{site}"), facts)
            self._last_passes[site] = facts

    def share_seed(self, group: Any, fingerprint: str, epoch: int, seed: int) -> int:
        """Rank 0's seed if it comes soon, or else the first one offered.

        It is enough that ranks either built the sampler or read it by the same calls.
        """
        keys = [f"{self._name}/seed {epoch}", _next_visit(f"{fingerprint}/{call_site()}")]
        deadline = time.monotonic() + _WAIT_FOR_RANK_0
        while dist.get_rank(group) and time.monotonic() < deadline:
            if any(_store(group).check([key]) and _is_fresh(_store(group).get(key)) for key in keys):
                break
            time.sleep(0.002)
        for key in keys:
            seed = _first_offer(group, key, seed)
        return seed


def _first_offer(group: Any, key: str, value: Any) -> Any:
    """Return the first value that any rank has offered under this key, in this attempt of the job."""
    store = _store(group)
    offer = json.dumps([time.time(), value])
    first = store.compare_set(key, "", offer)
    if not _is_fresh(first):
        first = store.compare_set(key, first, offer)
    return json.loads(first)[1]


def _is_fresh(entry: bytes) -> bool:
    """torchrun's store can outlive a failed attempt. Its count of restarts is no help, since each node has its own."""
    return not dist.is_torchelastic_launched() or json.loads(entry)[0] >= _process_start()


@cache
def _process_start() -> float:
    return min(psutil.Process().create_time() + 1, _IMPORTED_AT)  # Linux gives a start that is up to a second early.


def _store(group: Any) -> Any:
    group = dist.group.WORLD if group is None else group
    with PYTORCH.inside():  # `ProcessGroup.get_group_store` is newer than the oldest torch that we allow.
        return distributed_c10d._get_process_group_store(group)
