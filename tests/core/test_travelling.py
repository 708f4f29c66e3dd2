"""Plans whose arrays come back read-only, as from Ray's object store, joblib's workers or a shared memory map."""

import gc
import pickle
import sys

import numpy as np
import pytest
from catalogue import SMALL, listed, plans
from numba.core.dispatcher import Dispatcher

import idxgen as ig


def out_of_band(value):
    """Return a copy that lies in memory which cannot be written, and that memory."""
    buffers = []
    data = pickle.dumps(value, protocol=5, buffer_callback=buffers.append)
    memory = [bytes(buffer.raw()) for buffer in buffers]
    return pickle.loads(data, buffers=memory), memory


def compiled():
    modules = [module for name, module in list(sys.modules.items()) if name.startswith("idxgen.kernels.")]
    kernels = {value for module in modules for value in vars(module).values() if isinstance(value, Dispatcher)}
    return {(kernel.__name__, signature) for kernel in kernels for signature in kernel.signatures}


@pytest.mark.parametrize("name", SMALL)
def test_the_stream_is_the_same_and_nothing_is_compiled_again(name):
    expected = listed(SMALL[name].shard(seed=1, epoch=2))
    fresh = plans(61)[name]()
    before = compiled()
    for plan in (fresh, SMALL[name]):
        copy, _ = out_of_band(plan)
        gc.collect()
        assert listed(copy.shard(seed=1, epoch=2)) == expected
        assert copy.fingerprint == plan.fingerprint
    assert compiled() == before


def test_the_arrays_are_not_copied():
    groups, memory = out_of_band(ig.Groups(np.arange(1000) % 7))
    assert any(np.shares_memory(groups.members, np.frombuffer(piece, np.uint8)) for piece in memory)
    assert len(ig.balanced(groups).indices(seed=0, epoch=0)) == 994


@pytest.mark.parametrize("name", SMALL)
def test_a_mapped_plan_works_and_travels_on(name, tmp_path):
    joblib = pytest.importorskip("joblib")
    joblib.dump(SMALL[name], tmp_path / "plan")
    mapped = joblib.load(tmp_path / "plan", mmap_mode="r")  # A write to it would crash the process.
    for plan in (mapped, pickle.loads(pickle.dumps(mapped))):
        assert listed(plan.shard(seed=1, epoch=2)) == listed(SMALL[name].shard(seed=1, epoch=2))
