"""The machine's own limits."""

import platform
import re
from pathlib import Path

import numpy as np

from gslpy.compute.threads import parallel_map, thread_count
from sections.bench import note, seconds


def limits(bench):
    name = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    yield note("Processor", f"{name[1] if name else platform.machine()}, {thread_count()} threads")
    square = np.ones((4096, 4096), np.float32)
    yield note("float32 matrix product", f"{2 * 4096**3 / seconds(lambda: square @ square) / 1e9:.0f} GFLOP/s")
    pairs = [np.ones((2, 2**26), np.float32) for _ in range(thread_count())]
    elapsed = seconds(lambda: list(parallel_map(lambda pair: np.copyto(*pair), pairs)))
    yield note("Memory copy, read plus written", f"{sum(pair.nbytes for pair in pairs) / elapsed / 1e9:.0f} GB/s")
