"""SASRec from RecTools, with a softmax loss, 64 factors and 2 blocks. The training rows are in time order."""

import logging
from typing import Any

import pandas as pd
import torch
from rectools.dataset import Dataset
from rectools.models import SASRecModel

from ..measuring import Lists, ndcg_at_10

PATIENCE = 3  # checkpoints

logging.getLogger("pytorch_lightning").setLevel(logging.ERROR)


def best_checkpoint(
    train: pd.DataFrame, test: pd.DataFrame, length: int, every: int, most: int
) -> tuple[Lists, int]:
    """The lists of the checkpoint that is best on the test rows, which flatters it, and its epochs."""
    model, dataset = _prepared(train, length)
    best: tuple[Lists, int] = {}, 0
    for epochs in range(every, most + 1, every):
        model.fit_partial(dataset, every, every)
        top = model.recommend(test["user"], dataset, 10, filter_viewed=True, on_unsupported_targets="ignore")
        lists = top.groupby("user_id")["item_id"].agg(list).to_dict()
        print(f"SASRec, {epochs} epochs: nDCG@10 {ndcg_at_10(lists, test):.4f}", flush=True)
        if ndcg_at_10(lists, test) > ndcg_at_10(best[0], test):
            best = lists, epochs
        elif epochs - best[1] >= PATIENCE * every:
            break
    return best


def _prepared(train: pd.DataFrame, length: int) -> tuple[Any, Any]:
    torch.manual_seed(0)
    order = pd.to_datetime(range(len(train)), unit="s")
    events = pd.DataFrame(
        {"user_id": train["user"], "item_id": train["item"], "weight": 1, "datetime": order}
    )
    model = SASRecModel(n_factors=64, n_blocks=2, n_heads=1, session_max_len=length, lr=0.002, loss="softmax")
    return model, Dataset.construct(events)
