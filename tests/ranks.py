"""Runs a file's scenarios in real processes, joined by gloo on loopback.

Each scenario is a function that asserts on every rank. A file's scenarios share one set of processes,
because importing a framework takes longer than all of them.
"""

import os
import subprocess
import sys
import traceback
from datetime import timedelta
from pathlib import Path

import torch.distributed as dist
import torch.distributed.nn  # noqa: F401  Imported after the group exists, it can abort the exit.

LOOPBACK = {"MASTER_ADDR": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}


def join(folder, rank, world_size):
    """A file store, so that nothing listens beyond loopback."""
    store = Path(folder, "store").as_uri()
    dist.init_process_group("gloo", store, timedelta(seconds=60), world_size, rank)


def launch(script, world_size, folder):
    """The outcome of each scenario on each rank: "ok" or a traceback."""
    common = {**os.environ, **LOOPBACK, "MASTER_PORT": "0", "OMP_NUM_THREADS": "1", "ACCELERATE_USE_CPU": "true"}
    common |= {"WORLD_SIZE": str(world_size), "LOCAL_WORLD_SIZE": str(world_size)}
    common["PYTHONPATH"] = str(Path(__file__).parent)
    with open(folder / "log", "w") as log:
        processes = [
            subprocess.Popen(
                [sys.executable, script],
                env={**common, "RANK": str(rank), "LOCAL_RANK": str(rank)},
                cwd=folder,
                stdout=log,
                stderr=log,
            )
            for rank in range(world_size)
        ]
        try:
            for process in processes:
                process.wait(600)
        finally:
            for process in processes:
                process.kill()
    return lambda name: [
        path.read_text() if (path := folder / f"{name}.{rank}").exists() else (folder / "log").read_text()[-3000:]
        for rank in range(world_size)
    ]


def scenarios(namespace):
    return [name for name in namespace if name.startswith("check_")]


def serve(namespace):
    rank = int(os.environ["RANK"])
    join(Path.cwd(), rank, int(os.environ["WORLD_SIZE"]))
    for name in scenarios(namespace):
        try:
            namespace[name]()
            outcome = "ok"
        except BaseException:
            outcome = traceback.format_exc()
        Path(f"{name}.{rank}").write_text(outcome)
        dist.barrier()
    dist.destroy_process_group()


def place():
    return {"rank": dist.get_rank(), "world_size": dist.get_world_size()} if dist.is_initialized() else {}


def planned(plan, *epochs, **options):
    """This rank's batches over some epochs."""
    return [batch.tolist() for epoch in epochs for batch in plan.shard(seed=0, epoch=epoch, **{**place(), **options})]
