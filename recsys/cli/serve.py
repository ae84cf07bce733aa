"""`recsys serve`: checks what can be checked before starting, then hands over to uvicorn."""

import ipaddress
import json
import logging
import os
import shlex
import signal
import socket
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any

import click

from recsys.cli.options import network_option, run_argument, store_option
from recsys.errors import RecsysError
from recsys.limits import usable_cores

logger = logging.getLogger(__name__)

DRAIN_SECONDS = 25
# A proxy that reuses a connection just as the server closes it answers 502. Google's wait longest: 600 s.
KEEP_ALIVE_SECONDS = 620


@click.command()
@run_argument
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=8000, show_default=True, help="0 picks a free one."
)
@click.option("--workers", type=click.IntRange(min=1), default=1, show_default=True, help="Processes.")
@store_option
@network_option
@click.option("--open", "is_open", is_flag=True, help="Listen beyond loopback without an API key.")
@click.option(
    "--allow-host",
    "allowed_hosts",
    metavar="NAME",
    multiple=True,
    help="Without an API key, a host name that clients may use besides localhost. Repeatable.",
)
@click.option(
    "--keep-alive",
    metavar="SECONDS",
    type=click.IntRange(min=1),
    default=KEEP_ALIVE_SECONDS,
    show_default=True,
    help="How long an idle connection stays open. Keep it above the idle timeout of your proxy.",
)
@click.option("--access-log", is_flag=True, help="Log every request, with any ids in its query.")
def serve(
    run: Path,
    host: str,
    port: int,
    workers: int,
    store: str | None,
    network: str | None,
    is_open: bool,
    allowed_hosts: tuple[str, ...],
    keep_alive: int,
    access_log: bool,
) -> None:
    """Serve RUN over HTTP, following it as it is retrained.

    With RECSYS_API_KEY set, clients must send `Authorization: Bearer KEY`.
    """
    api_key = _read_api_key()
    listener = click.get_current_context().with_resource(_bind(host, port))
    address, port = ipaddress.ip_address(listener.getsockname()[0]), listener.getsockname()[1]
    if not (address.is_loopback or api_key or is_open):
        raise RecsysError(
            f"serving on {host} would open every user's history to the network: "
            "set RECSYS_API_KEY, or pass --open to serve without a key"
        )
    if workers > (cores := usable_cores()):
        logger.warning(
            "%d workers will take turns on the %d cores that this process may use.", workers, cores
        )
    # Torch, numpy and Arrow read this when they are imported, here and in each worker.
    os.environ.setdefault("OMP_NUM_THREADS", "1")

    import uvicorn
    from uvicorn.supervisors import Multiprocess

    from recsys.store import RatingStore, default_store

    example = _example_request(run, network)
    store = store or str(default_store(run))
    with closing(RatingStore(store)) as ratings:
        ratings.create()

    greeting = (address, port, example, ratings.name, bool(api_key))
    threading.Thread(target=_greet_when_up, args=greeting, daemon=True).start()
    signal.signal(signal.SIGTERM, _exit_cleanly)
    with tempfile.TemporaryDirectory(prefix="recsys-serve-") as scratch:
        settings = {"run": str(run), "store": store, "api_key": api_key, "allowed_hosts": allowed_hosts}
        os.environ["RECSYS_SERVE_SETTINGS"] = json.dumps(
            settings | {"network": network, "scratch": scratch if workers > 1 else None}
        )
        config = uvicorn.Config(
            "recsys_service.process:worker_app",
            factory=True,
            http="recsys_service.process:Http1Protocol",
            workers=workers,
            ws="none",
            proxy_headers=False,
            server_header=False,
            access_log=access_log,
            log_config=_log_config(),
            timeout_keep_alive=keep_alive,
            timeout_graceful_shutdown=DRAIN_SECONDS,
            timeout_worker_healthcheck=30,  # importing torch on a busy machine can outlast the default
        )
        with suppress(KeyboardInterrupt):
            if workers > 1:
                Multiprocess(config, [listener]).run()
            else:
                uvicorn.Server(config).run([listener])


def _exit_cleanly(*_: object) -> None:
    """Once it has drained, uvicorn raises SIGTERM again, which by default would skip the clean-up."""
    # Python waits for its threads, and one may be stuck on a database that has fallen silent.
    deadline = threading.Timer(3, os._exit, [0])
    deadline.daemon = True
    deadline.start()
    sys.exit(0)


def _read_api_key() -> str:
    key = os.environ.get("RECSYS_API_KEY", "").strip()
    if not (key.isascii() and key.isprintable()):
        raise RecsysError("RECSYS_API_KEY must be printable ASCII, or clients cannot send it in a header")
    return key


def _bind(host: str, port: int) -> socket.socket:
    """Done here, so that a busy port is reported before the slow imports, and `::` always takes IPv4 too."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        with ExitStack() as on_failure:
            listener = on_failure.enter_context(socket.socket(family, proto=socket.IPPROTO_TCP))
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            if family == socket.AF_INET6:
                listener.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
            listener.bind((host, port))
            on_failure.pop_all()
    except (OSError, TypeError) as error:
        raise RecsysError(
            f"cannot listen on {host}, port {port} ({error}); try another --host or --port"
        ) from None
    return listener


def _example_request(run: Path, network: str | None) -> tuple[str, dict[str, str]]:
    """Loading the run here also makes a damaged one a single message, not a traceback from each worker."""
    from recsys.runs import files as run_files

    model = run_files.read(run, None, network)
    user = {"user_id": model.users.labels([0])[0].as_py()}
    if model.rater is None:
        return "/v1/recommend", user
    popular = model.item_counts[:-1].argmax()
    return "/v1/predict", user | {"item_id": model.catalogue.fitted.labels([int(popular)])[0].as_py()}


def _greet_when_up(
    address: ipaddress.IPv4Address | ipaddress.IPv6Address,
    port: int,
    example: tuple[str, dict[str, str]],
    store: str,
    keyed: bool,
) -> None:
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(str(address), str(address))
    while True:
        try:
            socket.create_connection((host, port)).close()
            break
        except OSError:
            time.sleep(0.05)
    url = f"http://[{host}]:{port}" if address.version == 6 else f"http://{host}:{port}"
    path, body = example
    curl = ["curl", url + path, "-H", "Content-Type: application/json", "-d", json.dumps(body)]
    authorization = ' -H "Authorization: Bearer $RECSYS_API_KEY"' if keyed else ""
    click.echo(
        f"Serving at {url}, with the API's reference at {url}/docs. Posted ratings go to {store}. Try:\n\n"
        f"  {shlex.join(curl)}{authorization}\n"
    )


def _log_config() -> dict[str, Any]:
    """For uvicorn to apply in each worker, which does not inherit the command line's logging."""
    levels = {"recsys_service": "INFO", "uvicorn": "WARNING", "uvicorn.access": "INFO"}
    return {
        "version": 1,
        "disable_existing_loggers": False,
        "formatters": {"timed": {"format": "%(asctime)s %(levelname)s [%(process)d] %(message)s"}},
        "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "timed"}},
        "loggers": {
            name: {"level": level, "handlers": ["stderr"], "propagate": False}
            for name, level in levels.items()
        },
    }
