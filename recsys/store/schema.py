"""The tables of format 2. Times are whole microseconds since 1970, which both databases print exactly."""

import sqlalchemy as sa

FORMAT_VERSION = 2
ITEM_FIELDS = ("title", "tags", "features", "available")

Bounds = tuple[float, float]

tables = sa.MetaData()
sa.Table(
    "recsys_store",
    tables,
    sa.Column("format_version", sa.Integer, nullable=False),
    sa.Column("revision", sa.BigInteger, nullable=False),
    sa.Column("digest_key", sa.Text, nullable=False),
)
# The only place that holds a user's id. When SQLite moves a row to another page, it may leave a copy behind,
# even with secure_delete. So the id is in no index, and rows are only appended or emptied, which moves none.
sa.Table(
    "recsys_users",
    tables,
    sa.Column("user_number", sa.Integer, primary_key=True),
    sa.Column("digest", sa.BigInteger, unique=True),
    sa.Column("user_id", sa.Text),
)
sa.Table(
    "recsys_events",
    tables,
    sa.Column("user_number", sa.Integer, primary_key=True),
    sa.Column("item_id", sa.Text, primary_key=True),
    sa.Column("rating", sa.Double),
    sa.Column("scale", sa.Text),  # of the model that accepted the rating, such as "1,5"
    sa.Column("time_us", sa.BigInteger),
    sa.Column("weight", sa.Double, nullable=False),
    sa.Column("revision", sa.BigInteger, nullable=False, index=True),
    sqlite_with_rowid=False,
)
# Each field is JSON in ASCII, which a database of any encoding can hold. NULL is a field never given.
sa.Table(
    "recsys_items",
    tables,
    sa.Column("item_id", sa.Text, primary_key=True),
    *(sa.Column(name, sa.Text) for name in ITEM_FIELDS),
    sa.Column("revision", sa.BigInteger, nullable=False, index=True),
)
sa.Table(
    "recsys_erasures",
    tables,
    sa.Column("digest", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("time_us", sa.BigInteger, nullable=False),
    sa.Column("revision", sa.BigInteger, nullable=False, index=True),
)
# The latest revisions. The random token tells a revision from one of the same number before a restore.
# A deletion names its user and, unless it took all of their events, the digest of its item.
sa.Table(
    "recsys_revisions",
    tables,
    sa.Column("revision", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("token", sa.BigInteger, nullable=False),
    sa.Column("deleted_user", sa.Integer),
    sa.Column("deleted_item", sa.BigInteger),
)
# Empty, except while a worker tests whether the disk has room again.
sa.Table("recsys_probe", tables, sa.Column("filler", sa.Text))


def scale_name(scale: Bounds) -> str:
    return f"{scale[0]:g},{scale[1]:g}"
