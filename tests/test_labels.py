import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import assert_tables_close, load
from hypothesis import given
from hypothesis import strategies as st

from gslpy import InputError, write_archive
from gslpy.io.framing import Repairs, fill_intervals, frames_duration, frames_to_intervals, label_frames
from gslpy.io.intervals import read_intervals, read_tones
from gslpy.io.labels import read_labels
from gslpy.io.options import FramingOptions
from gslpy.io.phones import TIMIT_48, PhoneSet
from gslpy.io.text import read_config, read_table, read_utt2spk

PHONES = PhoneSet(["aa", "b", "sil"])
# Frame i is centred on sample 160 i + 200, so the boundary at sample 840 is the centre of frame 4.
EXPECTED = [2] * 4 + [0] * 5 + [1] * 3
TEXTGRID = (
    'File type = "ooTextFile"\nObject class = "TextGrid"\n\n0\n0.135\n<exists>\n1\n"IntervalTier"\n"x"\n0\n0.135\n3\n'
)
FORMS = {
    "u.phn": "0 840 h#\n840 1600 aa\n1600 2160 b\n",
    "u.lab": "signal u\nnfields 1\n#\n\t0.0525\t125\tH#\n\t0.1\t125\taa\n\t0.135\t125\tb\n",
    "u.TextGrid": TEXTGRID + '0\n0.0525\n""\n0.0525\n0.1\n"AA1"\n0.1\n0.135\n"B"\n',
    "a.ctm": "u 1 0 0.0525 sp\nu 1 0.0525 0.0475 aa_B\nu 1 0.1 0.035 b_E\n",
    "b.ctm": ";; with confidences, unsorted, and a gap for the pause\nu A 0.1 0.035 b 0.9\nu A 0.0525 0.0475 aa 1.0\n",
    "ali.txt": "u 3 3 3 3 1 1 1 1 1 2 2 2\n",
}
SAVED = {
    "clean": str.encode,
    "windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "unicode": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "old mac": lambda text: text.replace("\n", "\r").encode(),
    "loose": lambda text: text.replace("\n", " \n\n").rstrip().encode(),
}


def labels_of(source, frames=12, phones=PHONES, **options):
    return read_labels(str(source), {"u": frames}, len(phones), phones, FramingOptions(**options))["u"].tolist()


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("name", FORMS)
def test_every_format_gives_the_same_frames(name, saved):
    Path(name).write_bytes(SAVED[saved](FORMS[name]))
    assert labels_of("." if name.startswith("u.") else name) == EXPECTED


@pytest.mark.parametrize(
    "text",
    [
        "u\t1\t0\t0,0525\tsp\t\nu\t1\t0,0525\t0,0475\taa\t\n\t\t\t\t\t\nu\t1\t0,1\t0,035\tb\t\n",
        '"u";"1";"0,0525";"0,0475";"aa"\n"u";"1";"0,1";"0,035";"b"\n;;;;\n',
        "u,1,0.0525,0.0475,aa\nu,1,0.1,0.035,b\n",
    ],
)
def test_a_ctm_from_a_spreadsheet(text):
    Path("x.ctm").write_text(text)
    assert labels_of("x.ctm") == EXPECTED


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "windows-1252"])
def test_tables_and_option_files_as_people_save_them(encoding):
    Path("utt2spk").write_bytes("# speakers\r\nb\tzoë \r\n\r\n  a  anaïs".encode(encoding))
    assert read_utt2spk("ark:utt2spk") == {"b": "zoë", "a": "anaïs"}
    Path("conf").write_bytes(
        '--time-gap=3 # frames\r\n#x=1\r\nfractions = "10 30"\r\n--cmd $(touch x)'.encode(encoding)
    )
    assert read_config("conf") == {"time_gap": "3", "fractions": "10 30", "cmd": "$(touch x)"}


def test_commas_in_keys_and_quotes_in_commands_are_kept():
    Path("table").write_text('Smith,_J\t"/my tools/sox" a.wav |\n')
    assert read_table("table") == {"Smith,_J": '"/my tools/sox" a.wav |'}


@given(st.lists(st.integers(-1, 2), min_size=1, max_size=50), st.sampled_from([0.01, 0.0125, 0.02, 0.03]))
def test_frames_survive_a_trip_through_intervals(labels, shift):
    intervals = frames_to_intervals(np.array(labels), PHONES.names, shift)
    filled = fill_intervals(intervals, frames_duration(len(labels), shift), Repairs())
    assert label_frames(filled, len(labels), PHONES, shift, counted=True).tolist() == labels


@pytest.mark.parametrize("form", ["ctm", "textgrid", "ids"])
def test_written_labels_read_back(speech, run, form):
    run("smooth", "--method", "none", "--output-type", form, "--phones", "phones.txt", "post.ark", "out")
    run("labels", "--phones", "phones.txt", "post.ark", "out", "back.ark")
    assert_tables_close(
        load("back.ark", True), {key: matrix.argmax(axis=1) for key, matrix in speech.posteriors.items()}
    )


