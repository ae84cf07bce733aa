"""A search's trials in an Optuna database, where they outlive the process and other machines see them."""

import hashlib
import json
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import optuna
import sqlalchemy as sa
from filelock import FileLock
from optuna.storages import BaseStorage, InMemoryStorage, RDBStorage
from optuna.trial import TrialState

from recsys.compute.mlp import mlp
from recsys.errors import RecsysError
from recsys.reports.findings import Attempt, Strategy
from recsys.selection.space import given
from recsys.training.job import Job
from recsys.training.loop import seeded

FORMAT = 2


def study_name(job: Job, strategy: Strategy, folds: int | None) -> str:
    """Equal for two searches only if their scores are comparable: the same non-test rows and options."""
    options = {name: value for name, value in job.config.options().items() if name != "device"}
    fixed, kinds = sorted(given(job.config) - {"device"}), job.kinds.model_dump()
    settings: list[object] = [FORMAT, strategy, folds, options, fixed, job.reading.scale, kinds]
    if job.config.network is not None:
        with seeded(0):  # its layers tell it apart even after an edit, as its name would not
            settings.append(repr(mlp(32, 1, job.config)))
    known, digest = job.known, hashlib.sha256(json.dumps(settings).encode())
    codes = None if known.kinds is None else known.kinds.codes
    columns = known.user_rows, known.item_rows, known.ratings, known.times, known.weights, known.sessions
    for array in (*columns, codes, job.validation):
        digest.update(b"" if array is None else array.tobytes())
    for side in (job.dataset.users, job.dataset.items):
        if side is not None:
            digest.update(side.features.tobytes())
    return f"recsys-{digest.hexdigest()[:16]}"


@contextmanager
def open_study(url: sa.URL | None, name: str) -> Iterator[optuna.Study]:
    """Loads or creates the study. Without a URL it is kept in memory."""
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        with _storage(url) as storage:
            yield optuna.create_study(study_name=name, storage=storage, load_if_exists=True)
    except (sa.exc.SQLAlchemyError, optuna.exceptions.StorageInternalError) as error:
        # The driver's own message has neither the password nor SQLAlchemy's dump of the statement.
        cause = getattr(error, "orig", None) or getattr(error.__cause__, "orig", error)
        first_line, _, _ = str(cause).partition("\n")
        raise RecsysError(f"cannot use the study database: {first_line}") from None
    finally:
        optuna.logging.set_verbosity(verbosity)


def finished(study: optuna.Study) -> list[Attempt]:
    """The trials that count. One that was interrupted does not."""
    trials = study.get_trials(deepcopy=False, states=(TrialState.COMPLETE, TrialState.PRUNED))
    return [Attempt.model_validate(trial.user_attrs["attempt"]) for trial in trials]


def record(study: optuna.Study, trial: optuna.Trial, attempt: Attempt) -> None:
    trial.set_user_attr("attempt", attempt.model_dump(mode="json"))
    state = TrialState.PRUNED if attempt.validation is None else TrialState.COMPLETE
    study.tell(trial, attempt.validation, state)


@contextmanager
def _storage(url: sa.URL | None) -> Iterator[BaseStorage]:
    if url is None:
        yield InMemoryStorage()
        return
    if url.get_backend_name() == "sqlite" and url.database in (None, "", ":memory:"):
        raise RecsysError("a SQLite study needs a file's name")
    # Optuna passes the URL through str.format.
    address = url.render_as_string(hide_password=False).replace("{", "{{").replace("}", "}}")
    on_connect = [(_defer_flushes, "connect")] if url.get_backend_name() == "sqlite" else []
    with _creating_tables(url):
        storage = RDBStorage(address, engine_kwargs={"pool_pre_ping": True, "pool_events": on_connect})
    try:
        yield storage
    finally:
        storage.engine.dispose()


def _defer_flushes(connection: sqlite3.Connection, _: object) -> None:
    """A trial commits a dozen times. With a write-ahead log it is safe not to wait for the disk each time."""
    connection.execute("PRAGMA journal_mode = WAL")
    connection.execute("PRAGMA synchronous = NORMAL")


@contextmanager
def _creating_tables(url: sa.URL) -> Iterator[None]:
    """Lets in one process at a time, as Optuna fails when two find an empty database at once."""
    try:
        if url.get_backend_name() == "sqlite":
            with FileLock(Path(f"{url.database}.lock")):
                yield
        else:
            with sa.create_engine(url, poolclass=sa.NullPool).begin() as connection:
                connection.exec_driver_sql("SELECT pg_advisory_xact_lock(hashtext('recsys_study'))")
                yield
    except OSError as error:
        raise RecsysError(f"cannot use the study database: {error}") from None
    except ImportError:
        raise RecsysError("PostgreSQL needs its driver: pip install 'psycopg[binary]'") from None
