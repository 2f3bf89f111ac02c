"""The innermost kernels, for the CPU. `torch_kernels` has the same four functions."""

from gslpy.compute.numba_kernels.cosine import cosine_scan
from gslpy.compute.numba_kernels.divergence import divergence_nearest, divergence_within
from gslpy.compute.numba_kernels.sparse_product import sweep

__all__ = ["cosine_scan", "divergence_nearest", "divergence_within", "sweep"]
