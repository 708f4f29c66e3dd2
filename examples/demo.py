"""Balance long-tailed labels and split them over ranks, with no framework.

python examples/demo.py [labels.npy or labels.npz] [--plot audit.png]
"""

import argparse
from itertools import islice

import numpy as np

import idxgen
from idxgen_adapters.plain import Sampler

WORLD_SIZE = 4


def load_labels(path: str | None) -> np.ndarray:
    if path is None:
        sizes = (5000 * np.arange(1, 366) ** -0.9).astype(int)
        return np.random.default_rng(0).permutation(np.repeat(np.arange(365), sizes))
    loaded = np.load(path)
    return loaded if isinstance(loaded, np.ndarray) else loaded[loaded.files[0]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("labels", nargs="?", help="one label per row; by default a generated long tail")
    parser.add_argument("--plot", help="also draw the audit to this file; needs matplotlib")
    options = parser.parse_args()

    groups = idxgen.Groups(load_labels(options.labels))
    plan = idxgen.balanced(groups).batch(64)
    report = idxgen.audit(plan, groups, seed=0, epochs=10, world_size=WORLD_SIZE)
    print(report, end="\n\n")
    for rank in range(WORLD_SIZE):
        sampler = Sampler(plan, seed=0, rank=rank, world_size=WORLD_SIZE)
        starts = ", ".join(f"{str(batch[:3].tolist())[:-1]}, ...]" for batch in islice(sampler, 2))
        print(f"rank {rank}: {len(sampler)} batches: {starts}, ...")
    if options.plot:
        report.plot().savefig(options.plot, dpi=110)


if __name__ == "__main__":
    main()
