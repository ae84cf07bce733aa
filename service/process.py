"""What only `recsys serve` does to its worker processes."""

import gc
import multiprocessing
import os
import signal
import sys
from pathlib import Path

import httptools
from pydantic import BaseModel, SecretStr
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from .app import App
from .gateway import Gateway
from .guard import Guard
from .worker import Worker


class Settings(BaseModel, frozen=True):
    """What the command tells each worker."""

    run: Path
    store: SecretStr
    scratch: Path | None
    network: str | None = None
    api_key: SecretStr
    allowed_hosts: tuple[str, ...]


def worker_app() -> Gateway:
    """The factory that uvicorn calls in each worker."""
    settings = Settings.model_validate_json(os.environ["RECSYS_SERVE_SETTINGS"])
    # A small request hands over the GIL at each tensor step, and would wait 5 ms each time for a large one.
    sys.setswitchinterval(0.0005)
    worker = Worker(settings.run, settings.store.get_secret_value(), settings.scratch, settings.network)
    # Torch and numba leave so many objects that each full collection would pause requests for 80 ms.
    gc.freeze()
    gc.set_threshold(20_000)  # with the usual 700, collections take 8% of a busy worker's time
    worker.checks.append(_stop_if_orphaned)
    guard = Guard(settings.api_key.get_secret_value(), settings.allowed_hosts)
    app = App(worker, guard, telemetry={"tracing": False, "metrics": False, "logs": False})
    # Nobody adds middleware here, so the gateway can go before FastAPI's own. That saves a tenth.
    return Gateway(app, worker, guard, app.own_routes, app.is_unchanged)


async def _stop_if_orphaned() -> None:
    """A worker that outlived a killed supervisor would hold the port against the next server."""
    supervisor = multiprocessing.parent_process()
    if supervisor is not None and not supervisor.is_alive():
        signal.raise_signal(signal.SIGTERM)


class Http1Protocol(HttpToolsProtocol):
    """Answers in HTTP/1.1 a client that offers to upgrade, as `curl --http2` and Java's default client do.

    The parser takes whatever follows such a request's headers for the new protocol, and so loses the body.
    A new parser is therefore given the same request without the offer.
    """

    def data_received(self, data: bytes) -> None:
        self._received = data
        super().data_received(data)

    def _should_upgrade(self) -> bool:
        return self.scope["method"] != "CONNECT"

    def handle_websocket_upgrade(self) -> None:
        """Uvicorn calls this as it handles the parser's signal, which says where the headers ended."""
        upgrade = sys.exception()
        assert isinstance(upgrade, httptools.HttpParserUpgrade)
        method, version = self.parser.get_method(), self.parser.get_http_version().encode()
        lines = [b"%s %s HTTP/%s" % (method, self.url, version)]
        lines += [b"%s: %s" % (name, value) for name, value in self.headers if name != b"upgrade"]
        self.parser = httptools.HttpRequestParser(self)
        self.data_received(b"\r\n".join([*lines, b"", self._received[upgrade.args[0] :]]))
