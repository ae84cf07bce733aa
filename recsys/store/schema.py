"""The tables of format 3. Times are whole microseconds since 1970, which both databases print exactly."""

import time

import sqlalchemy as sa

FORMAT_VERSION = 3
ITEM_FIELDS = ("title", "tags", "features", "available")
DAY_US = 86_400 * 10**6

Bounds = tuple[float, float]

_ROW_NUMBER = sa.BigInteger().with_variant(sa.Integer, "sqlite")  # SQLite's own row id

# Every table has a primary key: PostgreSQL refuses to change a published table without one.
tables = sa.MetaData()
sa.Table(
    "recsys_store",
    tables,
    sa.Column("format_version", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("revision", sa.BigInteger, nullable=False),
    sa.Column("digest_key", sa.Text, nullable=False),
    sa.Column("next_position", sa.BigInteger, nullable=False),
    sa.Column("created_us", sa.BigInteger, nullable=False),  # or migrated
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
    sa.Column("position", _ROW_NUMBER, primary_key=True, autoincrement=False),  # in the log
    sa.Column("revision", sa.BigInteger, nullable=False),
    sa.Column("user_number", sa.Integer, nullable=False),
    sa.Column("item_id", sa.Text, nullable=False),
    sa.Column("rating", sa.Double),
    sa.Column("scale", sa.Text),  # of the model that accepted the rating, such as "1,5"
    sa.Column("time_us", sa.BigInteger),
    sa.Column("weight", sa.Double),  # NULL for 1, which is quicker to read
    sa.Column("kind", sa.Text),
    sa.Column("session", sa.BigInteger, nullable=False),
    sa.Column("fingerprint", sa.BigInteger),  # NULL for an event of format 2
    sa.Index("recsys_retries", "user_number", "item_id", "fingerprint"),
    sa.Index(
        "recsys_ratings_of_pairs",
        *("user_number", "item_id", "revision", "position"),
        sqlite_where=sa.text("rating IS NOT NULL"),
        postgresql_where=sa.text("rating IS NOT NULL"),
    ),
)
# Each field is JSON in ASCII, which a database of any encoding can hold. NULL is a field never given.
sa.Table(
    "recsys_items",
    tables,
    sa.Column("item_id", sa.Text, primary_key=True),
    *(sa.Column(name, sa.Text) for name in ITEM_FIELDS),
    sa.Column("revision", sa.BigInteger, nullable=False, index=True),
    sa.Column("available_us", sa.BigInteger),  # when `available` was last stated
)
sa.Table(
    "recsys_erasures",
    tables,
    sa.Column("digest", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("time_us", sa.BigInteger, nullable=False),
    sa.Column("revision", sa.BigInteger, nullable=False, index=True),
)
# The latest revisions. A reader whose own is not among them reads the whole store again.
# A deletion names its user and, unless it took all of their events, the digest of its item.
sa.Table(
    "recsys_revisions",
    tables,
    sa.Column("revision", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("next_position", sa.BigInteger, nullable=False),
    sa.Column("deleted_user", sa.Integer),
    sa.Column("deleted_item", sa.BigInteger),
)
sa.Table(
    "recsys_lists",
    tables,
    sa.Column("number", _ROW_NUMBER, primary_key=True),
    sa.Column("list_id", sa.Text, nullable=False),
    sa.Column("digest", sa.BigInteger, index=True),  # of the user's id
    sa.Column("version", sa.Text, nullable=False),
    sa.Column("placement", sa.Text, nullable=False),
    sa.Column("experiment", sa.Text),
    sa.Column("time_us", sa.BigInteger, nullable=False),
    sa.Column("item_ids", sa.Text, nullable=False),  # JSON
    sa.UniqueConstraint("time_us", "list_id"),
)
# Empty, except while a worker tests whether the disk has room again.
sa.Table(
    "recsys_probe", tables, sa.Column("number", _ROW_NUMBER, primary_key=True), sa.Column("filler", sa.Text)
)


def now_us() -> int:
    return time.time_ns() // 1000


def scale_name(scale: Bounds) -> str:
    return f"{scale[0]:g},{scale[1]:g}"
