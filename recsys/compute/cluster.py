"""The collective calls that spread a fit over processes. In a single process they change nothing."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import Context, ContextVar
from datetime import timedelta
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed

from recsys.errors import RecsysError

Value = TypeVar("Value")
Decision = TypeVar("Decision")

# The others wait while the first process trains and scores lists, which can outlast torch's 30 minutes.
# A process that dies is still noticed at once, since its connections close.
LONGEST_WAIT = timedelta(days=7)

# Our own flag, since a caller may have set up torch.distributed for some other purpose.
_joined = ContextVar("joined", default=False)


def size() -> int:
    return distributed.get_world_size() if _joined.get() else 1


def rank() -> int:
    return distributed.get_rank() if _joined.get() else 0


def total(local: Tensor) -> Tensor:
    """The sum of a tensor over all processes. It may overwrite its argument."""
    if _joined.get():
        local = local.contiguous()
        distributed.all_reduce(local)
    return local


def mean(local: Tensor) -> Tensor:
    """The mean of a tensor over all processes. It may overwrite its argument."""
    return total(local) / size() if _joined.get() else local


def count(local: int) -> int:
    """The sum of a number over all processes."""
    return int(total(torch.tensor(local)))


def agreed(local: Tensor) -> Tensor:
    """The first process's tensor, for results that rounding could turn different ways on different hosts."""
    if _joined.get():
        local = local.contiguous()
        distributed.broadcast(local, 0)
    return local


def collected(local: Value) -> list[Value]:
    """On the first process, every process's value in order. The others keep their own."""
    if not _joined.get():
        return [local]
    values: list[Any] = [None] * size()
    distributed.gather_object(local, None if rank() else values)
    return [local] if rank() else values


def alone(work: Callable[[], Value]) -> Value:
    """The result of work that waits for no other process. A new context has not joined them."""
    return Context().run(work) if _joined.get() else work()


def from_first(work: Callable[[], Value]) -> Value:
    """The result of work that the first process does alone. If it refuses, they all do."""
    if not _joined.get():
        return work()
    outcome: list[Any] = [None]
    try:
        if rank() == 0:
            outcome = [alone(work)]
    except RecsysError as refusal:
        outcome = [refusal]
    distributed.broadcast_object_list(outcome, 0)
    if isinstance(outcome[0], RecsysError):
        raise outcome[0]
    value: Value = outcome[0]
    return value


def decided(local: Value, decide: Callable[[list[Value]], Decision]) -> Decision:
    """What the first process makes of every process's value."""
    each = collected(local)
    return from_first(lambda: decide(each))


def gathered(local: Tensor) -> Tensor:
    """On the first process, every process's rows in order. The others keep their own."""
    if not _joined.get():
        return local
    own_length = torch.zeros(size(), dtype=torch.int64)
    own_length[rank()] = len(local)
    lengths = total(own_length).tolist()
    if rank():
        distributed.send(local.contiguous(), 0)
        return local
    whole = local.new_empty(sum(lengths), *local.shape[1:])
    first, *others = whole.split(lengths)
    first.copy_(local)
    for sender, part in enumerate(others, start=1):
        distributed.recv(part, sender)
    return whole


@contextmanager
def joined(device: str) -> Iterator[None]:
    """Joins the other processes if `torchrun` started this one."""
    if not distributed.is_torchelastic_launched():
        yield
        return
    on_gpu, local_rank = device.startswith("cuda"), int(os.environ["LOCAL_RANK"])
    if on_gpu and (device != "cuda" or local_rank >= torch.cuda.device_count()):
        raise RecsysError("under torchrun, use --device cuda, with a GPU for each process of a host")
    if on_gpu:
        torch.cuda.set_device(local_rank)
    distributed.init_process_group("cpu:gloo,cuda:nccl" if on_gpu else "gloo", timeout=LONGEST_WAIT)
    token = _joined.set(True)
    try:
        yield
    finally:
        _joined.reset(token)
        distributed.destroy_process_group()
