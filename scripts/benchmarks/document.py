"""Markdown tables, and their places in docs/benchmarks.md."""

import os
import platform
import re
from importlib.metadata import version
from pathlib import Path

import psutil
import torch

from .environments import PEERS, ROOT
from .measuring import Row

PAGE = ROOT / "docs" / "benchmarks.md"


def markdown(rows: list[Row]) -> str:
    labels = list(dict.fromkeys(label for row in rows for label in row))
    columns = [[label, "---", *_cells([row.get(label, "") for row in rows])] for label in labels]
    return "\n".join(f"| {' | '.join(line)} |" for line in zip(*columns, strict=True))


def with_block(page: str, name: str, text: str) -> str:
    """Replaces what stands between `<!-- NAME -->` and `<!-- /NAME -->`."""
    opening, closing = f"<!-- {name} -->", f"<!-- /{name} -->"
    before, _, rest = page.partition(opening)
    _, found, after = rest.partition(closing)
    if not found:
        raise LookupError(f"The page has no {opening} followed by {closing}.")
    return f"{before}{opening}\n\n{text}\n\n{closing}{after}"


def conditions() -> str:
    """The hardware, threads and versions. Each section has its own line, since each can be run alone."""
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    libraries = ", ".join(f"{name} {version(name)}" for name in ("recsys", "torch", "numpy", "pandas"))
    settings = "".join(f" {k}={v}." for k, v in os.environ.items() if k.startswith(("OMP_", "OPENBLAS_")))
    return (
        f"*{models[0] if models else platform.machine()}, {os.cpu_count()} cores, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, {torch.get_num_threads()} threads.{settings} "
        f"Python {platform.python_version()}, {libraries}.*"
    )


def update(blocks: dict[str, str]) -> None:
    page = PAGE.read_text(encoding="utf-8")
    for name, text in (blocks | {"peers": ", ".join(f"`{pin}`" for pin in PEERS.values())}).items():
        page = with_block(page, name, text)
    PAGE.write_text(page, encoding="utf-8")


def _cells(values: list[object]) -> list[str]:
    """Sections round their own figures. Those of a column all get as many decimals as the longest."""
    floats = [f"{value:.6f}".rstrip("0") for value in values if isinstance(value, float)]
    decimals = max((len(text.partition(".")[2]) for text in floats), default=0)
    formats = {float: f",.{decimals}f", int: ","}
    return [format(v, next((f for kind, f in formats.items() if isinstance(v, kind)), "")) for v in values]
