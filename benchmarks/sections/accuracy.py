"""What `gslpy smooth` gains on LibriSpeech's test speakers, over three first passes."""

import json

from sections.bench import note, shell
from sections.kaldi_decoding import PHONES, error_rate, make_graph


def gains(bench):
    for name, fraction in (("mlp", 10), ("tdnn", 10), ("tdnn", 100)):
        yield from _gains(bench, bench.first_pass(name, fraction), f"{fraction}% {name}")


def _gains(bench, folder, name):
    def accuracy(options):
        scored = shell(
            f"gslpy smooth {options} {folder}/test.scp - | gslpy score --json --phones {PHONES} - ls/data/test/ali.ark"
        )
        return json.loads(scored)["accuracy"]

    graph, before = bench.graph_flags("test"), accuracy("--method none")
    shell(f"gslpy tune --phones {PHONES} {bench.graph_flags('dev')} {folder}/dev.scp ls/data/dev/ali.ark model")
    yield note(f"{name}: frame accuracy", f"{before:.2f}%")
    ways = {
        "posteriors alone": "",
        "features": graph.partition(" --utt2spk")[0],
        "features and speakers": graph,
        "tuned": f"{graph} --model model",
    }
    for way, options in ways.items():
        yield note(f"{name}: gain, {way}", f"{accuracy(options) - before:+.2f}")
    make_graph("graph")
    shell(f"gslpy labels --counts --phones {PHONES} ls/data/train/feats.scp ls/data/train/phones.ctm counts")

    def rate(options, part, scale):
        likelihoods = f"gslpy smooth {options} --priors counts --output-type loglikes {folder}/{part}.scp -"
        return error_rate(
            f"{likelihoods} | decode-faster-mapped --acoustic-scale={scale} graph/final.mdl graph/HCLG.fst ark:- ark:-",
            part,
        )

    scale = min((0.3, 0.4, 0.5, 0.7, 1.0, 1.4), key=lambda scale: rate("--method none", "dev", scale))
    rates = rate(graph, "test", scale), rate("--method none", "test", scale)
    yield note(
        f"{name}: Kaldi's phone error rate at scale {scale}", f"{rates[0]:.2f}%", "unsmoothed", f"{rates[1]:.2f}%"
    )
