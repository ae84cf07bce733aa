"""A small network that reads a user's latest events in order, and predicts the next."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from recsys.compute.compiled import Array
from recsys.compute.mlp import Dropout, GaussianNoise
from recsys.config import Config
from recsys.lists.queries import Queries
from recsys.lists.retrievers.base import Features, Retrieved

DIM = 64
LONGEST = 50  # the events that it looks back over
LEAST_LOG = -14.0  # of a chance


class SequenceNetwork(nn.Module):
    """Item embeddings into an LSTM. The last row stands for padding, and for items that it does not know."""

    def __init__(self, items: int, config: Config) -> None:
        super().__init__()
        dim = config.dim or DIM
        self.sources, self.targets = nn.Embedding(items + 1, dim), nn.Embedding(items + 1, dim)
        self.biases = nn.Parameter(torch.zeros(items + 1))
        # On a CPU, torch has a fused LSTM, which trains twice as fast as its GRU.
        self.lstm, self.top = nn.LSTM(dim, 2 * dim, batch_first=True), nn.Linear(2 * dim, dim)
        self.noise, self.dropout = GaussianNoise(config.noise), Dropout(config.dropout)
        nn.init.normal_(self.sources.weight, std=0.1)
        nn.init.normal_(self.targets.weight, std=0.05)

    def forward(self, items: Tensor) -> Tensor:
        """The state [histories, events, dim] after each of the `items` [histories, events]."""
        rows = self.dropout(self.noise(self.sources(items)))
        states: Tensor = self.top(self.dropout(self.lstm(rows)[0])) + rows
        return states


@dataclass(frozen=True)
class Sequence:
    network: SequenceNetwork
    head: Array

    @torch.no_grad()
    def retrieve(self, queries: Queries) -> Retrieved:
        blank, liked = len(self.network.biases) - 1, np.flatnonzero(queries.strengths)
        bounds = liked.searchsorted(queries.starts)
        lengths = np.diff(bounds).clip(max=LONGEST)
        events = (bounds[1:] - lengths)[:, None] + np.arange(max(lengths.max(), 1))
        items = np.append(queries.items[liked], blank).take(events, mode="clip").clip(max=blank)
        states = self.network(torch.from_numpy(items))[np.arange(len(queries)), lengths - 1]
        states *= torch.from_numpy(lengths > 0)[:, None]
        logits = torch.addmm(self.network.biases[self.head], states, self.network.targets.weight[self.head].T)
        state = torch.cat([states, logits.logsumexp(1, keepdim=True)], 1)
        found = Retrieved.as_it_is(
            self.head[None], logits.softmax(1).numpy(), 0 * queries.strengths, len(queries)
        )
        return found._replace(state=state.numpy())

    @torch.no_grad()
    def features(self, queries: Queries, found: Retrieved, items: Array) -> Features:
        state, rows = (
            torch.from_numpy(found.state),
            torch.from_numpy(items).clamp(0, len(self.network.biases) - 1),
        )
        logits = (self.network.targets(rows) @ state[:, :-1, None])[..., 0] + self.network.biases[rows]
        return {"score": (logits - state[:, -1:]).clamp(min=LEAST_LOG).numpy()}

    def similarities(self, sources: Array, targets: Array) -> Array:
        """A network's score is no sum over the events, so it names no reasons."""
        return np.zeros((len(sources), len(targets)), np.float32)
