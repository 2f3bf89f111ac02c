"""Labels and symbol tables as aligners, Kaldi, HTK and Lhotse write them."""

import json
import unicodedata
from pathlib import Path

import numpy as np
import pytest
import soundfile
from helpers import load, read_ctm

import gslpy
from gslpy import InputError, write_archive
from gslpy.io.datadir import read_data_dir
from gslpy.io.phones import TIMIT_48, PhoneSet, read_pdf_map
from gslpy.io.text import read_utt2spk


def frames_of(text, rows, name="x.ctm", **options):
    Path(name).write_text(text)
    if not Path("phones.txt").exists():
        Path("phones.txt").write_text("<eps> 0\naa 1\nb 2\nsil 3\n")
    features = {key: np.zeros((count, 1)) for key, count in rows.items()}
    found = gslpy.frame_labels(features, name if name.endswith("ctm") else ".", phones="phones.txt", **options)
    return {key: values.tolist() for key, values in found.items()}


@pytest.mark.parametrize(("shift", "names"), [(0.01, "aa b"), (0.03, "aa b"), (0.01, "1 2")])
def test_times_on_the_frame_grid_count_frames(shift, names):
    first, second = names.split()
    text = f"u 1 0.000 {4 * shift:.3f} {first}\nu 1 {4 * shift:.3f} {5 * shift:.3f} {second}\n"
    assert frames_of(text, {"u": 9}, frame_shift=shift) == {"u": [0] * 4 + [1] * 5}


def test_one_time_off_the_grid_makes_them_all_true_times():
    text = "u 1 0 0.04 aa\nu 1 0.04 0.06 b\nv 1 0 0.043 aa\nv 1 0.043 0.057 b\n"
    assert frames_of(text, {"u": 9, "v": 9}) == {"u": [0] * 3 + [1] * 6, "v": [0] * 4 + [1] * 5}


def test_a_gap_at_the_end_is_silence_and_unknown_speech_is_not_scored():
    assert frames_of("u 1 0 0.04 spn\nu 1 0.04 0.05 b\n", {"u": 300}) == {"u": [-1] * 4 + [1] * 5 + [2] * 291}


@pytest.mark.parametrize("factor", [2, 3, 300])
def test_times_in_another_unit_are_not_taken_for_silence(factor):
    text = f"u 1 0 {3 / factor} aa\nu 1 {3 / factor} {3 / factor} b\n"
    with pytest.raises(InputError, match="look like another unit"):
        frames_of(text, {"u": 600})


def test_htk_labels():
    assert frames_of("0 400000 aa -12.5 WORD\n400000 900000 b -3\n", {"u": 9}, "u.lab") == {"u": [0] * 4 + [1] * 5}


CALL = "call A 0 0.1 aa\ncall A 0.1 0.1 sil\ncall B 0 0.15 sil\ncall B 0.15 0.05 b\n"


def test_each_side_of_a_call_gets_its_own_phones():
    Path("segments").write_text("left call-A 0.05 0.15\nright call-B 0.1 0.2\n")
    Path("reco2file_and_channel").write_text("call-A call A\ncall-B call B\n")
    assert frames_of(CALL, {"left": 8, "right": 8}) == {"left": [0] * 5 + [2] * 3, "right": [2] * 5 + [1] * 3}
    Path("reco2file_and_channel").unlink()
    Path("segments").write_text("left call 0.05 0.15 0\nright call 0.1 0.2 1\n")
    assert frames_of(CALL, {"left": 8, "right": 8}) == {"left": [0] * 5 + [2] * 3, "right": [2] * 5 + [1] * 3}
    Path("segments").write_text("left call 0.05 0.15\n")
    with pytest.raises(InputError, match="channels A, B.*reco2file_and_channel"):
        frames_of(CALL, {"left": 8})


@pytest.mark.parametrize(("table", "labels"), [("NFC", "NFD"), ("NFD", "NFC")])
def test_names_match_in_either_unicode_form(table, labels):
    Path("phones.txt").write_text(unicodedata.normalize(table, "# some phones\n<eps> 0\nã 1\n# 2\né 3\n#0 4\n"))
    text = unicodedata.normalize(labels, "u 1 0 0.03 é\nu 1 0.03 0.03 #\nu 1 0.06 0.03 ã\n")
    assert frames_of(text, {"u": 9}) == {"u": [2] * 3 + [1] * 3 + [0] * 3}
    Path("map").write_text(unicodedata.normalize(labels, "ã é\n"))
    scored = gslpy.score_posteriors({"u": np.eye(3)}, {"u": [3, 2, 1]}, phones="phones.txt", phone_map="map")
    assert scored["accuracy"] == 100


def test_kaldis_three_column_map():
    Path("map").write_text("ao\tao\taa\nax\tax\tah\nax-h\tax\tah\nbcl\tvcl\tsil\nq\nzz\tzz\tzz\n")
    phones = PhoneSet(TIMIT_48)
    assert phones.read_map("map") == {"ao": "aa", "ax": "ah", "vcl": "sil"}


