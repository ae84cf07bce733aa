#!/usr/bin/env python3
"""Rewrites the table of options in docs/training.md from their declarations."""

import re
from pathlib import Path
from typing import Literal, get_args, get_origin

from recsys.cli.options import default_text, flag
from recsys.config import Config

PAGE = Path(__file__).parents[1] / "docs" / "training.md"


def table() -> str:
    lines = ["| Option | Default | Meaning |", "|---|---|---|"]
    for name, field in Config.model_fields.items():
        flags = [flag(name), flag(f"no_{name}")] if field.annotation is bool else [flag(name)]
        choices = get_args(field.annotation) if get_origin(field.annotation) is Literal else ()
        meaning = f"{field.description} One of {_code(*choices)}." if choices else field.description
        cells = _code(*flags), default_text(field), str(meaning).replace("|", r"\|")
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def _code(*words: str) -> str:
    return ", ".join(f"`{word}`" for word in words)


if __name__ == "__main__":
    between_marks = re.compile(r"(?<=<!-- options -->\n).*?(?=<!-- /options -->)", re.DOTALL)
    PAGE.write_text(between_marks.sub(lambda _: table() + "\n", PAGE.read_text("utf-8")), "utf-8")
