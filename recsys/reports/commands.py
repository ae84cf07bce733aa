"""Training options, written as the flags or the whole command that would set them."""

import os
import shlex
import zlib
from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel

from recsys.data.dataset import Source, name_of
from recsys.training.job import Job
from recsys.training.options import FILES


class Setup(BaseModel):
    """What all the fits of a search or an ablation share."""

    name: str
    data: str | None
    """None is an object of Python's, such as a DataFrame, here and below."""
    fixed: dict[str, Any]
    """The options that were given, as keywords of `train`."""

    @classmethod
    def of(cls, job: Job, data: Source, keywords: Mapping[str, Any]) -> Self:
        """From the arguments that `job` was prepared with."""
        fixed = {name: None for name in FILES if keywords.get(name) is not None} | job.files
        if store := keywords.get("store"):
            fixed["store"] = "URL" if "://" in str(store) else str(store)  # a URL may hold a password
        if keywords.get("drop_seen"):
            fixed["drop_seen"] = True
        for given in (job.reading, job.config):
            fixed |= given.model_dump(mode="json", exclude={"network"}, exclude_unset=True, exclude_none=True)
        if job.config.network is not None:
            fixed["network"] = named if isinstance(named := keywords.get("network"), str) else None
        path = name_of(data) if isinstance(data, str | os.PathLike) else None
        return cls(name=job.dataset.name, data=path, fixed=fixed)

    def command(self, options: Mapping[str, Any]) -> str:
        """What trains the model with these options: a command or, if a source is a DataFrame, a call."""
        options = self.fixed | dict(options)
        if self.data is not None and None not in options.values():
            # Models that share a run folder must pass its guards, so each command has a folder of its own.
            out = f"retrained-{zlib.crc32(f'{self.data} {as_flags(options)}'.encode()):08x}"
            return f"recsys train {shlex.quote(self.data)} {as_flags(options | {'out': out})}"
        keywords = [f"{name}={name if value is None else repr(value)}" for name, value in options.items()]
        return f"recsys.train({', '.join(['data' if self.data is None else repr(self.data), *keywords])})"

    def __str__(self) -> str:
        fixed = {name: "(from Python)" if value is None else value for name, value in self.fixed.items()}
        return f"The data is {self.name}. Held fixed: {as_flags(fixed) or 'nothing.'}"


def as_flags(options: Mapping[str, Any]) -> str:
    return " ".join(_flag(name.replace("_", "-"), value) for name, value in options.items())


def _flag(name: str, value: Any) -> str:
    if isinstance(value, bool):
        return f"--{name}" if value else f"--no-{name}"
    values = value if isinstance(value, list | tuple) else [value]
    words = [str(v).removesuffix(".0") if isinstance(v, float) else str(v) for v in values]
    return f"--{name} {shlex.quote(','.join(words))}"
