"""Loops that numba compiles, for the work that tensor operations would split into dozens of small steps."""

from collections.abc import Callable
from functools import cached_property, update_wrapper
from typing import Any, Generic, TypeVar

from numpy.typing import NDArray
from torch import Tensor

from recsys.data.code_cache import CodeCache

Array = NDArray[Any]
Result = TypeVar("Result")

# These let a sum run in any order, and so in vector instructions. NaN and infinity keep their meaning.
FREEDOMS = {"reassoc", "contract", "arcp"}


class compiled(Generic[Result]):
    """Decorates a function of arrays and numbers. It may be given CPU tensors, and it releases the GIL.

    The machine code is kept on disk until the function's own file changes. A loop may therefore call the
    compiled functions of that file and read its constants, but no others, and none that a test changes.
    """

    def __init__(self, loops: Callable[..., Result]) -> None:
        self._loops, self._cache = loops, CodeCache(loops)
        update_wrapper(self, loops)

    def __call__(self, *arguments: Any) -> Result:
        result: Result = self._kernel(*[a.numpy() if isinstance(a, Tensor) else a for a in arguments])
        return result

    @property
    def _numba_type_(self) -> Any:
        """numba asks for this when it meets the function inside another."""
        return self._kernel._numba_type_

    @cached_property
    def _kernel(self) -> Any:
        import numba  # loading it takes most of a second, which a model of ratings alone never has to spend

        # Checking each index costs a list 4% of its time, and keeps a damaged table from corrupting memory.
        kernel = numba.njit(self._loops, nogil=True, boundscheck=True, fastmath=FREEDOMS, error_model="numpy")
        kernel._cache = self._cache
        return kernel
