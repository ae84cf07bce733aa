"""Runs of earlier formats, as the present format would have saved them. The files stay as they are."""

import time
from dataclasses import replace

import torch
from torch import Tensor

from recsys.compute.rows import history_order
from recsys.data.events import Events
from recsys.data.kinds import Kinds
from recsys.data.times import MOST_AHEAD
from recsys.lists.feedback import Feedback
from recsys.rating.network import DIALS
from recsys.runs.model import Model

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


def migrated_tensors(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """Formats 1 to 4 had no kinds or sessions. Their lists are left out, to be fitted again from their events."""
    if "history.starts" in tensors:
        tensors = _from_format_1(tensors)
    absent = {
        "histories.kinds": torch.zeros(1, dtype=torch.int16),
        "histories.sessions": torch.zeros(1, dtype=torch.int64),
    }
    return {name: tensor for name, tensor in tensors.items() if not name.startswith("lists.")} | absent


def migrated(model: Model) -> Model:
    """Adds what formats 1 to 4 did not record, and takes the times from the future that they let in."""
    histories, record = model.histories, model.record
    if (ahead := histories.times > time.time() + MOST_AHEAD).any():
        times = histories.times.masked_fill(ahead, torch.nan)
        order = history_order(histories.owners(), times)
        rater = model.rater and replace(model.rater, residuals=model.rater.residuals[order])
        model = replace(
            model, histories=replace(histories, times=times).gather(histories.starts, order), rater=rater
        )
    record.feedback = Feedback.of(model.histories, record.scale, Kinds(), repeats=False)
    if not record.config.test_fraction:
        record.test_rows = "separate"
    if model.rater is None and model.scored is not None:  # its saved answers were places in the old lists
        record.test_rows = "fitted"
        return replace(model, test=Events.from_table(model.scored), scored=None)
    return model


def _from_format_1(old: dict[str, Tensor]) -> dict[str, Tensor]:
    """It had no times or weights."""
    new = {_RENAMED_IN_2.get(name, f"rater.{name}"): tensor for name, tensor in old.items()}
    del new["rater.network.head.blend"]  # the record has it too
    new["histories.times"] = torch.tensor([torch.nan], dtype=torch.float64)
    new["histories.weights"] = torch.ones(1)
    new["rater.residuals"] = torch.full_like(old["history.values"], torch.nan)  # only moods use them

    # Its MLP turned only the first dial. Outputs of zero leave the others where they were.
    layer = max(int(name.split(".")[3]) for name in old if name.startswith("network.head.mlp."))
    for name in (f"rater.network.head.mlp.{layer}.{part}" for part in ("weight", "bias")):
        shift, adjustments = new[name][:1], new[name][1:]
        new[name] = torch.cat([shift, *[torch.zeros_like(shift)] * (DIALS - 1), adjustments])
    return new
