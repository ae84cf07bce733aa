"""Tensors of earlier formats, as the present format would have saved them. The files stay as they are."""

import torch
from torch import Tensor
from torch.nn import functional as F

from recsys.model.lists.candidates import INPUTS
from recsys.rating.network import DIALS

_RENAMED_IN_2 = {
    "history.starts": "histories.starts",
    "history.columns": "histories.items",
    "history.values": "histories.ratings",
    "mean_residuals": "rater.network.mean_residuals",
    "neighbourhoods.anchors": "rater.network.anchors",
    "neighbourhoods.weights": "rater.network.anchor_weights",
    "user_counts": "user_counts",
    "item_counts": "item_counts",
}
_WEIGHTS_UNTIL_3 = (2.0, 1.2, 0.2, 0.0)  # of every run's rough score


def migrated(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    if "history.starts" in tensors:
        return _from_format_1(tensors)
    if "lists.links.directions" in tensors and "lists.links.sequels" not in tensors:
        tensors = _from_format_2(tensors)
    if "lists.features" in tensors and "lists.weights" not in tensors:
        return tensors | {"lists.weights": torch.tensor(_WEIGHTS_UNTIL_3)}
    return tensors


def _from_format_2(old: dict[str, Tensor]) -> dict[str, Tensor]:
    """Its ranker had fewer inputs. It gives the others no weight, and so makes the same lists."""
    rows = len(old["lists.links.directions"])
    new = old | {"lists.links.sequels": torch.zeros(rows, 0), "lists.links.stages": torch.zeros(rows)}
    for name in (f"lists.ranker.{part}" for part in ("centre", "scale", "mlp.0.weight")):
        if name in old:
            new[name] = F.pad(old[name], (0, INPUTS - old[name].shape[-1]))
    return new


def _from_format_1(old: dict[str, Tensor]) -> dict[str, Tensor]:
    """It had no times or weights. Its lists are left out, to be made again from its ratings."""
    new = {_RENAMED_IN_2.get(name, f"rater.{name}"): tensor for name, tensor in old.items()}
    new["histories.times"] = torch.tensor([torch.nan], dtype=torch.float64)
    new["histories.weights"] = torch.ones(1)
    new["rater.residuals"] = torch.zeros(0)  # only moods use them

    # Its MLP turned only the first dial. Outputs of zero leave the others where they were.
    layer = max(int(name.split(".")[3]) for name in old if name.startswith("network.head.mlp."))
    for name in (f"rater.network.head.mlp.{layer}.{part}" for part in ("weight", "bias")):
        shift, adjustments = new[name][:1], new[name][1:]
        new[name] = torch.cat([shift, *[torch.zeros_like(shift)] * (DIALS - 1), adjustments])
    return new
