"""An environment for each peer, since their pins conflict with ours and with one another's."""

import site
import subprocess
import sys
import venv
from pathlib import Path

CACHE = Path(__file__).parents[2] / ".benchmarks"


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
