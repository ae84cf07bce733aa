"""An environment for each peer, since their pins conflict with ours and with one another's."""

import pickle
import site
import subprocess
import sys
import tempfile
import venv
from pathlib import Path
from typing import Any

import pandas as pd

ROOT = Path(__file__).parents[2]
CACHE = ROOT / ".benchmarks"
PEERS = {
    "surprise": "scikit-surprise==1.1.5",
    "cmfrec": "cmfrec==3.5.1.post14",
    "myfm": "myfm==0.4.0",
    "implicit": "implicit==0.7.3",
}
COMMON = ("pandas", "threadpoolctl")  # cmfrec imports the second without declaring it


def call(function: str, *arguments: object, peer: str | None = None) -> Any:
    """Calls `module:function` of this package in a fresh process, in a peer's environment or in ours."""
    python = peer_python(peer, [PEERS[peer], *COMMON]) if peer else Path(sys.executable)
    # Another environment's pandas may not be able to unpickle ours.
    plain = [a.to_records(index=False) if isinstance(a, pd.DataFrame) else a for a in arguments]
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "call")
        file.write_bytes(pickle.dumps((function, plain)))
        subprocess.run([python, "-m", f"{__package__}.worker", file], check=True, cwd=ROOT, stdout=sys.stderr)
        return pickle.loads(file.read_bytes())


def peer_python(name: str, requirements: list[str], *, with_recsys: bool = False) -> Path:
    """The interpreter of a cached environment. `with_recsys` puts our packages behind the peer's own."""
    folder = CACHE / "environments" / name
    python, stamp = folder / "bin" / "python", folder / "requirements.txt"
    if not (stamp.exists() and stamp.read_text().split() == requirements):
        venv.create(folder, clear=True, with_pip=True)
        if with_recsys:
            link = f"import site; site.addsitedir({site.getsitepackages()[0]!r})"
            (Path(site.getsitepackages([str(folder)])[0]) / "recsys.pth").write_text(link)
        subprocess.run(
            [python, "-m", "pip", "install", "--quiet", *requirements], check=True, stdout=sys.stderr
        )
        stamp.write_text("\n".join(requirements))
    return python
