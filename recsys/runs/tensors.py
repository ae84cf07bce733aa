"""A fitted model as a flat mapping from saved names to tensors, and back."""

from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass, replace
from types import NoneType
from typing import Any, TypeVar, get_args, get_type_hints

import torch
from torch import Tensor, nn

from recsys.config import Config
from recsys.model.baseline import Baseline
from recsys.model.fitted import Fitted
from recsys.model.lists.interest import Interest
from recsys.model.network import Head, RatingNetwork
from recsys.model.rows import Rows
from recsys.model.scale import Scale
from recsys.model.solver.fold_in import FoldIn
from recsys.model.solver.neighbourhood import Neighbourhoods
from recsys.model.solver.posterior import Posterior
from recsys.model.solver.prior import Prior
from recsys.model.solver.profiles import Normaliser

Part = TypeVar("Part")

# The name that each field is saved under, in the order of the class's fields. A tensor's full name is its
# path through these. They are a released format: rename a field freely, but never a name here.
SAVED_NAMES: dict[type, str] = {
    Fitted: "network mean_residuals neighbourhoods history user_counts item_counts baseline interest fold_in",
    Neighbourhoods: "anchors weights",
    Rows: "starts columns values",
    Baseline: "users items",
    Interest: "encoder decoder popularity",
    FoldIn: "items basis normaliser features prior axes to_axes noise balance",
    Posterior: "mean variance trust axes",
    Normaliser: "centre scale damping",
    Prior: "centre slopes covariance slope_covariance widths",
}


def flatten(part: Any, prefix: str = "") -> Iterator[tuple[str, Tensor]]:
    if isinstance(part, Tensor):
        yield prefix.removesuffix("."), part.contiguous()
    elif isinstance(part, nn.Module):
        # Trained weights are views of one vector, which safetensors would take for a mistake.
        yield from ((prefix + name, tensor.clone()) for name, tensor in part.state_dict().items())
    elif part is not None:
        for field, name in _saved_names(type(part)).items():
            yield from flatten(getattr(part, field), f"{prefix}{name}.")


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
        if kind not in SAVED_NAMES:
            return network if kind is RatingNetwork else tensors[name.removesuffix(".")]
        hints = get_type_hints(kind)
        return kind(*(build(hints[field], f"{name}{saved}.") for field, saved in _saved_names(kind).items()))

    fitted: Fitted = build(Fitted, "")
    return fitted


def on_cpu(part: Part) -> Part:
    if is_dataclass(part) and not isinstance(part, type):
        return replace(part, **{field.name: on_cpu(getattr(part, field.name)) for field in fields(part)})
    return part.cpu() if isinstance(part, Tensor | nn.Module) else part  # type: ignore[return-value]


def _saved_names(kind: type) -> dict[str, str]:
    return dict(zip((field.name for field in fields(kind)), SAVED_NAMES[kind].split(), strict=True))
