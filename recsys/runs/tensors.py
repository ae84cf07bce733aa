"""A fitted model as a flat mapping from saved names to tensors, and back."""

from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass, replace
from types import NoneType
from typing import Any, TypeVar, get_args, get_type_hints

import torch
from torch import Tensor, nn

from recsys.rating.baseline import Baseline
from recsys.model.fitted import Fitted
from recsys.compute.histories import Histories
from recsys.model.lists.links import Links
from recsys.model.lists.neighbours import Neighbours
from recsys.model.lists.ranker import Lists, Ranker
from recsys.rating.network import Head, RatingNetwork
from recsys.rating.rater import Rater
from recsys.rating.solver.fold_in import FoldIn
from recsys.rating.solver.neighbourhood import Neighbourhoods
from recsys.rating.solver.posterior import Posterior
from recsys.rating.solver.prior import Prior
from recsys.rating.solver.profiles import Normaliser
from recsys.runs.record import Record

Part = TypeVar("Part")

# The name that each field is saved under, in the order of the class's fields. A tensor's full name is its
# path through these. They are a released format: rename a field freely, but never a name here.
SAVED_NAMES: dict[type, str] = {
    Fitted: "histories user_counts item_counts rater lists",
    Lists: "links features weights ranker",
    Links: "directions neighbours head head_rows ridge casual_counts sequels stages",
    Neighbours: "items near after",
    Histories: "starts items ratings times weights",
    Rater: "network residuals baseline fold_in",
    Baseline: "users items",
    FoldIn: "items basis normaliser features prior axes to_axes noise balance audience fallback",
    Posterior: "mean variance trust axes",
    Normaliser: "centre scale damping",
    Prior: "centre slopes covariance slope_covariance widths",
}


def flatten(part: Any, prefix: str = "") -> Iterator[tuple[str, Tensor]]:
    if isinstance(part, Tensor):
        # A column without times or weights is one value, repeated without taking memory.
        yield prefix.removesuffix("."), part[:1].clone() if part.stride() == (0,) else part.contiguous()
    elif isinstance(part, nn.Module):
        for name, tensor in part.state_dict().items():
            # Trained weights are views of one vector, which safetensors would take for a mistake.
            is_view = tensor.untyped_storage().nbytes() > tensor.nbytes
            yield prefix + name, tensor.clone() if is_view else tensor.contiguous()
    elif part is not None:
        for field, name in _saved_names(type(part)).items():
            yield from flatten(getattr(part, field), f"{prefix}{name}.")


def rebuild(tensors: Mapping[str, Tensor], record: Record) -> Fitted:
    """The inverse of `flatten`. It copies no table, so a memory-mapped file stays shared."""

    def build(kind: Any, prefix: str) -> Any:
        inside = {
            name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)
        }
        if NoneType in get_args(kind):
            present = inside or prefix.removesuffix(".") in tensors
            return build(get_args(kind)[0], prefix) if present else None
        if kind is Tensor:
            return tensors[prefix.removesuffix(".")]
        if kind is RatingNetwork:
            return _network(inside, record)
        if kind is Ranker:
            ranker = Ranker(record.config)
            ranker.load_state_dict(inside)
            return ranker.eval().requires_grad_(False)
        hints = get_type_hints(kind)
        parts = [build(hints[field], f"{prefix}{saved}.") for field, saved in _saved_names(kind).items()]
        if kind is Histories:
            parts[1:] = [column.expand(len(inside["items"])) for column in parts[1:]]
        return kind(*parts)

    with torch.random.fork_rng(devices=[]):  # a new module draws its starting weights
        fitted: Fitted = build(Fitted, "")
    return fitted


def _network(tensors: Mapping[str, Tensor], record: Record) -> RatingNetwork:
    assert record.scale is not None
    users, items = tensors["users.weight"], tensors["items.weight"]
    head = Head(users.shape[1], record.scale, record.config, timed="head.mood_mlp.0.weight" in tensors)
    head.load_state_dict({name: tensors[f"head.{name}"] for name in head.state_dict()})
    head.blend, head.mood_blend = record.blend, record.mood_blend
    near = Neighbourhoods(tensors["anchors"], tensors["anchor_weights"])
    return RatingNetwork(users, items, tensors["mean_residuals"], near, head, record.scale)


def on_cpu(part: Part) -> Part:
    if is_dataclass(part) and not isinstance(part, type):
        return replace(part, **{field.name: on_cpu(getattr(part, field.name)) for field in fields(part)})
    return part.cpu() if isinstance(part, Tensor | nn.Module) else part  # type: ignore[return-value]


def _saved_names(kind: type) -> dict[str, str]:
    return dict(zip((field.name for field in fields(kind)), SAVED_NAMES[kind].split(), strict=True))
