"""The run folder: immutable versions, and a pointer that moves atomically between them."""

import hashlib
import logging
import os
import re
import shutil
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from itertools import dropwhile
from pathlib import Path

from pydantic import BaseModel, ValidationError
from safetensors import SafetensorError

from recsys.data.atomic import replacing, writing
from recsys.errors import RecsysError
from recsys.runs.experiment import Experiment

log = logging.getLogger(__name__)

FORMAT = 5
POINTER, VERSIONS, MANIFEST = "current", "versions", "manifest.json"
EXPERIMENT = "experiment.json"  # the one that is running, or else the last
# In a version that was saved but never served. It says why that was refused, and is empty if it was staged.
HELD = "held.txt"
# Work in progress. Only the holder of the lock writes here, so what it finds was left by a killed process.
STAGING = ".recsys-staging"
_VERSION_NAME = re.compile(r"\d{8}-\d{6}-[0-9a-f]{6}")

RunPath = str | os.PathLike[str]


class DamagedError(RecsysError):
    """A file of a version is missing, or has changed."""


class _Format(BaseModel):
    format: int


class _Manifest(_Format):
    sha256: dict[str, str]


def version_name(saved: datetime) -> str:
    """Names sort in the order of their times."""
    return f"{saved:%Y%m%d-%H%M%S}-{saved.microsecond:06x}"


def current_version(run: RunPath) -> str:
    return _pointer(Path(run))[0]


def live_version(run: RunPath) -> str | None:
    """The current version, or None for a run that is new, has only staged versions or a damaged pointer."""
    return next(iter(_served(Path(run))), None)


def versions(run: RunPath) -> list[str]:
    """The name of every version, newest first."""
    if not (names := _versions(Path(run))):
        raise _not_a_run(run)
    return names


def statuses(run: RunPath) -> dict[str, str]:
    """Newest first, each version as current, challenger, served (before), staged, refused or unused."""
    served, experiment = _served(Path(run)), running_experiment(run)

    def status(name: str) -> str:
        if experiment and name == experiment.challenger:
            return "challenger"
        if name in served:
            return "current" if name == served[0] else "served"
        if (held := Path(run, VERSIONS, name, HELD)).exists():
            return "refused" if held.stat().st_size else "staged"
        return "unused"

    return {name: status(name) for name in versions(run)}


def verified_version(run: RunPath, version: str | None = None) -> Path:
    """The folder of a version, by default the current one, once its format and checksums are right."""
    if version and version not in versions(run):
        raise RecsysError(f"{run} has no version {version!r}: `recsys versions` lists those that it has")
    folder = Path(run, VERSIONS, version or current_version(run))
    try:
        manifest = (folder / MANIFEST).read_bytes()
        if (found := _Format.model_validate_json(manifest).format) > FORMAT:
            raise RecsysError(
                f"{folder} has the newer format {found}, and this release reads {FORMAT}: upgrade recsys"
            )
        checksums = _Manifest.model_validate_json(manifest).sha256
        changed = [name for name, checksum in checksums.items() if _checksum(folder / name) != checksum]
        fault = f"{changed[0]} has changed since it was written" if changed else None
    except FileNotFoundError as error:
        fault = f"{Path(error.filename).name} is missing"
    except OSError as error:
        raise RecsysError(f"cannot read {error.filename or folder}: {error.strerror}") from None
    except ValidationError:
        fault = f"{MANIFEST} cannot be read"
    if fault:
        raise DamagedError(f"{folder} is damaged ({fault}): train again, or use `recsys rollback`")
    return folder.absolute()  # Arrow takes a relative path with a colon for a URL


def check_destination(run: RunPath) -> None:
    """Refuses a place where saving would fail, or would replace someone else's file."""
    run = Path(run)
    if str(run).encode(errors="replace").decode() != str(run):
        raise RecsysError(f"cannot write the run {str(run)!a}: its path must be UTF-8")
    with writing(run):
        existing = next(path for path in (run / VERSIONS, run, *run.absolute().parents) if path.exists())
    if not (existing.is_dir() and os.access(existing, os.W_OK)):
        raise RecsysError(f"cannot write the run {run}: {existing} is not a folder that can be written to")
    if (run / POINTER).exists() and not (_versions(run) and (run / POINTER).is_file()):
        raise RecsysError(f"{run} is not a run folder, and has a `{POINTER}` of its own: choose another")


