"""The one training loop. Both embedding modes and every toy problem run on it."""

import copy
import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Protocol, TypeVar

import torch
from torch import Tensor, nn

from recsys.compute import cluster
from recsys.config import Config
from recsys.errors import DivergedError
from recsys.metrics import Curves, Epoch
from recsys.training.optimizer import Optimizer, flatten

Network = TypeVar("Network", bound=nn.Module, contravariant=True)
EpochCallback = Callable[[Epoch], None]

LEAST_STEPS = 250
LARGEST_PASS = 2**16  # a larger batch is back-propagated in parts, to bound memory


class Task(Protocol[Network]):
    """What a network is trained on."""

    def __len__(self) -> int:
        """The number of training examples in this process."""

    def loss(self, network: Network, examples: Tensor) -> Tensor:
        """The mean loss over the examples with these indices."""

    def errors(self, network: Network) -> tuple[float, float | None]:
        """The training error and, where there are validation rows, the validation error."""


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seeds torch inside the block, and gives the caller's random state back afterwards."""
    gpus = torch.cuda.device_count() if torch.cuda.is_initialized() else 0  # a CPU job must not start CUDA
    with torch.random.fork_rng(devices=range(gpus)):
        torch.manual_seed(seed)
        yield


def default_batch_size(examples: int, config: Config) -> int:
    """Every step updates the whole of the learned tables, so their steps may not grow in number."""
    largest = 2048 if config.embeddings == "solved" else max(examples // 512, 2048)
    return min(max(examples // 64, 16), largest)


def default_weight_decay(examples: int) -> float:
    """A prior counts for less as the data grows."""
    return min(20 / max(examples, 1), 0.01)


def plan(examples: int, config: Config) -> tuple[int, int]:
    """Epochs, and steps in each, for the options left to the data's size."""
    batch_size = config.batch_size or default_batch_size(examples, config)
    steps = 1 if config.optimizer == "gd" else max(math.ceil(examples / batch_size), 1)
    if config.epochs is not None:
        return config.epochs, steps
    passes = 20 if config.embeddings == "learned" else 4
    return max(passes, math.ceil(LEAST_STEPS / steps)), steps


def fit(
    network: Network,
    task: Task[Network],
    config: Config,
    on_epoch: EpochCallback | None = None,
    stop_after: int | None = None,
) -> Curves:
    """Trains the network in place and leaves it in eval mode.

    `on_epoch` may raise to abandon the fit. `stop_after` ends it early without changing the schedule.
    """
    examples = cluster.count(len(task))
    epochs, steps = plan(examples, config)
    if config.weight_decay is None:
        config = config.model_copy(update={"weight_decay": default_weight_decay(examples)})
    # Frozen tables can be large, so the averaged copy shares them.
    frozen = {id(p): p for p in network.parameters() if not p.requires_grad}
    averaged = copy.deepcopy(network, frozen).eval()
    optimizer, average = Optimizer(network, config), flatten(averaged)
    curves, kept, best_error = Curves(), [part.clone() for part in (average, *averaged.buffers())], math.inf

    network.train()
    for epoch in range(epochs if stop_after is None else stop_after):
        batches = torch.randperm(len(task), device=average.device).tensor_split(steps)
        for step, batch in enumerate(batches, start=epoch * steps):
            gradient = cluster.mean(_gradient(network, task, batch, optimizer))
            optimizer.step(gradient, done=step / (epochs * steps))
            # A short memory at first, or the average would be mostly the random start.
            average.lerp_(optimizer.weights, 1 - min(config.averaging, step / (step + 4)))

        _copy(network.buffers(), averaged.buffers())  # such as BatchNorm's, which are averages already
        with torch.no_grad():
            train, validation = task.errors(averaged)
        if not (math.isfinite(train + (validation or 0)) and average.isfinite().all()):
            raise DivergedError(f"the loss is not finite in epoch {epoch + 1}: lower the learning rate")
        curves.epochs.append(Epoch(number=epoch + 1, train=train, validation=validation, planned=epochs))
        if on_epoch:
            on_epoch(curves.epochs[-1])

        if validation is None or not config.early_stopping or validation < best_error:
            _copy([average, *averaged.buffers()], kept)
            curves.kept_epoch = epoch + 1
            best_error = math.inf if validation is None else validation
        elif epoch + 1 - curves.kept_epoch >= config.patience:
            break

    _copy(kept, [optimizer.weights, *network.buffers()])
    network.eval()
    return curves


def _copy(sources: Iterable[Tensor], targets: Iterable[Tensor]) -> None:
    for source, target in zip(sources, targets, strict=True):
        target.copy_(source)


def _gradient(network: Network, task: Task[Network], batch: Tensor, optimizer: Optimizer) -> Tensor:
    if 0 < len(batch) <= LARGEST_PASS:
        return optimizer.gradient(task.loss(network, batch))
    gradient = torch.zeros_like(optimizer.weights)
    for start in range(0, len(batch), LARGEST_PASS):
        part = batch[start : start + LARGEST_PASS]
        gradient.add_(optimizer.gradient(task.loss(network, part)), alpha=len(part) / len(batch))
    return gradient
