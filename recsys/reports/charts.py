"""Charts as data; `templates/chart.html` draws them as inline SVG.

A plotting library would take longer to import than a default fit takes to report.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import ClassVar, Literal

from recsys.metrics import Curves
from recsys.reports.axes import Axis, category_axis, linear_axis, log_axis

Point = tuple[float, float]
Colour = Literal["blue", "orange", "green", "purple", "grey"]


@dataclass(frozen=True)
class Series:
    label: str
    points: Sequence[Point]
    colour: Colour = "blue"
    style: Literal["line", "dashed", "dots", "joined", "bars"] = "line"


@dataclass(frozen=True)
class Chart:
    WIDTH: ClassVar = 310
    PALETTE: ClassVar[tuple[Colour, ...]] = ("blue", "orange", "green", "purple")

    title: str
    x_label: str
    y_label: str
    series: Sequence[Series]
    note: str = ""
    log_x: bool = False
    categories: Sequence[str] = ()
    """Names for x = 0, 1, 2 and so on."""
    x_range: Point | None = None
    y_range: Point | None = None
    """By default an axis covers the points. Whatever lies outside a given range is cut off."""
    rule: tuple[float, str] | None = None
    """A vertical line. Its label is in the legend, where no curve can cross it."""
    regions: Sequence[Sequence[int]] = ()
    """A background over both ranges: rows of indices into `PALETTE`, from the bottom up."""

    @property
    def height(self) -> int:
        """A map of regions is square."""
        return self.WIDTH - 10 if self.regions else 220

    def x_axis(self) -> Axis:
        pixels = 24 + 7 * max(3, *(len(label) for _, label in self.y_axis().ticks)), self.WIDTH - 12
        if self.categories:
            return category_axis(self.categories, *pixels)
        values = self.x_range or [x for series in self.series for x, _ in series.points]
        if self.log_x:
            return log_axis(values, *pixels)
        return linear_axis(values, *pixels, whole=all(isinstance(x, int) for x in values))

    def y_axis(self) -> Axis:
        values = self.y_range or [y for series in self.series for _, y in series.points]
        if self.categories:
            return replace(linear_axis([0, *values], self.height - 38, 8), low=0)
        return linear_axis(values, self.height - 38, 8)

    def patches(self) -> list[tuple[Colour, int, int, int]]:
        """The regions as runs of one colour: the colour, the row, the first column and the length."""
        runs = []
        for row, cells in enumerate(self.regions):
            column = 0
            for index, run in groupby(cells):
                length = len(list(run))
                runs.append((self.PALETTE[index], row, column, length))
                column += length
        return runs


def learning_curves(
    title: str,
    history: Curves,
    y_label: str = "MSE",
    train_label: str | None = "training",
    y_range: Point | None = None,
    note: str = "",
) -> Chart:
    """Both errors by epoch, with the best epoch marked. Without a `train_label`, only validation."""
    style: Literal["line", "joined"] = "joined" if len(history.epochs) <= 12 else "line"
    train = [(epoch.number, epoch.train) for epoch in history.epochs]
    series = [Series(train_label, train, "blue", style)] if train_label else []
    validation = [(e.number, e.validation) for e in history.epochs if e.validation is not None]
    rule = None
    if validation:
        series.append(Series("validation", validation, "orange", style))
        best, _ = min(validation, key=lambda point: point[1])
        rule = best, f"best: epoch {best}"
    return Chart(title, "epoch", y_label, series, note, y_range=y_range, rule=rule)