@contextmanager
def new_version(run: RunPath, extras: Mapping[str, str], stage: bool = False) -> Iterator[tuple[Path, Path]]:
    """Yields a folder to fill, and its name once the block ends.

    Unless it is staged, it becomes current. While an experiment runs, it is always staged.
    """
    check_destination(run)
    run = Path(run)
    with _locked(run) as staging:
        if not stage and running_experiment(run):
            log.warning("An experiment is running in %s, so the new version is only staged.", run)
            stage = True
        if stage:
            extras = {HELD: "", **extras}
        folder = run / VERSIONS / version_name(datetime.now(UTC))
        with replacing(folder, staging) as draft:
            draft.mkdir()
            try:
                yield draft, folder
            except SafetensorError as error:  # its name for a failure of the disk
                raise OSError(error) from error
            checksums = {file.name: _checksum(file) for file in sorted(draft.iterdir())}
            manifest = _Manifest(format=FORMAT, sha256=checksums)
            for name, text in {**extras, MANIFEST: manifest.model_dump_json(indent=1)}.items():
                (draft / name).write_text(text, encoding="utf-8", errors="replace")
        if not stage:
            _point(run, staging, [folder.name, *_served(run)])


def promote(run: RunPath, version: str) -> str:
    """Makes a version current, and returns its name. `rollback` goes back to the one that it replaced."""
    run = Path(run)
    versions(run)  # before the lock, which would create the folder
    with _locked(run) as staging:
        version = verified_version(run, version).name
        _choose(run, staging, [version, *(name for name in _served(run) if name != version)])
        (run / VERSIONS / version / HELD).unlink(missing_ok=True)
    return version


def rollback(run: RunPath) -> str:
    """Makes the latest whole version before the current one current, and returns its name."""
    run = Path(run)
    _pointer(run)  # before the lock, which would create the folder
    with _locked(run) as staging:
        earlier = list(dropwhile(lambda name: not _is_whole(run, name), _pointer(run)[1:]))
        if not earlier:
            raise RecsysError(f"{run} has no earlier version that is whole, to go back to")
        _choose(run, staging, earlier)
    return earlier[0]


def prune(run: RunPath, keep: int) -> list[str]:
    """Leaves the current version and the most useful others, `keep` in all. Returns the deleted names.

    The challenger of a running experiment stays too.
    """
    if keep < 1:
        raise RecsysError(f"keep at least 1 version, not {keep}")
    run = Path(run)
    _pointer(run)  # before the lock, which would create the folder
    with _locked(run) as staging:
        verified_version(run)  # were it damaged, the others would be needed
        found = statuses(run)
        served = [name for name in _pointer(run) if name in found]
        # A version that awaits its review must outlast a nightly prune, but not for ever.
        staged = [name for name in list(found)[:keep] if found[name] == "staged"]
        by_use = dict.fromkeys([*served[:2], *staged[:1], *served, *found])
        kept = list(by_use)[:keep]
        if (experiment := running_experiment(run)) and experiment.challenger not in kept:
            kept.append(experiment.challenger)
            log.warning(
                "An experiment is running, so both of its versions stay, with the users that they hold. "
                "To finish an erasure, stop it, train and prune again."
            )
        deleted = [name for name in found if name not in kept]
        _point(run, staging, [name for name in served if name in kept])
        for name in deleted:  # moved first, so that a kill leaves no half of a version
            (run / VERSIONS / name).rename(staging / name)
    return deleted


def last_experiment(run: RunPath) -> Experiment | None:
    """The one that is running, or else the last that ran."""
    try:
        return Experiment.model_validate_json(Path(run, EXPERIMENT).read_bytes())
    except FileNotFoundError:
        return None
    except ValidationError:
        raise RecsysError(
            f"{Path(run, EXPERIMENT)} is damaged: delete it, which ends the experiment"
        ) from None


