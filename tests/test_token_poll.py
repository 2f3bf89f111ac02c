"""Smoothing, tuning and decoding CTC tokens, on arrays and archives."""

import re
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from helpers import LETTERS, PIECES, ROOT, assert_tables_close, code_blocks, load, make_ctc, read_ctm, shell
from scipy.special import softmax

import gslpy
from gslpy import InputError, SmoothingModel, smooth_posteriors, write_archive
from gslpy.graph.cosine_search import CosineIndex
from gslpy.graph.embedding import Projection, unit_rows
from gslpy.io.datadir import write_table
from gslpy.io.intervals import read_tiers
from gslpy.io.text import read_table
from gslpy.smoothing import inputs


def tune(made, text=None, **options):
    return gslpy.tune_smoothing(made.posteriors, text or made.text, *made.given[1:], tokens=made.names, **options)


def errors(made, model=None, **options):
    smoothed = smooth_posteriors(*made.given, model=model, tokens=made.names, **options)
    return gslpy.score_words(gslpy.decode_phones(smoothed, tokens=made.names), made.text)["word_error_rate"]


def changed(made, model, **options):
    smoothed = smooth_posteriors(*made.given, model=model, vote_weight=0, **options)
    return np.mean([abs(np.log(smoothed[key] / rows)).max() > 0.01 for key, rows in made.posteriors.items()])


@cache
def prose_model():
    return tune(make_ctc(words=150, utterances=30))


@pytest.mark.parametrize("names", [LETTERS, PIECES, [*PIECES[1:], "<blk>"]], ids=["letters", "pieces", "blank last"])
def test_seeds_mend_what_a_model_always_gets_wrong(names):
    test = make_ctc(names, seed=1)
    tune(make_ctc(names), out="model.npz")
    model = SmoothingModel.load("model.npz")
    assert errors(test) == errors(test, strength=0) > 15 and errors(test, model) < 1
    assert model.dev["before"] > 15 and model.dev["after"] < 1


def test_the_expected_error_rate_is_that_of_other_speakers():
    """Each speaker has words of their own, so nobody's seeds can help another."""
    made, others = make_ctc(speakers=1), [make_ctc(speakers=1, domain=n) for n in (1, 2, 3)]
    for other in others:
        for table in ("posteriors", "features", "text", "utt2spk"):
            getattr(made, table).update(getattr(other, table))
    rates = tune(made).dev
    assert min(rates["after"], rates["before"]) > 25


def test_one_speaker_is_judged_an_utterance_at_a_time():
    model = tune(make_ctc(speakers=1, utterances=40))
    assert model.dev["after"] < 1 and errors(make_ctc(seed=1), model) < 1


def test_a_small_vocabulary_keeps_its_seeds_though_they_have_no_errors_to_mend():
    narrow, prose = (tune(make_ctc(habit=0, words=words)) for words in (12, 400))
    assert narrow.options.seed_vote_weight > 5 and prose.seeds is None
    assert errors(make_ctc(habit=0, slips=0.6, seed=1), narrow) < 1


def test_votes_fade_for_other_sounds():
    model = tune(make_ctc())
    assert changed(make_ctc(seed=1), model) == 1 and changed(make_ctc(domain=1, speakers=1, utterances=1), model) == 0


@pytest.mark.parametrize("loose", [False, True])
def test_votes_fade_for_speech_that_is_near_the_seeds_but_always_to_one_side(loose):
    usual, shifted = (make_ctc(words=150, seed=1, offset=offset) for offset in (0, 0.25))
    for made in (usual, shifted) if loose else ():
        made.utt2spk.update({key: key for key in made.text})
    assert changed(usual, prose_model()) == 1 and changed(shifted, prose_model()) == 0


def test_a_new_channel_does_not_silence_the_seeds_of_a_small_vocabulary():
    assert errors(make_ctc(seed=1, offset=0.25), tune(make_ctc())) < 1


def test_wrong_transcripts_are_named_and_cost_nothing(caplog):
    made = make_ctc()
    keys = list(made.text)[::10]
    text = made.text | dict(zip(keys, map(made.text.get, keys[::-1]))) | {"d0s00-u1": "route 66"}
    assert errors(make_ctc(seed=1), tune(made, text)) < 1
    assert re.search(r"6 utterance\(s\) do not seem to say.*: (.*)", caplog.text)[1] == ", ".join(sorted(keys))
    assert re.search(r"1 utterance\(s\) have digits.*: d0s00-u1\n", caplog.text)


