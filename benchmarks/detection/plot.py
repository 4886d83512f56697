"""Runaway runs caught against solved runs interrupted."""

from collections.abc import Mapping
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.detection.runs import Score


def draw(points: Mapping[str, Score], caps: Mapping[int, Score], path: Path) -> None:
    figure = Figure(figsize=(7, 4.2), layout="constrained")
    axes = figure.subplots()
    curve = [(score.interrupted.percent, score.caught.percent) for score in caps.values()]
    axes.plot(*zip(*curve, strict=True), color="#888888", marker=".", label="Step cap (steps)")
    for cap, place in zip(caps, curve, strict=True):
        axes.annotate(str(cap), place, xytext=(4, -11), textcoords="offset points", color="#666666", fontsize=8)
    for name, score in points.items():
        place = (score.interrupted.percent, score.caught.percent)
        axes.scatter(*place, s=55, zorder=3, color="#0072b2" if name.startswith("Wallbreak") else "#d55e00")
        axes.annotate(name, place, xytext=(8, -3), textcoords="offset points")
    axes.set(xlabel="Solved runs interrupted (%)", ylabel="Runaway runs caught (%)", xlim=(0, None), ylim=(0, 100))
    axes.set_title("Up and to the left is better", loc="left", fontsize=10)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    axes.legend(loc="lower right", frameon=False)
    figure.savefig(path, dpi=110)
