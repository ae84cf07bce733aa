"""An experiment between two versions of a run, and which of them each user gets."""

from hashlib import blake2b

from pydantic import BaseModel, Field


class Experiment(BaseModel, frozen=True):
    """`control` is the current version. `challenger` serves a `share` of the users."""

    name: str
    control: str
    challenger: str
    share: float = Field(gt=0, lt=1)
    started: float
    """In Unix seconds."""
    ended: float | None = None

    def version_for(self, user_id: str) -> str:
        """The same on every worker. The name is hashed too, so that each experiment draws its arms anew."""
        draw = int.from_bytes(blake2b(f"{self.name} {user_id}".encode(), digest_size=8).digest())
        return self.challenger if draw < self.share * 2**64 else self.control
