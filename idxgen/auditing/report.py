"""The result of an audit, as numbers, text and HTML."""

import html
from collections.abc import Callable
from dataclasses import dataclass
from itertools import starmap
from typing import Any

from ..inputs.containers import Column
from ..kernels.words import Floats, Ints
from .chart import draw
from .classes import Usage
from .formats import percent, short_name

_SHOWN = 5  # Rows shown from each end of a long table.


@dataclass(frozen=True, repr=False, eq=False)
class Audit:
    """Holds what a run will see, as `audit` counted it. Print it for a table.

    The per-class arrays follow `classes`, and are empty without labels.

    Attributes:
        classes: the distinct labels, ascending.
        class_sizes: rows per class.
        data_shares: each class's share of the rows.
        sample_shares: each class's share of the samples.
        class_reached: the share of each class's rows that is used at all.
        class_repeats: the most uses of one row, in each class.
        data_length_shares: each class's share of all rows' length. It and the next are None without lengths.
        sample_length_shares: each class's share of all samples' length.
        reached: the share of all rows that has been used, after each epoch. It and the next are None for token
            windows, and beyond 2^31 rows.
        most_repeats: the most uses of one row over the run.
        samples: the indices that all ranks receive over the run.
        steps: each rank's steps per epoch.
        padding: each rank's padded indices per epoch, on average.
        sources: the figures that classes have, for the sources of a mixture. Its arrays are otherwise empty.
        fill: the real length over the padded or budgeted one. It is None without lengths, as the next two are.
        step_efficiency: the real length over the world size times each step's heaviest batch.
        ranks_saving: the share of the model's time that `ranks=` would save, or None unless that is over a tenth.
        step_spread: how much the classes' shares of a step vary, or without labels those of the sources, over what a
            plain shuffle gives. It counts lengths if there are any, and is None without classes or sources.
        needs_even: whether `packed(even=True)` would bring that down.
        top_up: for a batch rule with a source, the draws that only fill an epoch, as a share of the source's.

    >>> import idxgen
    >>> report = idxgen.audit(idxgen.sequential(4), ["a", "a", "a", "b"])
    >>> report.samples, report.sample_shares.tolist()
    (4, [0.75, 0.25])
    """

    title: str
    classes: Column
    class_sizes: Ints
    data_shares: Floats
    sample_shares: Floats
    class_reached: Floats | None
    class_repeats: Ints | None
    data_length_shares: Floats | None
    sample_length_shares: Floats | None
    reached: Floats | None
    most_repeats: int | None
    samples: int
    steps: Ints
    padding: Floats
    sources: Usage
    fill: float | None
    step_efficiency: float | None
    ranks_saving: float | None
    step_spread: float | None
    needs_even: bool
    top_up: float | None

    def _usages(self) -> dict[str, Usage]:
        """Those that there are: the classes, largest first, and the sources."""
        shares = self.data_shares, self.sample_shares
        length_shares = self.data_length_shares, self.sample_length_shares
        by_class = Usage(
            self.classes, self.class_sizes, *shares, self.class_reached, self.class_repeats, *length_shares
        )
        usages = {"class": by_class.largest_first(), "source": self.sources}
        return {kind: usage for kind, usage in usages.items() if len(usage.names)}

    def _efficiencies(self) -> dict[str, float]:
        if self.fill is None or self.step_efficiency is None:
            return {}
        return {"fill": self.fill, "step efficiency": self.step_efficiency}

    def _reach(self) -> list[str]:
        if self.reached is None:
            return [f"{self.samples:,} samples"]
        epochs = [f"{epoch + 1}: {self.reached[epoch]:.1%}" for epoch in _ends(range(len(self.reached)), 3)]
        if len(epochs) < len(self.reached):
            epochs.insert(3, "...")
        return [
            f"data reached after epoch {', '.join(epochs)}",
            f"most repeats of one item: {self.most_repeats:,}, in {self.samples:,} samples",
        ]

    def _summary(self) -> list[str]:
        lines = [
            *self._reach(),
            f"world size {len(self.steps):,}; per rank and epoch: "
            f"steps {_span(self.steps)}, padded indices {_span(self.padding)}",
        ]
        if self.top_up:
            lines.append(f"top-up: {percent(self.top_up)} more draws than the source gives, to fill each epoch")
        if efficiencies := self._efficiencies():
            lines.append(", ".join(f"{name} {share:.1%}" for name, share in efficiencies.items()))
        if self.step_spread is not None:
            lines.append(f"step spread {self.step_spread:.2f}, where a plain shuffle has 1")
        if self.needs_even:
            lines.append("steps hold either long rows or short ones: even=True in packed would mix them")
        if self.ranks_saving is not None:
            lines.append(
                f"ranks wait for each other: ranks={len(self.steps)} in the plan would save "
                f"about {self.ranks_saving:.0%} of the model's time"
            )
        return lines

    def __repr__(self) -> str:
        lines = [self.title]
        for table in starmap(_table, self._usages().items()):
            widths = [max(map(len, column)) for column in zip(*table, strict=True)]
            for name, *cells in table:
                lines.append("  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]).rstrip())
        return "\n".join([*lines, *self._summary()])

    def _repr_html_(self) -> str:
        tables = "".join(map(_html_table, starmap(_table, self._usages().items())))
        summary = "<br>".join(map(html.escape, self._summary()))
        # The classes keep a notebook's MathJax from reading labels as formulas.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><b>{html.escape(self.title)}</b>{tables}<p>{summary}</p></div>'
        )

    def plot(self) -> Any:
        """Return a matplotlib figure: the shares of classes and sources, the efficiency and the data reached by epoch.

        Raises:
            ImportError: without matplotlib.
            ValueError: if the audit has no sources and counts no rows, so that there is nothing to draw.

        >>> import idxgen
        >>> idxgen.audit(idxgen.shuffled(10), seed=0).plot().savefig("audit.png")  # doctest: +SKIP
        """
        return draw(self.title, self._usages(), self._efficiencies(), self.reached)


def _table(kind: str, usage: Usage) -> list[list[str]]:
    every_column: dict[str, tuple[Column | None, Callable[[Any], str]]] = {
        kind: (usage.names, short_name),
        "items": (usage.sizes, "{:,}".format),
        "of data": (usage.data_shares, percent),
        "of samples": (usage.sample_shares, percent),
        "of data length": (usage.data_length_shares, percent),
        "of sample length": (usage.sample_length_shares, percent),
        "reached": (usage.reached, "{:.1%}".format),
        "most repeats": (usage.repeats, "{:,}".format),
    }
    columns = {heading: (values, show) for heading, (values, show) in every_column.items() if values is not None}
    shown = _ends(range(len(usage.names)), _SHOWN)
    rows = [[show(values[number]) for values, show in columns.values()] for number in shown]
    if hidden := len(usage.names) - len(rows):
        rows.insert(_SHOWN, [f"({hidden:,} more)", *[""] * (len(columns) - 1)])
    return [list(columns), *rows]


def _html_table(table: list[list[str]]) -> str:
    rows = []
    for number, row in enumerate(table):
        tag = "td" if number else "th"
        rows.append("<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in row) + "</tr>")
    return f"<table>{''.join(rows)}</table>"


def _ends(values: Any, count: int) -> list[Any]:
    return list(values) if len(values) <= 2 * count + 2 else [*values[:count], *values[-count:]]


def _span(values: Column) -> str:
    least, most = (f"{value:,.1f}".removesuffix(".0") for value in (values.min(), values.max()))
    return least if least == most else f"{least} to {most}"
