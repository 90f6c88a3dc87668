"""Draws the races as an SVG file."""

from matplotlib import rc_context
from matplotlib.figure import Figure

OURS, THEIRS = "#1f6feb", "#9aa4b2"


def draw(races, path):
    figure = Figure(figsize=(9, 1.5 * ((len(races) + 1) // 2) + 0.4), layout="constrained")
    panels = list(figure.subplots((len(races) + 1) // 2, 2, squeeze=False).flat)
    for panel, (work, results) in zip(panels, races.items(), strict=False):
        rows = list(results.values())[::-1]
        spread = [[row.rate - min(row.rates) for row in rows], [max(row.rates) - row.rate for row in rows]]
        colours = [OURS if row.name == "Outrider" else THEIRS for row in rows]
        bars = panel.barh([row.name for row in rows], [row.rate for row in rows], xerr=spread, color=colours)
        panel.bar_label(bars, [f"{row.rate:,.0f}" for row in rows], padding=3, fontsize=9)
        panel.set_title(work, loc="left", fontsize=10)
        panel.set(xticks=[], xmargin=0.2)
        panel.spines[["top", "right", "bottom"]].set_visible(False)
    for unused in panels[len(races) :]:
        unused.set_visible(False)
    figure.supxlabel("Operations a second: median, with the slowest and fastest round", fontsize=9)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "outrider"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})