def test_a_key_cannot_lead_a_textgrid_out_of_its_folder(run):
    write_archive("post.ark", {"../up": np.float32([[1, 0]])})
    run("smooth", "--output-type", "textgrid", "post.ark", "grids")
    assert [path.name for path in Path("grids").glob("*.TextGrid")] == ["..%2Fup.TextGrid"]


def test_labels_that_stop_early_or_run_late(caplog):
    Path("x.ctm").write_text(FORMS["a.ctm"])
    assert labels_of("x.ctm", 130) == EXPECTED + [1] + [2] * 117
    assert "1 utterance(s): the labels stopped early" in caplog.text
    Path("x.ctm").write_text("u 1 0 2.0 aa\n")
    with pytest.raises(InputError, match="but the audio ends at"):
        labels_of("x.ctm", 170)
    with pytest.raises(InputError, match="--frame-subsampling-factor 3"):
        labels_of("x.ctm", 66)
    assert labels_of("x.ctm", 66, frame_subsampling_factor=3) == [0] * 66


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("u 1 0 0.13 zz\n", "'zz'"),
        ("u 1 0 0.1 aa\nu 1 0.05 0.08 b\n", "overlaps"),
        ("u 1 0 0.13 aa\nu 1 x 0.1 b\n", r"x.ctm:2: 'x' is not a number"),
        ("other 1 0 0.13 aa\n", r"1 utterance\(s\) missing: u"),
    ],
)
def test_bad_labels_are_named(text, message):
    Path("x.ctm").write_text(text)
    with pytest.raises(InputError, match=message):
        labels_of("x.ctm")


@pytest.mark.parametrize("classes", [40, 100_000])
def test_transition_ids_are_recognised(data, classes):
    with pytest.raises(InputError, match="ali-to-pdf.*ali-to-phones --per-frame"):
        read_labels(str(data / "formats/kaldi/ali.ark"), None, classes, None, FramingOptions())


def test_emu_textgrids_agree_with_their_lab_and_tone_files(data):
    accents = 0
    for grid in sorted((data / "emu-ae").glob("*.TextGrid")):
        from_lab = read_intervals(grid.with_suffix(".lab"))
        phones, frames = PhoneSet.from_labels(i.label for i in from_lab), int(100 * from_lab[-1].end) - 2
        found, expected = (label_frames(i, frames, phones) for i in (read_intervals(grid), from_lab))
        np.testing.assert_array_equal(found, expected)
        tones = read_tones(grid.with_suffix(".tone"))
        assert [(pytest.approx(time, abs=2e-3), tone) for time, tone in read_tones(grid)] == tones
        accents += sum("*" in tone for _, tone in tones)
    assert accents == 29


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("bobby_phones", "B AA1 B IY0 R IH1 PT DH AH0 L EH1 JH ER0"),
        ("bobby_phones_elan", "B AA1 B IY0 R IH1 PT DH AH0 L EH1 JH ER0"),
        *((name, "m ə r i r o l d θ ə b œ r l") for name in ("mary", "mary_longfile", "mary_with_negative_zero")),
    ],
)
def test_sample_textgrids(data, name, said):
    intervals = read_intervals(data / "formats/textgrid" / f"{name}.TextGrid")
    assert [interval.label for interval in intervals if interval.label] == said.split()
    assert all(a.end == pytest.approx(b.start) for a, b in zip(intervals, intervals[1:]))  # noqa: RUF007


def test_an_ambiguous_tier_must_be_named(data):
    text = (data / "emu-ae/msajc003.TextGrid").read_text().replace('"Phonetic"', '"Segments"')
    Path("u.TextGrid").write_text(text)
    with pytest.raises(InputError, match="--tier: 'Utterance', .*'Segments'"):
        read_intervals(Path("u.TextGrid"))
    shutil.copy(data / "emu-ae/msajc003.TextGrid", "v.TextGrid")
    assert read_intervals(Path("u.TextGrid"), "segments") == read_intervals(Path("v.TextGrid"))


def test_timit_phones_fold_and_others_do_not():
    timit = PhoneSet(TIMIT_48)
    assert [timit.names[c] if c >= 0 else None for c in timit.columns(["AXR", "bcl", "h#", "q"])] == [
        "er",
        "vcl",
        "sil",
        None,
    ]
    classes, names = timit.folding()
    assert len(names) == 39 and names[classes[timit.names.index("ix")]] == "ih"
    assert len(PhoneSet(["aa", "ao", "sh", "zh", "sil"]).folding()[1]) == 5


def test_case_matters_only_in_an_alphabet_that_uses_both():
    assert PhoneSet.from_labels(["AH0", "AH1", "S_B", "spn", ""]).names == ("ah", "s", "sil")
    sampa = PhoneSet.from_labels(["S", "s", "@:", "n"])
    assert sampa.columns(["S", "s"]).tolist() == [1, 3]
    with pytest.raises(InputError, match="'N'"):
        sampa.columns(["N"])


@pytest.mark.parametrize("name", ["a.ctm", "ali.txt"])
def test_labels_may_come_through_a_pipe(name):
    Path(name).write_text(FORMS[name])
    assert labels_of(f"cat {name} |") == EXPECTED
