"""A fitted model as a flat mapping from dotted names to tensors, and back."""

from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass, replace
from types import NoneType
from typing import Any, TypeVar, get_args, get_type_hints

import torch
from torch import Tensor, nn

from recsys.config import Config
from recsys.model.fitted import Fitted
from recsys.model.network import Head, RatingNetwork
from recsys.model.scale import Scale

Part = TypeVar("Part")


def flatten(part: Any, prefix: str = "") -> Iterator[tuple[str, Tensor]]:
    if isinstance(part, Tensor):
        yield prefix.removesuffix("."), part.contiguous()
    elif isinstance(part, nn.Module):
        # Trained weights are views of one vector, which safetensors would take for a mistake.
        yield from ((prefix + name, tensor.clone()) for name, tensor in part.state_dict().items())
    elif part is not None:
        for field in fields(part):
            yield from flatten(getattr(part, field.name), f"{prefix}{field.name}.")


def rebuild(tensors: Mapping[str, Tensor], scale: Scale, config: Config) -> Fitted:
    """The inverse of `flatten`. It copies no table, so a memory-mapped file stays shared."""
    users, items = tensors["network.users.weight"], tensors["network.items.weight"]
    with torch.random.fork_rng(devices=[]):
        head = Head(users.shape[1], scale, config)
    head.load_state_dict({name: tensors[f"network.head.{name}"] for name in head.state_dict()})
    network = RatingNetwork.frozen(users, items, head).eval().requires_grad_(False)

    def build(kind: Any, name: str) -> Any:
        if NoneType in get_args(kind):
            return build(get_args(kind)[0], name) if any(key.startswith(name) for key in tensors) else None
        if not is_dataclass(kind):
            return network if kind is RatingNetwork else tensors[name.removesuffix(".")]
        return kind(**{field: build(hint, f"{name}{field}.") for field, hint in get_type_hints(kind).items()})  # type: ignore[operator]

    fitted: Fitted = build(Fitted, "")
    return fitted


def on_cpu(part: Part) -> Part:
    if is_dataclass(part) and not isinstance(part, type):
        return replace(part, **{field.name: on_cpu(getattr(part, field.name)) for field in fields(part)})
    return part.cpu() if isinstance(part, Tensor | nn.Module) else part  # type: ignore[return-value]
