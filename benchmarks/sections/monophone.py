"""gmm-ml beside a Kaldi monophone system with as many Gaussians, on the same split.

Only their errors are compared. Their times cannot be: gslpy starts from the labels' times, and Kaldi from a flat
start, with the 40 iterations of its own train_mono.sh.
"""

from itertools import product

import gslpy
from gslpy.acoustic.frames import Frames
from gslpy.compute.threads import thread_count
from gslpy.io.labels import read_labels
from gslpy.io.options import FramingOptions
from gslpy.io.phones import PhoneSet
from gslpy.recognition.gmm_hmm import Recognizer
from sections.bench import note, row, seconds, shell, side_by_side
from sections.kaldi_decoding import PHONES, error_rate, make_graph

_REALIGN = {*range(1, 11), 12, 14, 16, 18, 20, 23, 26, 29, 32, 35, 38}


def _train_kaldi(gaussians, jobs):
    def each(command):
        shell(side_by_side(f"OMP_NUM_THREADS=1 {command}", jobs))

    features, model = "ark:mono/train.JOB", "mono/final.mdl"
    shell(
        f"gmm-init-mono --train-feats='ark:subset-feats --n=10 ark:mono/train.0 ark:- |' mono/topo 39 {model} mono/tree"
    )
    each(f"compile-train-graphs mono/tree {model} mono/L.fst ark:mono/said.JOB ark:mono/graphs.JOB")
    each(f"align-equal-compiled ark:mono/graphs.JOB {features} ark:mono/ali.JOB")
    for step in range(40):
        if step in _REALIGN:
            beam = 6 if step == 1 else 10
            scales = f"--transition-scale=1 --acoustic-scale=0.1 --self-loop-scale=0.1 --beam={beam} --retry-beam=40"
            each(f"gmm-align-compiled {scales} {model} ark:mono/graphs.JOB {features} ark:mono/ali.JOB")
        each(f"gmm-acc-stats-ali {model} {features} ark:mono/ali.JOB mono/acc.JOB")
        size = 120 + (gaussians - 120) * min(step, 30) // 30
        shell(f"gmm-est --mix-up={size} --power=0.25 {model} 'gmm-sum-accs - mono/acc.* |' {model}")


def against_kaldi(bench):
    bench.first_pass("mlp", 10)
    common = f"--phones {PHONES} --utt2spk ls/data/all/utt2spk"
    data = "--dev ls/data/dev/feats.scp ls/data/dev/phones.ctm ls/data/train/feats.scp ls/data/train/phones.ctm"
    ours = seconds(f"gslpy train-gmm {common} {data} gmm.npz", 1)
    gaussians, jobs = Recognizer.load("gmm.npz").gaussians, thread_count()
    our_rate = error_rate(
        "gslpy decode-gmm --utt2spk ls/data/all/utt2spk gmm.npz ls/data/test/feats.scp ark,t:- | awk '{for (i = 2; i <= NF; i++) $i++; print}'",
        "test",
    )
    make_graph("mono", 3, 39)
    said = read_labels("ls/data/train/phones.ctm", None, None, PhoneSet.read(PHONES), FramingOptions()).transcripts
    for part in ("train", "dev", "test"):
        frames = Frames(*bench.data(part)[:2])
        for job in range(jobs):
            keys = list(frames)[job::jobs]
            gslpy.write_archive(
                f"ark:| add-deltas ark:- ark:mono/{part}.{job} 2>kaldi.log", {key: frames[key][:, :13] for key in keys}
            )
            if part == "train":
                gslpy.write_archive(f"mono/said.{job}", {key: said[key] + 1 for key in keys})
    _train_kaldi(gaussians, jobs)
    shell("compile-graph --self-loop-scale=1 mono/tree mono/final.mdl mono/L.fst mono/G.fst mono/HCLG.fst")
    for part in ("dev", "test"):
        decode = "gmm-latgen-faster --acoustic-scale=0.25 --beam=20 --lattice-beam=8 --determinize-lattice=false mono/final.mdl mono/HCLG.fst"
        shell(side_by_side(f"{decode} ark:mono/{part}.JOB ark:mono/lat.{part}.JOB", jobs))

    def rate(setting, part):
        scaled = f"cat mono/lat.{part}.* | lattice-add-penalty --word-ins-penalty={setting[1]} ark:- ark:-"
        return error_rate(f"{scaled} | lattice-best-path --acoustic-scale={setting[0]} ark:- ark:-", part)

    best = min(product((0.15, 0.22, 0.33, 0.5), (-1, 0, 1)), key=lambda setting: rate(setting, "dev"))
    count = shell("gmm-info mono/final.mdl").split()[-1]
    yield row(f"gslpy train-gmm, {gaussians:,} Gaussians", ours)
    peer = f"Kaldi monophones, {int(count):,} Gaussians"
    yield note("Phone error rate on test", f"{our_rate:.2f}%", peer, f"{rate(best, 'test'):.2f}%")
