"""torch's DataLoader, and torchdata's. They take more from a sampler than the user has received."""

from math import prod

from torch.utils.data import BatchSampler, DataLoader

from idxgen.running import Feed
from idxgen.running.layers import path_to

from ..call_stack import Caller
from .host import Host
from .terms import Terms


class PyTorch(Host):
    """`Loader`, `place` and `agreement` use the private names. A DataLoader of the user's own needs none."""

    newest_tested = "2.16"
    private_names: tuple[str, ...] = ("_get_iterator", "_iterator", "_rcvd_idx", "_get_process_group_store", "_backend")

    def terms(self, feed: Feed, callers: list[Caller], terms: Terms) -> Terms:
        for caller in callers:
            path = path_to(caller.owner, feed)
            sizes = (layer.batch_size for layer in path if isinstance(layer, BatchSampler) and "sampler" in vars(layer))
            terms = terms._replace(items_per_batch=max(terms.items_per_batch, prod(sizes)))
            if path and isinstance(caller.owner, DataLoader):  # Only one with workers reads as it starts.
                terms = terms._replace(fetched_ahead=caller.owner.num_workers * (caller.owner.prefetch_factor or 0))
        return terms


class TorchData(PyTorch):
    oldest = "0.11"
    newest_tested = "0.11"
    private_names = ("next_iter_state", "_iterator_finished")

    def terms(self, feed: Feed, callers: list[Caller], terms: Terms) -> Terms:
        terms = super().terms(feed, callers, terms)
        for reader in (caller.owner for caller in callers if path_to(caller.owner, feed)):
            self.check_version()
            state = reader.next_iter_state if isinstance(reader, self.loaded.StatefulDataLoader) else None
            if state and state["_iterator_finished"]:  # It starts the finished pass only to throw it away.
                return terms._replace(side_epoch=0, last_pass_ended=True)
        return terms


PYTORCH = PyTorch("torch.utils.data")
TORCHDATA = TorchData("torchdata.stateful_dataloader")
