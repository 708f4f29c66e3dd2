"""Comparing ranks where the process group's store is a placeholder, or is left over from a failed attempt."""

import os
import socket
import subprocess
import sys

import pytest
import torch.distributed as dist
from ranks import LOOPBACK

FAKE = """
import torch.distributed as dist
from torch.testing._internal.distributed.fake_pg import FakeStore

import idxgen
from idxgen_adapters.torch import Loader, RandomMultipleGallerySampler

dist.init_process_group("fake", store=FakeStore(), rank=1, world_size=4)
plan = idxgen.shuffled(16).batch(2)
rows = [row for batch in Loader(range(16), plan, seed=0) for row in batch.tolist()]
assert rows == plan.indices(seed=0, epoch=0, rank=1, world_size=4).tolist()
people = [("image", row // 2, row % 2) for row in range(24)]
assert list(RandomMultipleGallerySampler(people, 2)) == list(RandomMultipleGallerySampler(people, 2, seed=0))
"""

ATTEMPT = """
import sys
import torch, torch.distributed as dist

dist.init_process_group("gloo")

import idxgen
from idxgen_adapters.torch import Loader, RandomMultipleGallerySampler

steps = int(sys.argv[1])
loader = Loader(range(16), idxgen.shuffled(16), 2, seed=0)
loader.seek(steps)
torch.manual_seed(dist.get_rank())
drawn = list(RandomMultipleGallerySampler([("image", row // 2, row % 2) for row in range(24)], 2))
try:
    print(len(list(loader)), *drawn)
except RuntimeError as error:
    print(error)
dist.barrier()
"""


def test_the_fake_back_end_gives_batches():
    done = subprocess.run([sys.executable, "-c", FAKE], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.skipif(not hasattr(dist.TCPStore, "list_keys"), reason="our oldest torch cannot list a store")
def test_a_restart_in_which_only_one_node_counts_it():
    listener = socket.create_server(("127.0.0.1", 0))
    port = listener.getsockname()[1]
    store = dist.TCPStore("127.0.0.1", port, is_master=True, master_listen_fd=listener.detach())  # As torchrun's agent.
    common = {**os.environ, **LOOPBACK, "MASTER_PORT": str(port), "WORLD_SIZE": "2"}
    common |= {"TORCHELASTIC_RUN_ID": "job", "TORCHELASTIC_USE_AGENT_STORE": "True"}

    def attempt(steps, restarts):
        for key in store.list_keys():
            if "idxgen" not in key:  # gloo would try the addresses of the dead processes.
                store.delete_key(key)
        workers = [
            subprocess.Popen(
                [sys.executable, "-c", ATTEMPT, str(steps[rank])],
                env={**common, "RANK": str(rank), "TORCHELASTIC_RESTART_COUNT": str(restarts[rank])},
                stdout=subprocess.PIPE,
                text=True,
            )
            for rank in range(2)
        ]
        return [worker.communicate(timeout=300)[0].split() for worker in workers]

    for steps, restarts in ((0, [0, 0]), (1, [0, 1])):
        first, second = attempt([steps, steps], restarts)
        assert first[0] == second[0] == str(4 - steps)
        assert sorted(map(int, first[1:] + second[1:])) == list(range(24))
    assert any("disagree" in words for words in attempt([1, 2], [0, 2]))
