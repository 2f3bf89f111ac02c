"""The neighbour search and the sweeps."""

import numpy as np
from scipy import sparse

import gslpy
from gslpy.graph.affinity import neighbor_pairs, symmetric
from gslpy.propagation.sweeps import Graph, iterate
from sections.bench import note, row, seconds

CORE_TEST_FRAMES = 57_919


def search(bench):
    import faiss
    from pynndescent import NNDescent
    from sklearn.neighbors import NearestNeighbors

    def with_faiss(index, posteriors):
        roots = np.sqrt(posteriors)
        index.add(roots)
        return index.search(roots, 11)[1]

    points, more = bench.stacked("test")[:CORE_TEST_FRAMES], bench.stacked("train")
    exact, width = gslpy.nearest_neighbors(points)[0], points.shape[1]
    NNDescent(points[:5000], "jensen_shannon", n_neighbors=11)  # compiles
    peers = {
        "faiss HNSW on square roots": lambda: with_faiss(faiss.IndexHNSWFlat(width, 16), points),
        "faiss flat on square roots": lambda: with_faiss(faiss.IndexFlatIP(width), points),
        "pynndescent, Jensen-Shannon": lambda: NNDescent(points, "jensen_shannon", n_neighbors=11).neighbor_graph[0],
        "scikit-learn on square roots": lambda: NearestNeighbors(n_neighbors=10).fit(np.sqrt(points)).kneighbors()[1],
    }
    ours = seconds(lambda: gslpy.nearest_neighbors(points))
    for name, peer in peers.items():
        recall = (peer()[:, :, None] == exact[:, None]).any(axis=1).mean()
        yield row(
            f"Ten exact neighbours, {len(points):,} frames", ours, f"{name} (recall {recall:.2f})", seconds(peer, 2)
        )
    for count in (1000, 10 * len(points)):
        elapsed = seconds(lambda count=count: gslpy.nearest_neighbors(more[:count]), 2)
        theirs = seconds(lambda count=count: with_faiss(faiss.IndexHNSWFlat(width, 16), more[:count]), 2)
        yield row(f"Ten exact neighbours, {count:,} frames", elapsed, "faiss HNSW on square roots", theirs)
    yield note("Ten times the frames", f"{elapsed / ours:.0f} times the time")


def sweeps(bench):
    for count in (1200, CORE_TEST_FRAMES):
        scores = bench.stacked("test")[:count]
        pairs, divergences = neighbor_pairs(*gslpy.nearest_neighbors(scores))
        affinity = symmetric(pairs, np.exp(-((divergences / 0.15) ** 2)), count)
        steps = sparse.csr_array(sparse.diags_array(0.5 / (1e-9 + affinity.sum(axis=1))) @ affinity, dtype=np.float32)

        def with_scipy(steps=steps, scores=scores):
            for _ in range(10):
                scores = steps @ scores

        ours = seconds(lambda steps=steps, scores=scores: iterate(Graph.of(steps), scores, scores, 10, None, "cpu"), 9)
        theirs = seconds(with_scipy, 9)
        yield row(f"Ten sweeps, {steps.nnz:,} edges", ours, "SciPy's ten float32 products alone", theirs)
        solver = seconds(lambda a=affinity, s=scores: gslpy.anchored_propagation(a, s), 9)
        yield row("The same through anchored_propagation, checks included", solver, "the same", theirs)
    yield note("Rows gathered by the large sweeps", f"{10 * steps.nnz * scores[0].nbytes / ours / 1e9:.0f} GB/s")
