"""Threads that each take whole passes, which keeps the cores busier than sharing out each small step."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np
import torch
from numpy.typing import NDArray

Part = TypeVar("Part")
Result = TypeVar("Result")

LEAST_PARTS = 4  # fewer would not pay for starting the threads
_own = threading.local()


def side_by_side(work: Callable[[Part], Result], parts: Sequence[Part]) -> list[Result]:
    """Shares the parts among as many threads as torch may use. `work` must draw no random numbers."""
    threads = torch.get_num_threads()
    if threads == 1 or len(parts) < LEAST_PARTS:
        return list(map(work, parts))
    try:
        with ThreadPoolExecutor(threads, initializer=torch.set_num_threads, initargs=(1,)) as pool:
            # Each thread has its own mode, and only that which made a tensor may write to it.
            return list(pool.map(torch.inference_mode(torch.is_inference_mode_enabled())(work), parts))
    finally:
        torch.set_num_threads(threads)  # the last setting is also that of any thread that starts later


def scratch(size: int) -> NDArray[np.int32]:
    """At least so many zeros, for this thread's compiled loops to mark items in. A loop must leave zeros.

    A fresh array for each request would make its cost grow with the catalogue.
    """
    zeros: NDArray[np.int32] | None = getattr(_own, "zeros", None)
    if zeros is None or len(zeros) < size:
        zeros = _own.zeros = np.zeros(2 * size, np.int32)
    return zeros
