"""Where the innermost kernels run."""

from types import ModuleType

from gslpy.errors import InputError

DEVICE_HELP = "cpu, or cuda[:N] to compute through PyTorch; cpu:0 is PyTorch's kernels on the CPU."


def check_device(device: str) -> None:
    if device in ("cpu", "cpu:0"):
        return
    kind, _, number = device.partition(":")
    if kind != "cuda" or not (number or "0").isdigit():
        raise InputError(f"--device is {device!r}; choose cpu, cuda or cuda:N")
    import torch

    if int(number or 0) >= torch.cuda.device_count():
        raise InputError(f"--device is {device}, but PyTorch sees {torch.cuda.device_count()} GPU(s)")


def has_bfloat16() -> bool:
    """Whether the processor has instructions for products in it."""
    from llvmlite.binding import get_host_cpu_features

    features = get_host_cpu_features()
    return bool(features.get("avx512bf16") or features.get("amx-bf16"))


def kernels(device: str) -> ModuleType:
    """The module with `sweep`, `cosine_scan`, `divergence_nearest` and `divergence_within` for `device`."""
    check_device(device)
    if device == "cpu":
        from gslpy.compute import numba_kernels

        return numba_kernels
    from gslpy.compute import torch_kernels

    return torch_kernels
