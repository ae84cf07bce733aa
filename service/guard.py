"""Who may ask: the holder of the key or, where there is none, anyone but another origin's web page."""

import hmac
import ipaddress
from collections.abc import Iterable
from functools import lru_cache
from urllib.parse import urlsplit

from fastapi.security import HTTPBearer
from starlette.requests import HTTPConnection
from starlette.types import Scope

from .errors import Refusal

Headers = dict[bytes, bytes]

# None of these holds anything about a user, and a browser cannot send a key when it opens a page.
PUBLIC_PATHS = frozenset({"/", "/docs", "/openapi.json", "/healthz", "/readyz"})
PUBLIC_PREFIX = "/static/"


class Guard(HTTPBearer):
    """The gateway calls `check` on every request.

    As a dependency, it gives /docs its Authorize button, and guards routes that another app includes.
    """

    def __init__(self, api_key: str | None, allowed_hosts: Iterable[str]) -> None:
        super().__init__(scheme_name="HTTPBearer")
        self.key = (api_key or "").strip().encode()
        self._hosts = frozenset(name.lower() for name in ("localhost", *allowed_hosts))

    async def __call__(self, request: HTTPConnection) -> None:
        self._check_key(dict(request.scope["headers"]))

    def check(self, scope: Scope, path: str, headers: Headers) -> None:
        if not self.key:
            # Browsers always send a Host. The health checks of some load balancers do not.
            host, (own_name, _) = headers.get(b"host"), scope.get("server") or (None, None)
            if host and not _is_allowed(host, own_name, self._hosts):
                message = (
                    "This host name is not allowed. Serve with --allow-host NAME "
                    "(in Python, `allowed_hosts`), or with an API key."
                )
                raise Refusal.of(403, "host_not_allowed", ["header", "host"], message)
        elif path not in PUBLIC_PATHS and not path.startswith(PUBLIC_PREFIX):
            self._check_key(headers)

    def _check_key(self, headers: Headers) -> None:
        scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
        if not (hmac.compare_digest(token.strip(), self.key) and scheme.lower() == b"bearer"):
            message = "Send the API key as `Authorization: Bearer KEY`."
            raise Refusal.of(401, "unauthorized", ["header", "authorization"], message)


def require_json(headers: Headers) -> None:
    """A page from another origin can post a form or plain text unasked, but not JSON."""
    if headers.get(b"content-type", b"").partition(b";")[0].strip().lower() != b"application/json":
        message = "Send the body as JSON, with `Content-Type: application/json`."
        raise Refusal.of(415, "unsupported_media_type", ["header", "content-type"], message)


@lru_cache(maxsize=64)
def _is_allowed(host_header: bytes, own_name: str | None, names: frozenset[str]) -> bool:
    """A foreign page can point its own name at this server (DNS rebinding). An address is safe.

    A real server's `own_name` is its address. Under a test client it is a name, such as `testserver`.
    """
    try:
        host = (urlsplit(b"//" + host_header).hostname or b"").decode()
        return host in names or host == own_name or bool(ipaddress.ip_address(host))
    except ValueError:
        return False
