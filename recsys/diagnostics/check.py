"""One claim about training, and whether it held."""

from pydantic import BaseModel


class Check(BaseModel):
    name: str
    passed: bool
    detail: str
    """What was measured, beside what was required."""