def running_experiment(run: RunPath) -> Experiment | None:
    """An experiment is also over once its control is not current, as after copying in another pointer."""
    last = last_experiment(run)
    return last if last and last.ended is None and last.control == live_version(run) else None


def start_experiment(run: RunPath, version: str, share: float) -> Experiment:
    if not 0 < share < 1:
        raise RecsysError(f"the share must lie between 0 and 1, as in --share 0.5, and {share:g} does not")
    run = Path(run)
    _pointer(run)  # before the lock, which would create the folder
    with _locked(run) as staging:
        if running_experiment(run):
            raise RecsysError(f"an experiment is running already: end it with `recsys experiment stop {run}`")
        control, challenger = current_version(run), verified_version(run, version).name
        if challenger == control:
            raise RecsysError(f"{control} is the current version: name another, to compare with it")
        name = version_name(datetime.now(UTC))
        started = Experiment(
            name=name, control=control, challenger=challenger, share=share, started=time.time()
        )
        _note(run, staging, started)
    return started


def stop_experiment(run: RunPath) -> Experiment:
    run = Path(run)
    _pointer(run)  # before the lock, which would create the folder
    with _locked(run) as staging:
        if (experiment := running_experiment(run)) is None:
            raise RecsysError(f"no experiment is running in {run}")
        return _end(run, staging, experiment)


def _choose(run: Path, staging: Path, names: list[str]) -> None:
    """Whoever chooses the current version ends the experiment."""
    experiment = running_experiment(run)
    _point(run, staging, names)  # first, so that no server drops a challenger that is being promoted
    if experiment:
        _end(run, staging, experiment)
        log.warning("That has ended the experiment. Everybody gets version %s.", names[0])


def _end(run: Path, staging: Path, experiment: Experiment) -> Experiment:
    _note(run, staging, ended := experiment.model_copy(update={"ended": time.time()}))
    return ended


def _note(run: Path, staging: Path, experiment: Experiment) -> None:
    with replacing(run / EXPERIMENT, staging) as draft:
        draft.write_text(experiment.model_dump_json(indent=1), encoding="utf-8")


def _versions(run: Path) -> list[str]:
    names = (folder.name for folder in run.glob(f"{VERSIONS}/*"))
    return sorted(filter(_VERSION_NAME.fullmatch, names), reverse=True)


def _not_a_run(run: RunPath) -> RecsysError:
    return RecsysError(f"{run} is not a run folder: make one with `recsys train DATA --out {run}`")


def _is_whole(run: Path, version: str) -> bool:
    try:
        verified_version(run, version)
    except RecsysError:
        return False
    return True


def _pointer(run: Path) -> list[str]:
    """The current version, then those that it replaced, latest first."""
    if not (run / POINTER).is_file():
        if staged := _versions(run):
            raise RecsysError(
                f"{run} has no current version: choose one, as in `recsys promote {run} {staged[0]}`"
            )
        raise _not_a_run(run)
    names = (run / POINTER).read_text(encoding="utf-8", errors="replace").split()
    if not (names and all(map(_VERSION_NAME.fullmatch, names))):
        raise RecsysError(f"{run / POINTER} is damaged: it must name a folder in {run / VERSIONS}")
    return names


def _served(run: Path) -> list[str]:
    """As `_pointer`, but empty where there is none that can be read."""
    try:
        return _pointer(run)
    except RecsysError:
        return []


def _point(run: Path, staging: Path, names: list[str]) -> None:
    with replacing(run / POINTER, staging) as draft:
        draft.write_text("\n".join(names) + "\n", encoding="utf-8")


@contextmanager
def _locked(run: Path) -> Iterator[Path]:
    from filelock import FileLock  # only writers pay for the import

    staging = run / VERSIONS / STAGING
    with writing(run), FileLock(run / VERSIONS / ".recsys-lock"):
        shutil.rmtree(staging, ignore_errors=True)
        staging.mkdir()
        try:
            yield staging
        finally:
            shutil.rmtree(staging)


def _checksum(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
