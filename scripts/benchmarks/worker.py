"""Makes one call for `Bench.call`: `python -m scripts.benchmarks.worker FILE`."""

import pickle
import sys
from pathlib import Path
from pkgutil import resolve_name

import pandas as pd

if __name__ == "__main__":
    file = Path(sys.argv[1])
    function, arguments = pickle.loads(file.read_bytes())
    arguments = [pd.DataFrame(a["frame"]) if isinstance(a, dict) and "frame" in a else a for a in arguments]
    file.write_bytes(pickle.dumps(resolve_name(f"{__package__}.{function}")(*arguments)))
