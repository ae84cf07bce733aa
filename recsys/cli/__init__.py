"""The command line: options in, tables out. Commands import the library only when they run."""

import atexit
import gc
import io
import logging
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NoReturn, TextIO

import click

from recsys.cli.experiments import experiment, results
from recsys.cli.export import export
from recsys.cli.options import grouped
from recsys.cli.output import printable
from recsys.cli.recommend import audience, recommend, similar
from recsys.cli.releases import forget, promote, prune, rollback, versions
from recsys.cli.score import evaluate, predict
from recsys.cli.selection import ablate, cv, diagnose, tune
from recsys.cli.serve import serve
from recsys.cli.train import train
from recsys.errors import ON_COMMAND_LINE, RecsysError

# Exit statuses. 1 is kept for a failed check, so none of these endings may be left to click or Python.
BAD_INPUT, CRASH, INTERRUPTED, BROKEN_PIPE = 2, 3, 130, 141


class Notices(logging.StreamHandler[TextIO]):
    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record))


def _end(status: int, message: str = "") -> NoReturn:
    for stream, text in (sys.stdout, ""), (sys.stderr, printable(message)):
        try:
            click.echo(text, stream, nl=bool(text))
        except OSError:  # Python would try again as it exits, and then change the status
            with suppress(OSError):
                stream.close()
    raise click.exceptions.Exit(status)


@contextmanager
def _ending_in_one_message() -> Iterator[None]:
    before = ON_COMMAND_LINE.set(True)
    try:
        yield
    except click.exceptions.Exit:
        raise
    except click.ClickException as error:
        error.show(usage := io.StringIO())
        _end(BAD_INPUT, usage.getvalue().rstrip())
    except KeyboardInterrupt:
        _end(INTERRUPTED, "\nInterrupted")
    except BrokenPipeError:
        _end(BROKEN_PIPE)
    except (RecsysError, OSError) as error:
        _end(BAD_INPUT, f"Error: {error}")
    except UnicodeEncodeError as error:  # Arrow and SQLite take no name or id that is not UTF-8
        _end(BAD_INPUT, f"Error: {error.object[:200]} is not {error.encoding} text")
    except Exception:
        _end(CRASH, traceback.format_exc())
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
        *(grouped(train), evaluate, predict, recommend, similar, audience, export, serve),
        *(versions, promote, rollback, prune, forget, experiment, results),
        *(grouped(cv), grouped(tune), grouped(ablate), diagnose),
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(package_name="recsys")
@click.pass_context
def main(context: click.Context) -> None:
    """Train, check and serve a rating-prediction recommender.

    The exit status is 0 when done, 1 when a check fails, 2 for bad input or usage, and 3 for a crash.
    """
    # The collector would walk all that torch and pandas import, also at exit: a third of a `recommend`.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    notices, log = Notices(), logging.getLogger("recsys")
    log.setLevel(logging.INFO)
    log.addHandler(notices)
    context.call_on_close(lambda: log.removeHandler(notices))
