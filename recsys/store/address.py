"""Where a store is. No message here quotes an address, because a password may be anywhere in it."""

import re
from contextlib import suppress
from urllib.parse import unquote

import sqlalchemy as sa

from recsys.errors import RecsysError

_FORMS = "Give a SQLite file's path, or postgresql://USER:PASSWORD@HOST:PORT/DATABASE."
_PASSWORD = r"(pass\w*|pwd)\s*="
# Taken for a path, a mistyped address would start an empty store, perhaps with a password in its name.
_NOT_A_PATH = re.compile(
    rf"""://
    | {_PASSWORD}
    | (^|[;\s]) (host|hostaddr|server|service|data\ source|dbname|database|user|port) \s*=
    | ^["'\s]* (postgres\w*|sqlite\w*|jdbc) (\+\w+)? (:|;|//)
    | ^/* [^/\\]{{2,}} : .* @
    | (^|@) [\w.@-]{{2,}} : \d+ (/|$)""",
    re.IGNORECASE | re.VERBOSE,
)
_POSTGRESQL = re.compile(
    r"postgres(ql)?(\+\w+)?://(?P<login>[^:/@?]*(:[^@]*)?@)?(?P<hosts>[^/?]*)(?P<rest>.*)", re.IGNORECASE
)
_HOST = re.compile(r"(\[(?P<ipv6>[\w:.%]+)\]|(?P<name>[\w.%-]*))(:(?P<port>\d{0,5}))?")


def database_url(address: str) -> sa.URL:
    """Reads a SQLite file's path, or a `sqlite:///` or `postgresql://` URL."""
    if not _NOT_A_PATH.search(address):
        return sa.URL.create("sqlite", database=address)
    with suppress(sa.exc.ArgumentError):
        if parts := _POSTGRESQL.fullmatch(address.strip()):
            return _postgresql_url(parts["login"] or "", parts["hosts"], parts["rest"])
        if re.match(r"sqlite(\+\w+)?://(/|$)", address):
            return sa.make_url(address)
    raise RecsysError(f"The database's address cannot be read. {_FORMS}")


def without_secrets(url: sa.URL) -> str:
    """A PostgreSQL URL for messages: only the hosts, the ports and the database."""
    hosts, ports = (",".join(url.normalized_query.get(key, ())).split(",") for key in ("host", "port"))
    ports = ports if len(ports) == len(hosts) else ports[:1] * len(hosts)
    places = [f"{host}:{port}" if port else host for host, port in zip(hosts, ports, strict=True)]
    return f"postgresql://{','.join(places)}/{url.database or ''}"


def _postgresql_url(login: str, hosts: str, rest: str) -> sa.URL:
    """SQLAlchemy takes several hosts, or a socket's folder, only in the query, so they are moved there."""
    # Each of these would take a part of the password for a host or a database, which messages name.
    after_login = hosts + rest if ":" in login else hosts + rest.partition("?")[0]
    if "@" in after_login or re.search(rf"[?&]{_PASSWORD}|:\d+/", login):
        raise RecsysError("The database's URL is ambiguous. In a password, write @ as %40, and / as %2F.")
    url = sa.make_url(f"postgresql+psycopg://{login}{rest}")
    places = [place for host in hosts.split(",") if (place := _HOST.fullmatch(host))]
    public = [url.username or "", url.database or "", *url.query]
    public += [str(value) for key, value in url.query.items() if "password" not in key]
    if len(places) <= hosts.count(",") or re.search(_PASSWORD, " ".join(public), re.IGNORECASE):
        raise RecsysError(f"The database's URL cannot be read. {_FORMS}")
    given = {
        "host": ",".join(unquote(place["ipv6"] or place["name"]) for place in places),
        "port": ",".join(place["port"] or "" for place in places),
    }
    if given["port"].strip(",") == "" and len(places) > 1:
        given["port"] = ",".join([str(url.query.get("port", ""))] * len(places))
        url = url.difference_update_query(["port"])
    unset = {key: value for key, value in given.items() if value and key not in url.query}
    # Without an encoding, text arrives undecoded from a SQL_ASCII database.
    return url.update_query_dict(unset | {"client_encoding": "utf8"})
