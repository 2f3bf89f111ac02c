"""Making a network's products quick, without changing what it says."""

import copy
import re
from collections.abc import Callable
from typing import Any

import torch
from llvmlite import binding
from torch import Tensor, nn
from torch.nn.utils import parametrize

# Attention's scores can be in the thousands, and the softmax needs their small differences. Rounding these two
# products moves wav2vec2's posteriors six times as far as rounding all the others does.
_EXACT = re.compile(r"(^|[._])(q|k|query|key)(_proj)?$")


def has_bfloat16() -> bool:
    features = binding.get_host_cpu_features()
    return bool(features.get("avx512bf16") or features.get("amx-bf16"))


def _rounded(module: nn.Module) -> Callable[[Tensor], Tensor]:
    small = copy.deepcopy(module).bfloat16()
    return lambda values: small(values.bfloat16()).float()


def _through_onednn(module: nn.Linear) -> Callable[[Tensor], Tensor]:
    """PyTorch's own choice for float32 is MKL, which runs at half the speed on AMD's processors."""
    weights = [None if values is None else values.detach().to_mkldnn() for values in (module.weight, module.bias)]
    return lambda values: nn.functional.linear(values.contiguous().to_mkldnn(), *weights).to_dense()


def speed_up(model: Any, bfloat16: bool) -> None:
    """In place, and for inference. Each module keeps its weights, which some models read directly."""
    for module in list(model.modules()):
        for name in list(module.parametrizations) if parametrize.is_parametrized(module) else ():
            parametrize.remove_parametrizations(module, name)  # or they are normalised anew for every utterance
    products = [(name, module) for name, module in model.named_modules() if type(module) in (nn.Linear, nn.Conv1d)]
    onednn = model.device.type == "cpu" and torch.backends.cpu.get_cpu_capability().startswith("AVX")
    for name, module in products:
        outermost = getattr(module, "in_channels", 0) == 1 or module is products[-1][1]  # the samples and the scores
        if bfloat16 and not outermost and not _EXACT.search(name):
            module.forward = _rounded(module)
        elif onednn and isinstance(module, nn.Linear) and torch.backends.mkldnn.is_available():
            module.forward = _through_onednn(module)  # type: ignore[method-assign, assignment]
