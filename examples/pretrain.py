"""Pretrain a tiny language model on a mixture of Python's own source code and its manual.

    torchrun --nproc-per-node 2 examples/pretrain.py runs/pretrain

Kill it at any time and run it again, on any number of ranks that divides the windows of a step. It goes on from its
last checkpoint, with the same windows in each step.
"""

import argparse
import os
import sysconfig
import time
from collections.abc import Iterable
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
import torch
import torch.distributed as dist
import torch.distributed.nn  # Imported later, by DDP, it would keep gloo's threads alive and abort the exit.
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import ConcatDataset

import idxgen
from idxgen_adapters.plain import WindowDataset
from idxgen_adapters.torch import Loader

END = 256  # Tokens are bytes, and this one ends each document.
SHARES = {"code": 0.7, "manual": 0.3}
SAVE_EVERY = 50  # Steps.


def texts(corpus: str) -> Iterable[bytes]:
    if corpus == "manual":
        return (paragraph.encode() for topic in topics.values() for paragraph in topic.split("\n\n"))
    return (path.read_bytes() for path in sorted(Path(sysconfig.get_path("stdlib")).glob("*.py")))


def tokenise(corpus: str, folder: Path) -> None:
    """Write all tokens to one file and the documents' offsets to another. The lengths come last, and mark it done."""
    documents = [np.append(np.frombuffer(text, np.uint8), END).astype(np.uint16) for text in texts(corpus)]
    lengths = np.array(list(map(len, documents)), np.int32)
    np.save(folder / f"{corpus}.tokens.npy", np.concatenate(documents))
    np.save(folder / f"{corpus}.ends.npy", lengths.cumsum(dtype=np.int64))
    np.save(folder / "unfinished.npy", lengths)
    os.replace(folder / "unfinished.npy", folder / f"{corpus}.lengths.npy")


class Corpus:
    """All its arrays stay on disk."""

    def __init__(self, corpus: str, folder: Path) -> None:
        paths = (folder / f"{corpus}.{part}.npy" for part in ("tokens", "ends", "lengths"))
        self.tokens, self.ends, self.lengths = (np.asarray(np.load(path, mmap_mode="r")) for path in paths)

    def __getitem__(self, document: int) -> np.ndarray:
        return self.tokens[self.ends[document] - self.lengths[document] : self.ends[document]]


class Model(nn.Module):
    def __init__(self, context: int, width: int, depth: int) -> None:
        super().__init__()
        self.tokens = nn.Embedding(END + 1, width)
        self.positions = nn.Parameter(torch.zeros(context, width))
        settings = {"dropout": 0.0, "batch_first": True, "norm_first": True}
        layers = (nn.TransformerEncoderLayer(width, max(width // 64, 1), 4 * width, **settings) for _ in range(depth))
        self.layers = nn.ModuleList(layers)
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, END + 1))

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        mask = nn.Transformer.generate_square_subsequent_mask(ids.shape[1], ids.device)
        hidden = self.tokens(ids) + self.positions
        for layer in self.layers:
            hidden = layer(hidden, mask, is_causal=True)
        return self.head(hidden)


def make_loader(options: argparse.Namespace) -> Loader:
    corpora = [Corpus(corpus, options.folder) for corpus in SHARES]
    # One token more than the context, since this loop shifts the labels itself.
    sources = [idxgen.token_windows(corpus.lengths, size=options.context + 1, overlap=1) for corpus in corpora]
    plan = idxgen.mix(sources, list(SHARES.values()), num_samples=options.steps * options.windows)
    dataset: ConcatDataset = ConcatDataset(map(WindowDataset, sources, corpora))
    return Loader(dataset, plan, batch_size=options.windows // dist.get_world_size(), seed=0)


def say(text: object) -> None:
    if dist.get_rank() == 0:
        print(text, flush=True)


def train(options: argparse.Namespace, device: torch.device) -> None:
    torch.manual_seed(0)
    model = Model(options.context, options.width, options.depth).to(device)
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.2 / options.width)
    loader = make_loader(options)
    say(loader.plan)
    parts = {"model": model, "optimizer": optimizer, "loader": loader}
    path = options.folder / "checkpoint.pt"
    saved = torch.load(path, map_location=device) if path.exists() else {"step": 0, "checksum": 0}
    for name in parts.keys() & saved.keys():
        parts[name].load_state_dict(saved[name])
    parallel = DistributedDataParallel(model)
    checksum = saved["checksum"]  # Of each step's tokens, to show that a resumed run has read the same ones.
    own_checksum = 0
    started = time.perf_counter()
    loader.set_epoch(0)
    for step, batch in enumerate(loader, saved["step"] + 1):
        own_checksum += step * int(batch["input_ids"].sum())
        with torch.autocast("cuda", torch.bfloat16, enabled=device.type == "cuda"):
            logits = parallel(batch["input_ids"][:, :-1].to(device))
            loss = nn.functional.cross_entropy(logits.flatten(0, 1), batch["labels"][:, 1:].flatten().to(device))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % SAVE_EVERY and step < options.steps:
            continue
        totals = torch.tensor([loss.item(), own_checksum], dtype=torch.float64, device=device)
        dist.all_reduce(totals)
        checksum += int(totals[1])
        own_checksum = 0
        speed = (step - saved["step"]) * options.windows * options.context / (time.perf_counter() - started)
        say(f"step {step}: loss {totals[0] / dist.get_world_size():.3f}, checksum {checksum}, {speed:,.0f} tokens/s")
        if dist.get_rank() == 0:  # The loader's state is the same on every rank.
            states = {name: part.state_dict() for name, part in parts.items()}
            torch.save({"step": step, "checksum": checksum, **states}, f"{path}.part")
            os.replace(f"{path}.part", path)  # A kill never leaves half a checkpoint.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, help="where the corpora and the checkpoint are kept")
    parser.add_argument("--steps", type=int, default=400, help="a finished run can go on with more, by fours")
    parser.add_argument("--windows", type=int, default=16, help="in one step of all ranks")
    parser.add_argument("--context", type=int, default=64)
    parser.add_argument("--width", type=int, default=64)
    parser.add_argument("--depth", type=int, default=1)
    parser.add_argument("--gpu", action="store_true", help="give each rank a GPU")
    options = parser.parse_args()
    device = torch.device("cuda", int(os.environ["LOCAL_RANK"])) if options.gpu else torch.device("cpu")
    dist.init_process_group("nccl" if options.gpu else "gloo", device_id=device if options.gpu else None)
    if options.windows % dist.get_world_size():
        parser.error(f"--windows must be a multiple of the {dist.get_world_size()} ranks")
    if dist.get_rank() == 0:
        options.folder.mkdir(parents=True, exist_ok=True)
        for corpus in SHARES:
            if not (options.folder / f"{corpus}.lengths.npy").exists():
                tokenise(corpus, options.folder)
    dist.barrier()
    train(options, device)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
