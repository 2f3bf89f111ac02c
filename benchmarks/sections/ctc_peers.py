"""Other uses of the same transcribed speech: kNN-CTC, fine-tuning, and an n-gram. Each is tuned on dev."""

import copy
import sys
from collections import Counter
from functools import cache, partial
from itertools import product
from pathlib import Path

import numpy as np

from gslpy.arrays import safe_log, softmax
from gslpy.io.words import words_of
from gslpy.smoothing.transcripts import spike_labels

from .bench import note, seconds
from .ctc import adapting_time
from .ctc_data import JOBS, MODEL, network, speech, tuned

BATCH = 8
MOST_FRAMES = 3000  # in one pass. Attention's gradients take gigabytes for a batch of long utterances.


def _jobs(bench):
    for corpus, part in JOBS:
        train, dev, test = (speech(bench, corpus, name) for name in (part, "dev", "test"))
        yield train, dev, test, tuned(bench, corpus, part)


def _row(train, test, model, peer, errors):
    return note(train.name, f"{test.smoothed_errors(model):.2f}", peer, f"{errors:.2f}")


def _spelled(word):
    """wav2vec2 ends every word with its separator."""
    return [network().units.names.index(letter) for letter in f"{word.upper()}|"]


class Datastore:
    """kNN-CTC (Zhou et al., 2024), skipping blanks. Its values are the model's own labels, or the transcripts'."""

    def __init__(self, train, layer):
        import faiss

        tokens = network().units.tokens
        own = np.concatenate(list(train.posteriors.values()))
        aligned = [spike_labels(rows, words_of(train.text[key]), tokens) for key, rows in train.posteriors.items()]
        true = np.concatenate(
            [rows if isinstance(found, str) else found for rows, found in zip(train.posteriors.values(), aligned)]
        )
        kept = own[:, 0] < 0.99
        self.layer, self.values = layer, {"its own labels": own[kept], "aligned labels": true[kept]}
        keys = np.concatenate(list(train.layer(layer).values()))[kept].astype(np.float32)
        self.mean, self.deviation = keys.mean(axis=0), keys.std(axis=0)
        self.index = faiss.IndexFlatL2(keys.shape[1])
        self.index.add((keys - self.mean) / self.deviation)

    def search(self, part):
        first = np.concatenate(list(part.posteriors.values()))
        rows = np.flatnonzero(first[:, 0] < 0.99)
        queries = np.concatenate(list(part.layer(self.layer).values()))[rows].astype(np.float32)
        distances, found = self.index.search((queries - self.mean) / self.deviation, 32)

        def errors(values, k, temperature, share):
            weights = softmax(-distances[:, :k] / (temperature * self.index.d))
            mixed = first.copy()
            mixed[rows] = (1 - share) * first[rows] + share * np.einsum(
                "qk,qkc->qc", weights, self.values[values][found[:, :k]]
            )
            return part.greedy_errors(
                dict(zip(part.text, np.split(mixed, np.cumsum([len(m) for m in part.posteriors.values()]))))
            )

        return errors


def knn_ctc(bench):
    for train, dev, test, model in _jobs(bench):
        tried = []
        for store in (Datastore(train, layer) for layer in (9, 11, 12)):
            errors = store.search(dev)
            grid = product(store.values, (8, 32), (0.015, 0.05, 0.15), (0.5, 0.7, 0.9, 0.98))
            tried += [(errors(*setting), setting, store) for setting in grid]
        for values in ("its own labels", "aligned labels"):
            _, setting, store = min((entry for entry in tried if entry[1][0] == values), key=lambda entry: entry[0])
            yield _row(train, test, model, f"kNN-CTC, layer {store.layer}, {setting}", store.search(test)(*setting))


