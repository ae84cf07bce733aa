"""How long a search, an ablation and the toy suite take, and what they find."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

from recsys.diagnostics.suite import diagnose
from recsys.selection.ablation import ablate
from recsys.selection.tuning import DEFAULT_TRIALS, tune
from recsys.training.pipeline import train

Result = TypeVar("Result")


def measure(data_dir: Path, quick: bool) -> list[dict[str, object]]:
    """Quick mode shows that the benchmark runs: its few trials on small data meet no target."""
    data = "synthetic" if quick else str(data_dir / "ml-100k" / "u1.base")
    test = None if quick else data_dir / "ml-100k" / "u1.test"
    name, trials = ("synthetic", 3) if quick else ("u1", DEFAULT_TRIALS)

    train(data, test=test)  # the first fit of a process pays for torch's lazy set-up
    _, separate = _timed(lambda: [train(data, test=test, seed=seed) for seed in range(trials)])
    rows = [(f"{trials} separate default fits, {name}", separate, "")]
    for embeddings in ("solved", "learned"):
        with TemporaryDirectory() as run:  # so that the study's database is part of the time
            tuned, seconds = _timed(partial(tune, data, run, test=test, trials=trials, embeddings=embeddings))
        assert tuned.model.record.test is not None
        result = f"test MSE {tuned.model.record.test.mse:.4f}"
        if embeddings == "solved":
            result += f", in {seconds / separate:.0%} of the time of the separate fits"
        rows.append((f"tune, {trials} trials, {embeddings} embeddings, {name}", seconds, result))
    if not quick:
        ablation, seconds = _timed(partial(ablate, data, test=test))
        errors = ", ".join(f"{row.name} {row.test.mse:.3f}" for row in ablation.rows if row.test)
        rows.append((f"ablate, {name}", seconds, f"test MSE: {errors}"))
        diagnosis, seconds = _timed(diagnose)
        passed = sum(check.passed for check in diagnosis.checks)
        rows.append(("diagnose", seconds, f"{passed} of {len(diagnosis.checks)} checks pass"))
    return [{"job": job, "seconds": round(seconds, 1), "result": result} for job, seconds, result in rows]


def _timed(job: Callable[[], Result]) -> tuple[Result, float]:
    began = time.perf_counter()
    return job(), time.perf_counter() - began
