"""wav2vec2's outputs on each corpus, computed once, and word errors through gslpy's functions on arrays."""

import sys
from functools import cache, cached_property
from pathlib import Path

import numpy as np

import gslpy
from gslpy.corpora.timit import read_sample
from gslpy.errors import Problems
from gslpy.evaluation.tallies import error_tally, tally_words
from gslpy.io.corpus import measure
from gslpy.io.datadir import read_data_dir, write_data_dir
from gslpy.io.words import read_texts
from gslpy.pretrained.windows import hear, windows_of
from gslpy.scoring.significance import pooled

MODEL = "facebook/wav2vec2-base-960h"
LAYERS = 7, 9, 11, 12  # side by side in the features
JOBS = (("an4", "train-3min"), ("an4", "train"), ("speechocean", "train"))


@cache
def network():
    from gslpy.pretrained.network import Network

    return Network(MODEL)


class Speech:
    def __init__(self, name, folder):
        self.name, self.folder = name, folder
        self.utterances = read_data_dir(folder)
        self.text = {u.id: u.text for u in self.utterances}
        self.utt2spk = {u.id: u.speaker for u in self.utterances}

    @cached_property
    def _outputs(self):
        stem = Path("ctc", self.name.replace("/", "-"))
        if not Path(f"{stem}.rows.npy").exists():
            windows = windows_of(measure(self.utterances, Problems()), network().units.frame_shift)
            heard = list(hear(network(), windows, None, True, self.name))
            assert len(heard) == len(self.utterances)
            stem.parent.mkdir(exist_ok=True)
            for part in ("posteriors", "features"):
                np.save(f"{stem}.{part}.npy", np.concatenate([getattr(own, part) for own in heard]))
            np.save(f"{stem}.rows.npy", np.cumsum([len(own.posteriors) for own in heard])[:-1])
        stacked = (np.asarray(np.load(f"{stem}.{part}.npy", mmap_mode="r")) for part in ("posteriors", "features"))
        return [dict(zip(self.text, np.split(rows, np.load(f"{stem}.rows.npy")))) for rows in stacked]

    @property
    def posteriors(self):
        return self._outputs[0]

    def layer(self, number):
        return {
            key: np.split(rows, len(LAYERS), axis=1)[LAYERS.index(number)] for key, rows in self._outputs[1].items()
        }

    def errors(self, texts):
        return pooled(error_tally(tally_words(read_texts(texts), self.text)))

    def greedy_errors(self, scores):
        return self.errors({key: network().units.tokens.text(rows.argmax(axis=1)) for key, rows in scores.items()})

    def tuned(self, text=None):
        posteriors, features = self._outputs
        return gslpy.tune_smoothing(posteriors, text or self.text, features, self.utt2spk, tokens=network().units.names)

    def smoothed(self, model=None, **options):
        return gslpy.smooth_posteriors(
            *self._outputs, self.utt2spk, model=model, tokens=network().units.names, **options
        )

    def smoothed_errors(self, model=None, **options):
        return self.greedy_errors(self.smoothed(model, **options))


@cache
def speech(bench, corpus, part="all"):
    if corpus == "timit":
        write_data_dir(Path("ctc/timit"), [entry.utterance for entry in read_sample(bench.timit).entries])
        return Speech("timit", Path("ctc/timit"))
    if getattr(bench, corpus) is None:
        sys.exit(f"this section needs --{corpus}: see local/prepare_{corpus}.sh")
    return Speech(f"{corpus}/{part}", getattr(bench, corpus) / part)


@cache
def tuned(bench, corpus, part):
    return speech(bench, corpus, part).tuned()
