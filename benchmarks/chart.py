"""Draws the README's chart from the tables of docs/performance.md."""

from pathlib import Path

from matplotlib import pyplot

DOCS = Path(__file__).parents[1] / "docs"
HEADLINES = (
    "`Loader` on tensors, B=32",
    "`shuffled` to an array",
    "`Sampler`, 1.28 M",
    "`weighted` to an array",
    "`balanced`,",
    "`identities`",
    "`bucketed`",
    "`packed`, 1 M, a later",
    "`mix`",
    "`Loader` resumed",
)


def main():
    rows = [line.split(" | ") for line in (DOCS / "performance.md").read_text().splitlines()]
    rows = [row for row in rows if len(row) == 5 and row[0].removeprefix("| ").startswith(HEADLINES)]
    ratios = [float(row[4].rstrip("x |").replace(",", "")) for row in rows]

    figure, panel = pyplot.subplots(figsize=(9, 4.2), layout="constrained")
    names = [f"{row[0][2:]}  vs  {row[2]}".replace("`", "") for row in rows]
    panel.bar_label(
        panel.barh(names, [ratio - 1 for ratio in ratios], left=1, color="#1f6fd0"),
        [row[4].rstrip(" |") for row in rows],
        padding=3,
    )
    panel.set(xscale="log", xlim=(1, 4 * max(ratios)), xlabel="times faster than the peer, on one thread")
    panel.xaxis.set_major_formatter("{x:,.0f}x")
    panel.invert_yaxis()
    panel.spines[["top", "right"]].set_visible(False)
    figure.savefig(DOCS / "images" / "speed.png", dpi=110)


if __name__ == "__main__":
    main()
