"""What every section is given: the data, the peers' environments, and their recorded scores."""

import json
import os
import pickle
import subprocess
import sys
import tempfile
import time
import venv
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import recsys
from recsys.data.atomic import replacing

from . import datasets
from .datasets import Log, Shape
from .measuring import Row, Split

ROOT = Path(__file__).parents[2]
PEER_SCORES = Path(__file__).with_name("peer_scores.json")
RELEASE, RELEASE_COMMIT = "0.2.2", "f38a2e9"
# Each peer has an environment of its own, since their pins conflict with ours and with one another's.
PEERS = {
    "surprise": ["scikit-surprise==1.1.5", "pandas"],
    "cmfrec": ["cmfrec==3.5.1.post14", "pandas", "threadpoolctl"],
    "myfm": ["myfm==0.4.0", "pandas"],
    "implicit": ["implicit==0.7.3", "faiss-cpu==1.16.1", "pandas", "fastapi", "uvicorn[standard]"],
    "rectools": ["rectools[torch]==0.19.*", "torch==2.13.0"],
}
QUICK_USERS, QUICK_ITEMS = 100, 600
YEAR = 365 * 86_400


@dataclass(frozen=True)
class Bench:
    data: Path
    cache: Path
    runs: Path
    """For the models that the sections of one run share."""
    quick: bool = False
    refit_peers: bool = False
    seeds: int = 3

    def some(self, *names: str) -> tuple[str, ...]:
        return names[:1] if self.quick else names

    def events(self, name: str) -> pd.DataFrame:
        """A whole file, whose test rows the caller chooses. So quick mode gets synthetic events."""
        return datasets.synthetic_events(3000) if self.quick else datasets.events(self.data, name)

    def split(self, name: str) -> Split:
        """Quick mode scores training rows, so that trying out a change never shows its test score."""
        split = datasets.standard_split(self.data, name)
        return Split.at_random(self._cut(split.train), 0.2) if self.quick else split

    def log(self, name: str) -> Log:
        log = datasets.log(self.data, name)
        return log.rehearsed_on(self._cut(log.train)) if self.quick else log

    def fits(self, train: pd.DataFrame, **options: Any) -> list[recsys.Recommender]:
        """Our model, once for each seed."""
        return [recsys.train(train, test_fraction=0, seed=seed, **options) for seed in range(self.seeds)]

    def call(self, function: str, *arguments: object, peer: str | None = None) -> Any:
        """Calls `module:function` of this package in a fresh process: ours, a peer's, or `RELEASE`'s."""
        python = self.python(peer) if peer in PEERS else sys.executable
        paths = [self._release(), ROOT] if peer == RELEASE else [ROOT]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, paths))}
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "call")
            file.write_bytes(pickle.dumps((function, _portable(arguments))))
            command = [python, "-P", "-m", f"{__package__}.worker", file]
            subprocess.run(command, check=True, env=environment, stdout=sys.stderr)
            return pickle.loads(file.read_bytes())

    def peer_score(self, key: str, environment: str, measure: Callable[[], Row]) -> Row:
        """A peer's recorded accuracy. It is measured if there is no record for the pinned version."""
        pin, recorded = PEERS[environment][0], json.loads(PEER_SCORES.read_text())
        if self.refit_peers or recorded.get(key, {}).get("pin") != pin:
            recorded[key] = measure() | {"pin": pin}
            if not self.quick:
                lines = (f"  {json.dumps(name)}: {json.dumps(row)}" for name, row in sorted(recorded.items()))
                PEER_SCORES.write_text("{\n" + ",\n".join(lines) + "\n}\n")
        return {label: value for label, value in recorded[key].items() if label != "pin"}

    def synthetic(self, shape: Shape) -> Path:
        if self.quick:
            shape = Shape(shape.events // 1000, shape.users // 500, QUICK_ITEMS)
        name = "synthetic/{}-{}-{}.csv".format(*shape)
        return self.made(name, lambda to: datasets.write_synthetic(to, shape))

    def clicks_run(self, shape: Shape) -> Path:
        """A model of timed synthetic clicks, whose items have a price to filter on."""
        file, prices = self.synthetic(shape), datasets.prices(QUICK_ITEMS if self.quick else shape.items)
        return self._run(file.stem, file, ratings=False, items=prices)

    def ratings_run(self) -> Path:
        """A model of ML-1M with made-up times that end now, so that its time inputs are at work."""
        events = self.split("ML-1M").train
        ages = YEAR * np.random.default_rng(0).random(len(events))
        return self._run("ML-1M", events.assign(time=time.time() - ages))

    def made(self, name: str, make: Callable[[Path], object]) -> Path:
        """A file of the cache, which `make` writes if it is missing."""
        if not (path := self.cache / name).exists():
            with replacing(path) as draft:
                make(draft)
        return path

    def python(self, peer: str) -> Path:
        folder = self.cache / "environments" / peer
        python, stamp = folder / "bin" / "python", folder / "requirements.txt"
        if not (stamp.exists() and stamp.read_text().split() == PEERS[peer]):
            venv.create(folder, clear=True, with_pip=True)
            subprocess.run([python, "-m", "pip", "install", "-q", *PEERS[peer]], check=True)
            stamp.write_text("\n".join(PEERS[peer]))
        return python

    def _run(self, name: str, data: Path | pd.DataFrame, **options: Any) -> Path:
        if not (run := self.runs / name).exists():
            recsys.train(data, test_fraction=0, **options).save(run)
        return run

    def _release(self) -> Path:
        folder = self.cache / f"release-{RELEASE}"
        if not (folder / "recsys").exists():
            folder.mkdir(parents=True, exist_ok=True)
            archive = subprocess.check_output(["git", "archive", RELEASE_COMMIT, "recsys"], cwd=ROOT)
            subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
        return folder

    def _cut(self, events: pd.DataFrame) -> pd.DataFrame:
        return events[events["user"].isin(events["user"].unique()[:QUICK_USERS])] if self.quick else events


def _portable(arguments: tuple[object, ...]) -> list[object]:
    """Another environment's pandas and numpy may not be able to unpickle ours."""
    return [{"frame": a.to_dict("list")} if isinstance(a, pd.DataFrame) else a for a in arguments]
