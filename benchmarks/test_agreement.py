"""What comparing ranks adds to a pass, through a TCP store on loopback."""

import os
import socket
from datetime import timedelta

import torch.distributed as dist
import torch.multiprocessing
from timing import best_time

import idxgen as ig
from idxgen_adapters.torch import Sampler


def measure(rank, port, results):
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    dist.init_process_group("gloo", f"tcp://127.0.0.1:{port}", timedelta(seconds=60), 2, rank)

    def first_index(sampler):
        return lambda epoch: (sampler.set_epoch(epoch), next(iter(sampler)))

    if rank == 1:  # The store lives in rank 0.
        work = first_index(Sampler(ig.shuffled(100), seed=0))
        work(0)  # It may have to compile.
        compared = best_time(work)
        results.put(compared - best_time(first_index(Sampler(ig.shuffled(100), seed=0, rank=0, world_size=2))))
    dist.barrier()
    dist.destroy_process_group()


def test_agreement(remark):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    results = torch.multiprocessing.get_context("spawn").SimpleQueue()
    torch.multiprocessing.spawn(measure, (port, results), 2)
    remark(f"comparing ranks adds {results.get() * 1e6:.0f} µs to a pass (target: under 1,000)")
