"""Learned embeddings: the tables start at random and are trained together with the MLP."""

import torch
from torch import Tensor

from recsys.config import Config
from recsys.model import cluster
from recsys.model.learned import LearnedEmbedding
from recsys.model.network import Head, RatingNetwork
from recsys.training.problem import Problem
from recsys.training.task import Examples, RatingTask


def setup(
    problem: Problem, dim: int, config: Config, *, all_rows: bool = False
) -> tuple[RatingNetwork, RatingTask]:
    """A fresh network and its task. With `all_rows`, the validation rows are trained on too."""
    training = problem.training | all_rows
    train, validation = (_examples(problem, rows) for rows in (training, ~training))
    network = RatingNetwork(
        LearnedEmbedding(_rated(train.users, problem.user_features), problem.user_features, dim, config),
        LearnedEmbedding(_rated(train.items, problem.item_features), problem.item_features, dim, config),
        Head(dim, problem.scale, config),
    )
    return network.to(problem.device), RatingTask(train, validation, problem.scale, config.loss)


def tables(network: RatingNetwork) -> tuple[Tensor, Tensor]:
    """Every user's and every item's row as it is at prediction."""
    with torch.no_grad():
        users, items = (
            table(torch.arange(table.num_embeddings, device=table.weight.device))
            for table in (network.users, network.items)
        )
    return users, items


def _examples(problem: Problem, mask: Tensor) -> Examples:
    """Every process holds the whole user table here, so users count from its first row."""
    examples = problem.examples(mask.nonzero()[:, 0])
    return examples._replace(users=examples.users + problem.own_users.start)


def _rated(rows: Tensor, features: Tensor) -> Tensor:
    return cluster.total(rows.bincount(minlength=len(features))) > 0
