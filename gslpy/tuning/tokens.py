"""Tuning the poll of CTC tokens for word errors, with the transcribed speech itself as seeds."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from gslpy.arrays import Array, LazyTable, leading, raised
from gslpy.compute.threads import parallel_map, serial_blas
from gslpy.errors import InputError
from gslpy.graph.embedding import Embedding
from gslpy.io.labels import Labels
from gslpy.io.options import InputOptions
from gslpy.io.posteriors import Posteriors
from gslpy.scoring.frames import Folding
from gslpy.smoothing.inputs import Inputs
from gslpy.smoothing.likeness import commonest_words, narrowness
from gslpy.smoothing.model import SmoothingModel
from gslpy.smoothing.options import AcousticOptions, DecodingOptions, SmoothingOptions, method_options
from gslpy.smoothing.spikes import FITTED_ROWS, embedded, fit_embedding, is_spike
from gslpy.smoothing.token_poll import FIT, hear_seeds
from gslpy.smoothing.token_seeds import HeldOut, TokenSeeds
from gslpy.tuning.cross_validation import choose, held_out_errors
from gslpy.tuning.grids import token_grid
from gslpy.tuning.objectives import WordErrors
from gslpy.tuning.transcribed import Transcribed
from gslpy.tuning.trials import Trials, counts_of, report

_JUDGED_SPEAKERS, _JUDGED_SEEDS = 12, 800  # of each, to learn how like the others a speaker's seeds are
_BY_WORDS = (150, 300, 900, 2400), (0, 1, 1.4, 2)  # transcribed, and a factor on the weight: more cover more voices
_CAUTION = 2.0  # in leaving the weight that is known to suit one. A dozen errors often favour a worse one by chance.

log = logging.getLogger(__name__)


def _embedding(speech: Transcribed) -> Embedding:
    """Fitted on spikes from all over the speech."""
    step = -(-speech.features.rows // (2 * FITTED_ROWS))
    blank = speech.units.tokens.blank
    rows = [aligned.rows for aligned in speech.utterances.values()]
    sample = np.concatenate([speech.features[own][is_spike(speech.posteriors[own], blank)][::step] for own in rows])
    return fit_embedding(sample if len(sample) else speech.features[rows[0]])


def _usual(seeds: TokenSeeds, utterances: Array, speakers: Array, device: str) -> TokenSeeds:
    """`seeds`, with the likeness to them of speech from their own domain. The arrays have a number a seed."""
    assert seeds.held_out
    judged = np.unique(speakers)[:: -(-len(np.unique(speakers)) // _JUDGED_SPEAKERS)]
    each = _JUDGED_SPEAKERS * _JUDGED_SEEDS // len(judged)
    rows = np.sort(np.concatenate([np.flatnonzero(speakers == speaker)[:each] for speaker in judged]))
    points, groups = seeds.index(device).points(rows), seeds.held_out.by_seed[rows]
    likeness = hear_seeds(seeds, points, groups, utterances[rows], speakers[rows], device)[1]
    return replace(seeds, closeness=float(np.median(likeness.closeness)), drift=float(np.median(likeness.drift)))


def _seeds(speech: Transcribed, points: Mapping[str, Array], sharpness: float, device: str) -> TokenSeeds | None:
    """A speaker is judged on the others' seeds. If there is only one, each utterance is."""
    tokens = speech.units.tokens
    kept, labels, first, texts = [], [], [], []
    for key, aligned in speech.utterances.items():
        posteriors = raised(speech.posteriors[aligned.rows], sharpness)
        rows = np.flatnonzero(is_spike(posteriors, tokens.blank) & (np.diff(aligned.labels.indptr) > 0))
        kept.append(points[key][rows])
        labels.append(aligned.labels[rows])
        first.append(leading(posteriors[rows]))
        texts.append(tokens.heard(posteriors.argmax(axis=1)) if tokens.spells_words else [])
    utterances = np.repeat(np.arange(len(kept)), [len(own) for own in kept])
    if not len(utterances):
        return None
    speakers = np.unique([aligned.speaker for aligned in speech.utterances.values()], return_inverse=True)[1]
    groups = speakers if speakers.any() else np.arange(len(speakers))
    held_out = HeldOut(dict(zip(speech.utterances, groups.tolist())), groups[utterances])
    votes = sparse.vstack(labels, "csr"), sparse.vstack(first, "csr")
    words = np.array(commonest_words(texts), str)
    seeds = TokenSeeds(None, np.concatenate(kept), *votes, sharpness, words, held_out=held_out)
    return _usual(seeds, utterances, speakers[utterances], device)


