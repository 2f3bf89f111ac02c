"""One training loop for every network and every kind of target."""

import copy
import logging
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.optim.adamw import adamw

from gslpy.acoustic.augment import SPEED_RANGE, Augmenter
from gslpy.acoustic.frames import Examples
from gslpy.acoustic.networks import FrameModel, build_network
from gslpy.acoustic.options import TrainingOptions
from gslpy.arrays import Array, in_pieces
from gslpy.compute.devices import check_device, has_bfloat16
from gslpy.compute.threads import serial_blas

_UPDATES_BETWEEN_CHECKS = 100  # at least: a tiny training set must not be stopped after a few updates
_HALVINGS = 5
_MOST_SHARES = 10  # even shares of dev, for which one class may count
_MANY_FRAMES = 200_000  # enough for the MLP to take larger batches, which cost less a frame
_PIECE, _OVERLAP = 8000, 200  # frames; longer utterances pass through a network in overlapping pieces

log = logging.getLogger(__name__)


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def run_network(network: FrameModel, features: Array, hidden: bool = False) -> Array:
    """The outputs, or the last hidden layer, for one utterance of at least one frame."""
    device = next(iter(network.state_dict().values())).device
    padded = np.pad(features, ((network.context,) * 2, (0, 0)), mode="edge")

    def compute(start: int, end: int) -> Array:
        piece = torch.from_numpy(padded[start : end + 2 * network.context]).to(device)
        return np.asarray((network.hidden if hidden else network)(piece[None])[0].float().cpu())

    with torch.inference_mode():
        return in_pieces(compute, len(features), _PIECE, _OVERLAP)


class _Buffer:
    """Utterances laid end to end, each with the context that the network needs."""

    def __init__(self, examples: Examples, keys: list[str], context: int, outputs: int):
        pad = ((context, context), (0, 0))
        keys = [key for key in keys if examples.frames.rows[key]]
        self.features = np.concatenate([np.pad(examples.frames[key], pad, mode="edge") for key in keys])
        targets = [examples.targets[key] for key in keys]
        if any(target.ndim == 2 for target in targets):
            one_hot = np.vstack([np.eye(outputs, dtype=np.float32), np.full(outputs, np.nan, np.float32)])
            rows = [target if target.ndim == 2 else one_hot[target] for target in targets]
            self.targets = np.concatenate([np.pad(row, pad, constant_values=np.nan) for row in rows])
            self.known = np.flatnonzero(~np.isnan(self.targets).all(axis=1))
        else:
            self.targets = np.concatenate([np.pad(t, context, constant_values=-1) for t in targets]).astype(int)
            self.known = np.flatnonzero(self.targets >= 0)

    def batches(
        self, network: FrameModel, rng: np.random.Generator, augmenter: Augmenter | None = None
    ) -> Iterator[tuple[Array, Array]]:
        """One pass in random order: (batch, chunk + 2 * context, inputs) features and their targets."""
        size = len(self.features)
        steps = np.arange(-network.context, network.chunk + network.context)
        if not len(self.known):
            return
        if network.chunk == 1:
            starts = rng.permutation(self.known)
        else:
            least = 2 * network.batch
            starts = (
                rng.integers(size, size=least) if size < least * network.chunk else np.arange(0, size, network.chunk)
            )
            starts = rng.permutation(starts) + rng.integers(network.chunk)
        for first in range(0, max(len(starts) - network.batch, 0) + 1, network.batch):
            chosen = starts[first : first + network.batch, None]
            if augmenter is None:
                rows = (chosen + steps) % size
                features = self.features.take(rows, axis=0)
            else:
                times = chosen + steps * rng.uniform(1 - SPEED_RANGE, 1 + SPEED_RANGE, chosen.shape)
                before, after = (self.features[(times.astype(int) + n) % size] for n in (0, 1))
                features = augmenter(before + (after - before) * (times % 1).astype(np.float32)[..., None])
                rows = np.rint(times).astype(int) % size
            yield features, self.targets[rows[:, network.context : network.context + network.chunk]]


class _AdamW:
    """PyTorch's update without its optimiser class, whose imports take nine times a small MLP's updates."""

    def __init__(self, network: FrameModel):
        self._weights: list[Any] = list(network.parameters())
        self._moments = [[torch.zeros_like(weight) for weight in self._weights] for _ in range(2)]
        self._steps = [weight.new_zeros(()) for weight in self._weights]

    @torch.no_grad()
    def step(self, rate: float) -> None:
        gradients: list[Any] = [weight.grad for weight in self._weights]
        usual: dict[str, Any] = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "amsgrad": False, "maximize": False}
        means, squares = self._moments
        adamw(
            self._weights, gradients, means, squares, [], self._steps, fused=True, lr=rate, weight_decay=0.05, **usual
        )
        for weight in self._weights:
            weight.grad = None


