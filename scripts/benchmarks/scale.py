"""Time and memory on large synthetic data, each fit in a fresh process."""

import tempfile
from pathlib import Path
from typing import NamedTuple

import psutil

from recsys.recommender import load
from recsys.training.pipeline import train

from . import datasets
from .environments import call
from .features import served
from .measuring import Row, Tables, peak_bytes, timed


class Training(NamedTuple):
    seconds: float
    peak: int
    peak_of_imports: int
    row: Row


def measure(quick: bool) -> Tables:
    small, large, largest = ((n, *datasets.SHAPES[n]) for n in (1_000_000, 10_000_000, 25_000_000))
    shop = 5_000_000, 2_000_000, 300_000
    trainings: list[Training] = []
    with tempfile.TemporaryDirectory() as folder:
        for shape in (small, large, shop, largest):
            ratings, users, items = (shape[0] // 200, shape[1] // 50, shape[2] // 50) if quick else shape
            file = datasets.write_synthetic(Path(folder, "ratings.csv"), ratings, users, items)
            run = Path(folder, f"run-{ratings}")
            trainings.append(call("scale:train_and_save", file, run))
            yield (
                "scale",
                [training.row for training in trainings],
            )  # so that a failure keeps the smaller sizes
        yield "growth", [_growth(*trainings[:2])]
        yield "loading", [call("scale:load_and_answer", run)]
        yield "sharing", _sharing(run, users, items)


def train_and_save(file: Path, run: Path) -> Training:
    imports = peak_bytes()
    model, seconds = timed(lambda: train(file))
    seconds += timed(lambda: model.save(run))[1]
    counts, test, peak = model.record.counts, model.record.test, peak_bytes()
    assert test is not None
    row: Row = counts.model_dump(include={"ratings", "users", "items"}) | {
        "seconds": round(seconds, 1),
        "peak GB": round(peak / 1e9, 2),
        "test RMSE": round(test.rmse, 3),
        "bias baseline": round(test.baseline_rmse, 3),
    }
    return Training(seconds, peak, imports, row)


def load_and_answer(run: Path) -> Row:
    model, loading = timed(lambda: load(run))
    answering = timed(lambda: model.predict(1, 1))[1]
    return {
        "run folder, MB": round(sum(file.stat().st_size for file in run.rglob("*")) / 1e6),
        "load, s": round(loading, 2),
        "to the first prediction, s": round(loading + answering, 2),
        "and the first top 10, s": round(loading + answering + timed(lambda: model.recommend(1))[1], 2),
    }


def _growth(small: Training, large: Training) -> Row:
    beyond_imports = (large.peak - large.peak_of_imports) / (small.peak - small.peak_of_imports)
    return {
        "time": f"{large.seconds / small.seconds:.1f}×",
        "peak memory": f"{large.peak / small.peak:.1f}×",
        "peak memory beyond imports": f"{beyond_imports:.1f}×",
    }


def _sharing(run: Path, users: int, items: int) -> list[Row]:
    """Two servers of one run, once each has answered for every user."""
    with served(run) as first, served(run) as second:
        for _, post in (first, second):
            for start in range(1, users + 1, 10_000):
                ids = range(start, min(start + 10_000, users + 1))
                post("/v1/predict/batch", {"user_ids": list(ids), "item_ids": [1 + n % items for n in ids]})
                post("/v1/recommend", {"user_id": start})
        return [{"process": n} | _memory(server.process) for n, (server, _) in enumerate((first, second), 1)]


def _memory(process: psutil.Process) -> Row:
    whole = process.memory_full_info()
    weights = [part for part in process.memory_maps() if part.path.endswith(".safetensors")]
    sizes = {
        "RSS": whole.rss,
        "PSS": whole.pss,
        "USS": whole.uss,
        "mapped weights, resident": sum(part.rss for part in weights),
        "of which private": sum(part.private_clean + part.private_dirty for part in weights),
    }
    return {label: round(size / 1e6) for label, size in sizes.items()}
