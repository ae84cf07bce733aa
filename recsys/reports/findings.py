"""What cross-validation, a search and an ablation find."""

from typing import Any, Literal

from pydantic import BaseModel, Field, InstanceOf

from recsys.metrics import Curves, Measure, RankingScores, Scores
from recsys.reports.commands import Setup
from recsys.significance import Comparison, RowScores

Strategy = Literal["random", "ramp"]
Stage = Literal["defaults", "wide", "fine", "ramp"]


class Errors(BaseModel):
    mse: float
    rmse: float
    mae: float


class CrossValidation(BaseModel):
    """Of the predicted ratings or, where the data has none, of the lists."""

    folds: list[Scores] | list[RankingScores]
    mean: Errors | RankingScores
    std: Errors | RankingScores
    """The sample standard deviation over the folds."""


class Attempt(BaseModel):
    """One trial of a search."""

    number: int
    stage: Stage
    options: dict[str, Any]
    """The searched options. One that is missing was left to the data's size."""
    state: Literal["complete", "pruned", "diverged"]
    validation: float | None = None
    """The score, averaged over the folds if there are any. Only a complete trial has one."""
    count: int = 0
    """The ratings or lists that it was scored on."""
    epochs: int | None = None
    """The epoch that was kept."""
    seconds: float


class Search(BaseModel):
    strategy: Strategy
    setup: Setup
    folds: int | None
    measure: Measure
    trials: list[Attempt]
    best: Attempt
    against_first: Comparison | None = None
    """The best trial beside the first, if they are two trials and both have a score."""


class Candidate(BaseModel):
    options: dict[str, Any]
    validation: float


class AblationRow(BaseModel):
    name: str
    embeddings: str
    options: dict[str, Any]
    """The regularisers' settings that did best on validation."""
    command: str
    """It trains this row's model."""
    candidates: list[Candidate]
    train: Scores | None
    validation: Scores | RankingScores
    test: Scores | RankingScores | None
    history: Curves
    by_row: InstanceOf[RowScores] = Field(exclude=True, repr=False)


class Ablation(BaseModel):
    setup: Setup
    measure: Measure
    rows: list[AblationRow]