def test_if_no_transcript_fits_there_are_no_seeds_and_the_log_says_so(caplog):
    made = make_ctc(speakers=1)
    model = tune(made, dict.fromkeys(made.text, "quiz jump wax of " * 2))
    assert model.seeds is None and model.dev["after"] > 95 and "no transcript gives seeds" in caplog.text


def test_case_and_punctuation_give_the_same_model():
    made = make_ctc()
    clean, dressed = (
        tune(made),
        tune(made, {key: f"“{text.title().replace(' ', ', ')}?”" for key, text in made.text.items()}),
    )
    assert clean.dev == dressed.dev and (clean.seeds.labels != dressed.seeds.labels).nnz == 0


def test_one_long_recording_gives_seeds_and_loses_only_the_part_that_is_wrong(caplog):
    made = make_ctc(speakers=1, utterances=70)
    texts = list(made.text.values())
    texts[30:36] = ["quiz jump wax"] * 6
    whole = [{"talk": np.concatenate(list(table.values()))} for table in (made.posteriors, made.features)]
    model = gslpy.tune_smoothing(whole[0], {"talk": " ".join(texts)}, whole[1], tokens=LETTERS, frame_shift=0.02)
    assert errors(make_ctc(seed=1), model) < 1 and 130 < model.seconds < 160
    assert re.search(r"do not seem to say.*: talk \([67]\d\.\d+ to [89]\d\.\d+ s\)", caplog.text)


@pytest.mark.parametrize("power", [1, 1 / 8])
@pytest.mark.parametrize("named", [True, False])
def test_without_labels_other_speakers_outvote_a_slip(power, named):
    made = make_ctc(speakers=30, utterances=2, habit=0, slips=0.2)
    made.posteriors.update({key: softmax(power * np.log(rows), axis=1) for key, rows in made.posteriors.items()})
    smoothed = smooth_posteriors(*made.given, **{"tokens": LETTERS} if named else {"units": "ctc"})
    found = gslpy.score_words(gslpy.decode_phones(smoothed, tokens=LETTERS), made.text)["word_error_rate"]
    assert (
        found < (2 if power == 1 else 8)
        and min(errors(made, strength=0), errors(made, span="speaker"), errors(made, graph_weight=0)) > 10
    )


def test_voters_have_no_say_against_a_token_that_they_have_never_heard():
    names = [*PIECES, "▁zebra"]
    made = make_ctc(PIECES, habit=0)
    made.posteriors.update({key: np.pad(rows, ((0, 0), (0, 1))) for key, rows in made.posteriors.items()})
    made.names = names
    model = tune(made)
    rare = made.posteriors["d0s00-u0"][0]
    rare *= 0.02
    rare[-1] = 0.98
    assert gslpy.decode_phones(*made.given, model=model)["d0s00-u0"].startswith("zebra")


def test_a_few_kinds_of_event_are_polled_only_if_they_are_said_to_be_tokens():
    made = make_ctc(["<blk>", "|", *"abcdef"], utterances=48)
    for rows in made.posteriors.values():
        rows[rows[:, 0] < 0.5] = 0.85 * rows[rows[:, 0] < 0.5] + 0.15 * np.eye(8)[0]
    assert_tables_close(smooth_posteriors(*made.given), made.posteriors)
    assert abs(smooth_posteriors(*made.given, units="ctc")["d0s00-u0"] - made.posteriors["d0s00-u0"]).max() > 0.01


def test_unlike_speech_gets_what_it_would_without_the_model():
    other = make_ctc(domain=1, slips=0.2)
    found = smooth_posteriors(*other.given, model=tune(make_ctc(), sharpness=0.6))
    assert_tables_close(found, smooth_posteriors(*other.given, tokens=LETTERS, sharpness=0.6), atol=0)


def test_features_that_say_nothing_change_nothing():
    made, rng = make_ctc(slips=0.2), np.random.default_rng(0)
    junk = {key: rng.standard_normal(rows.shape) for key, rows in made.features.items()}
    assert_tables_close(smooth_posteriors(made.posteriors, junk, tokens=LETTERS), made.posteriors)


@pytest.mark.parametrize(("utterances", "slips", "weight"), [(48, 1, "0.5"), (4, 1, "0"), (48, 0, "0")])
def test_prose_gets_a_light_poll_if_there_is_enough_of_it_and_the_model_is_in_doubt(caplog, utterances, slips, weight):
    made = make_ctc(words=300, utterances=utterances, slips=slips)
    for rows in made.posteriors.values() if slips else ():
        rows[rows[:, 0] < 0.5] = 0.9 * rows[rows[:, 0] < 0.5] + 0.1 * np.eye(len(LETTERS))[0]
    smooth_posteriors(*made.given, tokens=LETTERS, neighbors=4)
    assert f"--vote-weight {weight}," in caplog.text.splitlines()[-1]


