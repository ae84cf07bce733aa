"""Flags that several commands share. Those for training and reading derive from their declarations."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, get_args, get_origin

import click
from pydantic import BaseModel
from pydantic.fields import FieldInfo

from recsys.config import Config, Heading, validated
from recsys.data.options import ReadOptions
from recsys.paths import default_store
from recsys.releases.rules import Rules
from recsys.training.options import FILES, NAMES, given_options

if TYPE_CHECKING:
    from recsys.recommender import Recommender

Command = Callable[..., None]
Decorator = Callable[[Command], Command]


class GroupedOption(click.Option):
    def __init__(self, *names: Any, heading: Heading, **settings: Any) -> None:
        super().__init__(*names, **settings)
        self.heading = heading


class GroupedCommand(click.Command):
    """Lists its flags under their headings."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        options = [option for option in self.get_params(ctx) if isinstance(option, click.Option)]
        for heading in Heading:
            group = [option for option in options if getattr(option, "heading", Heading.OTHER) is heading]
            if rows := [row for option in group if (row := option.get_help_record(ctx))]:
                with formatter.section(heading.value):
                    formatter.write_dl(rows)


def grouped(command: click.Command) -> click.Command:
    return GroupedCommand(command.name, callback=command.callback, params=command.params, help=command.help)


grouped_option = partial(click.option, cls=GroupedOption)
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
network_option = click.option(
    "--network", metavar="MODULE:NAME", help="The network of your own that the run was trained with."
)
drop_seen_option = grouped_option(
    "--drop-seen",
    heading=Heading.SPLIT,
    is_flag=True,
    default=None,
    help="Leave out test pairs that were trained on.",
)


def served_model(run: Path, store: str | None, network: str | None) -> "Recommender":
    """The run as a server sees it: with all that its store holds."""
    from recsys import load

    beside = default_store(run)
    return load(run, store=store or (str(beside) if beside.exists() else None), network=network)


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

    return decorated(with_reading, *flags_of(ReadOptions, Heading.READING))


def training_options(command: Command) -> Command:
    """Passes the command the options that were given, by flag or in the file, and no others."""

    @wraps(command)
    def with_options(config: Path | None, **arguments: Any) -> None:
        flags = pop_given(arguments, NAMES)
        command(**given_options(config, flags, Rules.model_fields) | arguments)

    file_option = partial(grouped_option, metavar="FILE", heading=Heading.READING)
    return decorated(
        with_options,
        *(file_option(flag(name), help=text) for name, text in FILES.items()),
        drop_seen_option,
        click.option(
            "--config", type=click.Path(dir_okay=False, path_type=Path), help="Options in TOML; flags win."
        ),
        *flags_of(Config, Heading.MODEL),
        *flags_of(ReadOptions, Heading.READING),
    )


def flags_of(model: type[BaseModel], heading: Heading) -> Iterator[Decorator]:
    """A flag for each field, under `heading` until a field names another."""
    for name, field in model.model_fields.items():
        heading = next((mark for mark in field.metadata if isinstance(mark, Heading)), heading)
        kinds = [field.annotation, *get_args(field.annotation)]
        shown = default_text(field)
        text = f"{field.description}  [default: {shown}]" if shown else field.description
        option = partial(grouped_option, help=text, heading=heading)
        if bool in kinds:
            yield option(f"{flag(name)}/{flag('no_' + name)}", default=None)
        elif choices := next((get_args(kind) for kind in kinds if get_origin(kind) is Literal), None):
            yield option(flag(name), type=click.Choice(choices, case_sensitive=False))
        else:
            yield option(flag(name), type=next((kind for kind in (int, float) if kind in kinds), str))


def decorated(command: Command, *decorators: Decorator) -> Command:
    for decorate in reversed(decorators):
        command = decorate(command)
    return command


def pop_given(arguments: dict[str, Any], names: Iterable[str]) -> dict[str, Any]:
    return {name: value for name in names if (value := arguments.pop(name)) is not None}
