"""Training options, written as the flags that would set them."""

from collections.abc import Mapping
from typing import Any


def as_flags(options: Mapping[str, Any]) -> str:
    return " ".join(_flag(name.replace("_", "-"), value) for name, value in options.items())


def as_value(value: Any) -> str:
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)


def _flag(name: str, value: Any) -> str:
    if isinstance(value, bool):
        return f"--{name}" if value else f"--no-{name}"
    return f"--{name} {as_value(value)}"
