"""What the service and Python share in recording a list as shown."""

import logging
import secrets
import time
from contextlib import closing
from typing import Annotated

from pydantic import Field

from recsys.answers.requests import Body, from_keywords
from recsys.errors import RecsysError

log = logging.getLogger(__name__)


class Placed(Body):
    placement: Annotated[str, Field(min_length=1, max_length=64, pattern=r"^[^\x00]*$")] | None = Field(
        None, description="Where the list is shown, such as home. It is then recorded, and gets a `list_id`"
    )


def new_list_id() -> str:
    return secrets.token_hex(16)


def record_list(
    store: str | None, user_id: str | None, version: str, placement: str, items: list[str]
) -> str:
    """Writes one list, outside any experiment, and returns its id. A store that is down fails no answer."""
    from recsys.store import RatingStore, ShownList, StoreError  # SQLAlchemy is slow to import

    from_keywords(Placed, {"placement": placement})
    if store is None:
        raise RecsysError("a list with a placement is recorded in a store, so load the run with --store")
    shown = ShownList(new_list_id(), user_id, version, placement, None, time.time(), items)
    try:
        with closing(RatingStore(store)) as opened:
            opened.put_lists([shown])
    except StoreError as error:
        log.warning("The list was not recorded. %s", error)
    return shown.list_id