def _expected_weight(speech: Transcribed) -> float:
    """A few minutes may hold too few errors to show anything, but in a small vocabulary seeds are known to help."""
    said = [aligned.words for aligned in speech.utterances.values()]
    narrow = narrowness(said, np.zeros(len(said), int), commonest_words(said))[0] * speech.units.tokens.spells_words
    return round(float(FIT.narrow_seed_vote * narrow * np.interp(sum(map(len, said)), *_BY_WORDS)), 1)


def _trials(speech: Transcribed, points: Mapping[str, Array], device: str) -> Trials:
    utterances = speech.utterances
    units = speech.units
    table = LazyTable(
        utterances, lambda key: speech.posteriors[utterances[key].rows], lambda key: utterances[key].labels.shape
    )
    speakers = {key: aligned.speaker for key, aligned in utterances.items()}
    inputs = Inputs(Posteriors(table, InputOptions("probs")), units, points, speakers)
    labels = Labels()
    labels.update({key: aligned.labels.toarray().argmax(axis=1) for key, aligned in utterances.items()})
    said = {key: aligned.words for key, aligned in utterances.items()}
    objective = WordErrors(labels, Folding.identity(units.columns), [DecodingOptions()], said)
    return Trials(inputs, objective, counts_of(labels, labels, units), False, device)


def tune_tokens(speech: Transcribed, fixed: Mapping[str, Any], device: str) -> SmoothingModel:
    """The weights that are expected to suit `speech`, unless cross-validation shows others to be clearly better."""
    speech.finish()
    with serial_blas():
        embedding = _embedding(speech)
        placed = parallel_map(
            lambda aligned: embedded(embedding, speech.features[aligned.rows]).astype(np.float16),
            speech.utterances.values(),
        )
        points = dict(zip(speech.utterances, placed))
        seeds = _seeds(speech, points, fixed.get("sharpness") or speech.sharpness(), device)
    if seeds is None and fixed.get("seed_vote_weight"):
        raise InputError("--seed-vote-weight would do nothing here: the transcripts give no seeds")
    trials = _trials(speech, points, device)
    expected = _expected_weight(speech) if seeds else None
    folds = trials.folds._replace(caution=_CAUTION) if expected else trials.folds
    grid = [SmoothingOptions("none"), *token_grid(fixed, expected)]
    errors = trials.errors(grid, seeds)
    rows = slice(1 if fixed else 0, None)  # settings that were asked for are not replaced by doing nothing
    chosen = grid[rows][choose(errors[:, rows], folds)[0]]
    before, untuned = (int(errors[:, row].sum()) for row in (0, grid.index(method_options(fixed))))
    held_out = [before, untuned, held_out_errors(errors[:, rows], folds)]
    seeded = isinstance(chosen, AcousticOptions) and chosen.seed_vote_weight > 0
    model = SmoothingModel(
        chosen,
        units=speech.units,
        dev=trials.figures(held_out),
        objective=WordErrors.key,
        seeds=seeds.for_use(embedding, device) if seeds and seeded else None,
        seconds=round(float(sum(aligned.seconds for aligned in speech.utterances.values())), 2),
    )
    if seeds and fixed.get("seed_vote_weight") != 0:
        verdict = "keeping %d spikes as seeds" if seeded else "keeping no seeds, since %d spikes do not clearly help"
        log.info(verdict, len(seeds.points))
    report(model, trials, chosen == method_options(fixed))
    return model
