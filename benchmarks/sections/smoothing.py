"""Smoothing and tuning, through Python and as whole processes."""

import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np

import gslpy
from sections import workloads
from sections.bench import ROOT, in_turn, note, row, seconds, shell


def _peer(work):
    files = f"{work.data}/feats.scp {work.data}/utt2spk {work.posteriors} peer.ark {work.counts}"
    return f"'{sys.executable}' '{ROOT}/benchmarks/peer.py' {files}"


def against_faiss(bench):
    """Whole process against whole process, from files to a file."""
    for make in (workloads.phones, workloads.hours_of_phones, workloads.states, workloads.wide_states):
        work = make(bench)
        rounds = 9 if make is workloads.phones else 3
        ours, theirs = in_turn(work.smooth("out.ark"), _peer(work), between="rm -f out.ark peer.ark", rounds=rounds)
        yield row(f"gslpy smooth, {work.size()}", ours, "faiss and SciPy", theirs)
    work, (features, speakers, labels) = workloads.phones(bench), bench.data("test")
    shell(f"{work.smooth('out.ark')}; {_peer(work)}")
    ours, peers = (gslpy.score_posteriors(f"{name}.ark", labels)["accuracy"] for name in ("out", "peer"))
    yield note("Accuracy on the phones", f"{ours:.2f}%", "the same", f"{peers:.2f}%")
    given = bench.posteriors("test"), features, speakers
    yield row("smooth_posteriors on them, warm", seconds(lambda: gslpy.smooth_posteriors(*given)))
    yield row("gslpy smooth on posteriors alone", seconds(f"gslpy smooth {work.posteriors} out.ark"))
    yield row(
        "gslpy score", seconds(f"gslpy score --phones ls/manifests/phones.txt {work.posteriors} ls/data/test/ali.ark")
    )
    Path("peer.ark").unlink()


def papers_method(bench):
    from sklearn.semi_supervised import LabelSpreading

    def spread(posteriors):
        """The same nodes, which are the frames and one seed a class, and as many neighbours."""
        for matrix in posteriors.values():
            classes = matrix.shape[1]
            nodes, known = np.sqrt(np.vstack([matrix, np.eye(classes)])), np.r_[np.full(len(matrix), -1), :classes]
            LabelSpreading("knn", n_neighbors=10, max_iter=10, tol=1e-12).fit(nodes, known)

    everything = bench.posteriors("test")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # ten sweeps do not converge
        for name, table in (("one utterance", dict([next(iter(everything.items()))])), ("the test set", everything)):
            ours = seconds(lambda t=table: gslpy.smooth_posteriors(t, method="mad"))
            yield row(
                f"The paper's MAD, graph included, {name}",
                ours,
                "LabelSpreading, ten neighbours and ten sweeps",
                seconds(lambda t=table: spread(t), 2),
            )
    yield row(
        "gslpy smooth --method mad, whole process", seconds(f"gslpy smooth --method mad {bench.mlp}/test.scp out.ark")
    )


def tuning(bench):
    from gslpy.io.options import ReadingOptions
    from gslpy.smoothing.inputs import Inputs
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