def test_votes_fade_for_prose_that_the_model_finds_far_easier_than_the_seeds():
    assert changed(make_ctc(words=150, seed=1, habit=0), prose_model()) == 0


def test_sure_blanks_stay_and_the_rest_keep_their_contrast():
    made = make_ctc(habit=0)
    first = np.log(made.posteriors["d0s00-u0"])
    found = smooth_posteriors(*made.given, model=tune(make_ctc(habit=0, seed=1)), output_type="logprobs")["d0s00-u0"]
    blank = first.argmax(axis=1) == 0
    np.testing.assert_allclose(found[blank], first[blank], atol=1e-4)
    assert 0.6 < np.median(found[~blank]) / np.median(first[~blank]) < 1.2


def test_transcripts_and_a_decoders_votes_are_heard_without_a_model():
    made = make_ctc()
    some = {key: text for key, text in made.text.items() if key < "d0s04"}
    write_table("text", some)
    smoothed = smooth_posteriors(*made.given, tokens=LETTERS, seed_labels="text")
    assert gslpy.decode_phones(smoothed, tokens=LETTERS) == made.text
    assert errors(made, votes={key: rows.argmax(axis=1) for key, rows in smoothed.items()}) < 1 < errors(made)


def test_groups_are_bounded_and_do_not_depend_on_jobs(monkeypatch):
    made = make_ctc(slips=0.2)
    monkeypatch.setattr(inputs, "TOKEN_FRAMES", 3000)
    expected = smooth_posteriors(*made.given, tokens=LETTERS)
    shards = [smooth_posteriors(*made.given, tokens=LETTERS, shard=f"{n}/5") for n in range(1, 6)]
    assert sum(map(bool, shards)) == 3
    assert_tables_close({key: shard[key] for key in expected for shard in shards if key in shard}, expected, atol=0)


def test_neither_parts_nor_the_archives_order_change_the_result(monkeypatch):
    made = make_ctc(slips=0.2)
    expected = dict(reversed(smooth_posteriors(*made.given, model=prose_model()).items()))
    monkeypatch.setattr(inputs, "SPAN_VALUES", 2000 * 53)  # one span in four parts
    found = smooth_posteriors(dict(reversed(made.posteriors.items())), *made.given[1:], model=prose_model())
    assert_tables_close(found, expected, atol=1e-5)


def test_silence_one_frame_and_no_frames_pass_through():
    blank = softmax(20 * np.eye(len(LETTERS))[[0] * 9], axis=1)
    posteriors = {"a": blank, "b": blank[:1], "c": blank[:0]}
    features = {key: np.ones((len(rows), 24)) for key, rows in posteriors.items()}
    assert gslpy.decode_phones(posteriors, features, model=prose_model()) == dict.fromkeys("abc", "")


def test_the_commands_and_steps_at_40_ms(run):
    for name, made in (("train", make_ctc(PIECES)), ("test", test := make_ctc(PIECES, seed=1))):
        write_archive(f"{name}/feats.scp", {key: np.repeat(rows, 4, axis=0) for key, rows in made.features.items()})
        write_archive(f"{name}.ark", {key: np.log(rows) for key, rows in made.posteriors.items()})
        write_table(f"{name}/utt2spk", made.utt2spk)
        write_table(f"{name}/text", made.text)
    Path("tokens.txt").write_text("".join(f"{name} {n}\n" for n, name in enumerate(PIECES)))
    rate = "--frame-subsampling-factor", 4
    run("step", "tune", "--tokens", "tokens.txt", *rate, "train", "train.ark", "train/text", "tuned")
    given = "--model", "tuned/model.npz", *rate
    run("step", "decode", *given, "test", "test.ark", "decoded")
    assert read_table("decoded/text") == test.text
    shell(f"'{ROOT}/steps/smooth.sh' --nj 2 {' '.join(map(str, given))} test test.ark smoothed")
    assert gslpy.decode_phones("smoothed/feats.scp", tokens="tokens.txt") == test.text
    for form in ("ctm", "textgrid", "ali"):
        run("decode", *given, "--features", "test/feats.scp", "--output-type", form, "test.ark", form)
    key, rows = next(iter(test.posteriors.items()))
    said = np.flatnonzero(rows.argmax(axis=1))
    assert read_ctm("ctm")[key][1] == pytest.approx((0.04 * said[4], 0.04 * (said[7] + 1), test.text[key].split()[1]))
    (tier,) = read_tiers(Path("textgrid", f"{key}.TextGrid"))
    assert tier[1] == "words" and tier.entries[-1][1] == pytest.approx(0.04 * len(rows))
    assert (np.flatnonzero(load("ali", True)[key]) == said).all()


