"""Runs a file's scenarios in real processes, joined by gloo on loopback.

Each scenario is a function that asserts on every rank. A file's scenarios share one set of processes,
because importing a framework takes longer than all of them.
"""

import gc
import multiprocessing
import os
import subprocess
import sys
import time
import traceback
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist
import torch.distributed.nn

multiprocessing.set_start_method("fork", force=True)  # As in conftest.py.
# A forked worker that collected its parent's dead models would wait for threads that it does not have.
os.register_at_fork(after_in_child=gc.freeze)

# On several CPU ranks, transformers 5.3 loads its optimizer onto "cpu:0", which torch 2.6 does not know.
torch.serialization.register_package(
    11, lambda _: None, lambda storage, place: storage if place[:4] == "cpu:" else None
)

LOOPBACK = {"MASTER_ADDR": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}


def join(folder, rank, world_size):
    """A file store, so that nothing listens beyond loopback."""
    store = Path(folder, "store").as_uri()
    dist.init_process_group(
        "gloo", store, timedelta(seconds=int(os.environ.get("IDXGEN_PATIENCE", 120))), world_size, rank
    )


def environment():
    variables = {**os.environ, **LOOPBACK, "MASTER_PORT": "0", "OMP_NUM_THREADS": "1", "ACCELERATE_USE_CPU": "true"}
    variables["HF_HUB_OFFLINE"] = "1"  # TRL would otherwise report each Trainer that it builds.
    variables["PYTHONPATH"] = os.pathsep.join([str(Path(__file__).parent), os.environ.get("PYTHONPATH", "")])
    return variables


def launch(script, world_size, folder):
    """The outcome of each scenario on each rank: "ok" or a traceback."""
    common = {**environment(), "WORLD_SIZE": str(world_size), "LOCAL_WORLD_SIZE": str(world_size)}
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
            deadline = time.monotonic() + 900
            while time.monotonic() < deadline:
                codes = [process.poll() for process in processes]
                if any(codes) or None not in codes:
                    break
                time.sleep(0.1)
        finally:
            for process in processes:
                process.kill()
    return lambda name: [
        path.read_text() if (path := folder / f"{name}.{rank}").exists() else (folder / "log").read_text()[-3000:]
        for rank in range(world_size)
    ]


def scenarios(namespace):
    """IDXGEN_SCENARIO picks those whose name holds it."""
    return [name for name in namespace if name.startswith("check_") and os.environ.get("IDXGEN_SCENARIO", "") in name]


def serve(namespace):
    """Each scenario has a folder of its own."""
    rank, root = int(os.environ["RANK"]), Path.cwd()
    join(root, rank, int(os.environ["WORLD_SIZE"]))
    for name in scenarios(namespace):
        (root / name).mkdir(exist_ok=True)
        os.chdir(root / name)
        try:
            namespace[name]()
            outcome = "ok"
        except BaseException:
            outcome = traceback.format_exc()
        (root / f"{name}.{rank}").write_text(outcome)
        gc.collect()
        dist.barrier()
    dist.destroy_process_group()


def from_all(value):
    values = [None] * dist.get_world_size()
    dist.all_gather_object(values, value)
    return values


def errors_of(work):
    """The messages of the ranks on which it raises. It must not wait for other ranks."""
    try:
        work()
        message = None
    except (RuntimeError, ValueError) as error:
        message = str(error)
    return list(filter(None, from_all(message)))


def place():
    return {"rank": dist.get_rank(), "world_size": dist.get_world_size()} if dist.is_initialized() else {}


def planned(plan, *epochs, **options):
    """This rank's batches over some epochs."""
    return [batch.tolist() for epoch in epochs for batch in plan.shard(seed=0, epoch=epoch, **{**place(), **options})]
