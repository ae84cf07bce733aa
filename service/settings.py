"""What `recsys serve` tells each worker process."""

import os
from pathlib import Path
from typing import Self

from pydantic import BaseModel, SecretStr


class Settings(BaseModel, frozen=True):
    run: Path
    store: SecretStr
    scratch: Path  # shared by the workers of one server, and removed when it stops
    api_key: SecretStr | None = None
    allowed_hosts: tuple[str, ...] = ()

    @classmethod
    def from_environment(cls) -> Self:
        return cls.model_validate_json(os.environ["RECSYS_SERVE_SETTINGS"])
