"""What the commands print."""

import json
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from recsys.errors import RecsysError

if TYPE_CHECKING:
    import pandas as pd

    from recsys.metrics import Evaluation, Group

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def emit(result: Mapping[str, Any], text: str, as_json: bool) -> None:
    click.echo(json.dumps(result, allow_nan=False) if as_json else printable(text))


def printable(text: str, keep: str = "\n") -> str:
    """Spells out control characters, with which an id or a file name could command the terminal."""
    return _CONTROL.sub(lambda found: found[0] if found[0] in keep else ascii(found[0])[1:-1], text)


def table(rows: Sequence[Mapping[str, Any]]) -> str:
    """Aligned columns: text to the left, numbers to the right."""
    columns = []
    for name in rows[0] if rows else ():
        cells = [name, *(_cell(row.get(name)) for row in rows)]
        align = str.ljust if any(isinstance(row.get(name), str) for row in rows) else str.rjust
        columns.append([align(cell, max(map(len, cells))) for cell in cells])
    return "\n".join("  ".join(line).rstrip() for line in zip(*columns, strict=True))


def error_table(test: "Evaluation") -> str:
    """The error beside the bias-only baseline's, overall and for cold users and items."""
    groups: list[tuple[str, Evaluation | Group]] = [("all", test)]
    if any(group.label.startswith("cold") for group in test.cold):
        groups += [(group.label, group) for group in test.cold]
    return table(
        [
            {"test rows": label, "count": g.count, "MSE": g.rmse**2, "baseline MSE": g.baseline_rmse**2}
            | {"RMSE": g.rmse, "baseline RMSE": g.baseline_rmse}
            for label, g in groups
        ]
    )


def write(out: Path, frames: Iterable["pd.DataFrame"], as_json: bool, *, source: str = "") -> None:
    """Writes a table to CSV or Parquet, and says so. It will not replace the file that it came from."""
    from recsys.data.writing import write_table

    # Path.exists raises on a name that is too long, such as a query, and would quote its password.
    if out.exists() and os.path.exists(source) and out.samefile(source):  # noqa: PTH110
        raise RecsysError(f"{out} is the input too; choose another --out")
    written = write_table(out, frames)
    result = {"count": written.rows, "neutralised": written.neutralised, "out": str(out)}
    note = f"; put an apostrophe before {written.neutralised:,} cell(s) that a spreadsheet would run"
    emit(result, f"Wrote {written.rows:,} rows to {out}" + (note if written.neutralised else ""), as_json)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.4f}"
    return f"{value:,}" if type(value) is int else "" if value is None else printable(str(value), keep="")
