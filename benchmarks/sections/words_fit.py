"""The decoder's constants and `tune --objective decoder`, against word errors. No test speaker has a part in either.

A setting is judged by rescoring the unsmoothed system's lattices, which is ten times as quick as decoding.
"""

from functools import cache
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np

import gslpy
from gslpy.io.archive import read_vector
from gslpy.smoothing import strength
from sections.bench import ROOT, note, shell
from sections.words import CHAIN, HYBRID, RUN, chain_outputs, run_task, training_speakers

COUNTS = f"{RUN}/align/train/counts"
INPUT = "words/features/input"
FACTORS = 0.7, 1.4
LOSS_WEIGHT = 5  # a share of errors added counts as much as this many removed
WEIGHTS = tuple(product((5, 6, 8, 10), (1, 3)))  # of the language model, and word penalties


class Cell(NamedTuple):
    name: str
    system: str  # the folder with final.mdl and graph/
    data: str
    posteriors: str

    @property
    def is_chain(self):
        return self.system == "chain"

    @property
    def reading(self):
        chain = {"input_type": "loglikes", "priors": "uniform", "frame_subsampling_factor": 3}
        return {"units": "states"} | (chain if self.is_chain else {"priors": COUNTS})

    @property
    def graph(self):
        return f"{self.data}/feats.scp", f"{self.data}/utt2spk"

    @cache  # noqa: B019
    def lattices(self):
        out = f"fit/{self.name.replace(' ', '-')}"
        flags = " ".join(f"--{name.replace('_', '-')} {value}" for name, value in self.reading.items())
        decoder = f"{CHAIN if self.is_chain else HYBRID} --lattice-beam 7 --strength 0 {flags}"
        shell(
            f"'{ROOT}/steps/decode_words.sh' --nj 2 {decoder} {self.system}/graph {self.data} {self.posteriors} {out}"
        )
        shell(
            f"gzip -dc {out}/lat.*.gz | lattice-copy ark:- ark,scp:{out}/all.ark,{out}/all.scp; sort -o {out}/all.scp{{,}}"
        )
        shell(
            f"lattice-to-post --acoustic-scale={0.055 if self.is_chain else 0.08} scp:{out}/all.scp ark:- |"
            f" post-to-pdf-post {self.system}/final.mdl ark:- ark:{out}/votes"
        )
        return out

    def word_errors(self, passes=1, **options):
        """In percent, as the mean at the three best weights."""
        out = self.lattices()
        votes = f"{out}/votes" if passes == 2 else None
        given = {"output_type": "loglikes", "votes": votes, **self.reading, **options}
        gslpy.smooth_posteriors(self.posteriors, *self.graph, out="fit/loglikes.scp", **given)
        shell(
            f"lattice-rescore-mapped {self.system}/final.mdl scp:{out}/all.scp scp:fit/loglikes.scp ark:- | lattice-rmali ark:- ark:fit/rescored"
        )
        rates = []
        for weight, penalty in WEIGHTS:
            shell(
                f"lattice-scale --acoustic-scale={(10 if self.is_chain else 1) / weight} ark:fit/rescored ark:- |"
                f" lattice-add-penalty --word-ins-penalty={penalty} ark:- ark:- | lattice-best-path ark:- ark,t:- |"
                " awk 'NR == FNR {word[$2] = $1; next} {for (i = 2; i <= NF; i++) $i = word[$i]; print}'"
                " words/lang/words.txt - >fit/text"
            )
            rates.append(gslpy.score_words("fit/text", f"{self.data}/text", mode="all")["word_error_rate"])
        return float(np.mean(sorted(rates)[:3]))


