"""Smoothing and tuning, through Python and as whole processes."""

import sys
import tempfile
import warnings

import numpy as np
from scipy import sparse

import gslpy
from gslpy.arrays import splice
from gslpy.io.datadir import group_by_speaker
from sections.bench import note, row, seconds, shell


def faiss_script(posteriors, features, speakers):
    """What a lab might write: HNSW neighbours on spliced features by speaker, time edges, ten SciPy sweeps."""
    import faiss

    smoothed = {}
    for keys in group_by_speaker(posteriors, speakers).values():
        stacked = np.concatenate([features[key] for key in keys])
        mean, deviation, count = stacked.mean(axis=0), stacked.std(axis=0), len(stacked)
        points = np.concatenate([splice((features[key] - mean) / deviation, 4) for key in keys])
        faiss.normalize_L2(points)
        index = faiss.IndexHNSWFlat(points.shape[1], 16, faiss.METRIC_INNER_PRODUCT)
        index.add(points)
        neighbors = np.maximum(index.search(points, 6)[1][:, 1:], 0)
        links = sparse.csr_array(
            (np.ones(5 * count, np.float32), neighbors.ravel(), 5 * np.arange(count + 1)), (count,) * 2
        )
        ends, steps = np.cumsum([len(features[key]) for key in keys]), np.ones(count - 1, np.float32)
        steps[ends[:-1] - 1] = 0
        graphs = links + links.T, sparse.diags_array([steps, steps], offsets=[1, -1])
        weights = sum(4 * sparse.diags_array(1 / graph.sum(axis=1)) @ graph for graph in graphs).tocsr()
        scores = prior = np.concatenate([posteriors[key] for key in keys])
        for _ in range(10):
            scores = (prior + weights @ scores) / 9
        smoothed |= zip(keys, np.split(scores, ends[:-1]))
    return smoothed


def against_faiss(bench):
    for part in ("test", "dev"):
        posteriors, (features, speakers, labels) = bench.posteriors(part), bench.data(part)
        given, frames = (posteriors, features, speakers), sum(map(len, labels.values()))
        command, theirs = (
            f"gslpy smooth {bench.graph_flags(part)} {bench.mlp}/{part}.scp out.ark",
            seconds(lambda g=given: faiss_script(*g), 2),
        )
        yield row(f"gslpy smooth, whole process, {frames:,} frames", seconds(command), "faiss and SciPy, warm", theirs)
        yield row("smooth_posteriors, warm", seconds(lambda g=given: gslpy.smooth_posteriors(*g)), "the same", theirs)
        ours, peers = (
            gslpy.score_posteriors(t, labels)["accuracy"] for t in (gslpy.read_archive("out.ark"), faiss_script(*given))
        )
        yield note("Accuracy", f"{ours:.2f}%", "the same", f"{peers:.2f}%")
    yield row("gslpy smooth on posteriors alone, test", seconds(f"gslpy smooth {bench.mlp}/test.scp out.ark"))
    yield row(
        "gslpy score, test",
        seconds(f"gslpy score --phones ls/manifests/phones.txt {bench.mlp}/test.scp ls/data/test/ali.ark"),
    )


def papers_method(bench):
    from sklearn.semi_supervised import LabelSpreading

    def spread(posteriors):
        """The same nodes: frames, and one seed a class."""
        for matrix in posteriors.values():
            classes = matrix.shape[1]
            nodes, known = np.sqrt(np.vstack([matrix, np.eye(classes)])), np.r_[np.full(len(matrix), -1), :classes]
            LabelSpreading(max_iter=10, tol=1e-12).fit(nodes, known)

    everything = bench.posteriors("test")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # ten sweeps do not converge
        for name, table in (("one utterance", dict([next(iter(everything.items()))])), ("the test set", everything)):
            ours = seconds(lambda t=table: gslpy.smooth_posteriors(t, method="mad"))
            yield row(
                f"The paper's MAD, graph included, {name}",
                ours,
                "LabelSpreading, ten sweeps",
                seconds(lambda t=table: spread(t), 2),
            )
    yield row(
        "gslpy smooth --method mad, whole process", seconds(f"gslpy smooth --method mad {bench.mlp}/test.scp out.ark")
    )


def tuning(bench):
    from gslpy.io.options import ReadingOptions
    from gslpy.smoothing.spans import Inputs
    from gslpy.tuning.grids import smoothing_grid

    posteriors, (features, speakers, _) = bench.posteriors("dev"), bench.data("dev")
    for method, flags in (("anchored", bench.graph_flags("dev")), ("mad", "")):
        size = len(
            smoothing_grid(Inputs.open(posteriors, features, speakers, ReadingOptions()), {"method": method}, "frames")
        )
        inputs = f"--method {method} {flags} --phones ls/manifests/phones.txt {bench.mlp}/dev.scp"
        grid, single = (
            seconds(f"gslpy tune {inputs} ls/data/dev/ali.ark model", 2),
            seconds(f"gslpy smooth {inputs} out.ark"),
        )
        yield note(
            f"gslpy tune --method {method}, {size} settings", f"{grid:.3g} s", "one gslpy smooth", f"{single:.3g} s"
        )
        yield note("Fifty settings cost", f"{grid / single * 50 / size:.1f} single runs")
    inputs = f"{bench.graph_flags('dev')} {bench.mlp}/dev.scp"
    yield row(
        "gslpy tune --objective per",
        seconds(
            f"gslpy tune --objective per --phones ls/manifests/phones.txt {inputs} ls/data/dev/phones.ctm model", 2
        ),
    )
    yield row("gslpy decode, dev", seconds(f"gslpy decode --model model {inputs} out.ark"))


def start_up(bench):
    shell(f"head -n 1 {bench.mlp}/test.scp >one.scp; head -n 1 ls/data/test/feats.scp >one-feats.scp")
    bare, name = (
        seconds(f"'{sys.executable}' -c 'import numpy, scipy.sparse, numba'", 9),
        "importing NumPy, scipy.sparse and Numba",
    )
    for what, flags in (("with features", "--features one-feats.scp"), ("alone", ""), ("by MAD", "--method mad")):
        ours = seconds(f"gslpy smooth {flags} one.scp out.ark", 9)
        yield [f"One utterance {what}", f"{ours:.2f} s", name, f"{bare:.2f} s", f"{ours / bare:.2f} times as long"]
    with tempfile.TemporaryDirectory() as empty:
        yield row(
            "The first run, which compiles",
            seconds(f"NUMBA_CACHE_DIR={empty} gslpy smooth --features one-feats.scp one.scp out.ark", 1),
        )
    yield row("gslpy --help", seconds("gslpy --help"))
