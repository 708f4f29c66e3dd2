"""Train on scikit-learn's digits, cut to a long tail, with plain and then with balanced sampling.

    torchrun --nproc-per-node 2 examples/train_digits.py --checkpoints runs/digits

Kill it at any time and run it again: it goes on from its last checkpoint, and ends with the same weights.
"""

import argparse
import os
from pathlib import Path

import numpy as np
import torch
import torch.distributed as dist
import torch.distributed.nn  # Imported later, by DDP, it would keep gloo's threads alive and abort the exit.
from sklearn.datasets import load_digits
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import TensorDataset

import idxgen
from idxgen_adapters.torch import Loader

CLASSES = 10
SAVE_EVERY = 100  # Steps.


def long_tailed_split(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Training rows that fall from 120 to 3 a class, and 50 held-out rows of each."""
    by_class = [np.random.default_rng(digit).permutation(np.flatnonzero(labels == digit)) for digit in range(CLASSES)]
    sizes = np.geomspace(120, 3, CLASSES).round().astype(int)
    train = np.concatenate([rows[:size] for rows, size in zip(by_class, sizes, strict=True)])
    return train, np.concatenate([rows[-50:] for rows in by_class])


def train(dataset: TensorDataset, plan: idxgen.FlatPlan, epochs: int, path: Path | None) -> torch.nn.Module:
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(64, 32), torch.nn.ReLU(), torch.nn.Linear(32, CLASSES))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.02, momentum=0.9, weight_decay=0.01)
    loader = Loader(dataset, plan, batch_size=16, seed=0)
    parts, step = {"model": model, "optimizer": optimizer, "loader": loader}, 0

    def save() -> None:
        if path and dist.get_rank() == 0:  # The loader's state is the same on every rank.
            torch.save({"step": step, **{name: part.state_dict() for name, part in parts.items()}}, f"{path}.part")
            os.replace(f"{path}.part", path)  # A kill never leaves half a checkpoint.

    if path and path.exists():
        saved = torch.load(path)
        for name, part in parts.items():
            part.load_state_dict(saved[name])
        step = saved["step"]
    parallel = DistributedDataParallel(model)
    for epoch in range(loader.epoch, epochs):
        loader.set_epoch(epoch)
        for images, labels in loader:
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(parallel(images), labels).backward()
            optimizer.step()
            step += 1
            if step % SAVE_EVERY == 0:
                save()
    save()
    return model


@torch.no_grad()
def balanced_accuracy(model: torch.nn.Module, dataset: TensorDataset, rows: np.ndarray) -> float:
    counts = torch.zeros(2, CLASSES)
    for images, labels in Loader(dataset, idxgen.sequential(rows), batch_size=64):  # Each row once, over all ranks.
        counts[0] += labels[model(images).argmax(1) == labels].bincount(minlength=CLASSES)
        counts[1] += labels.bincount(minlength=CLASSES)
    dist.all_reduce(counts)
    return float((counts[0] / counts[1]).mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--checkpoints", type=Path, help="a folder to save to and resume from")
    parser.add_argument("--epochs", type=int, default=60)
    options = parser.parse_args()
    if options.checkpoints:
        options.checkpoints.mkdir(parents=True, exist_ok=True)

    dist.init_process_group("gloo")
    images, labels = load_digits(return_X_y=True)
    dataset = TensorDataset(torch.tensor(images / 16, dtype=torch.float32), torch.tensor(labels))
    train_rows, test_rows = long_tailed_split(labels)
    plans = {"plain": idxgen.shuffled(train_rows), "balanced": idxgen.balanced(labels[train_rows]).over(train_rows)}
    for name, plan in plans.items():
        model = train(dataset, plan, options.epochs, options.checkpoints and options.checkpoints / f"{name}.pt")
        accuracy = balanced_accuracy(model, dataset, test_rows)
        if dist.get_rank() == 0:
            print(f"{name} sampling: balanced accuracy {accuracy:.3f}", flush=True)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
