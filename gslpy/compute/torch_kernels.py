"""The innermost kernels, for any PyTorch device. `numba_kernels` documents the same four functions."""

import math
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gslpy.arrays import Array
from gslpy.compute.layout import ONE, SLACK, Tree
from gslpy.limits import check_edges

_BLOCK = 2**27  # values in the largest temporary tensor


def _on(device: str, *arrays: Array) -> list[Tensor]:
    return [torch.from_numpy(np.array(array)).to(device) for array in arrays]


def _normalize(scores: Tensor) -> Tensor:
    totals = scores.sum(1, keepdim=True)
    return scores / torch.where(totals > 1e-37, totals, 1)


def sweep(
    matrix: Any, base: Array, scores: Array, count: int, before: bool, after: bool, device: str
) -> tuple[Array, float]:
    indptr, indices = _on(device, matrix.indptr, matrix.indices)
    weights, added, current = (tensor.float() for tensor in _on(device, matrix.data, base, scores))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # "sparse CSR support is in beta"
        graph = torch.sparse_csr_tensor(indptr, indices, weights, matrix.shape, check_invariants=False)
    previous = current
    for _ in range(count):
        previous, current = current, graph @ current
        current = (_normalize(current) if before else current) + added
        current = _normalize(current) if after else current
    return current.cpu().numpy(), float((current - previous).abs().max())


def cosine_scan(
    queries: Array,
    probes: Array,
    points: Array,
    cells: Array,
    times: tuple[Array, Array],
    gap: int,
    k: int,
    device: str,
) -> tuple[Array, Array]:
    asking, probed, candidates, cell, asked, time = _on(device, queries, probes, points, cells, *times)
    if points.dtype == np.int16:
        asking, candidates = asking / ONE, candidates / ONE
    best = torch.full((len(queries), k), -math.inf, device=device)
    found = torch.zeros((len(queries), k), dtype=torch.int64, device=device)
    step = max(1, _BLOCK // len(points))
    kept = min(k, len(points))
    count = int(max(probes.max(), cells.max())) + 1
    for first in range(0, len(queries), step):
        rows = slice(first, first + step)
        allowed = torch.zeros((len(asking[rows]), count), dtype=torch.bool, device=device)
        allowed = allowed.scatter_(1, probed[rows].long(), True)[:, cell]
        if gap >= 0:
            allowed &= (time < asked[rows, None] - gap) | (time > asked[rows, None] + gap)
        products = (asking[rows] @ candidates.T).masked_fill_(~allowed, -math.inf)
        best[rows, :kept], found[rows, :kept] = products.topk(kept)
    return found.masked_fill_(best.isinf(), -1).int().cpu().numpy(), best.cpu().numpy()


class _Search:
    """Blocks of queries that are close in the tree's order, against the leaves that they can reach."""

    def __init__(self, tree: Tree, device: str):
        self.size = len(tree.order)
        leaves = np.flatnonzero(tree.nodes[:, 2] == 0)
        leaves = leaves[np.argsort(tree.nodes[leaves, 0])]
        leaf_of = np.repeat(np.arange(len(leaves)), tree.nodes[leaves, 1] - tree.nodes[leaves, 0])
        self.probabilities, self.roots, self.boxes, self.leaf_of = _on(
            device, tree.probabilities[: self.size], tree.roots[: self.size], tree.boxes[leaves], leaf_of
        )
        self.entropies = torch.special.entr(self.probabilities).sum(1)

    def blocks(self) -> Iterator[Tensor]:
        return iter(torch.arange(self.size, device=self.roots.device).split(max(16, min(1024, _BLOCK // self.size))))

    def divergences(self, a: Tensor, b: Tensor) -> Tensor:
        step = _BLOCK // self.probabilities.shape[1]
        mixtures = [
            torch.special.entr((self.probabilities[i] + self.probabilities[j]) / 2).sum(1)
            for i, j in zip(a.split(step), b.split(step))
        ]
        return (torch.cat(mixtures) - (self.entropies[a] + self.entropies[b]) / 2).clamp_(min=0)

    def lower_bounds(self, queries: Tensor, reach: float) -> tuple[Tensor, Tensor]:
        """The points that may lie within `reach` of a query, and ln 2 (1 - sum sqrt(p q)) for each pair."""
        roots = self.roots[queries]
        outside = torch.maximum(self.boxes[:, 0] - roots.amax(0), roots.amin(0) - self.boxes[:, 1]).clamp_(min=0)
        near = (outside.square().sum(1) * math.log(2) / 2 <= reach)[self.leaf_of].nonzero()[:, 0]
        bounds = (1 - roots @ self.roots[near].T).clamp_(min=0) * math.log(2)
        return near, bounds.masked_fill_(queries[:, None] == near, math.inf)


def divergence_nearest(tree: Tree, k: int, device: str) -> tuple[Array, Array]:
    search = _Search(tree, device)
    found = []
    best = []
    for queries in search.blocks():
        # Neighbours in the tree's order give a first k-th divergence, and so a reach.
        others = (queries[:, None] + torch.arange(1, k + 1, device=device)) % search.size
        reach = search.divergences(queries.repeat_interleave(k), others.flatten()).max()
        near, bounds = search.lower_bounds(queries, float(reach) + 4 * SLACK)
        taken = 4 * k
        while True:  # widen the shortlist until no bound beyond it can beat the k-th divergence
            lowest, places = bounds.topk(min(taken, len(near) - 1), largest=False)
            exact = search.divergences(queries.repeat_interleave(places.shape[1]), near[places].flatten())
            values, ranks = exact.view(places.shape).topk(k, largest=False)
            if taken >= len(near) - 1 or bool((lowest[:, -1] >= values[:, -1] - SLACK).all()):
                break
            taken *= 4
        found.append(near[places.gather(1, ranks)])
        best.append(values)
    return torch.cat(found).int().cpu().numpy(), torch.cat(best).cpu().numpy()


def divergence_within(tree: Tree, radius: float, device: str) -> tuple[Array, Array]:
    search = _Search(tree, device)
    pairs = []
    values = []
    count = 0
    for queries in search.blocks():
        near, bounds = search.lower_bounds(queries, radius + SLACK)
        rows, columns = ((bounds <= radius + SLACK) & (queries[:, None] < near)).nonzero().T
        exact = search.divergences(queries[rows], near[columns])
        pairs.append(torch.stack([queries[rows], near[columns]], 1)[exact <= radius].int().cpu())
        values.append(exact[exact <= radius].cpu())
        count += len(values[-1])
        check_edges(2 * count)
    return torch.cat(pairs).numpy(), torch.cat(values).numpy()
