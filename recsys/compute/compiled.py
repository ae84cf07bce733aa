"""Loops that numba compiles, for the work that tensor operations would split into dozens of small steps."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache, wraps
from typing import Any

from numpy.typing import NDArray
from torch import Tensor

Array = NDArray[Any]

# These let a sum run in any order, and so in vector instructions. NaN and infinity keep their meaning.
FREEDOMS = {"reassoc", "contract", "arcp"}


def compiled(loops: Callable[..., None]) -> Callable[..., None]:
    """For a function that fills arrays in place. It may be given CPU tensors, and it releases the GIL.

    The machine code is kept on disk until the function's own file changes. A loop must therefore read no
    constant from another file, and none that a test changes.
    """

    @cache
    def kernel() -> Any:
        import numba  # loading it takes most of a second, which a model of ratings alone never has to spend

        # Checking each index costs a list 4% of its time, and keeps a damaged table from corrupting memory.
        made = numba.njit(loops, nogil=True, boundscheck=True, fastmath=FREEDOMS, error_model="numpy")
        with suppress(RuntimeError):  # no folder is writable, so each process compiles for itself
            made.enable_caching()
        return made

    @wraps(loops)
    def run(*arguments: Any) -> None:
        kernel()(*[value.numpy() if isinstance(value, Tensor) else value for value in arguments])

    return run
