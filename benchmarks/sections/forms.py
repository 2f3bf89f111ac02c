"""Real posteriors in many forms, each scored as its users would. A cell is one form of one first pass's output."""

from collections.abc import Callable
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

import kaldialign
import numpy as np

import gslpy
from gslpy.acoustic.mfcc import log_mel
from gslpy.arrays import raised, runs, softmax
from gslpy.io.audio import Sound
from gslpy.io.datadir import read_data_dir
from gslpy.io.options import FoldingOptions
from gslpy.io.text import read_utt2spk
from gslpy.io.units import Units

FIRST_PASSES = [(name, 10) for name in "mlp mlp-l1 mlp-l2 gmm knn cart svm tdnn rnn augmented self-trained".split()]  # noqa: SIM905
FIRST_PASSES += [("mlp", 100), ("tdnn", 100)]
MAIN = ("mlp", 10), ("tdnn", 10), ("tdnn", 100)  # these come in every form, and the others in the commonest
CTC_MODEL = "facebook/wav2vec2-base-960h"


class Cell(NamedTuple):
    group: str
    name: str
    inputs: Callable  # makes the posteriors, the features and the speakers
    score: Callable  # of posteriors; higher is better
    options: dict
    tolerance: float = 0.1  # points that it may lose

    def gain(self):
        posteriors, features, speakers = self.inputs()
        before = self.score(posteriors)
        return before, self.score(gslpy.smooth_posteriors(posteriors, features, speakers, **self.options)) - before


def each(function, table):
    return {key: function(values) for key, values in table.items()}


def to_power(table, power):
    return each(lambda rows: raised(rows, power), table)


def accuracy(labels, best=lambda rows: rows.argmax(axis=1)):
    truth = np.concatenate(list(labels.values()))
    return lambda table: 100 * np.mean((np.concatenate([best(table[key]) for key in labels]) == truth)[truth >= 0])


def f1(labels, column):
    truth = np.concatenate(list(labels.values())) == column

    def score(table):
        found = np.concatenate([table[key].argmax(axis=1) for key in labels]) == column
        return 200 * (found & truth).sum() / (found.sum() + truth.sum())

    return score


def stored(path, make):
    """What takes long is kept in the working folder."""
    if not Path(path).exists():
        gslpy.write_archive(path, make())
    return dict(gslpy.read_archive(path))


