"""The one page layout, and the two files that every report consists of."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup, escape

from recsys.reports.charts import Chart

FORMAT = 1
PAGE, FIGURES = "report.html", "report.json"
_FLAG = re.compile(r"(?<!\S)--[a-z][\w-]*( (\d[\d.,e-]*|[a-z]+)(?= --|$))?")

Cell = str | int | float | None
Tone = Literal["good", "bad", "neutral"]


@dataclass(frozen=True)
class Section:
    title: str
    text: str = ""
    charts: Sequence[Chart] = ()
    table: Sequence[Mapping[str, Cell]] = ()
    """A cell named "command" gets a line of its own, under its row."""
    highlight: int | None = None
    """The index of a table row to stress."""
    command: str = ""


@dataclass(frozen=True)
class Page:
    command: str
    headline: str
    summary: Sequence[str]
    """Paragraphs."""
    sections: Sequence[Section]
    tone: Tone = "neutral"
    tiles: Mapping[str, Cell] = field(default_factory=dict)

    def files(self, figures: Mapping[str, Any]) -> dict[str, str]:
        """The text of each file, by name."""
        templates = Environment(
            loader=FileSystemLoader(Path(__file__).with_name("templates")),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        templates.filters |= {"cell": _cell, "prose": _prose}
        stamp = {"generator": generator(self.command), "format": FORMAT}
        return {
            PAGE: templates.get_template("page.html").render(page=self, **stamp),
            FIGURES: json.dumps(stamp | dict(figures), allow_nan=False) + "\n",
        }


def generator(command: str) -> str:
    """The mark, near the top of both files, of the command that wrote them."""
    return f"recsys {command}"


def _prose(text: str) -> Markup:
    """Sets each flag, with a short value, as code that no line break splits."""
    return Markup(_FLAG.sub(r"<code>\g<0></code>", str(escape(text))))


def _cell(value: Cell) -> str:
    if isinstance(value, float):
        return f"{value:.4f}" if value == 0 or 0.001 <= abs(value) < 1e5 else f"{value:.2e}"
    if isinstance(value, int):
        return f"{value:,}"
    return "n/a" if value is None else value
