"""Kirchhoff and Alexandrescu's method: search by Jensen-Shannon divergence, weigh the edges, and vote.

The graph's nodes are the frames and one seed a class. The posteriors are their own embedding, and time is not modelled.
"""

from dataclasses import asdict, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from gslpy.arrays import Array, Moments, normalize_rows, row_totals
from gslpy.errors import InputError
from gslpy.graph import bandwidth
from gslpy.graph.affinity import neighbor_pairs, symmetric
from gslpy.graph.cosine_search import euclidean_neighbors
from gslpy.graph.divergence_search import nearest_neighbors, radius_neighbors
from gslpy.limits import check_edges
from gslpy.options import given_for
from gslpy.propagation.random_walks import adsorption, label_propagation, modified_adsorption
from gslpy.propagation.sweeps import Graph
from gslpy.smoothing.memo import Memo
from gslpy.smoothing.options import AdsorptionOptions, MadOptions, PaperOptions
from gslpy.smoothing.spans import Span

_RADIUS = 0.05
_NEIGHBORS = 10
# For memory's sake, a frame links to every seed only where they are this few, and else to its likeliest.
_ALL_SEEDS = 256
_SEED_LINKS = 16


class _Edges(NamedTuple):
    pairs: Array  # (edges, 2)
    distances: Array


class _Seeds(NamedTuple):
    classes: Array  # the columns that have a seed node
    labels: Array  # (frames + seeds, seeds): one-hot for seed nodes and labelled frames, else zeros
    edges: _Edges

    @classmethod
    def of(cls, span: Span) -> _Seeds:
        posteriors = span.posteriors
        frames, columns = posteriors.shape
        if columns <= _ALL_SEEDS:
            linked = np.broadcast_to(np.arange(columns), posteriors.shape)
        else:
            linked = np.argpartition(posteriors, -_SEED_LINKS, axis=1)[:, -_SEED_LINKS:]
        known = np.zeros(0, int) if span.seeds is None else np.flatnonzero(span.seeds >= 0)
        truth = span.with_seeds(posteriors)[known]
        used = (np.bincount(linked.ravel(), minlength=columns) > 0) | truth.any(axis=0)
        number = np.cumsum(used) - 1
        labels = np.eye(frames + used.sum(), used.sum(), -frames, np.float32)
        labels[known] = truth[:, used]
        pairs = np.column_stack([np.repeat(np.arange(frames), linked.shape[1]), frames + number[linked].ravel()])
        distances = bandwidth.divergence_to_seed(np.take_along_axis(posteriors, linked, 1)).ravel()
        return cls(np.flatnonzero(used), labels, _Edges(pairs, distances))


def _search(span: Span, graph: str, neighbors: int | None, radius: float, device: str) -> _Edges:
    if graph == "euclidean":
        if span.features is None:
            raise InputError("--graph euclidean needs --features")
        points = Moments.of(span.features).normalize(span.features)
        pairs, distances = neighbor_pairs(*euclidean_neighbors(points, neighbors or _NEIGHBORS, device))
        # One α serves both kinds of edge once each distance is measured against its own typical size.
        best = span.posteriors.argmax(axis=1)
        typical = bandwidth.mean_bandwidth(points, best, bandwidth.euclidean)
        return _Edges(pairs, distances * (bandwidth.mean_bandwidth(span.posteriors, best) / typical))
    if neighbors:
        return _Edges(*neighbor_pairs(*nearest_neighbors(span.posteriors, neighbors, device)))
    return _Edges(*radius_neighbors(span.posteriors, radius, device))


def _join(found: _Edges, radius: float, seeds: _Seeds) -> tuple[Graph, Array]:
    """The graph of distances, and which nodes are frames with another frame as a neighbour."""
    pairs, distances = (part[found.distances <= radius] for part in found)
    check_edges(2 * (len(pairs) + len(seeds.edges.pairs)))
    edges = np.vstack([pairs, seeds.edges.pairs]), np.append(distances, seeds.edges.distances)
    linked = np.bincount(pairs.ravel(), minlength=len(seeds.labels)) > 0
    return Graph.of(symmetric(*edges, len(seeds.labels))), linked


def _weigh(distances: Graph, alpha: float) -> Graph:
    """exp(-d²/α²). Weights below 1e-20 are dropped: their products would be denormal, and slow."""
    exponent = np.square(distances.data / np.float32(alpha))
    return distances._replace(data=np.where(exponent < 46, np.exp(-np.minimum(exponent, 46)), np.float32(0)))


def _vote(graph: Graph, labels: Array, options: PaperOptions, device: str) -> Array:
    if not isinstance(options, AdsorptionOptions):
        return label_propagation(graph, labels, sweeps=options.sweeps, device=device).scores
    solver = adsorption
    if isinstance(options, MadOptions):
        solver = partial(modified_adsorption, neighbor_weight=options.neighbor_weight)
    return solver(
        graph,
        labels,
        seed_weight=options.seed_weight,
        abandon_weight=options.abandon_weight,
        entropy_rule=options.entropy_rule,
        sweeps=options.sweeps,
        device=device,
    ).scores


class PaperSmoother:
    """Smooths one span. A stage is run again only if its own options, or an earlier stage's, have changed."""

    def __init__(self, span: Span, device: str = "cpu"):
        self._span = span
        self._device = device
        self._once = Memo()
        self._widest = 0.0  # the largest radius so far, whose search serves all smaller ones

    def bandwidth(self, options: PaperOptions, labels: Array | None = None) -> float:
        """α by the options' rule. Without `labels`, the first pass's best classes stand in."""
        posteriors = self._span.posteriors
        if options.bandwidth_rule == "entropy":
            trial = PaperOptions(**given_for(asdict(options) | {"method": "lp", "bandwidth_scale": 1.0}, PaperOptions))
            return bandwidth.entropy_bandwidth(lambda alpha: self(replace(trial, bandwidth=alpha)))
        rule = bandwidth.mean_bandwidth if options.bandwidth_rule == "mean" else bandwidth.minimum_bandwidth
        return rule(posteriors, posteriors.argmax(axis=1) if labels is None else labels)

    def __call__(self, options: PaperOptions) -> Array:
        span = self._span
        once = self._once
        alpha = options.bandwidth or self.bandwidth(options)
        alpha *= options.bandwidth_scale or (1 / 3 if options.bandwidth_rule == "mean" else 1)
        radius = options.radius
        if radius is None:
            radius = _RADIUS if options.graph == "posterior" and not options.neighbors else np.inf
        self._widest = max(self._widest, radius)
        # Search.
        seeds = once(_Seeds.of, span)
        found = once(_search, span, options.graph, options.neighbors, self._widest, self._device)
        distances, linked = once(_join, found, radius, seeds)
        # Vote.
        frames = len(span.posteriors)
        scores = _vote(once(_weigh, distances, alpha), seeds.labels, options, self._device)[:frames]
        if len(seeds.classes) == span.posteriors.shape[1]:
            smoothed = normalize_rows(scores)
        else:
            smoothed = np.zeros_like(span.posteriors)
            smoothed[:, seeds.classes] = normalize_rows(scores)
        alone = ~linked[:frames] | (row_totals(scores) <= 1e-30)
        smoothed[alone] = span.posteriors[alone]
        return smoothed