class Speech:
    """One part of the LibriSpeech experiment."""

    def __init__(self, bench, part):
        self.bench = bench
        self.part = part
        self.posteriors = cache(lambda *net: dict(gslpy.read_archive(f"{bench.first_pass(*net)}/{part}.scp")))
        self.posteriors(*MAIN[0])
        self.mfcc, self.right, self.labels = bench.data(part)
        self.names = Units.named("ls/manifests/phones.txt").names
        self.utterances = read_data_dir(bench.librispeech / part)
        names = sorted(set(self.right.values()))
        self.wrong = dict(zip(self.right, np.random.default_rng(0).choice(names, len(self.right)).tolist()))

    @cached_property
    def filterbank(self):
        return stored(
            f"fbank-{self.part}.ark", lambda: {u.id: log_mel(Sound(u.audio).read())[0] for u in self.utterances}
        )

    @cached_property
    def ivectors(self):
        """MFCCs beside 100 values an utterance: its speaker's, and its own."""
        rng = np.random.default_rng(0)
        own = {name: rng.standard_normal(100) for name in sorted(set(self.right.values()))}
        vectors = {
            key: (own[name] + 0.5 * rng.standard_normal(100)).astype(np.float32) for key, name in self.right.items()
        }
        return {key: np.hstack([rows, np.tile(vectors[key], (len(rows), 1))]) for key, rows in self.mfcc.items()}

    @cache  # noqa: B019
    def hidden(self, *net):
        return gslpy.run_first_pass(f"{self.bench.first_pass(*net)}/model.npz", self.mfcc, self.right, output="hidden")

    def features(self, kind, net):
        return None if kind == "no features" else self.hidden(*net) if kind == "hidden" else getattr(self, kind)

    def speakers(self, kind):
        return None if kind == "no speakers" else self.wrong if kind == "wrong speakers" else self.right

    def phones(self, net, power=1, step=1, features="mfcc", speakers="speakers", stated=False):
        def inputs():
            taken = self.features(features, net)
            taken = taken if stated or not taken else each(lambda rows: rows[::step], taken)
            return (
                each(lambda rows: rows[::step], to_power(self.posteriors(*net), power)),
                taken,
                self.speakers(speakers),
            )

        shape = {1: "as it is", 1 / 8: "flat", 1 / 2: "half flat", 4: "sharp"}[power]
        name = f"{net[1]}% {net[0]}, {shape}, {10 * step} ms{' stated' * stated}, {features}, {speakers}"
        score = accuracy(each(lambda values: values[::step], self.labels))
        group = f"Phones, {shape}" if step == 1 else f"Phones every {10 * step} ms"
        return Cell(group, name, inputs, score, {"frame_shift": step / 100} if stated else {})

    def events(self, net, phones, features):
        """Each of `phones` against all the rest. For silence, the rest is speech."""
        classes = np.array([phones.index(name) + 1 if name in phones else 0 for name in self.names])
        merged = np.eye(len(phones) + 1, dtype=np.float32)[classes]

        def inputs():
            return each(lambda rows: rows @ merged, self.posteriors(*net)), self.features(features, net), self.right

        labels = each(classes.take, self.labels)
        name = f"{net[1]}% {net[0]}, {' '.join(phones)}, {features}"
        if phones == ("sil",):
            return Cell("Voice activity", name, inputs, accuracy(labels), {})
        return Cell("Rare events (F1)", name, inputs, f1(labels, 1), {}, 1.0)

    @staticmethod
    def thirds(labels):
        """Three states a phone, which share its frames evenly."""
        bounds = runs(labels)[1]
        lengths = np.diff(bounds)
        elapsed = np.arange(len(labels)) - np.repeat(bounds[:-1], lengths)
        return 3 * labels + 3 * elapsed // np.repeat(lengths, lengths)

    @cache  # noqa: B019
    def states(self, net):
        if not Path(model := f"states-{net}.npz").exists():
            features, speakers, labels = self.bench.data("train")
            dev, dev_speakers, dev_labels = self.bench.data("dev")
            options = {"dev": (dev, each(self.thirds, dev_labels)), "dev_utt2spk": dev_speakers, "first_pass": net}
            share = "ls/share10_seed0/utt2spk"
            gslpy.train_first_pass(
                features, each(self.thirds, labels), speakers, utterances=share, **options, out=model
            )
        return gslpy.run_first_pass(model, self.mfcc, self.right)

    def state_cell(self, net, power, features, speakers):
        def inputs():
            return to_power(self.states(net), power), self.features(features, None), self.speakers(speakers)

        name = f"10% {net}, 120 states, power {power:g}, {features}, {speakers}"
        return Cell("HMM states", name, inputs, accuracy(each(self.thirds, self.labels)), {})

    @cached_property
    def ctc(self):
        """The model's posteriors, its ninth layer, and its tokens. Noise gives it errors to make, on speech it knows."""
        import torch
        import transformers

        def outputs():
            model = transformers.AutoModelForCTC.from_pretrained(CTC_MODEL).eval()
            rng = np.random.default_rng(0)
            for utterance in self.utterances[::3]:
                samples = Sound(utterance.audio).read()
                samples = (samples - samples.mean()) / samples.std() + 0.5 * rng.standard_normal(
                    len(samples), np.float32
                )
                with torch.inference_mode():
                    found = model(torch.from_numpy(samples / samples.std())[None], output_hidden_states=True)
                yield utterance.id, np.hstack([softmax(found.logits[0].numpy()), found.hidden_states[9][0]])

        vocabulary = transformers.AutoTokenizer.from_pretrained(CTC_MODEL).get_vocab()
        tokens = sorted(vocabulary, key=vocabulary.get)
        both = stored(f"ctc-{self.part}.ark", outputs)
        return each(lambda rows: rows[:, : len(tokens)], both), each(lambda rows: rows[:, len(tokens) :], both), tokens

    def ctc_cell(self, power, features, speakers):
        said = {u.id: u.text.upper().split() for u in self.utterances}

        def inputs():
            return to_power(self.ctc[0], power), self.ctc[1] if features == "hidden" else None, self.speakers(speakers)

        def score(table):
            spelled = each(lambda rows: "".join(self.ctc[2][c] for c in runs(rows.argmax(axis=1))[0] if c), table)
            errors = sum(
                kaldialign.edit_distance(said[key], text.replace("|", " ").split())["total"]
                for key, text in spelled.items()
            )
            return 100 - 100 * errors / sum(len(said[key]) for key in table)

        return Cell("CTC tokens (words right)", f"wav2vec2, power {power:g}, {features}, {speakers}", inputs, score, {})

    def cells(self):
        sparse = ("mfcc", "speakers"), ("no features", "no speakers")
        for net in FIRST_PASSES:
            for power in (1, 1 / 8, 4):
                yield from (self.phones(net, power, 1, *given) for given in sparse)
            yield from (self.phones(net, 1, step) for step in (2, 3))
        for net in MAIN:
            yield from (self.phones(net, 1 / 2, 1, *given) for given in sparse)
            for speakers in ("speakers", "wrong speakers", "no speakers"):
                for features in ("mfcc", "filterbank", "hidden", "ivectors", "no features"):
                    if (features, speakers) not in sparse:
                        yield self.phones(net, 1, 1, features, speakers)
            yield from (self.phones(net, 1 / 8, 1, features, "no speakers") for features in ("mfcc", "hidden"))
            for step in (2, 3):
                yield self.phones(net, 1, step, stated=True)
                yield self.phones(net, 1, step, "no features", "no speakers")
                yield self.phones(net, 1 / 8, step, "ivectors", "wrong speakers")
            for phones in (("sil",), ("b",), ("sh",), ("b", "d", "g"), ("s", "sh", "f", "z", "v")):
                yield from (self.events(net, phones, features) for features in ("mfcc", "no features"))
        for power in (1, 1 / 8):
            for net in ("mlp", "tdnn"):
                yield from (self.state_cell(net, power, *given) for given in (*sparse, ("mfcc", "no speakers")))
            yield from (self.ctc_cell(power, *given) for given in (("hidden", "speakers"), sparse[1]))


