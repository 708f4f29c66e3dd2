import pytest
import torch
from timing import EPOCHS, best_time

torch.set_num_threads(1)
ROWS, REMARKS = [], []


@pytest.fixture
def versus(benchmark):
    """Times `ours` and the fastest of the peers, all functions of the epoch, and adds a row to the summary."""

    def compare(work, target, ours, peers, budget=1.0):
        once = best_time(ours, 0.05)
        calls = max(int(1e-3 / once), 1)
        benchmark.pedantic(lambda: ours(next(EPOCHS)), rounds=max(int(budget / once / calls), 3), iterations=calls)
        seconds, name = min((best_time(peer, budget), name) for name, peer in peers.items())
        ours_seconds = benchmark.stats.stats.min
        ratio = seconds / ours_seconds
        shown = f"{ratio:,.0f}" if ratio >= 100 else f"{ratio:.3g}"
        verdict = "none" if target is None else f"{target:,}x{' MISSED' * (ratio < target)}"
        ROWS.append(f"| {work} | {clock(ours_seconds)} | {name} | {clock(seconds)} | {shown}x | {verdict} |")

    return compare


@pytest.fixture
def remark():
    return REMARKS.append


def clock(seconds):
    scale, unit = next(
        (scale, unit) for scale, unit in ((1, "s"), (1e3, "ms"), (1e6, "µs"), (1e9, "ns")) if seconds * scale >= 1
    )
    return f"{seconds * scale:.3g} {unit}"


def pytest_terminal_summary(terminalreporter):
    header = ["| Work | idxgen | Peer | Peer's time | Ratio | Target |", "|---|--:|---|--:|--:|--:|"]
    terminalreporter.write_line("\n".join(["", *header, *ROWS, "", *REMARKS]))
