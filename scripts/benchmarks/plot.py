"""The picture of accuracy against fit time."""

from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

Curves = dict[str, list[tuple[float, float]]]
"""Each method's (seconds, RMSE) points."""

_MARKERS = ".*Pso^Dv"


def draw(panels: dict[str, Curves], path: Path) -> None:
    """One panel for each data set. The first has every method, and so gives the legend."""
    figure = Figure((10, 4.4), layout="constrained")
    methods = list(next(iter(panels.values())))
    for axes, (name, curves) in zip(
        figure.subplots(1, len(panels), squeeze=False)[0], panels.items(), strict=True
    ):
        for method, points in curves.items():
            number = methods.index(method)
            style = _MARKERS[number] + ("-" if len(points) > 1 else "")
            colour = "C0" if method.startswith("recsys") else f"C{number - 2}"
            axes.plot(*zip(*points, strict=True), style, color=colour, markersize=10, label=method)
        axes.set(title=name, xscale="log", xlabel="fit seconds", ylabel="test RMSE (lower is better)")
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter(NullFormatter())
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(figure.axes[0].lines, methods, loc="outside lower center", ncols=4, frameon=False)
    figure.savefig(path, dpi=130)
