"""Follows the Dockerfile without Docker, under a temporary prefix and with the installed dependencies."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path

import httpx
import pytest
import yaml

from recsys.store import database_url

ROOT = Path(__file__).parents[1]
TEXT = re.sub(r"^#.*|\\\n", "", (ROOT / "Dockerfile").read_text(), flags=re.MULTILINE)
STEPS = [line.split(maxsplit=1) for line in TEXT.splitlines() if line]


class Image:
    """Each command gets a mount namespace of its own, in which any user can read this Python."""

    def __init__(self, prefix, port):
        self.prefix, self.port, self.folder, self.user, self.settings = prefix, port, prefix, "0:0", {}
        self.mounts = {prefix / "python": sys.base_prefix, prefix / "packages": sysconfig.get_path("purelib")}
        self.environment = {
            "PATH": f"{prefix}/usr/bin:{os.defpath}:/usr/sbin",
            "LD_LIBRARY_PATH": f"{prefix}/python/lib",
            "OMP_NUM_THREADS": "1",
            "PIP_NO_INDEX": "1",
            "PIP_NO_BUILD_ISOLATION": "0",  # which, oddly, is how pip is told to go without it
        }

    def start(self, command, **options):
        mounts = "".join(f"mount --bind -o ro '{source}' {at} && " for at, source in self.mounts.items())
        user, group = self.user.split(":")
        script = f'{mounts} exec setpriv --reuid {user} --regid {group} --clear-groups "$@"'
        inside = ["unshare", "--mount", "sh", "-c", script, "sh", *map(str, command)]
        return subprocess.Popen(inside, cwd=self.folder, env=self.environment, umask=0o022, **options)

    def run(self, *command):
        assert self.start(command).wait() == 0, command

    def follow(self, instruction, text):
        text = re.sub(r'(?<![^\s="])/', f"{self.prefix}/", text)
        text = text.replace("8000", str(self.port)).replace("0.0.0.0", "127.0.0.1")
        match instruction:
            case "FROM":
                self.make_base()
            case "WORKDIR":
                self.folder = Path(text)
                self.folder.mkdir(exist_ok=True)
            case "COPY":
                self.copy(*text.split())
            case "RUN":
                self.run("sh", "-c", text)
            case "USER":
                self.user = text
            case "ENV":
                self.environment |= dict(pair.split("=") for pair in text.split())
            case "ENTRYPOINT" | "CMD" | "HEALTHCHECK":
                self.settings[instruction] = json.loads(text[text.index("[") :])
            case _:
                assert instruction in ("EXPOSE", "VOLUME")

    def make_base(self):
        for folder in self.mounts:
            folder.mkdir()
        python = self.prefix / "python/bin" / f"python{sysconfig.get_python_version()}"
        self.run(python, "-m", "venv", "--without-pip", self.prefix / "usr")
        (packages,) = self.prefix.glob("usr/lib/*/site-packages")
        (packages / "dependencies.pth").write_text(f"{self.prefix}/packages\n")

    def copy(self, source, target):
        allowed = re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.MULTILINE)
        assert source in (".", *allowed)
        for name in allowed if source == "." else [source]:
            copy = self.folder / target / name
            copy.parent.mkdir(exist_ok=True)
            if (ROOT / name).is_dir():
                shutil.copytree(ROOT / name, copy, ignore=shutil.ignore_patterns("__pycache__"))
            else:
                shutil.copy(ROOT / name, copy)


@pytest.fixture
def image():
    if os.geteuid() or subprocess.run("unshare --mount true", shell=True).returncode:
        pytest.skip("needs root, and permission to make a mount namespace")
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    with tempfile.TemporaryDirectory() as prefix:  # other users cannot enter pytest's folders
        Path(prefix).chmod(0o755)
        built = Image(Path(prefix), port)
        for step in STEPS:
            built.follow(*step)
        yield built


def test_the_images_user_trains_and_serves_without_compiling(image, ratings, titles):
    assert image.start(["touch", image.prefix / "usr/bin/recsys"]).wait() != 0
    ratings.assign(time=1e9 + ratings.index * 600).to_csv(image.folder / "ratings.csv", index=False)
    titles.to_csv(image.folder / "items.csv", index=False)
    recsys, check = image.settings["ENTRYPOINT"], image.settings["HEALTHCHECK"]
    image.run(*recsys, "train", "ratings.csv", "--items", "items.csv", "--out", "run")
    assert image.start(check, stderr=subprocess.DEVNULL).wait() == 1

    image.environment["RECSYS_API_KEY"] = "key"
    with image.start([*recsys, *image.settings["CMD"]]) as server:
        try:
            deadline = time.monotonic() + 120
            while image.start(check, stderr=subprocess.DEVNULL).wait():
                assert server.poll() is None
                assert time.monotonic() < deadline
                time.sleep(0.5)
            address, key = f"http://127.0.0.1:{image.port}/v1", {"Authorization": "Bearer key"}
            with httpx.Client(base_url=address, headers=key, trust_env=False, timeout=60) as client:
                client.post("/events", json={"events": [{"user_id": "1", "item_id": "2"}]}).raise_for_status()
                client.post("/predict", json={"user_id": "1", "item_id": "3"}).raise_for_status()
                for request in {}, {"user_id": "1", "reasons": 2}:
                    assert len(client.post("/recommend", json=request).json()["items"]) == 10
        finally:
            server.terminate()
    assert server.returncode == 0
    assert list(image.prefix.glob("usr/lib/**/*.nbz"))
    # Anything compiled since would lie in the user's own cache.
    assert not list(image.folder.rglob("*.nbz")), "scripts/warm_up.py misses these"


def test_compose_gives_the_service_its_database_and_a_volume_for_its_home():
    services = yaml.safe_load((ROOT / "compose.yaml").read_text())["services"]
    ours = services["recsys"]
    url = database_url(ours["environment"]["RECSYS_STORE"])
    database = services[url.query["host"]]["environment"]
    assert url.username == url.database == database["POSTGRES_USER"]
    assert ours["environment"]["PGPASSWORD"] == database["POSTGRES_PASSWORD"]
    assert ours["volumes"][0].endswith(f":{dict(STEPS)['VOLUME']}")
    assert ours["ports"][0].endswith(f":{dict(STEPS)['EXPOSE']}")
