"""What the service and Python share in recording a list as shown."""

import secrets
from typing import Annotated

from pydantic import Field

from recsys.answers.requests import Body


class Placed(Body):
    placement: Annotated[str, Field(min_length=1, max_length=64, pattern=r"^[^\x00]*$")] | None = Field(
        None, description="Where the list is shown, such as home. It is then recorded, and gets a `list_id`"
    )


def new_list_id() -> str:
    return secrets.token_hex(16)
