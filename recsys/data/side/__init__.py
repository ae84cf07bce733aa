"""Tables of items or users: cells become typed fields, then features, and take posts and filters."""

from recsys.data.side.table import SideTable, with_changes

__all__ = ["SideTable", "with_changes"]
