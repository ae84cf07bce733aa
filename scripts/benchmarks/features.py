"""The time that each feature takes through Python, the command line and HTTP, at three sizes."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import median

import httpx
import pandas as pd

import recsys
from recsys.data.dataset import load_dataset
from recsys.data.writing import write_table
from recsys.evaluation.held_out import evaluate
from recsys.selection.cross_validation import cross_validate
from recsys.selection.tuning import tune

from . import datasets
from .measuring import Row, Tables, duration, timed
from .serving_load import Server, running

READ, TRAIN, CV, TUNE, SAVE, LOAD, EVALUATE, PREDICT, TOP_TEN, FOLD_IN, EXPORT, START = FEATURES = (
    *("read", "train", "cv, 2 folds", "tune, 2 trials", "save", "load", "evaluate", "predict 10,000 pairs"),
    *("top 10", "top 10, 20 ratings folded in", "export every top 10", "start-up, to the first answer"),
)
FITTED_TWICE_UP_TO = 1_000_000  # above this, the commands that fit would only repeat minutes of Python's work
NEWCOMER: dict[str | int, float] = {str(item): 1 + item % 5 for item in range(1, 21)}
Seconds = dict[str, float]


def measure(quick: bool) -> Tables:
    yield "train-process", [_train_process(quick)]
    columns: dict[str, dict[str, Seconds]] = {}
    for size in [20_000] if quick else [100_000, 1_000_000, 10_000_000]:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            file = datasets.write_synthetic(folder / "ratings.csv", size, *datasets.SHAPES.get(size, ()))
            pairs = pd.read_csv(file, nrows=10_000, usecols=[0, 1])
            columns[f"{size:,} ratings"] = {
                "Python": _python(file, folder, pairs),
                "command line": _command_line(file, folder, pairs, fits=size <= FITTED_TWICE_UP_TO),
                "HTTP": _http(folder / "run", pairs),
            }
    yield "features", list(_rows(columns))


@contextmanager
def served(run: Path) -> Iterator[tuple[Server, Callable[[str, object], object]]]:
    """A server of the run, and a function that posts JSON to it."""
    store = Path(tempfile.mkdtemp(dir=run.parent), "ratings.db")
    with (
        running([sys.executable, "-m", "recsys", "serve", run, "--store", store, "--port"]) as server,
        httpx.Client(base_url=server.url, trust_env=False, timeout=60) as client,
    ):
        yield server, lambda path, body: client.post(path, json=body).raise_for_status().json()


def _rows(columns: dict[str, dict[str, Seconds]]) -> Iterator[Row]:
    for feature in FEATURES:
        for way, smallest in next(iter(columns.values())).items():
            if feature in smallest:
                found = {size: ways[way].get(feature) for size, ways in columns.items()}
                cells = {size: duration(seconds) if seconds else "not run" for size, seconds in found.items()}
                yield {"feature": feature, "through": way, **cells}


def _python(file: Path, folder: Path, pairs: pd.DataFrame) -> Seconds:
    run, seconds = folder / "run", {READ: timed(lambda: load_dataset(file), 3)[1]}
    trained, seconds[TRAIN] = timed(lambda: recsys.train(file))
    seconds[CV] = timed(lambda: cross_validate(file, folds=2))[1]
    seconds[TUNE] = timed(lambda: tune(file, folder / "tuned-in-python", trials=2))[1]
    seconds[SAVE] = timed(lambda: trained.save(run))[1]
    model, seconds[LOAD] = timed(lambda: recsys.load(run), 3)
    test = model.test_ratings
    assert test is not None
    return seconds | {
        EVALUATE: timed(lambda: evaluate(model, test), 3)[1],
        PREDICT: timed(lambda: model.predict(pairs["user_id"], pairs["item_id"]), 21)[1],
        TOP_TEN: timed(lambda: model.recommend(1), 21)[1],
        FOLD_IN: timed(lambda: model.recommend(ratings=NEWCOMER), 21)[1],
        EXPORT: timed(lambda: write_table(folder / "lists.csv", model.recommend_all()))[1],
        START: _process("-c", "import recsys, sys; recsys.load(sys.argv[1]).predict(1, 1)", run)[1],
    }


def _command_line(file: Path, folder: Path, pairs: pd.DataFrame, fits: bool) -> Seconds:
    run, out = folder / "run", folder / "out.csv"
    pairs.to_csv(folder / "pairs.csv", index=False)
    commands: dict[str, list[str | Path]] = {
        EVALUATE: ["evaluate", run],
        PREDICT: ["predict", run, folder / "pairs.csv", "--out", out],
        TOP_TEN: ["recommend", run, "--user=1"],
        FOLD_IN: ["recommend", run, *(f"--rate={item}={rating}" for item, rating in NEWCOMER.items())],
        EXPORT: ["recommend", run, "--all", "--out", out],
    }
    if fits:
        commands[TRAIN] = ["train", file, "--out", folder / "trained"]
        commands[CV] = ["cv", file, "--folds=2"]
        commands[TUNE] = ["tune", file, "--trials=2", "--out", folder / "tuned"]
    return {feature: _process("-m", "recsys", *command)[1] for feature, command in commands.items()}


def _http(run: Path, pairs: pd.DataFrame) -> Seconds:
    requests = {
        PREDICT: ("/v1/predict/batch", pairs.add_suffix("s").to_dict("list")),
        TOP_TEN: ("/v1/recommend", {"user_id": 1}),
        FOLD_IN: ("/v1/recommend", {"ratings": [{"item_id": i, "rating": r} for i, r in NEWCOMER.items()]}),
    }
    with served(run) as (server, post):
        seconds = {feature: timed(partial(post, *request), 21)[1] for feature, request in requests.items()}
    return seconds | {START: server.start_seconds}


def _train_process(quick: bool) -> Row:
    """The medians of rounds in which the processes take turns."""
    movielens, rounds = datasets.folder("ml-100k"), []
    data = [f"{movielens}/u1.base", *([] if quick else [f"--test={movielens}/u1.test"])]
    for _ in range(1 if quick else 3):
        with tempfile.TemporaryDirectory() as folder:
            output, whole = _process("-m", "recsys", "train", *data, "--out", Path(folder, "run"), "--json")
        fit, imports = json.loads(output)["fit_seconds"], _process("-c", "import torch, pandas")[1]
        rounds.append((whole, fit, imports, whole - fit - imports, _process("-m", "recsys", "--help")[1]))
    labels = "`recsys train`", "its fit", "importing torch and pandas", "the rest", "`recsys --help`"
    return {label: duration(median(times)) for label, *times in zip(labels, *rounds, strict=True)}


def _process(*arguments: str | Path) -> tuple[str, float]:
    """The output and the seconds of a whole Python process."""
    done, seconds = timed(
        lambda: subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    )
    if done.returncode:
        raise RuntimeError(f"{arguments} failed:\n{done.stderr}")
    return done.stdout, seconds
