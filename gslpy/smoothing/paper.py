"""Kirchhoff and Alexandrescu's graph: frames and one seed node a class, linked by Jensen-Shannon divergence."""

from dataclasses import replace
from typing import Any

import numpy as np

from gslpy.arrays import Array, normalize_rows, row_totals
from gslpy.errors import InputError
from gslpy.graph import bandwidth
from gslpy.graph.affinity import neighbor_pairs, symmetric
from gslpy.graph.cosine_search import euclidean_neighbors
from gslpy.graph.divergence_search import nearest_neighbors, radius_neighbors
from gslpy.graph.embedding import normalized
from gslpy.limits import check_edges
from gslpy.propagation.random_walks import adsorption, label_propagation, modified_adsorption
from gslpy.propagation.sweeps import Graph
from gslpy.sequence.phone_loop import MAX_PHONES
from gslpy.smoothing.memo import Memo
from gslpy.smoothing.options import SmoothingOptions
from gslpy.smoothing.spans import Span

_RADIUS = 0.05
_SEED_LINKS = 16  # a frame's links to seeds, where the classes are too many to link them all


class PaperSmoother:
    """Smooths one span. Successive calls share the search and the weights wherever their options allow."""

    def __init__(self, span: Span, device: str = "cpu"):
        self._span, self._device, self._memo = span, device, Memo()
        self._searched: tuple[Any, float, Array, Array] | None = None
        posteriors = span.posteriors
        frames, classes = posteriors.shape
        if classes <= MAX_PHONES:
            linked = np.broadcast_to(np.arange(classes), posteriors.shape)
        else:
            linked = np.argpartition(posteriors, -_SEED_LINKS, axis=1)[:, -_SEED_LINKS:]
        known = np.zeros(0, int) if span.seeds is None else np.flatnonzero(span.seeds >= 0)
        labels = known if span.seeds is None else span.seeds[known]
        used = np.bincount(np.append(linked, labels), minlength=classes) > 0
        self._classes, number = np.flatnonzero(used), np.cumsum(used) - 1
        self._seed_pairs = np.column_stack(
            [np.repeat(np.arange(frames), linked.shape[1]), frames + number[linked].ravel()]
        )
        self._seed_distances = bandwidth.divergence_to_seed(np.take_along_axis(posteriors, linked, 1)).ravel()
        self._seeds = np.eye(frames + len(self._classes), len(self._classes), -frames, np.float32)
        self._seeds[known, number[labels]] = 1

    def _search(self, options: SmoothingOptions, radius: float) -> tuple[Array, Array]:
        span = self._span
        if options.graph == "euclidean":
            if span.features is None:
                raise InputError("--graph euclidean needs --features")
            points, best = normalized(span.features), span.posteriors.argmax(axis=1)
            pairs, distances = neighbor_pairs(*euclidean_neighbors(points, options.neighbors or 10, self._device))
            # One α serves both kinds of edge once each distance is measured against its own typical size.
            typical = bandwidth.mean_bandwidth(points, best, bandwidth.euclidean)
            return pairs, distances * (bandwidth.mean_bandwidth(span.posteriors, best) / typical)
        if options.neighbors:
            return neighbor_pairs(*nearest_neighbors(span.posteriors, options.neighbors, self._device))
        return radius_neighbors(span.posteriors, radius, self._device)

    def _distances(self, options: SmoothingOptions) -> tuple[Graph, Array]:
        """The graph of divergences, and which frames have another frame as a neighbour."""
        kind = options.graph, options.neighbors
        radius = options.radius if options.radius is not None else _RADIUS if kind == ("posterior", None) else np.inf
        if self._searched is None or self._searched[0] != kind or self._searched[1] < radius:
            self._searched = kind, radius, *self._search(options, radius)
        pairs, distances = (part[self._searched[3] <= radius] for part in self._searched[2:])
        check_edges(2 * (len(pairs) + len(self._seed_pairs)))
        edges = np.vstack([pairs, self._seed_pairs]), np.append(distances, self._seed_distances)
        linked = np.bincount(pairs.ravel(), minlength=len(self._span.posteriors)) > 0
        return Graph.of(symmetric(*edges, len(self._seeds))), linked

    def bandwidth(self, options: SmoothingOptions, labels: Array | None = None) -> float:
        """α by the options' rule. Without `labels`, the first pass's best classes stand in."""
        posteriors = self._span.posteriors
        if options.bandwidth_rule == "entropy":
            trial = replace(options, method="lp", bandwidth_scale=1.0)
            return bandwidth.entropy_bandwidth(lambda alpha: self(replace(trial, bandwidth=alpha)))
        rule = bandwidth.mean_bandwidth if options.bandwidth_rule == "mean" else bandwidth.minimum_bandwidth
        return rule(posteriors, posteriors.argmax(axis=1) if labels is None else labels)

    def __call__(self, options: SmoothingOptions) -> Array:
        posteriors, shape = self._span.posteriors, (options.graph, options.neighbors, options.radius)
        alpha = options.bandwidth or self._memo("α", (shape, options.bandwidth_rule), lambda: self.bandwidth(options))
        alpha *= options.bandwidth_scale or (1 / 3 if options.bandwidth_rule == "mean" else 1)
        distances, linked = self._memo("distances", shape, lambda: self._distances(options))
        graph = self._memo("weights", (shape, alpha), lambda: distances._replace(data=_gaussian(distances.data, alpha)))
        common: dict[str, Any] = {"sweeps": options.sweeps, "device": self._device}
        if options.method != "lp":
            common |= {name: getattr(options, name) for name in ("seed_weight", "abandon_weight", "entropy_rule")}
        if options.method == "mad":
            common["neighbor_weight"] = options.neighbor_weight
        solver: Any = {"lp": label_propagation, "adsorption": adsorption, "mad": modified_adsorption}[options.method]
        scores = solver(graph, self._seeds, **common).scores[: len(posteriors)]
        reached = linked & (row_totals(scores) > 1e-30)
        if len(self._classes) == posteriors.shape[1]:
            smoothed = normalize_rows(scores)
        else:
            smoothed = np.zeros_like(posteriors)
            smoothed[:, self._classes] = normalize_rows(scores)
        smoothed[~reached] = posteriors[~reached]
        return smoothed


def _gaussian(distances: Array, alpha: float) -> Array:
    """exp(-d²/α²). Weights below 1e-20 are dropped: their products would be denormal, and slow."""
    exponent = np.square(distances / np.float32(alpha))
    return np.where(exponent < 46, np.exp(-np.minimum(exponent, 46)), np.float32(0))
