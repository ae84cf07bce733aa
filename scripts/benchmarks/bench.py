"""What every section is given: the data, the peers' environments, and their remembered answers."""

import hashlib
import os
import pickle
import subprocess
import sys
import tempfile
import venv
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

import recsys
from recsys.data.atomic import replacing

from . import datasets
from .measuring import Split

ROOT = Path(__file__).parents[2]
RELEASE = "3bbc9e5"  # the commit of 0.1.0
# Each peer has an environment of its own, since their pins conflict with ours and with one another's.
PEERS = {
    "surprise": ["scikit-surprise==1.1.5", "pandas"],
    "cmfrec": ["cmfrec==3.5.1.post14", "pandas", "threadpoolctl"],
    "myfm": ["myfm==0.4.0", "pandas"],
    "implicit": ["implicit==0.7.3", "pandas", "fastapi", "uvicorn[standard]"],
    "rectools": ["torch==2.13.0", "rectools[torch]==0.19.*"],
}
QUICK_USERS = 60


@dataclass(frozen=True)
class Bench:
    data: Path
    cache: Path
    quick: bool = False
    fit_peers: bool = True
    seeds: int = 3

    def some(self, *names: str) -> tuple[str, ...]:
        return names[:1] if self.quick else names

    def events(self, name: str) -> pd.DataFrame:
        return self._cut(datasets.events(self.data, name))

    def split(self, name: str) -> Split:
        """Quick mode scores training rows, so that trying out a change never shows its test score."""
        split = datasets.standard_split(self.data, name)
        return Split.at_random(self._cut(split.train), 0.2) if self.quick else split

    def fits(self, train: pd.DataFrame, **options: Any) -> list[recsys.Recommender]:
        """Our model, once for each seed."""
        return [recsys.train(train, test_fraction=0, seed=seed, **options) for seed in range(self.seeds)]

    def call(self, function: str, *arguments: object, peer: str | None = None) -> Any:
        """Calls `module:function` of this package in a fresh process: ours, a peer's, or that of "0.1.0"."""
        python = self.python(peer) if peer in PEERS else sys.executable
        paths = [self._release(), ROOT] if peer == "0.1.0" else [ROOT]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, paths))}
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "call")
            file.write_bytes(pickle.dumps((function, _portable(arguments))))
            command = [python, "-P", "-m", f"{__package__}.worker", file]
            subprocess.run(command, check=True, env=environment, stdout=sys.stderr)
            return pickle.loads(file.read_bytes())

    def remembered(self, function: str, *arguments: object, peer: str) -> Any:
        """A peer's answer, computed once for the same data, settings and pins. None if it was skipped."""
        plain = [a.to_numpy().tobytes() if isinstance(a, pd.DataFrame) else a for a in arguments]
        digest = hashlib.sha256(repr((function, plain, PEERS.get(peer))).encode()).hexdigest()
        name = f"answers/{peer}-{digest[:16]}.pickle"
        if not (self.fit_peers or (self.cache / name).exists()):
            return None
        file = self.made(
            name, lambda to: to.write_bytes(pickle.dumps(self.call(function, *arguments, peer=peer)))
        )
        return pickle.loads(file.read_bytes())

    def synthetic(self, events: int, users: int, items: int) -> Path:
        shape = (events // 2000, users // 500, items // 50) if self.quick else (events, users, items)
        return self.made(
            "synthetic/{}-{}-{}.csv".format(*shape), lambda to: datasets.write_synthetic(to, *shape)
        )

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

    def _release(self) -> Path:
        folder = self.cache / "release"
        if not (folder / "recsys").exists():
            folder.mkdir(parents=True, exist_ok=True)
            archive = subprocess.check_output(["git", "archive", RELEASE, "recsys"], cwd=ROOT)
            subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
        return folder

    def _cut(self, events: pd.DataFrame) -> pd.DataFrame:
        return events[events["user"].isin(events["user"].unique()[:QUICK_USERS])] if self.quick else events


def _portable(arguments: tuple[object, ...]) -> list[object]:
    """Another environment's pandas and numpy may not be able to unpickle ours."""
    return [{"frame": a.to_dict("list")} if isinstance(a, pd.DataFrame) else a for a in arguments]