@cache
def cells(bench):
    """Dev is small, so a second network is trained without four of the training speakers."""
    run_task(bench, "--stop-stage", 4)
    apart = training_speakers("apart", slice(1, None, 3), 26)
    heard = training_speakers("heard", slice(1, None, 2), 22)
    others = shell(f"awk 'NR == FNR {{apart[$2]; next}} !($2 in apart)' {apart}/utt2spk words/data/train/utt2spk")
    Path("others").write_text(others)
    labels = f"--labels {RUN}/align/train/pdfs.ark --dev-labels {RUN}/align/dev/pdfs.ark"
    options = f"--first-pass tdnn --dropout 0.1 --epochs 8 --config {RUN}/align/train/classes.conf --utterances others {labels}"
    shell(f"'{ROOT}/steps/train.sh' {options} {INPUT}/train {INPUT}/dev fit/others")
    for data, model in ((apart, "fit/others"), (heard, f"{RUN}/hybrid")):
        shell(f"'{ROOT}/steps/subset.sh' {data} {INPUT}/train/feats.scp fit/{data}")
        shell(f"'{ROOT}/steps/forward.sh' fit/{data} {model}/model.npz fit/{data}.scp")
    return {
        "dev": Cell("hybrid dev", f"{RUN}/tri", "words/data/dev", f"{RUN}/hybrid/dev.scp"),
        "apart": Cell("hybrid held-out", f"{RUN}/tri", apart, "fit/apart.scp"),
        "heard": Cell("hybrid heard", f"{RUN}/tri", heard, "fit/heard.scp"),
        "chain": Cell("chain dev", "chain", "words/data/dev", chain_outputs(bench, "words/data/dev")),
        "chain heard": Cell("chain heard", "chain", heard, chain_outputs(bench, heard)),
    }


def fit(bench):
    """One pass of coordinate search from the constants as they stand. It prints those to put in strength.py."""
    found = cells(bench)
    touched = {"sharp": ["heard"], "usual": ["dev", "apart"], "flat": ["chain", "chain heard"]}
    touched |= {"voted": touched["flat"], "sure": ["heard", "chain heard"], "seconds": ["dev"]}
    before = cache(lambda name: found[name].word_errors(strength=0))

    @cache
    def removed(name, constants, passes):
        strength.DECODER_FIT = constants
        return 100 - 100 * found[name].word_errors(passes) / before(name)

    best = strength.DecoderFit()
    for field in best._fields:
        names, passes = touched[field.partition("_")[0]], 1 + field.startswith(("sure", "voted"))
        tried = [best, *(best._replace(**{field: round(getattr(best, field) * factor, 2)}) for factor in FACTORS)]
        gains = np.array([[removed(name, constants, passes) for name in names] for constants in tried])
        worths = np.where(gains < 0, LOSS_WEIGHT * gains, gains).mean(axis=1)
        # Less than one percent of the errors is noise.
        chosen = tried[worths.argmax()] if worths.max() > worths[0] + 1 else best
        shown = "; ".join(f"{getattr(t, field)}: {' '.join(f'{g:.1f}' for g in own)}" for t, own in zip(tried, gains))
        yield note(field, f"{getattr(chosen, field)}", f"Errors removed on {', '.join(names)}, %", shown)
        best = chosen
    strength.DECODER_FIT = strength.DecoderFit()


def measure(bench):
    """How the state errors that `tune` counts, and frame errors, follow word errors over a grid of settings."""
    grid = [
        {"vote_weight": vote, "bias_weight": bias, "graph_weight": 0}
        for vote, bias in product((0, 0.5, 2, 4), (0, 1.5))
    ]
    for cell in map(cells(bench).get, ("apart", "heard")):
        pdfs = gslpy.read_archive(f"{RUN}/align/train/pdfs.ark", integers=True)
        log_priors = np.log(read_vector(COUNTS) + 1)
        words, states, frames = [], [], []
        for options in grid:
            words.append(cell.word_errors(**options))
            scores = gslpy.read_archive("fit/loglikes.scp")
            frames.append(
                np.mean(np.concatenate([(scores[key] + log_priors).argmax(axis=1) != pdfs[key] for key in scores]))
            )
            labels = {key: pdfs[key] for key in scores}
            given = {"objective": "decoder", "method": "none", "input_type": "loglikes", **cell.reading}
            states.append(gslpy.tune_smoothing(scores, labels, None, cell.graph[1], **given).dev["before"])
        for name, errors in (("State errors", states), ("Frame errors", frames)):
            correlation = (
                f"r = {np.corrcoef(words, errors)[0, 1]:.2f}; its choice gives {words[np.argmin(errors)]:.1f}%"
            )
            yield note(
                f"{name}, {cell.name}", correlation, "The best, and unsmoothed", f"{min(words):.1f}%, {words[0]:.1f}%"
            )
