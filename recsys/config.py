"""Every training option, declared once. The flags, the TOML keys and the reference page derive from it."""

import sys
from collections.abc import Callable, Mapping
from enum import Enum
from pkgutil import resolve_name
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from recsys.errors import RecsysError
from recsys.keywords import suggestion

Model = TypeVar("Model", bound=BaseModel)
Network = Callable[[int, int], Any]
"""From the widths of the input and the output to an `nn.Module`."""


class Heading(Enum):
    """The groups of flags in `--help`, in order. One on a field also holds for the fields after it."""

    REGULARISERS = "Regularisers"
    RELEASE = "Checking and saving"
    MODEL = "Model"
    TRAINING = "Training"
    LISTS = "Lists"
    SPLIT = "Test and validation rows"
    READING = "Reading the data"
    OTHER = "Other options"


def _as_sequence(value: object) -> object:
    """Accepts `64,32` and `64` where a sequence is expected."""
    if isinstance(value, str):
        return value.split(",")
    return [value] if isinstance(value, int) else value


def imported(network: Network | str | None) -> Network | None:
    """The function that `MODULE:NAME` names. The module may be in the working folder."""
    if isinstance(network, str):
        if "" not in sys.path:
            sys.path.append("")
        try:
            network = resolve_name(network)
        except (ImportError, AttributeError, ValueError) as error:
            raise RecsysError(f"cannot import the network {network!r}: {error}") from None
    if not (network is None or callable(network)):
        raise RecsysError("the network must be a function of two widths, or its name, as in my_module:make")
    return network


def _by_mode(*, solved: object, learned: object, description: str, **bounds: Any) -> Any:
    """A field whose default depends on where the embeddings come from."""
    defaults: dict[str, Any] = {"solved": solved, "learned": learned}
    return Field(
        default_factory=lambda given: defaults[given["embeddings"]],
        description=description,
        json_schema_extra={"defaults": defaults},
        **bounds,
    )


Widths = Annotated[tuple[Annotated[int, Field(ge=1, le=8192)], ...], BeforeValidator(_as_sequence)]
Beta = Annotated[float, Field(ge=0, lt=1)]

GRADIENT_OPTIONS = (
    *("hidden", "activation", "network", "weight_decay", "l1", "dropout", "noise", "early_stopping"),
    *("patience", "batch_size", "optimizer", "betas", "learning_rate", "schedule", "loss", "averaging"),
)