def timit_cells(bench):
    """Another corpus, with hand-verified labels and 24 seconds a speaker. No constant was fitted on these."""
    options = "--exp", "timit", "--corpus", bench.timit, "--fractions", 100, "--stop-stage", 4
    bench.run_recipe(*options, "--systems", "mlp wav2vec2")
    folding = Units.named("timit/manifests/phones.txt").folding(FoldingOptions())

    def pooled(pattern, integers=False):
        return {
            key: rows
            for n in range(4)
            for key, rows in gslpy.read_archive(f"timit/{pattern}".format(n), integers).items()
        }

    labels = each(lambda ids: folding.labels(np.where(ids > 0, ids - 1, -1)), pooled("data/fold{}/test/ali.ark", True))
    speakers = read_utt2spk("timit/data/all/utt2spk")
    for net, own in (("mlp", "data"), ("wav2vec2", "data/wav2vec2")):
        posteriors = pooled(f"fold{{}}/share100_seed0/{net}/test.scp")
        features = pooled(f"{own}/fold{{}}/test/feats.scp")
        for power in (1, 1 / 8, 4):
            for name, given in (
                ("its features, speakers", (features, speakers)),
                ("no features, no speakers", (None, None)),
            ):
                inputs = to_power(posteriors, power), *given
                yield Cell(
                    "TIMIT phones",
                    f"{net}, power {power:g}, {name}",
                    lambda i=inputs: i,
                    accuracy(labels, folding.best),
                    {},
                )
