"""The result of an audit, as numbers, text and HTML."""

import html
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..inputs.containers import Column
from ..inputs.groups import Groups
from ..kernels.words import ABSENT, Floats, Ints
from .chart import draw
from .formats import percent, short_name

_SHOWN = 5  # Rows shown from each end of a long table.


@dataclass(frozen=True, repr=False, eq=False)
class Audit:
    """What a run will see. The per-class arrays follow `classes`, and are empty without labels.

    Attributes:
        classes: the distinct labels, ascending.
        class_sizes: rows per class.
        data_shares: each class's share of the rows.
        sample_shares: each class's share of the samples.
        class_reached: the share of each class's rows that is used at all.
        class_repeats: the most uses of one row, in each class.
        reached: the share of all rows that has been used, after each epoch.
        most_repeats: the most uses of one row over the run.
        samples: the indices that all ranks receive over the run.
        steps: each rank's steps per epoch.
        padding: each rank's padded indices per epoch, on average.
    """

    title: str
    classes: Column
    class_sizes: Ints
    data_shares: Floats
    sample_shares: Floats
    class_reached: Floats
    class_repeats: Ints
    reached: Floats
    most_repeats: int
    samples: int
    steps: Ints
    padding: Floats

    @classmethod
    def of(
        cls, title: str, groups: Groups | None, uses: Ints, reached: list[int], steps: list[int], padding: Ints
    ) -> "Audit":
        """From each row's uses, the rows reached after each epoch, and each rank's steps and total padding."""
        none = ABSENT
        samples = int(uses.sum())
        sizes, starts = (none, none) if groups is None else (groups.sizes, groups.offsets[:-1])
        by_class = none if groups is None else uses[groups.members]
        return cls(
            title=title.strip("<>"),
            classes=none if groups is None else groups.classes,
            class_sizes=sizes,
            data_shares=sizes / len(uses),
            sample_shares=np.add.reduceat(by_class, starts) / max(samples, 1),
            class_reached=np.add.reduceat(by_class > 0, starts, dtype=np.int64) / sizes,
            class_repeats=np.maximum.reduceat(by_class, starts),
            reached=np.array(reached) / len(uses),
            most_repeats=int(uses.max()),
            samples=samples,
            steps=np.array(steps, np.int64),
            padding=padding / len(reached),
        )

    def _largest_first(self) -> Ints:
        return np.argsort(-self.class_sizes, kind="stable")

    def _summary(self) -> list[str]:
        epochs = [f"{epoch + 1}: {self.reached[epoch]:.1%}" for epoch in _ends(range(len(self.reached)), 3)]
        if len(epochs) < len(self.reached):
            epochs.insert(3, "...")
        return [
            f"data reached after epoch {', '.join(epochs)}",
            f"most repeats of one item: {self.most_repeats:,}, in {self.samples:,} samples",
            f"world size {len(self.steps):,}; per rank and epoch: "
            f"steps {_span(self.steps)}, padded indices {_span(self.padding)}",
        ]

    def _table(self) -> list[list[str]]:
        if len(self.classes) == 0:
            return []
        rows = [
            [
                short_name(self.classes[number]),
                f"{self.class_sizes[number]:,}",
                percent(self.data_shares[number]),
                percent(self.sample_shares[number]),
                f"{self.class_reached[number]:.1%}",
                f"{self.class_repeats[number]:,}",
            ]
            for number in _ends(self._largest_first(), _SHOWN)
        ]
        if hidden := len(self.classes) - len(rows):
            rows.insert(_SHOWN, [f"({hidden:,} more)", *[""] * 5])
        return [["class", "items", "of data", "of samples", "reached", "most repeats"], *rows]

    def __repr__(self) -> str:
        table = self._table()
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        lines = ["  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip() for row in table]
        return "\n".join([self.title, *lines, *self._summary()])

    def _repr_html_(self) -> str:
        rows = []
        for number, row in enumerate(self._table()):
            tag = "td" if number else "th"
            rows.append("<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in row) + "</tr>")
        summary = "<br>".join(map(html.escape, self._summary()))
        # The classes keep a notebook's MathJax from reading labels as formulas.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><b>{html.escape(self.title)}</b>'
            f"<table>{''.join(rows)}</table><p>{summary}</p></div>"
        )

    def plot(self) -> Any:
        """A matplotlib figure of the class shares, and of the data reached after each epoch."""
        by_size = self._largest_first()
        return draw(
            self.title, self.classes[by_size], self.data_shares[by_size], self.sample_shares[by_size], self.reached
        )


def _ends(values: Any, count: int) -> list[Any]:
    return list(values) if len(values) <= 2 * count + 2 else [*values[:count], *values[-count:]]


def _span(values: Column) -> str:
    least, most = (f"{value:,.1f}".removesuffix(".0") for value in (values.min(), values.max()))
    return least if least == most else f"{least} to {most}"
