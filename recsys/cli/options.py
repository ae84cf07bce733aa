"""Flags that several commands share. Those for training and reading derive from their declarations."""

from collections.abc import Callable, Iterable, Iterator
from functools import wraps
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import click
from pydantic import BaseModel
from pydantic.fields import FieldInfo

from recsys.config import Config, validated
from recsys.data.options import ReadOptions
from recsys.training.options import NAMES, given_options

Command = Callable[..., None]
Decorator = Callable[[Command], Command]

SOURCES = {
    "test": "Test ratings, in place of a share of DATA.",
    "items": "A table of the items' titles and side features.",
    "users": "A table of the users' side features.",
}

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
run_argument = click.argument("run", type=click.Path(path_type=Path))
distribution_option = click.option(
    "--distribution", is_flag=True, help="Add the probability of each rating level."
)
store_option = click.option(
    "--store",
    metavar="URL",
    envvar="RECSYS_STORE",
    show_envvar=True,
    help="The service's store: a SQLite file or a PostgreSQL URL. By default RUN.ratings.db, beside RUN.",
)
drop_seen_option = click.option(
    "--drop-seen", is_flag=True, default=None, help="Leave out test pairs that were trained on."
)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def default_text(field: FieldInfo) -> str:
    """A default as it would be typed. Empty where the description explains it."""

    def typed(value: object) -> str:
        if isinstance(value, bool):
            return "on" if value else "off"
        return ",".join(map(str, value)) if isinstance(value, tuple) else "" if value is None else str(value)

    extra: Any = field.json_schema_extra
    if extra:
        return "; ".join(f"{mode}: {typed(value)}" for mode, value in extra["defaults"].items())
    return typed(field.default)


def reading_options(command: Command) -> Command:
    """Passes the command one `reading` argument."""

    @wraps(command)
    def with_reading(**arguments: Any) -> None:
        command(reading=validated(ReadOptions, pop_given(arguments, ReadOptions.model_fields)), **arguments)

    return decorated(with_reading, *_flags(ReadOptions))


def training_options(command: Command) -> Command:
    """Passes the command the options that were given, by flag or in the file, and no others."""

    @wraps(command)
    def with_options(config: Path | None, **arguments: Any) -> None:
        flags = pop_given(arguments, NAMES)
        command(**arguments, **given_options(config, flags))

    return decorated(
        with_options,
        *(click.option(flag(name), metavar="FILE", help=text) for name, text in SOURCES.items()),
        drop_seen_option,
        click.option(
            "--config", type=click.Path(dir_okay=False, path_type=Path), help="Options in TOML; flags win."
        ),
        *_flags(Config),
        *_flags(ReadOptions),
    )


def _flags(model: type[BaseModel]) -> Iterator[Decorator]:
    for name, field in model.model_fields.items():
        kinds = [field.annotation, *get_args(field.annotation)]
        shown = default_text(field)
        text = f"{field.description}  [default: {shown}]" if shown else field.description
        if field.annotation is bool:
            yield click.option(f"{flag(name)}/{flag('no_' + name)}", default=None, help=text)
        elif choices := next((get_args(kind) for kind in kinds if get_origin(kind) is Literal), None):
            yield click.option(flag(name), type=click.Choice(choices, case_sensitive=False), help=text)
        else:
            yield click.option(flag(name), type=next((k for k in (int, float) if k in kinds), str), help=text)


def decorated(command: Command, *decorators: Decorator) -> Command:
    for decorate in reversed(decorators):
        command = decorate(command)
    return command


def pop_given(arguments: dict[str, Any], names: Iterable[str]) -> dict[str, Any]:
    return {name: value for name in names if (value := arguments.pop(name)) is not None}
