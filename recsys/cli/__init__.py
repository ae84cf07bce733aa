"""The command line: options in, tables out. Commands import the library only when they run."""

import io
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, TextIO

import click

from recsys.cli.export import export
from recsys.cli.output import printable
from recsys.cli.recommend import recommend, similar
from recsys.cli.releases import forget, promote, prune, rollback, versions
from recsys.cli.score import evaluate, predict
from recsys.cli.selection import ablate, cv, diagnose, tune
from recsys.cli.serve import serve
from recsys.cli.train import train
from recsys.errors import ON_COMMAND_LINE, RecsysError


class BadInput(click.ClickException):
    exit_code = 2


class Notices(logging.StreamHandler[TextIO]):
    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record))


def _drop_unwritable_output() -> None:
    """Python would try it again as it exits, and then print a second error and change the exit code."""
    try:
        sys.stdout.flush()
    except OSError:
        with suppress(OSError):
            sys.stdout.close()


@contextmanager
def _ending_in_one_message() -> Iterator[None]:
    before = ON_COMMAND_LINE.set(True)
    try:
        yield
    except BrokenPipeError:
        raise  # click ends quietly on this one
    except (RecsysError, OSError) as error:
        _drop_unwritable_output()
        raise BadInput(printable(str(error))) from None
    except UnicodeEncodeError as error:  # Arrow and SQLite take no name or id that is not UTF-8
        raise BadInput(printable(f"{error.object[:200]} is not {error.encoding} text")) from None
    finally:
        ON_COMMAND_LINE.reset(before)


class Commands(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if isinstance(sys.stdout, io.TextIOWrapper):  # its encoding may lack a letter of a title, or λ
            sys.stdout.reconfigure(errors="backslashreplace")
        with _ending_in_one_message():
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with _ending_in_one_message():
            return super().invoke(ctx)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(
    cls=Commands,
    commands=[
        *(train, evaluate, predict, recommend, similar, export, serve),
        *(versions, promote, rollback, prune, forget),
        *(cv, tune, ablate, diagnose),
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(package_name="recsys")
@click.pass_context
def main(context: click.Context) -> None:
    """Train, check and serve a rating-prediction recommender.

    The exit status is 0 when done, 1 when a requested check fails, and 2 for bad input or usage.
    """
    notices, log = Notices(), logging.getLogger("recsys")
    log.setLevel(logging.INFO)
    log.addHandler(notices)
    context.call_on_close(lambda: log.removeHandler(notices))
