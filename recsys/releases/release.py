"""From a trained model to a version of a run. `train` and `tune` both go through here."""

import logging
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomli_w

from recsys.compute import cluster
from recsys.data.dataset import Source
from recsys.errors import RecsysError, RefusedError
from recsys.evaluation.assessment import check_max_mse, missed_limits
from recsys.paths import default_store
from recsys.recommender import Recommender
from recsys.releases import gates
from recsys.releases.rules import Rules
from recsys.runs import files as run_files
from recsys.runs import folder as run_folder
from recsys.runs.folder import RunPath
from recsys.significance import Comparison
from recsys.state.snapshot import Snapshot
from recsys.training.job import Job, prepare
from recsys.training.stored import Stored

log = logging.getLogger(__name__)

CONFIG_FILE = "config.toml"


@dataclass(frozen=True)
class Release:
    """What became of a model. `folder` is its version's, unless it missed a limit and was not saved."""

    model: Recommender
    run: RunPath
    folder: Path | None
    current: bool
    objections: list[str]
    comparison: Comparison | None = None

    def __str__(self) -> str:
        if self.folder is None:
            return f"Left {self.run} as it was."
        if self.current:
            return f"Saved version {self.folder.name}, which is now current."
        return (
            f"Saved version {self.folder.name}, and left the current version alone. "
            f"`recsys promote {self.run} {self.folder.name}` would serve it."
        )

    def require(self) -> None:
        """Python's counterpart of exit status 1."""
        if self.objections:
            raise RefusedError(f"The model was refused: {'; '.join(self.objections)}. {self}")


def prepare_release(data: Source, run: RunPath, rules: Rules, **options: Any) -> Job:
    """As `prepare`, but what would stop the release is refused now, and not after the training."""
    run_folder.check_destination(run)
    if store := _store_of(run, options.get("store")):
        cluster.from_first(lambda: _restore_erasures(store, run))
        options["store"] = options.get("store") or Stored.read(store, only_erasures=True)
    job = prepare(data, **options)
    check_max_mse(rules.max_mse, job.scale)
    if rules.min_ndcg is not None and not job.config.lists:
        raise RecsysError("--min-ndcg does not apply: no lists are trained")
    if rules.if_better and job.test is None and cluster.rank() == 0:
        raise RecsysError("--if-better needs test rows. To fit every event all the same, use --fit-test")
    if rules.if_better and (current := _current(run, rules)) and run_files.read_record(current).own_network:
        run_files.read(run, current.name, job.config.network)  # the comparison will need to load it
    return job


def release(model: Recommender, job: Job, run: RunPath, rules: Rules, files: Mapping[str, str]) -> Release:
    """Saves the model with its config file and these others, and makes it current if nothing objects."""
    scores, lists = model.record.validation, model.record.lists
    mse = scores.mse if scores else None
    ndcg = lists.validation.ndcg_at_10 if lists and lists.validation else None
    if missed := list(missed_limits("validation", mse, rules.max_mse, ndcg, rules.min_ndcg)):
        return Release(model, run, None, False, missed)

    comparison, objections = None, list[str]()
    if (current := _current(run, rules)) is not None:
        if rules.if_better:
            served = run_files.read(run, current.name, job.config.network)
            comparison, objections = gates.not_better(model.snapshot.model, served)
        changes = [] if rules.replace else list(gates.large_changes(model.snapshot.model, current))
        if changes and rules.stage:
            log.warning("Before you promote this version, note that %s", "; ".join(changes))
        elif changes:
            objections.insert(0, f"{'; '.join(changes)}. If that is meant, give --replace")

    if store := _store_of(run, job.stored.address):
        _drop_the_newly_erased(model, store)
    serve = not (rules.stage or objections)
    refusal = {run_folder.HELD: "\n".join(objections)} if objections else {}
    folder = model.save(run, {**files, **refusal, CONFIG_FILE: _config_file(model, job)}, stage=not serve)
    is_current = run_folder.live_version(run) == folder.name  # during an experiment, it is only staged
    return Release(model, run, folder, is_current, objections, comparison)


def _store_of(run: RunPath, store: str | Path | None) -> str | None:
    """A training that is given no store still must not bring back a user whom `forget` has erased."""
    if store is None and (beside := default_store(Path(run))).exists():
        return str(beside)
    return None if store is None else str(store)


def _restore_erasures(store: str, run: RunPath) -> None:
    """A store that was restored from a backup may lack erasures that the current version knows of."""
    from recsys.store import Erasures, RatingStore  # SQLAlchemy is slow to import

    current = _current(run, Rules())
    if current is not None and (record := run_files.read_record(current)).erasures:
        with closing(RatingStore(store)) as opened:
            opened.restore_erasures(Erasures(record.erasure_key, record.erasures))


def _drop_the_newly_erased(model: Recommender, store: str) -> None:
    """A user may have been erased while the training ran."""
    from recsys.state.following import without_erased

    erasures = Stored.read(store, only_erasures=True).erasures
    assert erasures is not None
    trained, erased = model.snapshot.model, without_erased(model.snapshot, erasures).log.erased
    trained.record.erasure_key, trained.record.erasures = erasures.key, erasures.by_digest
    trained.record.counts.erasures = len(erasures)
    if erased:
        model.snapshot = Snapshot.of(trained.without_users(erased))


def _current(run: RunPath, rules: Rules) -> Path | None:
    """The version to check against. Training is how a damaged one is mended, so that one is passed over."""
    if (version := run_folder.live_version(run)) is None or (rules.replace and not rules.if_better):
        return None
    try:
        return run_folder.verified_version(run, version)
    except run_folder.DamagedError:
        log.warning("The current version is damaged, so the new one is not checked against it")
        return None


def _config_file(model: Recommender, job: Job) -> str:
    """With it, `recsys train` on the same data gives the same model."""
    reading = job.reading.model_dump(mode="json", exclude_defaults=True)
    note = "# This model has a network of its own: give --network again.\n" if job.config.network else ""
    return note + tomli_w.dumps(model.record.options | reading | job.files)
