"""What cross-validation, a search and an ablation find."""

from typing import Any, Literal

from pydantic import BaseModel

from recsys.metrics import Curves, Scores

Strategy = Literal["random", "ramp"]
Stage = Literal["defaults", "wide", "fine", "ramp"]


class Errors(BaseModel):
    mse: float
    rmse: float
    mae: float


class CrossValidation(BaseModel):
    folds: list[Scores]
    mean: Errors
    std: Errors
    """The sample standard deviation over the folds."""


class Attempt(BaseModel):
    """One trial of a search."""

    number: int
    stage: Stage
    options: dict[str, Any]
    """The searched options. One that is missing was left to the data's size."""
    state: Literal["complete", "pruned", "diverged"]
    validation: float | None = None
    """MSE, averaged over the folds if there are any. Only a complete trial has one."""
    epochs: int | None = None
    """The epoch that was kept."""
    seconds: float


class Search(BaseModel):
    strategy: Strategy
    folds: int | None
    trials: list[Attempt]
    best: Attempt


class Candidate(BaseModel):
    options: dict[str, Any]
    validation: float


class AblationRow(BaseModel):
    name: str
    embeddings: str
    options: dict[str, Any]
    """The regularisers' settings that did best on validation."""
    candidates: list[Candidate]
    train: Scores
    validation: Scores
    test: Scores | None
    history: Curves


class Ablation(BaseModel):
    rows: list[AblationRow]