def _loss(outputs: Tensor, targets: Tensor, loss: str, classify: bool) -> Tensor:
    outputs = outputs.flatten(0, 1).float()
    targets = targets.flatten(0, 1)
    if targets.ndim == 1:
        if loss == "cross-entropy":
            return torch.nn.functional.cross_entropy(outputs, targets, ignore_index=-1, reduction="sum") / len(targets)
        known = (targets >= 0)[:, None]
        targets = torch.nn.functional.one_hot(targets.clamp(min=0), outputs.shape[1]).float()
    else:
        known = ~targets.isnan()
        targets = targets.nan_to_num()
    if loss == "cross-entropy":
        errors = -targets * outputs.log_softmax(1)
    else:
        errors = (outputs.softmax(1) if classify else outputs) - targets
        errors = errors.abs() if loss == "l1" else errors.square()
    return (errors * known).sum() / len(targets)


def _dev_scorer(dev: Examples, network: FrameModel, outputs: int, classify: bool, room: int) -> Callable[[], float]:
    """Accuracy, or minus the squared error, on as much of dev as fits one buffer.

    A very common class counts for less. Else luck with one of silence's states would choose a half-trained network.
    """
    keys = [sorted(dev.targets)[i] for i in np.random.default_rng(0).permutation(len(dev.targets))]
    buffer = _Buffer(dev, dev.frames.buffers(keys, room)[0], network.context, outputs)

    def score() -> float:
        predicted = run_network(network, buffer.features)[buffer.known]
        targets = buffer.targets[buffer.known]
        if classify:
            weights = np.minimum(1, _MOST_SHARES * len(targets) / outputs / np.bincount(targets)[targets])
            return float(np.average(predicted.argmax(axis=1) == targets, weights=weights))
        return -float(np.nanmean((predicted - targets) ** 2))

    return score


def train_network(
    train: Examples,
    dev: Examples | None,
    outputs: int,
    options: TrainingOptions,
    classify: bool = True,
    device: str = "cpu",
) -> FrameModel:
    """Train with Adam and return the weights that did best on dev.

    The MLP halves its learning rate whenever dev fails to improve, and stops at the fifth halving. The
    other networks follow one cosine schedule.
    """
    check_device(device)
    with torch_threads(options.threads or 1), serial_blas(), torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(options.seed)  # every draw is the CPU's, so a GPU's state is left alone
        network = build_network(train.frames.columns, outputs, options).to(device)
        _optimize(network, train, dev, outputs, options, classify, torch.device(device))
    return network.eval()


def _optimize(
    network: FrameModel,
    train: Examples,
    dev: Examples | None,
    outputs: int,
    options: TrainingOptions,
    classify: bool,
    device: torch.device,
) -> None:
    keys = sorted(key for key in train.targets if train.frames.rows[key])
    frames = sum(train.frames.rows[key] for key in keys)
    network.batch *= 2 if network.chunk == 1 and frames > _MANY_FRAMES else 1
    rng = np.random.default_rng(options.seed)
    room = options.buffer_size * 2**18 // (train.frames.columns + outputs)
    augmenter = None
    if options.augment and network.chunk > 1:
        augmenter = Augmenter(train.frames.typical_deviation(), train.frames.kind, rng)
    resident = _Buffer(train, keys, network.context, outputs) if frames <= room else None

    def batches() -> Iterator[tuple[Array, Array]]:
        while True:
            for group in train.frames.buffers([keys[i] for i in rng.permutation(len(keys))], room):
                buffer = resident or _Buffer(train, group, network.context, outputs)
                yield from buffer.batches(network, rng, augmenter)

    per_epoch = max(frames // (network.batch * network.chunk), 2)
    total = per_epoch * (options.epochs or 1)
    plateau = options.first_pass == "mlp" and dev is not None
    interval = max(per_epoch if plateau else total // 8, _UPDATES_BETWEEN_CHECKS)
    optimizer = _AdamW(network)
    bfloat16 = torch.cuda.is_bf16_supported() if device.type == "cuda" else has_bfloat16()  # weights stay float32
    score = None if dev is None else _dev_scorer(dev, network, outputs, classify, room)
    best, best_weights = -math.inf, None
    halvings = 0
    for update, (features, targets) in zip(range(1, total + 1), batches()):
        cosine = min(10 * update / total, 0.5 + 0.5 * math.cos(math.pi * (update - 1) / total))
        with torch.autocast(device.type, torch.bfloat16, enabled=bfloat16):
            predicted = network(torch.from_numpy(features).to(device))
        _loss(predicted, torch.from_numpy(targets).to(device), options.loss, classify).backward()
        if options.first_pass == "rnn":
            torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimizer.step(network.learning_rate * (0.5**halvings if plateau else cosine))
        if score and (update % interval == 0 or update == total):
            network.eval()
            current = score()
            network.train()
            log.info("epoch %.1f: dev %s %.4f", update / per_epoch, "accuracy" if classify else "error", abs(current))
            halvings += current < best + 1e-3
            if current > best:
                best, best_weights = current, copy.deepcopy(network.state_dict())
            if plateau and halvings == _HALVINGS:
                break
    if best_weights:
        network.load_state_dict(best_weights)
