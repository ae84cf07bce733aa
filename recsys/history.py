"""What the training loop records."""

from pydantic import BaseModel, Field


class Epoch(BaseModel):
    """The errors after one pass over the data, with dropout and noise off. Numbers start at 1."""

    number: int
    train: float
    validation: float | None
    planned: int = Field(default=0, exclude=True)
    """The most epochs that the fit will run, for a progress bar."""


class History(BaseModel):
    epochs: list[Epoch] = []
    kept_epoch: int = 0
    """The epoch whose weights the network holds: the best with early stopping, otherwise the last."""
