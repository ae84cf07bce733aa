"""The options of a release, declared once. The command line derives its flags from here."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from recsys.config import validated
from recsys.training.options import given_options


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
        """Takes its own keywords out of `options`, after putting those of any `config` in its place."""
        if config := options.pop("config", None):
            options.update(given_options(config, options, cls.model_fields))
        named = {name: options.pop(name) for name in cls.model_fields if name in options}
        return validated(cls, named)

    @model_validator(mode="after")
    def _refuse_a_contradiction(self) -> Self:
        if self.stage and self.replace:
            raise ValueError("replace does not apply: a staged version replaces none")
        return self
