"""A fitted model as a flat mapping from saved names to tensors, and back."""

from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass, replace
from types import NoneType
from typing import Any, TypeVar, get_args, get_type_hints

import numpy as np
import torch
from torch import Tensor, nn

from recsys.compute.compiled import Array
from recsys.compute.histories import Histories
from recsys.errors import RecsysError
from recsys.lists.pipeline import Pipeline
from recsys.lists.ranker import Ranker
from recsys.lists.retrievers.sequence import SequenceNetwork
from recsys.lists.retrievers.sources import SOURCES
from recsys.rating.network import Head, RatingNetwork
from recsys.rating.rater import Rater
from recsys.rating.solver.neighbourhood import Neighbourhoods
from recsys.runs.model import Model
from recsys.runs.record import Record

Part = TypeVar("Part")

# A tensor's name is its path through the fields of the model's parts. So those fields' names are a released
# format: to rename one, add a step to `migrations`.


def flatten(model: Model) -> dict[str, Tensor]:
    parts = {name: getattr(model, name) for name in ("histories", "user_counts", "item_counts", "rater")}
    if model.pipeline is not None:
        parts |= {"ranker": model.pipeline.ranker}
        parts |= {f"retrievers.{name}": each for name, each in model.pipeline.retrievers.items()}
    return {name: tensor for prefix, part in parts.items() for name, tensor in _tensors(part, prefix)}


def rebuild(
    tensors: Mapping[str, Tensor], record: Record
) -> tuple[Histories, Tensor, Tensor, Rater | None, Pipeline | None]:
    """The inverse of `flatten`. It copies no table, so a memory-mapped file stays shared."""

    def build(kind: Any, path: str) -> Any:
        inside = {
            name.removeprefix(f"{path}."): tensor
            for name, tensor in tensors.items()
            if name.startswith(f"{path}.")
        }
        if NoneType in get_args(kind):
            return build(get_args(kind)[0], path) if inside or path in tensors else None
        if kind is Tensor or kind == Array:
            return tensors[path] if kind is Tensor else tensors[path].numpy()
        if kind is RatingNetwork:
            return _network(inside, record)
        if kind is SequenceNetwork:
            return _loaded(SequenceNetwork(len(inside["biases"]) - 1, record.config), inside)
        if kind is Ranker and record.lists:
            plain = not any(name.startswith("mlp.") for name in inside)
            return _loaded(Ranker(record.lists.features, record.config, plain), inside)
        parts = [build(get_type_hints(kind)[field.name], f"{path}.{field.name}") for field in fields(kind)]
        if kind is Histories:
            parts[1:] = [column.expand(len(inside["items"])) for column in parts[1:]]
        return kind(*parts)

    with torch.random.fork_rng(devices=[]):  # a new module draws its starting weights
        pipeline, rater = None, build(Rater | None, "rater")
        if ranker := build(Ranker | None, "ranker"):
            names = [name for name in SOURCES if f"{name} score" in ranker.names]
            pipeline = Pipeline(
                record.feedback,
                {name: build(SOURCES[name].kind, f"retrievers.{name}") for name in names},
                ranker,
            )
    return build(Histories, "histories"), tensors["user_counts"], tensors["item_counts"], rater, pipeline


def _tensors(part: Any, path: str) -> Iterator[tuple[str, Tensor]]:
    if isinstance(part, np.ndarray):  # retrievers share their small arrays, which safetensors would refuse
        yield path, torch.from_numpy(part.copy() if part.ndim == 1 else np.ascontiguousarray(part))
    elif isinstance(part, Tensor):
        # A column that the data lacks is one value, repeated without taking memory.
        yield path, part[:1].clone() if part.stride() == (0,) else part.contiguous()
    elif isinstance(part, nn.Module):
        for name, tensor in part.state_dict().items():
            # Trained weights are views of one vector, which safetensors would take for a mistake.
            is_view = tensor.untyped_storage().nbytes() > tensor.nbytes
            yield f"{path}.{name}", tensor.clone() if is_view else tensor.contiguous()
    elif part is not None:
        for field in fields(part):
            yield from _tensors(getattr(part, field.name), f"{path}.{field.name}")


def _loaded(network: nn.Module, tensors: Mapping[str, Tensor]) -> nn.Module:
    try:
        network.load_state_dict(tensors)
    except RuntimeError as error:
        raise RecsysError(f"the saved weights do not fit the network. Is it the same? {error}") from None
    return network.eval().requires_grad_(False)


def _network(tensors: Mapping[str, Tensor], record: Record) -> RatingNetwork:
    assert record.scale is not None
    users, items = tensors["users.weight"], tensors["items.weight"]
    inside = {name.removeprefix("head."): each for name, each in tensors.items() if name.startswith("head.")}
    timed = any(name.startswith("mood_mlp.") for name in inside)
    _loaded(head := Head(users.shape[1], record.scale, record.config, timed), inside)
    head.blend, head.mood_blend = record.blend, record.mood_blend
    near = Neighbourhoods(tensors["anchors"], tensors["anchor_weights"])
    return RatingNetwork(users, items, tensors["mean_residuals"], near, head, record.scale)


def on_cpu(part: Part) -> Part:
    if is_dataclass(part) and not isinstance(part, type):
        return replace(part, **{field.name: on_cpu(getattr(part, field.name)) for field in fields(part)})
    return part.cpu() if isinstance(part, Tensor | nn.Module) else part  # type: ignore[return-value]
