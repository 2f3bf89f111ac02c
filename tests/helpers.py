import json
import os
import re
import shlex
import subprocess
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from scipy.special import softmax

from gslpy import read_archive
from gslpy.io import intervals
from gslpy.io.datadir import group_by_speaker, write_table
from gslpy.io.text import read_table

ROOT = Path(__file__).parents[1]


def make_speech(speakers=2, utterances=3, phones=25, noise=1.3, seed=0):
    """Labels that last 4 to 12 frames, with features and a flickering first pass that follow them."""
    rng, names = np.random.default_rng(seed), ["aa", "b", "iy", "m", "s", "sil"]
    made = SimpleNamespace(posteriors={}, features={}, labels={}, utt2spk={}, phones=names)
    for speaker in range(speakers):
        centres = rng.standard_normal((len(names), 10))
        for number in range(utterances):
            key, said = f"s{speaker}-u{number}", np.cumsum(rng.integers(1, len(names), phones)) % len(names)
            labels = np.repeat(said, rng.integers(4, 13, phones)).astype(np.int32)
            logits = 2.2 * np.eye(len(names))[labels] + noise * rng.standard_normal((len(labels), len(names)))
            made.posteriors[key] = softmax(logits, axis=1).astype(np.float32)
            made.features[key] = (centres[labels] + 0.5 * rng.standard_normal((len(labels), 10))).astype(np.float32)
            made.labels[key], made.utt2spk[key] = labels, f"s{speaker}"
    return made


def accuracy(posteriors, labels):
    return 100 * np.mean(np.concatenate([posteriors[key].argmax(axis=1) == labels[key] for key in posteriors]))


def load(specifier, integers=False):
    return dict(read_archive(specifier, integers))


def read_ctm(path):
    return {key: channels["1"] for key, channels in intervals.read_ctm(path).items()}


def assert_tables_close(found, expected, atol=1e-6):
    assert list(found) == list(expected)
    for key in expected:
        assert found[key].shape == np.shape(expected[key])
        np.testing.assert_allclose(found[key], expected[key], atol=atol, rtol=0)


def shell(command, check=True, cwd=None, **environment):
    result = subprocess.run(
        ["bash", "-o", "pipefail", "-c", command], capture_output=True, text=True, cwd=cwd, env=os.environ | environment
    )
    assert not check or result.returncode == 0, result.stderr[-3000:]
    return result


def run_sh(*options, script=ROOT / "run.sh", check=True):
    return shell(shlex.join(map(str, [script, *options])), check)


def run_recipe(*options, exp="exp"):
    """Returns results.json."""
    run_sh("--recipe", "kaldi-data", "--exp", exp, *options)
    return json.loads(Path(exp, "results.json").read_text())


def code_blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", (ROOT / "docs" / page).read_text())


def figures(results, part="test", fraction=100):
    return {row["system"]: row[part] for row in results["rows"] if row["fraction"] == fraction}


def small_word_corpus(data, folder):
    """A quarter of an hour of LibriSpeech, with a lexicon of its own words but two."""
    source, said = data / "librispeech", set()
    for part, speakers, count in (("train", 12, 6), ("dev", 2, 5), ("test", 2, 10)):
        by_speaker = group_by_speaker(utt2spk := read_table(source / part / "utt2spk"), utt2spk)
        keys = [key for own in list(by_speaker.values())[:speakers] for key in own[:count]]
        text = read_table(source / part / "text")
        write_table(folder / part / "utt2spk", {key: utt2spk[key] for key in keys})
        write_table(folder / part / "text", {key: text[key] for key in keys})
        write_table(folder / part / "wav.scp", {key: source / "audio" / f"{key}.opus" for key in keys})
        said |= {word for key in keys for word in text[key].split()}
    kept = said - {"WOMAN", "MOSQUES"}
    lines = (source / "lang/lexicon.txt").read_text().splitlines(keepends=True)
    (folder / "lang").mkdir()
    (folder / "lang/lexicon.txt").write_text("".join(line for line in lines if line.split()[0] in kept))
    (folder / "lang/lm.arpa.gz").symlink_to(source / "lang/lm.arpa.gz")


