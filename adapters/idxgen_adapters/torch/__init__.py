"""Plans as a torch DataLoader or sampler, and drop-ins for the samplers of well-known projects."""

try:
    import torch  # noqa: F401
except ModuleNotFoundError as error:
    raise ImportError("idxgen_adapters.torch needs PyTorch: pip install torch") from error

from .compat.esvit import (
    ClassAwareAverageSampler,
    ClassAwareDistributedSampler,
    ClassAwareMedianSampler,
    ClassAwareTargetSizeSampler,
)
from .compat.multilingual_tts import PerfectBatchSampler, RandomImbalancedSampler, SubsetSampler
from .compat.pytorch3d import SceneBatchSampler
from .compat.transfer_helpers import CombineDataset, ForeverDataIterator, concatenate, send_to_device
from .compat.transfer_learning import RandomMultipleGallerySampler
from .loader import Loader
from .samplers import BatchSampler, Sampler

__all__ = [
    "BatchSampler",
    "ClassAwareAverageSampler",
    "ClassAwareDistributedSampler",
    "ClassAwareMedianSampler",
    "ClassAwareTargetSizeSampler",
    "CombineDataset",
    "ForeverDataIterator",
    "Loader",
    "PerfectBatchSampler",
    "RandomImbalancedSampler",
    "RandomMultipleGallerySampler",
    "Sampler",
    "SceneBatchSampler",
    "SubsetSampler",
    "concatenate",
    "send_to_device",
]
