"""The usual PyTorch recipe: two embeddings, concatenated, into an MLP, with early stopping."""

from collections.abc import Callable
from copy import deepcopy

import pandas as pd
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from ..measuring import Fit

DIM, BATCH, PATIENCE = 32, 256, 5
FINAL_RATES = (1e-3, 3e-4, 1e-4)


class Network(nn.Module):
    def __init__(self, users: int, items: int) -> None:
        super().__init__()
        self.users, self.items = nn.Embedding(users, DIM), nn.Embedding(items, DIM)
        self.mlp = nn.Sequential(
            nn.Linear(2 * DIM, 64), nn.ReLU(), nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 1)
        )
        for table in (self.users, self.items):
            nn.init.normal_(table.weight, std=0.05)

    def forward(self, pairs: Tensor) -> Tensor:
        ratings: Tensor = self.mlp(torch.cat([self.users(pairs[:, 0]), self.items(pairs[:, 1])], 1))
        return ratings[:, 0]


def measure(train: pd.DataFrame, test: pd.DataFrame, rounds: int, epochs: int) -> Fit:
    torch.optim.Adam([torch.zeros(1)]).step()  # its first use imports much, and imports are not timed

    def fit() -> Callable[[], ArrayLike]:
        torch.manual_seed(0)
        ids = {side: pd.Index(train[side].unique()) for side in ("user", "item")}

        def pairs(ratings: pd.DataFrame) -> Tensor:
            rows = [known.get_indexer(pd.Index(ratings[side])) + 1 for side, known in ids.items()]
            return torch.stack(list(map(torch.from_numpy, rows)), 1)

        ratings = torch.tensor(train["rating"].to_numpy(), dtype=torch.float32)
        network, mean = Network(*(len(known) + 1 for known in ids.values())), ratings.mean()
        _train(network, pairs(train), ratings - mean, epochs)
        return lambda: (network(pairs(test)) + mean).clamp(*ratings.aminmax()).detach().numpy()

    return Fit.of(fit, test, rounds)


def _train(network: Network, pairs: Tensor, targets: Tensor, epochs: int) -> None:
    """Stops early on a tenth of the rows. Like ours, it then gets to fit those rows too."""
    optimizer = torch.optim.Adam(network.parameters(), weight_decay=7e-4, fused=True)

    def loss(rows: Tensor) -> Tensor:
        return nn.functional.mse_loss(network(pairs[rows]), targets[rows])

    def one_pass(rows: Tensor) -> None:
        for batch in rows[torch.randperm(len(rows))].split(BATCH):
            optimizer.zero_grad()
            loss(batch).backward()
            optimizer.step()

    validation, train = torch.randperm(len(pairs)).tensor_split([len(pairs) // 10])
    best, best_epoch, best_state = torch.inf, 0, network.state_dict()
    for epoch in range(epochs):
        one_pass(train)
        if (error := loss(validation).item()) < best:
            best, best_epoch, best_state = error, epoch, deepcopy(network.state_dict())
        elif epoch - best_epoch >= PATIENCE:
            break
    network.load_state_dict(best_state)
    for rate in FINAL_RATES:
        optimizer.param_groups[0]["lr"] = rate
        one_pass(torch.arange(len(pairs)))