def make_states(states=60, speakers=2, utterances=8, frames=600, seed=0, said=None, lead=6.5):
    """Tied states. The first pass errs by a bias for each speaker and by noise that lasts; the features do not.

    `said` makes an utterance's states. By default each has three possible successors.
    """
    rng = np.random.default_rng(seed)
    made = SimpleNamespace(posteriors={}, features={}, labels={}, utt2spk={})
    sounds = np.random.default_rng(99).standard_normal((states, 12))
    for speaker in range(speakers):
        bias, voice = 0.8 * rng.standard_normal(states), 0.3 * rng.standard_normal((states, 12))
        for number in range(utterances):
            key = f"s{speaker}-u{number}"
            order = said(key, rng) if said else np.cumsum(rng.choice([1, 7, 17], frames // 4)) % states
            lengths = rng.integers(2, 7, len(order))
            labels = np.repeat(order, lengths).astype(np.int32)
            noise = np.repeat(2 * rng.standard_normal((len(order), states)), lengths, axis=0)
            logits = lead * np.eye(states, dtype=np.float32)[labels] + bias + noise
            made.posteriors[key] = softmax(logits, axis=1).astype(np.float32)
            made.features[key] = ((sounds + voice)[labels] + 0.4 * rng.standard_normal((len(labels), 12))).astype("f")
            made.labels[key], made.utt2spk[key] = labels, f"s{speaker}"
    made.counts = np.bincount(np.concatenate(list(made.labels.values())), minlength=states) + 1.0
    made.given = made.posteriors, made.features, made.utt2spk
    return made


LETTERS = ["<blk>", "|", *"abcdefghijklmnopqrstuvwxyz'"]
PIECES = ["<blk>", "<unk>", "▁", *"abcdefghijklmnopqrstuvwxyz", *(f"▁{c}" for c in "abcdefghijklm"), "ab", "▁ba", "ed"]


def make_ctc(names=LETTERS, speakers=5, utterances=12, words=12, seed=0, domain=0, habit=0.3, slips=0.0, offset=0.0):
    """CTC posteriors with features that know each token's place in its word.

    The first pass is in the `habit` of hearing some of a `domain`'s words with one wrong token, and `slips` elsewhere.
    """
    rng, lexicon = np.random.default_rng(seed), np.random.default_rng(100 + domain)
    blank = names.index("<blk>")
    inner = [n for n, name in enumerate(names) if name.isalpha()]
    first = [n for n, name in enumerate(names) if name.startswith("▁") and len(name) > 1] or inner
    ending = [names.index("|")] if "|" in names else []
    spelt = [[lexicon.choice(first), *lexicon.choice(inner, 3), *ending] for _ in range(words)]
    heard = [[own[0], lexicon.choice(inner), *own[2:]] for own in spelt]
    heard = [wrong if lexicon.random() < habit else own for own, wrong in zip(spelt, heard)]
    centres = lexicon.standard_normal((words, 5, 24))
    made = SimpleNamespace(posteriors={}, features={}, text={}, utt2spk={}, names=names)
    for speaker, number in np.ndindex(speakers, utterances):
        key, said = f"d{domain}s{seed}{speaker}-u{number}", rng.integers(words, size=8)
        logits, features = [], []
        for word in said:
            for place, token in enumerate(heard[word]):
                row = 10 * np.eye(len(names))[spelt[word][place]]
                row[rng.choice(inner) if place == 2 and rng.random() < slips else token] += 12
                pause = rng.integers(1, 4)
                logits += [row, *[20 * np.eye(len(names))[blank]] * pause]
                features += [centres[word, place] + offset, *np.zeros((pause, 24))]
        made.posteriors[key] = softmax(logits + 0.3 * rng.standard_normal(np.shape(logits)), axis=1).astype("f")
        made.features[key] = (features + 0.4 * rng.standard_normal(np.shape(features))).astype("f")
        made.text[key] = " ".join("".join(names[n] for n in spelt[word]).strip("▁|") for word in said)
        made.utt2spk[key] = key.partition("-")[0]
    made.given = made.posteriors, made.features, made.utt2spk
    return made


def make_network(folder, kind="wav2vec2", names=LETTERS, **settings):
    """A small random CTC model, saved as Hugging Face has them."""
    import torch
    import transformers

    folder = Path(folder)
    folder.mkdir(exist_ok=True)
    names = [name for name in names if name != "<unk>"]
    torch.manual_seed(0)
    shape = {"hidden_size": 16, "num_attention_heads": 2, "intermediate_size": 16, "num_conv_pos_embedding_groups": 2}
    shape |= {"num_hidden_layers": 4, "conv_dim": [8] * (13 if kind == "sew" else 7), "initializer_range": 0.3}
    config = transformers.AutoConfig.for_model(
        kind, vocab_size=len(names), pad_token_id=names.index("<blk>"), **shape, **settings
    )
    model = transformers.AutoModelForCTC.from_config(config).eval()
    with torch.no_grad():  # every column gets its turn on noise, and those between words more than one
        scores = model(torch.randn(1, 16_000)).logits[0]
        scale = 8 / scores.std(dim=0)
        model.lm_head.weight *= scale[:, None]
        model.lm_head.bias.copy_(
            torch.tensor([6.0 * (name in ("|", "▁", "<blk>")) for name in names]) - scale * scores.mean(dim=0)
        )
    model.save_pretrained(folder)
    (folder / "vocab.json").write_text(json.dumps({name: n for n, name in enumerate(names)}))
    specials = {"pad_token": "<blk>", "bos_token": None, "eos_token": None, "unk_token": "<blk>"}
    specials["word_delimiter_token"] = "|" if "|" in names else "▁"
    transformers.Wav2Vec2CTCTokenizer(folder / "vocab.json", **specials).save_pretrained(folder)
    transformers.Wav2Vec2FeatureExtractor().save_pretrained(folder)
    return folder