def test_position_dependent_phones_share_their_pdfs():
    phones = PhoneSet(["SIL", "AA_B", "AA_E", "B_B", "B_E"])
    Path("map").write_text("0 SIL\n1 AA_B\n1 AA_E\n2 4 5\n3 AA_E\n")
    phone_of, merged = read_pdf_map("map", phones)
    assert [merged.names[column].lower() for column in phone_of] == ["sil", "aa", "b", "aa"]
    for text, message in (("0 SIL AA_B\n", "pdf 0 belongs to several phones"), ("", "a 'pdf phone' line for each")):
        Path("map").write_text(text)
        with pytest.raises(InputError, match=message):
            read_pdf_map("map", phones)


def test_a_ctc_models_table_starts_at_its_blank():
    Path("tokens.txt").write_text("<blk> 0\na 1\nb 2\n")
    found = gslpy.smooth_posteriors({"u": np.eye(3)[[0, 2, 0]]}, phones="tokens.txt", output_type="ids")
    assert found["u"].tolist() == [0, 2, 0]


def test_utt2spk_as_kaldis_tools_take_it():
    Path("utt2spk").write_text("u s\n")
    assert read_utt2spk("ark,s,cs:utt2spk") == {"u": "s"}


def test_an_empty_transcript_is_silence(speech, run):
    run("tune", "--objective", "per", "post.ark", "labels.ark", "model")
    Path("said").write_text("".join(f"{key}\n" for key in speech.labels))
    forced = gslpy.decode_phones("post.ark", model="model", transcripts="said", phones="phones.txt", output_type="ctm")
    assert {label for timed in forced.values() for *_, label in timed} == {"sil"}


@pytest.mark.parametrize(("reference", "phones"), [("1 1 2 3 3", 5), ("1 1 1 2 2 2 2 3 3 3", 3)])
def test_a_sequence_has_no_errors_against_itself(run, reference, phones):
    Path("x").write_text(f"u {reference}\n")
    found = json.loads(run("score-phones", "--json", "x", "x"))
    assert (found["phone_error_rate"], found["phones"]) == (0, phones)
    assert json.loads(run("score-phones", "--json", "--vectors", "frames", "x", "x"))["phones"] == 3


def test_counts_have_every_class_and_no_unscored_frame(speech, run):
    write_archive("some.ark", {key: np.where(values == 5, -1, values + 1) for key, values in speech.labels.items()})
    run("labels", "--counts", "--phones", "phones.txt", "post.ark", "some.ark", "counts")
    expected = np.bincount(np.concatenate(list(speech.labels.values())))[:5].tolist()
    assert Path("counts").read_text().split() == ["[", *map(str, expected), "0", "]"]


@pytest.fixture
def talk():
    """A recording with two overlapping speakers, each with phones on the recording's time."""
    from lhotse import CutSet, Recording, RecordingSet, SupervisionSegment, SupervisionSet
    from lhotse.supervision import AlignmentItem

    soundfile.write("talk.wav", np.random.default_rng(0).uniform(-0.1, 0.1, 48_000), 16_000)
    said = [
        SupervisionSegment(
            name, "talk", start, 1.0, speaker=name.upper(),
            alignment={"phone": [AlignmentItem("aa", start, 0.4), AlignmentItem(last, start + 0.4, 0.6)]},
        )
        for name, start, last in (("one", 1.0, "b"), ("two", 1.5, "m"))
    ]  # fmt: skip
    recordings = RecordingSet.from_recordings([Recording.from_file(Path("talk.wav").absolute())])
    return CutSet.from_manifests(recordings, SupervisionSet.from_segments(said)).trim_to_supervisions().to_eager()


@pytest.mark.parametrize("saved", [False, True])
def test_lhotse_cuts_keep_their_own_speaker_and_times(run, talk, saved):
    (talk.save_audios(Path("audio").absolute()) if saved else talk).to_file("cuts.jsonl")
    assert "2 utterance(s), no problems" in run("validate", "cuts.jsonl")
    run("make-data", "cuts.jsonl", "data")
    timed = {u.speaker: read_ctm("data/phones.ctm")[u.id] for u in read_data_dir(Path("data"))}
    assert timed == {"ONE": [(0, 0.4, "aa"), (0.4, 1, "b")], "TWO": [(0, 0.4, "aa"), (0.4, 1, "m")]}


def test_make_data_names_a_gap_as_silence(run, talk):
    for supervision in (s for cut in talk for s in cut.supervisions):
        del supervision.alignment["phone"][1:]
        supervision.alignment["phone"].append(supervision.alignment["phone"][0].with_offset(0.6))
    talk.to_file("cuts.jsonl")
    run("make-data", "cuts.jsonl", "data")
    assert Path("data/phones.ctm").read_text().split()[4::5] == ["aa", "sil", "aa"] * 2


def test_lhotses_two_extra_frames_are_one_at_each_end(run):
    write_archive("rows.ark", {"u": np.zeros((4, 1))})
    write_archive("longer.ark", {"u": np.arange(6)})
    run("labels", "rows.ark", "longer.ark", "out.ark")
    assert load("out.ark", True)["u"].tolist() == [1, 2, 3, 4]
