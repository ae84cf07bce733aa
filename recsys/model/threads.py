"""Threads that each take whole passes, which keeps the cores busier than sharing out each small step."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import torch

Part = TypeVar("Part")
Result = TypeVar("Result")

LEAST_PARTS = 4  # fewer would not pay for starting the threads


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
