"""Starts servers on loopback, and loads them with wrk."""

import json
import os
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx
import psutil

from .bench import ROOT

# Posts each line of a file in turn, and reports as JSON.
_WRK_SCRIPT = """
local requests, turn = {}, 0
function init(arguments)
  for body in io.lines(arguments[1]) do
    requests[#requests + 1] = wrk.format("POST", nil, {["Content-Type"] = "application/json"}, body)
  end
end
function request()
  turn = turn % #requests + 1
  return requests[turn]
end
function done(summary, latency)
  local e = summary.errors
  print(string.format('{"requests": %d, "seconds": %f, "p99_ms": %f, "failed": %d}',
    summary.requests, summary.duration / 1e6, latency:percentile(99) / 1e3,
    e.connect + e.read + e.write + e.status + e.timeout))
end
"""


@dataclass(frozen=True)
class Load:
    requests: int
    seconds: float
    p99_ms: float

    @property
    def per_second(self) -> float:
        return self.requests / self.seconds


@dataclass(frozen=True)
class Server:
    url: str

    def load(self, path: str, bodies: Sequence[object], connections: int, seconds: int) -> Load:
        """Raises if any request fails, since a refusal is quicker than an answer."""
        if not shutil.which("wrk"):
            raise RuntimeError("The serving benchmark needs wrk (apt-get install wrk).")
        with tempfile.TemporaryDirectory() as folder:
            script, lines = Path(folder, "post.lua"), Path(folder, "bodies")
            script.write_text(_WRK_SCRIPT)
            lines.write_text("\n".join(map(json.dumps, bodies)))
            options = ["-t1", f"-c{connections}", f"-d{seconds}s", "--timeout=10s", f"--script={script}"]
            output = subprocess.check_output(["wrk", *options, self.url + path, "--", lines], text=True)
        report = json.loads(output.splitlines()[-1])
        if report.pop("failed") or not report["requests"]:
            raise RuntimeError(f"Requests to {path} failed:\n{output}")
        return Load(**report)


@contextmanager
def running(command: Sequence[object], path: str, body: object) -> Iterator[Server]:
    """Runs `command PORT`, with one thread for its arithmetic, from the moment that it answers `body`."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    environment = {name: value for name, value in os.environ.items() if not name.startswith("RECSYS_")}
    environment |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    with httpx.Client(trust_env=False, timeout=60) as client:
        started = time.perf_counter()
        process = psutil.Popen(
            [*map(str, command), str(port)], cwd=ROOT, env=environment, stdout=subprocess.DEVNULL
        )
        try:
            while not _answers(client, url + path, body):
                if process.poll() is not None or time.perf_counter() - started > 120:
                    raise RuntimeError(f"{command} did not start.")
                time.sleep(0.2)
            yield Server(url)
        finally:
            _stop(process)


def _answers(client: httpx.Client, url: str, body: object) -> bool:
    try:
        client.post(url, json=body).raise_for_status()
    except httpx.TransportError:
        return False
    return True


def _stop(process: psutil.Popen) -> None:
    if process.poll() is None:
        children = process.children(recursive=True)
        process.terminate()
        for survivor in psutil.wait_procs([process], timeout=5)[1] + children:
            with suppress(psutil.NoSuchProcess):
                survivor.kill()