class Config(BaseModel):
    """How to train. An option that is given but would have no effect is refused."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    embeddings: Literal["solved", "learned"] = Field(
        default="solved", description="Fill the tables by Bayesian sweeps, or by back-propagation."
    )
    dim: int | None = Field(
        default=None, ge=2, le=512, description="Embedding size, bias included; by default, from the data."
    )
    sweeps: int | None = Field(
        default=None,
        ge=1,
        le=1000,
        description="Solver sweeps; by default, until validation stops improving.",
    )
    hidden: Widths = _by_mode(
        solved=(32,), learned=(64, 32), min_length=1, max_length=16, description="Hidden widths, as in 64,32."
    )
    activation: Literal["relu", "gelu", "tanh", "sigmoid"] = Field(
        default="relu", description="Activation of the hidden layers."
    )
    network: Annotated[Network | None, BeforeValidator(imported)] = Field(
        default=None, description="MODULE:NAME of your own function from two widths to an MLP's replacement."
    )

    weight_decay: Annotated[float | None, Heading.REGULARISERS] = Field(
        default=None,
        ge=0,
        le=1e6,
        description="λ of the loss term λ Σw²; by default 20 / examples, at most 0.01.",
    )
    l1: float = Field(default=0.0, ge=0, le=1e6, description="λ of the loss term λ Σ|w|.")
    dropout: float = Field(
        default=0.0, ge=0, lt=1, description="Share of hidden units, and of learned factors, dropped."
    )
    noise: float = _by_mode(
        solved=0.0,
        learned=0.1,
        ge=0,
        le=1e6,
        description="Standard deviation of Gaussian noise on the inputs.",
    )
    early_stopping: bool = Field(
        default=True, description="Stop when validation stops improving, and restore the best epoch."
    )
    patience: int = Field(default=5, ge=1, description="Epochs without improvement before stopping.")

    epochs: Annotated[int | None, Heading.TRAINING] = Field(
        default=None, ge=0, description="Most passes over the data; by default, chosen from its size."
    )
    batch_size: int | None = Field(
        default=None, ge=1, description="Examples per step; by default, chosen from the data's size."
    )
    optimizer: Literal["adam", "sgd", "gd"] = Field(
        default="adam", description="Adam, mini-batch SGD, or full-batch gradient descent."
    )
    betas: Annotated[tuple[Beta, Beta], BeforeValidator(_as_sequence)] = Field(
        default=(0.9, 0.999), description="Adam's two decay rates."
    )
    learning_rate: float | None = Field(
        default=None, gt=0, le=1e30, description="Peak step size; by default 0.01 for Adam, otherwise 0.1."
    )
    schedule: Literal["cosine", "linear", "exponential", "constant"] = Field(
        default="cosine", description="How the learning rate decays over the epochs."
    )
    loss: Literal["mse+cross-entropy", "mse", "mae", "huber", "cross-entropy"] = Field(
        default="mse+cross-entropy", description="Loss on the predicted rating, on its distribution, or both."
    )
    averaging: float = Field(
        default=0.98, ge=0, lt=1, description="Per-step decay of the weights' moving average; 0 turns it off."
    )
    refit: bool = Field(default=True, description="Once validation has been used, also fit its rows.")
    time: bool = Field(default=True, description="Let the model use the events' times, not only the split.")

    lists: Annotated[bool, Heading.LISTS] = Field(
        default=True, description="Fit the lists now, and not when the first one is asked for."
    )
    repeats: bool | None = Field(
        default=None, description="Let lists hold what the user has had; by default, if people come back."
    )
    liked_from: float | None = Field(
        default=None,
        description="The least liked rating; by default, from the scale's top quarter.",
    )

    split: Annotated[Literal["random", "user", "time", "last"] | None, Heading.SPLIT] = Field(
        default=None,
        description="Hold out random rows, each user's latest, the latest of all, or each user's last; "
        "by default user for timed events without ratings, and otherwise random.",
    )
    validation_fraction: float = Field(
        default=0.1, gt=0, lt=1, description="Share of the non-test rows that steers training."
    )
    test_fraction: float = Field(default=0.1, ge=0, lt=1, description="Share of all rows kept for the test.")
    split_seed: int = Field(default=0, ge=0, lt=2**32, description="The one seed that decides the test rows.")
    fit_test: bool = Field(default=False, description="Score the test rows, then fit them too.")

    seed: Annotated[int, Heading.TRAINING] = Field(
        default=0, ge=0, lt=2**32, description="The same seed gives the same model."
    )
    device: str = Field(default="cpu", pattern=r"^(cpu|cuda(:\d+)?)$", description="cpu, cuda or cuda:N.")

    def __init__(self, **options: Any) -> None:
        try:
            super().__init__(**options)
        except ValidationError as error:
            raise _first_complaint(error, Config) from None

    def inapplicable(self) -> dict[str, str]:
        """The options that can have no effect beside the others, each with the reason."""
        reasons: dict[str, str] = {}
        if self.embeddings == "learned":
            reasons["sweeps"] = "learned embeddings are not solved by sweeps"
        if self.network is not None:
            reasons |= dict.fromkeys(("hidden", "activation"), "the network is your own")
        if self.optimizer != "adam":
            reasons["betas"] = "the optimizer is not adam"
        if self.optimizer == "gd":
            reasons["batch_size"] = "gd uses every row in each step"
        if not self.early_stopping:
            reasons["patience"] = "early stopping is off"
        if self.split == "last" and self.test_fraction:
            reasons["test_fraction"] = "the split takes each user's last event"
        if self.epochs == 0:
            reasons |= dict.fromkeys(GRADIENT_OPTIONS, "with 0 epochs the MLP is not trained")
        return reasons

    @model_validator(mode="after")
    def _refuse_what_would_be_ignored(self) -> Self:
        if self.embeddings == "learned" and self.epochs == 0:
            raise ValueError("learned embeddings need at least 1 epoch")
        for name, reason in self.inapplicable().items():
            if name in self.model_fields_set and getattr(self, name) is not None:
                raise ValueError(f"{name} does not apply: {reason}")
        return self

    def options(self) -> dict[str, Any]:
        """Every option that applies, as JSON or TOML values. With `network`, they rebuild this config."""
        return self.model_dump(mode="json", exclude={"network", *self.inapplicable()}, exclude_none=True)

    def with_defaults(self, defaults: Mapping[str, Any]) -> "Config":
        """With these values for the options that were left to the data."""
        return self.model_copy(
            update={name: value for name, value in defaults.items() if getattr(self, name) is None}
        )

    def replace(self, **changes: Any) -> "Config":
        """A validated copy. Options left to their defaults follow a change of mode."""
        return validated(Config, self.model_dump(exclude_unset=True) | changes)


def validated(model: type[Model], options: Mapping[str, Any]) -> Model:
    """Builds a pydantic model, with its first complaint as a one-line `RecsysError`."""
    try:
        return model.model_validate(options)
    except ValidationError as error:
        raise _first_complaint(error, model) from None


def _first_complaint(error: ValidationError, model: type[BaseModel]) -> RecsysError:
    problem = error.errors()[0]
    if not problem["loc"]:
        return RecsysError(problem["msg"].removeprefix("Value error, "))
    if problem["type"] == "extra_forbidden":
        return RecsysError(
            f"{problem['loc'][0]} is not an option{suggestion(str(problem['loc'][0]), model.model_fields)}"
        )
    where = ".".join(map(str, problem["loc"]))
    return RecsysError(f"{where} = {problem['input']!r:.80}: {problem['msg'].removeprefix('Value error, ')}")
