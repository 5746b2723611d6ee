"""python -m bench.chart: draws docs/performance.svg from the rows of docs/performance.md."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import matplotlib
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from bench.harness import ROOT

MET, MISSED = "#3b7dd8", "#e08a1e"


class Result(NamedTuple):
    label: str
    ratio: float
    target: float


def results(page: str) -> Iterator[Result]:
    """The rows whose target is to be faster than a peer."""
    row = r"^\| (.*) \| (.*) \| .* \| .* \| \**([\d.,]+)x\** \| ([\d.]+)x \|"
    for work, peer, ratio, target in re.findall(row, page.replace("`", ""), re.M):
        if float(target) >= 1 and peer != "the budget":
            yield Result(f"{work}  ·  {peer}", float(ratio.replace(",", "")), float(target))


def main() -> None:
    rows = list(results((ROOT / "docs/performance.md").read_text()))[::-1]
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "tfkeep", "font.size": 8})
    figure = Figure((11, 0.19 * len(rows) + 0.8), layout="constrained")
    axes = figure.subplots()
    axes.barh(
        range(len(rows)),
        [row.ratio for row in rows],
        color=[MET if row.ratio >= row.target else MISSED for row in rows],
        tick_label=[row.label for row in rows],
        log=True,
    )
    for place, row in enumerate(rows):
        axes.text(1.15 * max(row.ratio, row.target), place, f"{row.ratio:g}x", va="center")
    marks = axes.scatter(
        [row.target for row in rows], range(len(rows)), s=70, c="black", marker="|"
    )
    axes.legend([Patch(color=MET), Patch(color=MISSED), marks], ["met", "missed", "target"])
    axes.set(xlim=(0.5, 3000), ylim=(-1, len(rows)), xlabel="Times as fast as the peer")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(ROOT / "docs/performance.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
