"""Training the sequence network on every next event, by a sampled softmax."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from recsys.compute.histories import Histories
from recsys.config import Config
from recsys.errors import RecsysError
from recsys.lists.feedback import Feedback
from recsys.lists.retrievers.sequence import LONGEST, SequenceNetwork
from recsys.metrics import Curves
from recsys.training.loop import EpochCallback, fit

EPOCHS, EVENTS_PER_STEP = 4, 2048
NEGATIVES = 512
DECAY = 1.0  # divided by the events
REFIT_RATE = 0.003  # of the one more epoch that takes in the events which were hidden
SCORED = 1000  # windows, for each curve


class Windows(NamedTuple):
    """Stretches [windows, length + 1] of histories, padded at the end, and which next events are targets."""

    items: Tensor
    wanted: Tensor

    @classmethod
    def of(cls, histories: Histories, wanted: np.ndarray, blank: int) -> "Windows":
        starts, lengths = histories.starts.numpy(), histories.lengths.numpy()
        length = int(np.clip(np.quantile(lengths.repeat(lengths), 0.7) - 1, 1, LONGEST))  # little is padding
        owners = np.arange(len(lengths)).repeat((lengths - 1 + length - 1) // length * (lengths > 0))
        ends = starts[owners + 1] - length * (np.arange(len(owners)) - owners.searchsorted(owners))
        events = np.maximum(ends - length - 1, starts[owners])[:, None] + np.arange(length + 1)
        real, events = events < ends[:, None], events.clip(max=len(wanted) - 1)
        items, wanted = np.where(real, histories.items.numpy()[events], blank), (real & wanted[events])[:, 1:]
        return cls(*(torch.from_numpy(part[wanted.any(1)]) for part in (items.astype(np.int64), wanted)))

    def take(self, index: Tensor | slice) -> "Windows":
        return Windows(self.items[index], self.wanted[index])


class SequenceTask:
    def __init__(self, train: Windows, validation: Windows, items: int, device: torch.device) -> None:
        self.train, self.validation = (
            Windows(*(part.to(device) for part in each)) for each in (train, validation)
        )
        counts = self.train.items.ravel().bincount(minlength=items + 1)[:items]
        self.chances = (counts + 1.0).sqrt()

    def __len__(self) -> int:
        return len(self.train.items)

    def loss(self, network: SequenceNetwork, examples: Tensor) -> Tensor:
        wrong = torch.multinomial(self.chances, NEGATIVES, replacement=True)
        return self._loss(network, self.train.take(examples), wrong)

    def errors(self, network: SequenceNetwork) -> tuple[float, float | None]:
        """Against the same wrong items in every epoch."""
        generator = torch.Generator().manual_seed(0)
        wrong = torch.multinomial(self.chances.cpu(), NEGATIVES, replacement=True, generator=generator)

        def error(windows: Windows) -> float:
            some = windows.take(slice(None, None, len(windows.items) // SCORED + 1))
            return float(self._loss(network, some, wrong.to(self.chances.device)))

        return error(self.train), error(self.validation) if len(self.validation.items) else None

    def _loss(self, network: SequenceNetwork, windows: Windows, wrong: Tensor) -> Tensor:
        states, right = network(windows.items[:, :-1])[windows.wanted], windows.items[:, 1:][windows.wanted]
        biases = network.biases[:-1] - self.chances.log()  # undoes the sampling of popular items
        of_right = (states * network.targets(right)).sum(1) + biases[right]
        of_wrong = torch.addmm(biases[wrong], states, network.targets(wrong).T)
        return F.softplus(of_wrong.logsumexp(1) - of_right).mean()


def train_sequence(
    network: SequenceNetwork, histories: Histories, hidden: np.ndarray, feedback: Feedback, config: Config,
    on_epoch: EpochCallback | None = None,
) -> Curves:  # fmt: skip
    """On the events that are not `hidden`. Those validate it. It leaves the network on the CPU."""
    liked, blank = feedback.strengths(histories) > 0, len(network.biases) - 1
    histories, hidden = histories.where(liked), hidden[liked]
    targets = feedback.targets(histories)
    train = Windows.of(histories.where(~hidden), targets[~hidden], blank)
    if not len(train.items):
        raise RecsysError("--embeddings learned needs users with several events in order")
    task = SequenceTask(
        train, Windows.of(histories, targets & hidden, blank), blank, torch.device(config.device)
    )
    events = int(train.wanted.sum())
    per_step = min(EVENTS_PER_STEP, max(events // 64, 64))
    defaults = {
        "epochs": EPOCHS,
        "batch_size": max(per_step * len(task) // events, 1),
        "weight_decay": DECAY / events,
    }
    curves = fit(network.to(config.device), task, config.with_defaults(defaults), on_epoch)
    network.cpu()
    return curves
