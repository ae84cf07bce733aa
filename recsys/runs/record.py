"""What is known about a training run, as it is stored in JSON."""

from typing import Any, Literal

from pydantic import BaseModel, Field

from recsys.config import Config, Network, validated
from recsys.data.options import ReadOptions
from recsys.lists.feedback import Feedback
from recsys.metrics import Curves, Evaluation, RankingEvaluation, Scores
from recsys.rating.scale import Scale
from recsys.significance import Comparison

TestRows = Literal["held_out", "fitted", "separate"]


class Counts(BaseModel):
    """Of the data that was given, with each pair's latest rating."""

    ratings: int
    users: int
    items: int
    duplicates: int
    skipped: int
    stored: int
    unrated: int = 0
    erasures: int = 0
    events: int = 0
    """With the stored events, and without those of erased users. Format 1 does not record it."""


class ListRecord(BaseModel):
    """How the ranker of the lists was trained, and how well it does."""

    curves: Curves
    features: tuple[str, ...] = ()
    """The names of the ranker's inputs."""
    validation: RankingEvaluation | None = None
    test: RankingEvaluation | None = None


class Record(BaseModel):
    """`train` and `validation` are from before the validation rows were fitted.

    A model without ratings has no `scale`, and its scores are in `lists`.
    """

    source: str
    counts: Counts
    scale: Scale | None
    unrated: str | None = None
    """The value that marked an event without a rating."""
    reading: dict[str, Any] = {}
    """The options for reading that hold for any export of the same system."""
    feedback: Feedback = Feedback()
    test_rows: TestRows = "held_out"
    """Whether the test rows are the users' own and were kept from the model, were fitted too, or came from a file."""
    cursor: tuple[str, int] | None = None
    """How far the store had been read. Its events up to there are in the training data."""
    erasure_key: str = Field(default="", repr=False)
    erasures: dict[int, float] = Field(default={}, repr=False)
    """The store's erasures that the model has honoured, as the store records them."""
    options: dict[str, Any]
    dim: int
    hidden: tuple[int, ...]
    own_network: bool = False
    network: Network | None = Field(default=None, exclude=True)
    """It is never saved, so that a run cannot name code to import. Whoever loads the run gives it again."""
    sweeps: int
    history: Curves
    blend: float
    mood_blend: float = 1.0
    train: Scores | None
    validation: Scores | None
    validation_baseline: Scores | None
    test: Evaluation | None = None
    lists: ListRecord | None = None
    fitted_mse: float | None = None
    """The saved model's error on its own training rows. Unlike `train`, it is never out of fold."""
    against_defaults: Comparison | None = None
    """With the default options on the same validation rows, if these options are others."""
    default_error: float | None = None
    """All that runs without `against_defaults` kept of that fit: its MSE, or 1 − nDCG@10."""
    fit_seconds: float
    trained_at: float = 0.0
    """In Unix seconds. Formats 1 to 4 do not record it."""
    libraries: dict[str, str]

    @property
    def config(self) -> Config:
        """With the widths as they were, since a run of 0 epochs has an MLP but no option for it."""
        unrecorded = {"hidden": self.hidden, "network": self.network}
        return Config.model_validate(self.options | {"network": None}).model_copy(update=unrecorded)

    def public(self) -> dict[str, Any]:
        """For JSON, without the learning curves and without what could tell who was erased."""
        return self.model_dump(
            mode="json", exclude={"history": True, "erasure_key": True, "erasures": True, "lists": {"curves"}}
        )

    def like_training(self, reading: ReadOptions) -> ReadOptions:
        """Reads later data as the training's was read, as clicks or with markers, unless told otherwise."""
        carried = {
            name: value for name, value in self.reading.items() if name not in reading.model_fields_set
        }
        if not reading.model_fields_set & {"ratings", "rating_column", "unrated"}:
            carried |= {"unrated": self.unrated} if self.scale else {"ratings": False}
        return validated(ReadOptions, reading.model_dump(exclude_unset=True) | carried)
