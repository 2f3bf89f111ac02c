"""Making a network's products quick, without changing what it says."""

import copy
import re
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

# Attention's scores can be in the thousands, and the softmax needs their small differences. Rounding these two
# products moves wav2vec2's posteriors six times as far as rounding all the others does.
_EXACT = re.compile(r"(^|[._])(q|k|query|key)(_proj)?$")
_BLOCK = 512  # frames


def _rounded(module: nn.Module) -> Callable[[Tensor], Tensor]:
    small = copy.deepcopy(module).bfloat16()
    return lambda values: small(values.bfloat16()).float()


def _through_onednn(module: nn.Linear) -> Callable[[Tensor], Tensor]:
    """PyTorch's own choice for float32 is MKL, which runs at half the speed on AMD's processors."""
    weights = [None if values is None else values.detach().to_mkldnn() for values in (module.weight, module.bias)]
    return lambda values: nn.functional.linear(values.contiguous().to_mkldnn(), *weights).to_dense()


def _quick(module: nn.Module, bfloat16: bool) -> Callable[[Tensor], Tensor]:
    if bfloat16:
        return _rounded(module)
    onednn = torch.backends.cpu.get_cpu_capability().startswith("AVX") and torch.backends.mkldnn.is_available()
    return (
        _through_onednn(module) if onednn and isinstance(module, nn.Linear) and module.weight.is_cpu else module.forward
    )


def _hears_samples(layer: Any) -> bool:
    """Whether it is one of the layers with which wav2vec2 and its kin turn samples into frames."""
    parts = dict(layer.named_children())
    if not type(layer).__name__.endswith("ConvLayer") or parts.keys() - {"layer_norm"} != {"conv", "activation"}:
        return False
    conv, norm = layer.conv, parts.get("layer_norm")
    by_channel = not isinstance(norm, nn.GroupNorm) or (conv.in_channels == 1 and norm.num_groups == conv.out_channels)
    return bool(by_channel and conv.weight.is_cpu and (conv.padding, conv.dilation, conv.groups) == ((0,), (1,), 1))


def _standardised(windows: Tensor, weight: Tensor, norm: nn.GroupNorm) -> Callable[[Tensor], Tensor]:
    """The product and its normalisation over time, as one. The output's moments follow from the ten samples'."""
    precise, taps = windows.double(), weight.double()
    variances = ((taps @ precise.T.cov(correction=0)) * taps).sum(dim=1)
    scaled = taps * (norm.weight / (variances + norm.eps).sqrt())[:, None]
    bias = norm.bias - scaled @ precise.mean(dim=0)
    return partial(nn.functional.linear, weight=scaled.float(), bias=bias.float())


def _in_blocks(layer: Any, bfloat16: bool, stored: torch.dtype) -> Callable[[Tensor], Tensor]:
    """The layer as a product with overlapping windows, a block of them at a time.

    Whole, a second of speech is six megabytes at each step, and moving those takes longer than the arithmetic.
    """
    conv, norm = layer.conv, getattr(layer, "layer_norm", None)
    size, step = conv.kernel_size[0] * conv.in_channels, conv.stride[0] * conv.in_channels
    linear = nn.Linear(size, conv.out_channels, device="meta")
    linear.weight, linear.bias = nn.Parameter(conv.weight.detach().transpose(1, 2).flatten(1)), conv.bias
    quick = _quick(linear, bfloat16 and conv.in_channels > 1)

    def forward(values: Tensor) -> Tensor:
        windows = values[0].T.flatten().unfold(0, size, step)
        product = _standardised(windows, linear.weight, norm) if isinstance(norm, nn.GroupNorm) else quick
        out = torch.empty((len(windows), conv.out_channels), dtype=stored)
        for block, place in zip(windows.split(_BLOCK), out.split(_BLOCK)):
            frames = product(block.contiguous())
            place.copy_(layer.activation(norm(frames) if isinstance(norm, nn.LayerNorm) else frames))
        return out.T[None]

    return forward


def speed_up(model: Any, bfloat16: bool) -> None:
    """In place, and for inference on one utterance. Each module keeps its weights, which some models read directly."""
    for module in list(model.modules()):
        for name in list(module.parametrizations) if parametrize.is_parametrized(module) else ():
            parametrize.remove_parametrizations(module, name)  # or they are normalised anew for every utterance
    first = list(filter(_hears_samples, model.modules()))
    for layer in first:
        rounded = bfloat16 and layer is not first[-1]  # as the next layer would do
        layer.forward = _in_blocks(layer, bfloat16, torch.bfloat16 if rounded else torch.float32)
    products = [(name, module) for name, module in model.named_modules() if type(module) in (nn.Linear, nn.Conv1d)]
    for name, module in products:
        outermost = getattr(module, "in_channels", 0) == 1 or module is products[-1][1]  # the samples and the scores
        if not any(module is layer.conv for layer in first):
            module.forward = _quick(module, bfloat16 and not outermost and not _EXACT.search(name))
