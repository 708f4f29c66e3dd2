"""torch's DataLoader, and torchdata's."""

from typing import TYPE_CHECKING, Any

from torch.utils.data import BatchSampler

from idxgen.running import Advance
from idxgen.running.layers import path_to

from ..call_stack import Caller
from .terms import Terms, check_version

if TYPE_CHECKING:
    from ..feed import TorchFeed

_TORCH = "torch.utils.data.dataloader"
_TORCHDATA = "torchdata.stateful_dataloader.stateful_dataloader"


def follow(feed: "TorchFeed", callers: list[Caller], terms: Terms) -> None:
    for caller in callers:
        if caller.module in (_TORCH, _TORCHDATA):
            owner = getattr(caller.get("self"), "__dict__", {})
            if path := path_to(owner.get("_index_sampler"), feed):
                _follow_iterator(feed, owner, path, terms)
                break
    for caller in callers:
        if caller.module == _TORCHDATA and caller.function in ("__iter__", "_get_iterator", "__next__"):
            _follow_torchdata(feed, caller.get("self"), terms)


def _follow_iterator(feed: "TorchFeed", iterator: dict[str, Any], path: tuple[Any, ...], terms: Terms) -> None:
    fetched_ahead = (iterator.get("_prefetch_factor") or 0) * iterator["_num_workers"]
    terms.peek_size += fetched_ahead
    for layer in path:
        if isinstance(layer, BatchSampler) and hasattr(layer, "sampler"):
            terms.peek_size *= layer.batch_size
    # A wrapper that repeats the sampler can fetch a second epoch before its user's first set_epoch.
    if feed.is_read_again_by(iterator["_sampler_iter"]):
        terms.advance = Advance.UNLESS_CHOSEN


def _follow_torchdata(feed: "TorchFeed", owner: Any, terms: Terms) -> None:
    if not path_to(vars(owner).get("_index_sampler", owner), feed):
        return
    check_version(_TORCHDATA)
    if (getattr(owner, "next_iter_state", None) or {}).get("_iterator_finished"):
        # It starts the finished pass only to throw it away, and knows that it was over even if it dropped a batch.
        terms.aside_epoch = 0
        if feed.cursor.loaded is not None:
            feed.cursor.load(feed.cursor.loaded.completed())
