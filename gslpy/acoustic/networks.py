"""The networks. Each maps (batch, frames + 2 * context, inputs) to (batch, frames, outputs)."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import torch
from torch import Tensor, nn

from gslpy.acoustic.options import TrainingOptions


class Shape(NamedTuple):
    context: int
    width: int
    layers: int
    dropout: float


class FrameModel(nn.Module, ABC):
    context = 0  # frames on either side that the caller must supply
    chunk = 1  # consecutive frames in one training example
    batch = 256  # examples in one update
    learning_rate: float
    last: nn.Linear

    @abstractmethod
    def hidden(self, features: Tensor) -> Tensor:
        """What the last layer sees."""

    def forward(self, features: Tensor) -> Tensor:
        return self.last(self.hidden(features))


class Mlp(FrameModel):
    """Kirchhoff and Alexandrescu's first pass: spliced frames, one layer of sigmoids."""

    learning_rate = 4e-3

    def __init__(self, inputs: int, outputs: int, shape: Shape):
        super().__init__()
        self.context = shape.context
        self.first = nn.Linear(inputs * (2 * self.context + 1), shape.width)
        self.last = nn.Linear(self.first.out_features, outputs)

    def hidden(self, features: Tensor) -> Tensor:
        spliced = features.unfold(1, 2 * self.context + 1, 1).transpose(2, 3).flatten(2)
        return torch.sigmoid(self.first(spliced))


class _Dropout(nn.Module):
    """Masks are cut at random from one long draw: on the CPU, fresh ones cost as much as the layer itself."""

    def __init__(self, rate: float):
        super().__init__()
        self._rate = rate
        self._pool = torch.empty(0)

    def forward(self, values: Tensor) -> Tensor:
        if not (self.training and self._rate):
            return values
        if len(self._pool) < 4 * values.numel():
            kept = torch.rand(4 * values.numel()) >= self._rate
            self._pool = (kept / (1 - self._rate)).to(values)
        start = int(torch.randint(3 * values.numel(), ()))
        return values * self._pool.as_strided(values.shape, values.stride(), start)


class Tdnn(FrameModel):
    """Dilated convolutions with batch normalisation, dropout and residual connections."""

    chunk = 128
    batch = 16
    learning_rate = 3e-3

    def __init__(self, inputs: int, outputs: int, shape: Shape):
        super().__init__()
        width, layers = shape.width, shape.layers
        shapes = [(inputs, 5, 1)] + [(width, 3, (2, 3, 4, 6, 1)[layer % 5]) for layer in range(layers - 1)]
        # Two-dimensional layers of height one: only those have fast channels-last kernels on the CPU.
        self.blocks = nn.ModuleList(
            nn.Sequential(
                nn.Conv2d(size, width, (1, taps), padding=(0, taps // 2 * gap), dilation=(1, gap), bias=False),
                nn.BatchNorm2d(width),
                nn.ReLU(inplace=True),
                _Dropout(shape.dropout),
            )
            for size, taps, gap in shapes
        )
        self.last = nn.Linear(width, outputs)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload, unused-ignore]

    def hidden(self, features: Tensor) -> Tensor:
        state = features.unsqueeze(1).permute(0, 3, 1, 2)
        for number, block in enumerate(self.blocks):
            state = state + block(state) if number else block(state)
        return state.permute(0, 2, 3, 1).squeeze(1)


class Rnn(FrameModel):
    """A bidirectional LSTM, trained by back-propagation through time."""

    chunk = 100
    batch = 32
    learning_rate = 5e-3

    def __init__(self, inputs: int, outputs: int, shape: Shape):
        super().__init__()
        width, layers = shape.width, shape.layers
        self.layers = nn.ModuleList(
            nn.LSTM(2 * width if layer else inputs, width, batch_first=True, bidirectional=True)
            for layer in range(layers)
        )
        self.dropout = _Dropout(shape.dropout)
        self.last = nn.Linear(2 * width, outputs)

    def hidden(self, features: Tensor) -> Tensor:
        for layer in self.layers:
            features = self.dropout(layer(features)[0])
        return features


def build_network(inputs: int, outputs: int, options: TrainingOptions) -> FrameModel:
    """`options` come from `for_frames`, so none is open."""
    kinds: dict[str, type[Mlp | Tdnn | Rnn]] = {"mlp": Mlp, "tdnn": Tdnn, "rnn": Rnn}
    return kinds[options.first_pass](inputs, outputs, Shape(*(getattr(options, name) for name in Shape._fields)))
