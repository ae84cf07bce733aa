"""The options of a release, declared once. The command line derives its flags from here."""

from collections.abc import Iterator
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from recsys.config import validated


class Rules(BaseModel):
    """When a trained model becomes the current version."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    max_mse: float | None = Field(
        default=None, description="If validation MSE is above this, save nothing and exit 1."
    )
    min_ndcg: float | None = Field(
        default=None, description="If validation nDCG@10 is below this, save nothing and exit 1."
    )
    if_better: bool = Field(default=False, description="Serve it only if it beats the current version.")
    stage: bool = Field(default=False, description="Save it without serving it.")
    replace: bool = Field(
        default=False, description="Serve it even if it loses over half of the data, or changes the scale."
    )

    @classmethod
    def taken_from(cls, options: dict[str, Any]) -> "Rules":
        """Removes its own keywords from `options`."""
        return validated(cls, {name: options.pop(name) for name in cls.model_fields if name in options})

    @model_validator(mode="after")
    def _refuse_a_contradiction(self) -> Self:
        if self.stage and self.replace:
            raise ValueError("replace does not apply: a staged version replaces none")
        return self


def missed_limits(
    rows: str, mse: float | None, max_mse: float | None, ndcg: float | None, min_ndcg: float | None
) -> Iterator[str]:
    """Why the scores on some `rows` miss their limits. NaN, or no score at all, never passes."""
    if max_mse is not None and not (mse is not None and mse <= max_mse):
        yield f"there is no {rows} MSE" if mse is None else f"{rows} MSE {mse:.4f} is above {max_mse}"
    if min_ndcg is not None and not (ndcg is not None and ndcg >= min_ndcg):
        yield (
            f"there is no {rows} nDCG@10"
            if ndcg is None
            else f"{rows} nDCG@10 {ndcg:.4f} is below {min_ndcg}"
        )
