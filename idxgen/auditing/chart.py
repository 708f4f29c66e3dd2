"""An audit as a matplotlib figure."""

from typing import Any

import numpy as np

from ..kernels.words import Floats
from .classes import Usage
from .formats import percent, short_name

_NAMED = 20  # The most classes that a chart names.
_PLURALS = {"class": "classes, largest first", "source": "sources"}
_DATA_COLOUR = "#8a8f98"
_SAMPLE_COLOUR = "#1f6fd0"


def draw(title: str, usages: dict[str, Usage], efficiencies: dict[str, float], reached: Floats | None) -> Any:
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError("Audit.plot needs matplotlib: pip install matplotlib") from error
    widths = [3] * len(usages) + [1.5] * bool(efficiencies) + [2] * (reached is not None)
    if not widths:
        raise ValueError("this audit has no sources and counts no rows, so there is nothing to draw; print it instead")
    figure, axes = pyplot.subplots(
        ncols=len(widths), width_ratios=widths, figsize=(2 * sum(widths), 3.6), layout="constrained", squeeze=False
    )
    figure.suptitle(title, fontsize="medium")
    for panel, (kind, usage) in zip(axes[0], usages.items(), strict=False):
        _plot_shares(panel, kind, usage)
    if efficiencies:
        _plot_efficiencies(axes[0, -2], efficiencies)
    if reached is not None:
        _plot_reach(axes[0, -1], reached)
    for panel in axes[0]:
        panel.spines[["top", "right"]].set_visible(False)
        panel.yaxis.set_major_formatter(lambda share, _: percent(share))
    return figure


def _plot_shares(panel: Any, kind: str, usage: Usage) -> None:
    classes = usage.names
    data = usage.data_shares
    samples = usage.sample_shares
    places = np.arange(1, len(classes) + 1, dtype=np.int64)
    if len(classes) <= _NAMED:
        panel.bar(places - 0.2, data, 0.4, color=_DATA_COLOUR, label="in the data")
        panel.bar(places + 0.2, samples, 0.4, color=_SAMPLE_COLOUR, label="in the samples")
        names = [short_name(label) for label in classes]
        tilt = {"rotation": 45, "ha": "right"} if sum(map(len, names)) > 40 else {}
        panel.margins(y=0.25)  # Room for the legend.
        panel.set_xticks(places, names, parse_math=False, usetex=False, **tilt)
    else:
        panel.plot(places, data, color=_DATA_COLOUR, linewidth=2, label="in the data", zorder=3)
        panel.plot(places, samples, ".", color=_SAMPLE_COLOUR, markersize=3, label="in the samples")
        panel.set_yscale("log")
        panel.tick_params(which="minor", labelleft=False)
        shown = np.concatenate([data, samples[samples > 0]])
        panel.set_ylim(10 ** np.floor(np.log10(shown.min() * 0.9)), 10 ** np.ceil(np.log10(shown.max())))
    unseen = f" ({np.count_nonzero(samples == 0):,} never sampled)" if not samples.all() else ""
    panel.set(xlabel=f"{len(classes):,} {_PLURALS[kind]}{unseen}", ylabel=f"share of one {kind}")
    panel.legend(frameon=False, loc="upper right", markerscale=3)


def _plot_efficiencies(panel: Any, efficiencies: dict[str, float]) -> None:
    bars = panel.bar(list(efficiencies), list(efficiencies.values()), 0.6, color=_SAMPLE_COLOUR)
    panel.bar_label(bars, list(map(percent, efficiencies.values())))
    panel.set(ylabel="real tokens", ylim=(0, 1))


def _plot_reach(panel: Any, reached: Floats) -> None:
    marker = "o" if len(reached) <= 30 else None
    panel.plot([0, *reached], marker=marker, color=_SAMPLE_COLOUR, clip_on=False)
    panel.set(xlabel="epochs", ylabel="data reached", ylim=(0, 1), xlim=(0, None))
    panel.locator_params(axis="x", integer=True)
