"""Makes one call for `environments.call`: `python -m scripts.benchmarks.worker FILE`."""

import pickle
import sys
from pathlib import Path
from pkgutil import resolve_name

import numpy as np
import pandas as pd

if __name__ == "__main__":
    file = Path(sys.argv[1])
    function, arguments = pickle.loads(file.read_bytes())
    arguments = [pd.DataFrame(value) if isinstance(value, np.recarray) else value for value in arguments]
    file.write_bytes(pickle.dumps(resolve_name(f"{__package__}.{function}")(*arguments)))
