"""The options of a training, from keywords or flags and from a `Config` or a TOML file."""

import logging
import os
import tomllib
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from recsys.config import Config, validated
from recsys.data.options import ReadOptions
from recsys.errors import RecsysError

if TYPE_CHECKING:
    from recsys.data.dataset import Source

log = logging.getLogger(__name__)

FILES = {
    "test": "Test ratings, in place of a share of DATA.",
    "items": "A table of the items' titles and side features.",
    "users": "A table of the users' side features.",
}
NAMES = (*FILES, "drop_seen", *Config.model_fields, *ReadOptions.model_fields)

ConfigSource = Config | str | os.PathLike[str]


@dataclass(frozen=True)
class Options:
    """All that a training is told besides its data and its store, checked and sorted by kind."""

    config: Config
    reading: ReadOptions
    test: "Source | None"
    items: "Source | None"
    users: "Source | None"
    drop_seen: bool

    @classmethod
    def of(cls, config: ConfigSource | None, keywords: Mapping[str, Any]) -> "Options":
        given = given_options(config, keywords)
        test, items, users = (given.pop(name, None) for name in FILES)
        drop_seen = bool(given.pop("drop_seen", False))
        if test is None and drop_seen:
            raise RecsysError("drop_seen does not apply: there is no test file")
        if test is not None:
            if given.get("test_fraction"):
                raise RecsysError("test_fraction does not apply: the test rows come from the test file")
            given["test_fraction"] = 0
        reading = {name: given.pop(name) for name in ReadOptions.model_fields if name in given}
        return cls(validated(Config, given), validated(ReadOptions, reading), test, items, users, drop_seen)

    def paths(self) -> dict[str, Any]:
        """The other tables, for a config file. A URL may have a password, so it is left out."""
        sources = {name: getattr(self, name) for name in FILES}
        paths = {name: os.fspath(s) for name, s in sources.items() if isinstance(s, str | os.PathLike)}
        paths = {name: path for name, path in paths.items() if "://" not in path}
        return paths | ({"drop_seen": True} if self.drop_seen and "test" in paths else {})


def given_options(
    config: ConfigSource | None, keywords: Mapping[str, Any], further: Collection[str] = ()
) -> dict[str, Any]:
    """The keywords, with the options of `config` that they neither replace nor leave without a use.

    A file may have the keys in `further` besides the options of a training.
    """
    keywords = _positive(keywords)
    if config is None:
        return keywords
    options = (
        config.model_dump(exclude_unset=True) if isinstance(config, Config) else _read(Path(config), further)
    )
    stated = validated(Config, {name: keywords[name] for name in Config.model_fields if name in keywords})
    overruled = stated.inapplicable()
    if keywords.get("test") is not None:
        overruled["test_fraction"] = "there is a test file"
    for name in overruled.keys() & options.keys():
        log.info("Left out %s of the config: %s", name, overruled[name])
    return {name: value for name, value in options.items() if name not in overruled} | keywords


def _positive(options: Mapping[str, Any]) -> dict[str, Any]:
    """`no_time=True` as `time=False`, and so on for each switch."""
    fields = Config.model_fields | ReadOptions.model_fields
    options = dict(options)
    for name in (name for name, field in fields.items() if field.annotation in (bool, bool | None)):
        if f"no_{name}" in options:
            value = not options.pop(f"no_{name}")
            if options.setdefault(name, value) != value:
                raise RecsysError(f"{name} and no_{name} contradict each other")
    return options


def _read(path: Path, further: Collection[str]) -> dict[str, Any]:
    try:
        keys = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeError) as error:
        raise RecsysError(f"{path} is not TOML: {error}") from None
    except OSError as error:
        raise RecsysError(f"cannot read {path}: {error.strerror}") from None
    options = _positive({key.replace("-", "_"): value for key, value in keys.items()})
    for name, value in options.items():
        if name not in (*NAMES, *further):
            raise RecsysError(f"{path}: {name} is not an option")
        if name in FILES and not isinstance(value, str):
            raise RecsysError(f"{path}: {name} must be a path in quotes")
    return options