class FineTuning:
    """AdamW on the CTC loss, for all above `layer`. The frozen part's states are computed once."""

    def __init__(self, train, layer):
        import torch
        import transformers

        self.whole = transformers.AutoModelForCTC.from_pretrained(MODEL)
        self.layer = layer
        states = train.layer(layer)
        by_length = sorted(states, key=lambda key: len(states[key]))
        targets = {key: [c for word in words_of(text) for c in _spelled(word)] for key, text in train.text.items()}
        self.examples = [(torch.tensor(states[key]), torch.tensor(targets[key])) for key in by_length]

    def scores(self, top, states):
        import torch

        padded = torch.nn.utils.rnn.pad_sequence(states, batch_first=True).float()
        heard = torch.arange(padded.shape[1]) < torch.tensor([len(own) for own in states])[:, None]
        with torch.autocast("cpu", torch.bfloat16, len(top) > 1 and network().bfloat16):
            for block in top[:-1]:
                padded = block(padded, attention_mask=heard[:, None, None])
        return top[-1](padded.float()).log_softmax(dim=2)

    def errors(self, top, part):
        import torch

        states = part.layer(self.layer)
        with torch.no_grad():
            top.eval()
            return part.greedy_errors(
                {key: self.scores(top, [torch.tensor(rows)])[0].numpy() for key, rows in states.items()}
            )

    def run(self, rate, steps, checks=1):
        """Yields the layers at each check. The rate rises for a tenth of the steps, and then falls to nothing."""
        import torch

        torch.manual_seed(0)
        rng = np.random.default_rng(0)
        top = copy.deepcopy(
            torch.nn.ModuleList([*self.whole.wav2vec2.encoder.layers[self.layer :], self.whole.lm_head])
        )
        optimizer = torch.optim.AdamW(top.parameters(), rate, fused=True)
        schedule = torch.optim.lr_scheduler.LambdaLR(
            optimizer, lambda n: min(10 * (n + 1) / steps, (1 - n / steps) / 0.9)
        )
        for step in range(1, steps + 1):
            top.train()
            start = rng.integers(len(self.examples))  # neighbours in length, so that little is padding
            near = np.arange(max(start - BATCH, 0), min(start + BATCH + 1, len(self.examples)))
            batch = rng.choice(near, BATCH, replace=False)
            for part in np.array_split(
                batch, min(-(-BATCH * len(self.examples[batch.max()][0]) // MOST_FRAMES), BATCH)
            ):
                states, targets = zip(*(self.examples[n] for n in part))
                scores = self.scores(top, list(states)).transpose(0, 1)
                lengths = [len(own) for own in states], [len(own) for own in targets]
                loss = torch.nn.functional.ctc_loss(scores, torch.cat(targets), *lengths, zero_infinity=True)
                (loss * len(part) / BATCH).backward()
            torch.nn.utils.clip_grad_norm_(top.parameters(), 1.0)
            optimizer.step()
            optimizer.zero_grad()
            schedule.step()
            if step * checks // steps > (step - 1) * checks // steps:
                yield top

    def best(self, dev, runs):
        """Of (rate, steps, checks), by dev."""
        tried = ((self.errors(top, dev), run[:2], copy.deepcopy(top)) for run in runs for top in self.run(*run))
        return min(tried, key=lambda entry: entry[0])[1:]


def output_layer(bench):
    runs = [(3e-4, 1000, 2), *product((1e-2, 3e-2), (2500,), (2,)), *product((1e-2, 3e-2, 1e-1), (7500,), (3,))]
    for train, dev, test, model in _jobs(bench):
        tuning = FineTuning(train, 12)
        (rate, steps), top = tuning.best(dev, runs)
        yield _row(train, test, model, f"the output layer, {steps} steps at {rate:g}", tuning.errors(top, test))


def _affordable_steps(bench, corpus, part):
    """Of ten times `adapt`'s time, one goes on the frozen layers. Choosing the rate, and dev, are not charged."""
    tuning = FineTuning(speech(bench, corpus, part), 9)
    list(tuning.run(1e-5, 2))
    return round(9 * adapting_time(bench, corpus, part)[0] * 16 / seconds(lambda: list(tuning.run(1e-5, 16)), 1))


def top_layers(bench):
    """It takes most of an hour, so each row is also printed as soon as it is known."""
    budgets = [_affordable_steps(bench, *job) for job in JOBS]
    print("Steps:", *budgets, file=sys.stderr)
    for steps, (train, dev, test, model) in zip(budgets, _jobs(bench)):
        tuning = FineTuning(train, 9)
        (rate, _), _ = tuning.best(dev, product((1e-4, 3e-4, 1e-3), (50,)))
        _, top = tuning.best(dev, [(rate, steps, 4)])
        found = _row(train, test, model, f"the top three layers, {steps} steps at {rate:g}", tuning.errors(top, test))
        print(*found, file=sys.stderr)
        yield found


def _write_arpa(path, sentences, order, discount=0.75):
    """Interpolated Kneser-Ney."""
    padded = [("<s>", *words, "</s>") for words in sentences]
    counts = [
        Counter(words[i : i + n] for words in padded for i in range(len(words) - n + 1)) for n in range(1, order + 1)
    ]
    for lower, higher in zip(counts[-2::-1], counts[:0:-1]):
        contexts = Counter(gram[1:] for gram in higher)
        lower.update({gram: contexts[gram] - count for gram, count in lower.items() if gram[0] != "<s>"})
    counts[0].update({("<unk>",): 1, ("<s>",): 1 - counts[0][("<s>",)]})
    probability = {gram: count / counts[0].total() for gram, count in counts[0].items()}
    backoff = {}
    for grams in counts[1:]:
        totals, kinds = Counter(), Counter(gram[:-1] for gram in grams)
        for gram, count in grams.items():
            totals[gram[:-1]] += count
        backoff |= {context: discount * kinds[context] / total for context, total in totals.items()}
        for gram, count in grams.items():
            probability[gram] = (count - discount) / totals[gram[:-1]] + backoff[gram[:-1]] * probability[gram[1:]]
    lines = ["\\data\\", *(f"ngram {n}={len(grams)}" for n, grams in enumerate(counts, 1))]
    for n, grams in enumerate(counts, 1):
        lines += ["", f"\\{n}-grams:"]
        lines += [
            f"{np.log10(probability[g]):.5f}\t{' '.join(g)}" + f"\t{np.log10(backoff.get(g, 1)):.5f}" * (n < order)
            for g in grams
        ]
    Path(path).write_text("\n".join([*lines, "", "\\end\\", ""]))


def _language_model(sentences, order, symbols):
    from flashlight.lib.text.decoder.kenlm import KenLM
    from flashlight.lib.text.dictionary import Dictionary

    _write_arpa("ctc/lm.arpa", sentences, order)
    return KenLM("ctc/lm.arpa", Dictionary(symbols))


class WordBeam:
    """flashlight-text's decoder, kept to the transcripts' words, with their trigram."""

    name, weights, scores = "word trigram", (0.5, 1, 2, 3, 4.5), (-3, 3)

    def __init__(self, train):
        from flashlight.lib.text import decoder

        sentences = [words_of(text) for text in train.text.values()]
        self.words = [*sorted({word for words in sentences for word in words}), "<unk>"]
        self.model = _language_model(sentences, 3, self.words)
        self.trie = decoder.Trie(network().units.columns, _spelled("")[0])
        for number, word in enumerate(self.words[:-1]):
            self.trie.insert(_spelled(word), number, self.model.score(self.model.start(True), number)[1])
        self.trie.smear(decoder.SmearingMode.MAX)

    def search(self, beam, weight, word_score):
        from flashlight.lib.text import decoder

        weights = weight, word_score, -np.inf, 0
        options = decoder.LexiconDecoderOptions(
            beam, network().units.columns, 40, *weights, False, decoder.CriterionType.CTC
        )
        return decoder.LexiconDecoder(
            options, self.trie, self.model, _spelled("")[0], 0, len(self.words) - 1, [], False
        )

    def text(self, best):
        return [self.words[number] for number in best.words if number >= 0]


class LetterBeam:
    """The same with a 6-gram of letters, which can spell words that the transcripts lack."""

    name, weights, scores = "letter 6-gram", (1, 2, 3, 4.5, 6.5), (-0.5, 0.5)

    def __init__(self, train):
        names = network().units.names
        sentences = [
            [names[column] for word in words_of(text) for column in _spelled(word)] for text in train.text.values()
        ]
        self.model = _language_model(sentences, 6, list(names))

    def search(self, beam, weight, separator_score):
        from flashlight.lib.text import decoder

        options = decoder.LexiconFreeDecoderOptions(
            beam, 8, 30, weight, separator_score, False, decoder.CriterionType.CTC
        )
        return decoder.LexiconFreeDecoder(options, self.model, _spelled("")[0], 0, [])

    def text(self, best):
        return network().units.tokens.text(np.array(best.tokens))


def _beam_errors(part, posteriors, kind, beam, *setting):
    search = kind.search(beam, *setting)
    texts = {}
    for key, rows in posteriors.items():
        scores = np.ascontiguousarray(safe_log(rows), np.float32)
        texts[key] = kind.text(search.decode(scores.ctypes.data, *scores.shape)[0])
    return part.errors(texts)


def _tuned_beam(kinds, dev, test, posteriors_of):
    """Dev chooses the weight, then the score of a word, and then the kind of n-gram."""
    on_dev = cache(partial(_beam_errors, dev, posteriors_of(dev)))
    tried = []
    for kind in kinds:
        weight = min(kind.weights, key=lambda weight: on_dev(kind, 30, weight, 0))
        tried += [(on_dev(kind, 30, weight, score), kind, weight, score) for score in (0, *kind.scores)]
    _, kind, *setting = min(tried, key=lambda entry: entry[0])
    return f"{_beam_errors(test, posteriors_of(test), kind, 100, *setting):.2f}", f"{kind.name} {setting}"


def n_gram(bench):
    for train, dev, test, model in _jobs(bench):
        kinds = WordBeam(train), LetterBeam(train)
        alone, setting = _tuned_beam(kinds, dev, test, lambda part: part.posteriors)
        both, own_setting = _tuned_beam(kinds, dev, test, lambda part, model=model: part.smoothed(model))
        yield note(f"{train.name}, with a {own_setting}", both, f"a {setting} alone", alone)
