"""Who may ask: the holder of the key or, where there is none, anyone but another origin's web page."""

import hmac
import ipaddress
from functools import lru_cache
from urllib.parse import urlsplit

from .errors import Refusal
from .settings import Settings

Headers = dict[bytes, bytes]

# None of these holds anything about a user, and a browser cannot send a key when it opens a page.
PUBLIC_PATHS = frozenset({"/", "/docs", "/openapi.json", "/healthz", "/readyz"})
PUBLIC_PREFIX = "/static/"


class Guard:
    def __init__(self, settings: Settings) -> None:
        self._key = settings.api_key.get_secret_value().encode() if settings.api_key else None
        self._hosts = frozenset(name.lower() for name in ("localhost", *settings.allowed_hosts))

    def check(self, path: str, headers: Headers) -> None:
        if self._key is None:
            if not _is_allowed(headers.get(b"host", b""), self._hosts):
                message = "This host name is not allowed. Serve with --allow-host NAME, or with an API key."
                raise Refusal.of(403, "host_not_allowed", ["header", "host"], message)
        elif path not in PUBLIC_PATHS and not path.startswith(PUBLIC_PREFIX):
            scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
            if not (hmac.compare_digest(token.strip(), self._key) and scheme.lower() == b"bearer"):
                message = "Send the API key as `Authorization: Bearer KEY`."
                raise Refusal.of(401, "unauthorized", ["header", "authorization"], message)


def require_json(headers: Headers) -> None:
    """A page from another origin can post a form or plain text unasked, but not JSON."""
    if headers.get(b"content-type", b"").partition(b";")[0].strip().lower() != b"application/json":
        message = "Send the body as JSON, with `Content-Type: application/json`."
        raise Refusal.of(415, "unsupported_media_type", ["header", "content-type"], message)


@lru_cache(maxsize=64)
def _is_allowed(host_header: bytes, names: frozenset[str]) -> bool:
    """A foreign page can point its own name at this server (DNS rebinding). An address is safe."""
    try:
        host = urlsplit(b"//" + host_header).hostname or b""
        return host.decode() in names or bool(ipaddress.ip_address(host.decode()))
    except ValueError:
        return False
