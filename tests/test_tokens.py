"""CTC symbol tables, what their tokens spell, and aligning transcripts to them."""

import json
from itertools import groupby, product
from pathlib import Path

import numpy as np
import pytest
from helpers import LETTERS, PIECES, make_ctc
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import log_softmax, softmax

from gslpy import InputError, decode_phones
from gslpy.io.tokens import Tokens
from gslpy.sequence.ctc import align
from gslpy.smoothing import transcripts
from gslpy.smoothing.transcripts import pieces_of, spike_labels


def spikes(path, columns, lead=12):
    return softmax(lead * np.eye(columns)[list(path)], axis=1).astype("f")


def heard(text, names=LETTERS):
    """A blank after each letter, and `_` for one more."""
    return spikes([n for letter in text for n in (0 if letter == "_" else names.index(letter), 0)], len(names))


@pytest.mark.parametrize(
    ("names", "words"),
    [
        (["<blk>", "|", "a", "b"], ["ab", "b"]),
        (["<blk>", "|", "a", "b"], ["aa"]),
        (["<blk>", "|", "a", "b"], []),
        (["<blk>", "|", "a", "A"], ["a", "a"]),
        (["▁", "a", "▁a", "aa", "<blk>"], ["aaa", "a"]),
    ],
)
def test_alignment_is_the_sum_over_every_path_that_spells_the_words(names, words):
    blank, frames = names.index("<blk>"), 6
    scores = log_softmax(2 * np.random.default_rng(0).standard_normal((frames, len(names))), axis=1)
    allowed = {start + " ".join(words) + end for start, end in product(("", " "), repeat=2)} - {"  "}
    expected = np.zeros(scores.shape)
    for path in product(range(len(names)), repeat=frames):
        text = "".join(names[n] for n, _ in groupby(path) if n != blank).lower().replace("|", " ").replace("▁", " ")
        if text in allowed:
            expected[range(frames), path] += np.exp(scores[range(frames), path].sum())
    found = align(Tokens(names, blank).spelling(words), scores, blank)
    assert found.log_probability == pytest.approx(np.log(expected[0].sum()), abs=1e-4)
    np.testing.assert_allclose(found.occupancy, expected / expected[0].sum(), atol=1e-5)


def test_a_long_and_unlikely_text_has_the_probability_that_torch_gives():
    import torch

    rng = np.random.default_rng(0)
    names, target = ["<blk>", *"你好世界"], rng.integers(1, 5, 300)
    scores = log_softmax(15 * rng.standard_normal((1500, 5)), axis=1)
    loss = torch.nn.functional.ctc_loss(torch.tensor(scores), torch.tensor(target), (1500,), (300,), reduction="sum")
    found = align(Tokens(names, 0).spelling([names[n] for n in target]), scores, 0)
    assert found.log_probability == pytest.approx(-loss.item(), rel=1e-6) and found.log_probability < -5000
    np.testing.assert_allclose(found.occupancy.sum(axis=1), 1, atol=1e-3)


TABLES = {
    "icefall": ("<blk> 0\n<sos/eos> 1\n<unk> 2\n▁HE 3\nY 4\n▁ 5\nO 6\n#0 7\n#1 8\n", 7, 0, [3, 4, 5, 6], "HEY O"),
    "ESPnet": ("<blank>\n<unk>\n<space>\nh\ni\n<sos/eos>\n", 6, 0, [3, 4, 2, 4, 5], "hi i"),
    "NeMo's vocab.txt": ("he\n##y\n▁\n##o\n", 6, 5, [1, 2, 3, 4, 1], "hey o he"),
    "NeMo's tokenizer.vocab": ("<unk>\t0\n▁he\t-0\ny\t-1\n▁o\t-2.5\n", 5, 4, [1, 2, 3], "hey o"),
    "NeMo's letters, numbered": ("  0\na 1\n' 2\n<blk> 3\n", 4, 3, [1, 2, 1, 0, 1], "a'a a"),
    "NeMo's letters": (" \na\nb\n", 4, 3, [1, 0, 2], "a b"),
    "torchaudio": ("-\n|\nE\nT\n", 4, 0, [2, 1, 3, 2], "E TE"),
    "a blank first, and not listed": ("|\nE\nT\n", 4, 0, [2, 1, 3], "E T"),
    "fairseq": ("<s> 0\n<pad> 1\n| 2\nE 3\n", 4, 0, [3, 2, 3], "E E"),
    "vocab.json": (json.dumps({"b": 1, "|": 2, "a": 0, "[UNK]": 3, "[PAD]": 4}), 7, 4, [0, 1, 2, 0], "ab a"),
    "punctuation": ('<blk> 0\n▁a 1\n, 2\n" 3\n# 4\n; 5\n1 6\n', 7, 0, [1, 2, 3, 4, 5, 6], 'a,"#;1'),
    "a spreadsheet": ('"<blk>";"0"\r\n"▁a";"1"\r\n";";"2"\r\n"""";"3"\r\n', 4, 0, [1, 2, 3], 'a;"'),
    "Chinese": ("<blk> 0\n你 1\n好 2\n", 3, 0, [1, 2, 2], "你好好"),
    "phones": ("<blk> 0\naa 1\nb 2\n", 3, 0, [2, 1], "b aa"),
}


