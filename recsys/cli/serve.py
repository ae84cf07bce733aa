"""`recsys serve`: checks what can be checked before starting, then hands over to uvicorn."""

import ipaddress
import json
import os
import shlex
import signal
import socket
import sys
import tempfile
import threading
import time
from contextlib import closing
from pathlib import Path
from typing import Any

import click

from recsys.errors import RecsysError

DRAIN_SECONDS = 25


@click.command()
@click.argument("run", type=click.Path(path_type=Path))
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=8000, show_default=True, help="0 picks a free one."
)
@click.option("--workers", type=click.IntRange(min=1), default=1, show_default=True, help="Processes.")
@click.option(
    "--store",
    metavar="URL",
    envvar="RECSYS_STORE",
    show_envvar=True,
    help="Where posted ratings go: a SQLite file or a PostgreSQL URL. By default RUN.ratings.db, beside RUN.",
)
@click.option("--open", "is_open", is_flag=True, help="Listen beyond loopback without an API key.")
@click.option(
    "--allow-host",
    "allowed_hosts",
    metavar="NAME",
    multiple=True,
    help="Without an API key, a host name that clients may use besides localhost. Repeatable.",
)
@click.option("--access-log", is_flag=True, help="Log every request, with any ids in its query.")
def serve(
    run: Path,
    host: str,
    port: int,
    workers: int,
    store: str | None,
    is_open: bool,
    allowed_hosts: tuple[str, ...],
    access_log: bool,
) -> None:
    """Serve RUN over HTTP, following it as it is retrained.

    With RECSYS_API_KEY set, clients must send `Authorization: Bearer KEY`.
    """
    api_key = _read_api_key()
    address, port = _resolve(host, port)
    if not (address.is_loopback or api_key or is_open):
        raise RecsysError(
            f"serving on {host} would open every user's history to the network: "
            "set RECSYS_API_KEY, or pass --open to serve without a key"
        )
    # Torch reads this when it is imported, here and in each worker.
    os.environ.setdefault("OMP_NUM_THREADS", "1")

    import uvicorn

    from recsys.store.database import RatingStore, default_store

    example = _example_pair(run)
    store = store or str(default_store(run))
    with closing(RatingStore(store)) as ratings:
        ratings.create()

    greeting = (address, port, example, ratings.name, bool(api_key))
    threading.Thread(target=_greet_when_up, args=greeting, daemon=True).start()
    signal.signal(signal.SIGTERM, _exit_cleanly)
    with tempfile.TemporaryDirectory(prefix="recsys-serve-") as scratch:
        settings = {"run": str(run), "store": store, "scratch": scratch, "allowed_hosts": allowed_hosts}
        os.environ["RECSYS_SERVE_SETTINGS"] = json.dumps(settings | {"api_key": api_key})
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = scratch
        uvicorn.run(
            "recsys_service.app:create_app",
            factory=True,
            host=str(address),
            port=port,
            workers=workers,
            ws="none",
            proxy_headers=False,
            server_header=False,
            access_log=access_log,
            log_config=_log_config(),
            timeout_graceful_shutdown=DRAIN_SECONDS,
            timeout_worker_healthcheck=30,  # importing torch on a busy machine can outlast the default
        )


def _exit_cleanly(*_: object) -> None:
    """Once it has drained, uvicorn raises SIGTERM again, which by default would skip the clean-up."""
    # Python waits for its threads, and one may be stuck on a database that has fallen silent.
    deadline = threading.Timer(3, os._exit, [0])
    deadline.daemon = True
    deadline.start()
    sys.exit(0)


def _read_api_key() -> str | None:
    key = os.environ.get("RECSYS_API_KEY", "").strip()
    if not (key.isascii() and key.isprintable()):
        raise RecsysError("RECSYS_API_KEY must be printable ASCII, or clients cannot send it in a header")
    return key or None


def _resolve(host: str, port: int) -> tuple[ipaddress.IPv4Address | ipaddress.IPv6Address, int]:
    """Binds for a moment, so that a busy port is reported before the slow imports."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        with socket.socket(family) as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            probe.bind((host, port))
            bound = probe.getsockname()
    except (OSError, TypeError) as error:
        raise RecsysError(
            f"cannot listen on {host}, port {port} ({error}); try another --host or --port"
        ) from None
    return ipaddress.ip_address(bound[0]), bound[1]


def _example_pair(run: Path) -> dict[str, str]:
    """Loading the run here also makes a damaged one a single message, not a traceback from each worker."""
    import recsys

    model = recsys.load(run)
    return {"user_id": model.users.labels([0])[0].as_py(), "item_id": model.search_items("", 1)["item_id"][0]}


def _greet_when_up(
    address: ipaddress.IPv4Address | ipaddress.IPv6Address,
    port: int,
    example: dict[str, str],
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
    curl = ["curl", f"{url}/v1/predict", "-H", "Content-Type: application/json", "-d", json.dumps(example)]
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
