"""The collective calls that spread a fit over processes. In a single process they change nothing."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, distributed


def size() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


def rank() -> int:
    return distributed.get_rank() if distributed.is_initialized() else 0


def total(local: Tensor) -> Tensor:
    """The sum of a tensor over all processes. It may overwrite its argument."""
    if size() > 1:
        local = local.contiguous()
        distributed.all_reduce(local)
    return local


def count(local: int) -> int:
    """The sum of a number over all processes."""
    return int(total(torch.tensor(local)))


@contextmanager
def joined(device: str) -> Iterator[None]:
    """Joins the other processes if `torchrun` started this one."""
    if not distributed.is_torchelastic_launched():
        yield
        return
    if device == "cuda":
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    distributed.init_process_group("gloo" if device == "cpu" else "cpu:gloo,cuda:nccl")
    try:
        yield
    finally:
        distributed.destroy_process_group()
