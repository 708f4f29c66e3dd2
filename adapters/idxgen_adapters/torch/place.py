"""The rank of a process that no framework has placed."""

import gc
import os
import sys
from functools import lru_cache
from typing import Any

import torch.distributed as dist
from torch.distributed import distributed_c10d
from torch.distributed.device_mesh import DeviceMesh

from idxgen.inputs.arguments import rank_in_world

from .hosts.pytorch import PYTORCH

# Ranks that differ only along such an axis need the same batch.
_MODEL_AXES = (
    "tp",
    "cp",
    "pp",
    "mp",
    "model",
    "model_parallel",
    "tensor_parallel",
    "context_parallel",
    "pipeline_parallel",
)


def has_group() -> bool:
    return dist.is_available() and dist.is_initialized()


def as_group(process_group: Any) -> Any:
    if not isinstance(process_group, DeviceMesh):
        return process_group
    if process_group.ndim != 1:
        raise ValueError(
            f"process_group must be the data-parallel axis alone, such as mesh['dp'], got {process_group!r:.120}"
        )
    return process_group.get_group()


def group_place(group: Any) -> tuple[int, int]:
    return dist.get_rank(group), dist.get_world_size(group)


def place_in(group: Any) -> tuple[int, int]:
    """The rank and size in a group, or else in the world. Read it late: loaders are often built before the group."""
    if not has_group():
        return _place_by_launcher()
    rank, world_size = group_place(group)
    if rank < 0:
        raise ValueError(f"process_group must include this process, which is rank {dist.get_rank()} of the world")
    if group is None and (axis := _model_axis(sys.getrefcount(DeviceMesh))):
        _model_axis.cache_clear()  # The mesh may be gone by the next call.
        raise RuntimeError(
            f"this job has a device mesh with the model-parallel axis {axis!r}, whose ranks need the same batch. "
            "Name the data-parallel axis, as in process_group=mesh['dp'], or pass rank= and world_size="
        )
    return rank, world_size


def _place_by_launcher() -> tuple[int, int]:
    if not {"RANK", "WORLD_SIZE"} <= os.environ.keys():
        return 0, 1
    with PYTORCH.inside():
        if dist.is_available() and distributed_c10d._backend is not None:
            return 0, 1  # The job has destroyed its group, and what is left runs alone.
    try:
        return rank_in_world(int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"]))
    except ValueError as error:
        raise ValueError(
            f"the launcher's RANK and WORLD_SIZE are wrong ({error}); pass rank= and world_size="
        ) from None


@lru_cache(1)
def _model_axis(references_to_class: int) -> str | None:
    """torch keeps no list of meshes. Searching the heap is slow, so it is repeated only when one may have been made."""
    for mesh in gc.get_referrers(DeviceMesh):
        if type(mesh) is DeviceMesh:
            for number, name in enumerate(mesh.mesh_dim_names or ()):
                if name.lower() in _MODEL_AXES and mesh.size(number) > 1:
                    return name
    return None
