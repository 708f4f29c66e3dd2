import multiprocessing
import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

# Python's own default starts each worker with a new import of torch. The tests of that way name it themselves.
multiprocessing.set_start_method("fork", force=True)

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=int(os.environ.get("IDXGEN_EXAMPLES", 60)),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """Loads public label columns from the folder that IDXGEN_DATA names, and skips the test without them."""

    def load(name):
        path = Path(os.environ.get("IDXGEN_DATA", Path(__file__).parents[2] / "shared" / "data")) / f"{name}.npz"
        if not path.exists():
            pytest.skip(f"{path.name} is not in IDXGEN_DATA")
        return dict(np.load(path))

    return load