@pytest.mark.parametrize("toolkit", TABLES)
def test_each_toolkits_table_spells_its_words(toolkit):
    table, columns, blank, said, text = TABLES[toolkit]
    Path("tokens").write_text(table)
    posteriors = {"u": spikes([n for token in said for n in (token, token, blank, blank, blank)], columns)}
    assert decode_phones(posteriors, tokens="tokens") == {"u": text}
    assert decode_phones(posteriors, tokens="tokens", output_type="phones")["u"].tolist() == said


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("<blk> 0\na 1\nb 3\n", "'b' has 3 where 2 is due"),
        ("<blk> 0\na 1\nb\nc 3\n", "expected 'token id', found 'b'"),
        ("<blk>\na\nb\nc\nd\n", "names 5 columns, but the posteriors have 4"),
        ("a 0\nb 1\nc 2\n<blk> 3\n", "blank seems to be column 0, which it calls 'a'"),
        ('{"eng": {"a": 0}, "fra": {"a": 0}}', "several languages"),
        ('{"a": 0, ', "not valid JSON"),
        ("", "fewer than two"),
    ],
)
def test_a_table_that_does_not_fit_is_refused(table, message):
    Path("tokens").write_text(table)
    with pytest.raises(InputError, match=message):
        decode_phones({"u": spikes([0, 0, 1, 0, 2, 0], 4)}, tokens="tokens")


@given(st.sampled_from([LETTERS, PIECES]), st.lists(st.integers(0, 28), max_size=30))
def test_timed_words_are_the_text_in_order(names, path):
    tokens = Tokens(names, 0)
    words = tokens.words(np.array(path, int))
    assert [word.text for word in words] == tokens.text(np.array(path, int)).split()
    times = [time for word in words for time in word[1:]]
    assert times == sorted(times) and all(path[word.start] and path[word.end - 1] for word in words)


def labelled(posteriors, text, names=LETTERS):
    tokens = Tokens(names, 0)
    found = spike_labels(posteriors, tokens.scored(text), tokens)
    return found if isinstance(found, str) else "".join(names[n] for n in found.argmax(axis=1) if n)


@pytest.mark.parametrize("said", ["it's|a|cat|", "|it's|a|cat", "it's|a|cat"])
def test_the_models_own_scores_say_where_separators_stand(said):
    assert labelled(heard(said), "“It’s a CAT!”") == said


def test_punctuation_and_case_that_a_model_writes_are_kept():
    names = [*LETTERS, "I", ",", "-"]
    assert labelled(heard("I,|well-fed", names), "i well fed", names) == "I,|well-fed"


def test_a_misheard_letter_is_put_right():
    assert labelled(heard("the|cet|sat|down"), "the cat sat down") == "the|cat|sat|down"


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("the 2 cats sat", transcripts.UNSPELLABLE),
        ("the café sat", transcripts.UNSPELLABLE),
        ("the cat sat " * 9, transcripts.TOO_LONG),
        ("a dog runs", transcripts.MISFIT),
        ("", transcripts.MISFIT),
    ],
)
def test_a_transcript_that_would_give_wrong_labels_gives_none(text, reason):
    assert labelled(heard("the|cat|sat"), text) == reason


def test_a_word_that_the_transcript_lacks_is_not_labelled_as_blank():
    tokens = Tokens(LETTERS, 0)
    labels = spike_labels(heard("the|black|cup|is|on|your|shelf"), ["the", "cup", "is", "on", "your", "shelf"], tokens)
    assert not labels[8:18].any() and labels[20:].any(axis=1).all()


def test_a_long_recording_is_cut_where_its_words_are():
    made = make_ctc(speakers=1, utterances=40, words=200, slips=0.3)
    tokens, words = Tokens(LETTERS, 0), " ".join(made.text.values()).split()
    posteriors = np.concatenate(list(made.posteriors.values()))
    pieces = list(pieces_of(posteriors, words, tokens))
    assert len(pieces) > 5 and [word for piece in pieces for word in piece.words] == words
    assert [piece.start for piece in pieces] == [0, *(piece.end for piece in pieces[:-1])]
    for start, end, own in pieces:
        assert len(tokens.words(posteriors[start:end].argmax(axis=1))) == len(own)