def test_the_other_stages_can_still_be_asked_for():
    made = make_ctc(speakers=1, slips=0.2)
    for options in ({"graph_weight": 2}, {"poll": "frames", "vote_weight": 2}):
        found, as_classes = (smooth_posteriors(*made.given, units=kind, **options) for kind in ("ctc", "classes"))
        assert_tables_close(found, as_classes, atol=0)
        assert abs(found["d0s00-u0"] - made.posteriors["d0s00-u0"]).max() > 0.01


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: gslpy.tune_smoothing(m.posteriors, m.text, m.features, objective="wer"), "give --tokens"),
        (lambda m: gslpy.tune_smoothing(m.posteriors, m.text, tokens=LETTERS), "needs --features"),
        (lambda m: tune(m, objective="frames"), "transcripts are for --objective wer"),
        (lambda m: tune(m, dict(list(m.text.items())[1:])), r"1 utterance\(s\) missing"),
        (lambda m: tune(m, dict.fromkeys(m.text, "1 2")), "no transcript with any words can be used; 2 utterance"),
        (lambda m: tune(m, acoustic_scale=2), "would do nothing"),
        (lambda m: smooth_posteriors(*m.given, tokens=LETTERS, context=2), "would do nothing"),
        (lambda m: smooth_posteriors(*m.given, tokens=LETTERS, units="phones"), "the units are ctc"),
        (lambda m: smooth_posteriors(*m.given, units="phones", poll="tokens"), "is for CTC units"),
        (lambda m: smooth_posteriors(m.posteriors, model=prose_model()), "tuned with --features"),
        (lambda m: smooth_posteriors(m.posteriors, m.posteriors, model=prose_model()), "seeds had 24"),
        (lambda m: smooth_posteriors(*m.given, model=prose_model(), graph_weight=1), "vote only in the poll"),
        (lambda m: errors(make_ctc([*LETTERS[:2], *LETTERS[:1:-1]], 1), prose_model()), "not the tokens"),
        (lambda m: gslpy.decode_phones(m.posteriors, units="ctc", output_type="ctm"), "needs --tokens"),
        (lambda m: tune(m, votes=m.posteriors), "would do nothing"),
    ],
)
def test_what_cannot_work_is_refused(call, message):
    with pytest.raises(InputError, match=message):
        call(make_ctc(speakers=1, utterances=2))


def test_a_query_finds_the_nearest_points_outside_its_group(device):
    rng = np.random.default_rng(0)
    queries, points = (unit_rows(rng.standard_normal((count, 8))) for count in (50, 300))
    groups = rng.integers(3, size=50), rng.integers(3, size=300)
    cosines = np.where(groups[0][:, None] == groups[1], -2, queries @ points.T)
    assert (CosineIndex(points, device).search(queries, 4, groups).indices == np.argsort(-cosines)[:, :4]).all()


def test_many_axes_of_wide_features_are_nearly_the_principal_ones():
    frames = (np.random.default_rng(0).standard_normal((3000, 1200)) / np.arange(1, 1201) ** 0.5).astype("f")
    axes = np.linalg.qr(Projection.fit(frames, np.zeros(1, int), 256).axes)[0]
    assert np.square(frames @ axes).sum() > 0.99 * np.square(frames[:, :256]).sum()


def test_the_manuals_examples_run_as_written():
    train, test = make_ctc(), make_ctc(seed=1)
    Path("tokens.txt").write_text("\n".join(LETTERS))
    names = {"logprobs": test.posteriors, "states": test.features, "utt2spk": test.utt2spk}
    names |= {
        f"train_{name}": table
        for name, table in zip(("logprobs", "states", "utt2spk", "texts"), (*train.given, train.text))
    }
    exec(code_blocks("pretrained.md", "python")[0], names)
    assert names["texts"] == test.text
    for name, made in (("train", train), ("test", test)):
        write_archive(f"{name}.ark", made.posteriors)
        write_archive(f"{name}/states.scp", made.features)
        write_table(f"{name}/utt2spk", made.utt2spk)
        write_table(f"{name}/text", made.text)
    shell(f"set -e\n{code_blocks('pretrained.md', 'console')[0]}")
    assert gslpy.decode_phones("smoothed.ark", tokens=LETTERS) == test.text != read_table("text")
