"""gslpy replaces a file that was named as the output, or one that it made there, and no other."""

import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, assert_tables_close, load

import gslpy
from gslpy import InputError, write_archive

GRIDS = "smooth", "--output-type", "textgrid", "--phones", "phones.txt"


def contents(folder="."):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "command",
    [
        "smooth --features feats.ark post.ark feats.ark",
        "smooth --features feats.ark post.ark feats.scp",
        "smooth --features feats.scp post.ark ark:feats.ark",
        "smooth --features feats.ark post.ark link",
        "smooth --utt2spk utt2spk post.ark utt2spk",
        "smooth --phones phones.txt --output-type ctm post.ark phones.txt",
        "smooth post.scp post.ark",
        "tune post.ark labels.ark labels.ark",
        "train --epochs 1 feats.ark labels.ark feats.ark",
        "labels feats.ark labels.ark feats.ark",
    ],
)
def test_no_output_replaces_an_input(speech, run, command):
    Path("link").symlink_to("feats.ark")
    before = contents()
    with pytest.raises(InputError, match="would replace"):
        run(*command.split())
    assert contents() == before


def test_python_keeps_an_archive_that_it_was_given_open(speech):
    with pytest.raises(InputError, match="would replace one of the inputs"):
        gslpy.smooth_posteriors(speech.posteriors, gslpy.read_archive("feats.scp"), out="feats.ark")


def test_a_table_may_be_smoothed_in_place(speech, run):
    run("smooth", "post.scp", "post.scp")
    assert_tables_close(load("post.scp"), gslpy.smooth_posteriors(speech.posteriors), atol=0)


def test_an_implied_archive_is_replaced_only_if_it_was_an_earlier_outputs(speech, run):
    shutil.copy("feats.ark", "test.ark")
    with pytest.raises(InputError, match="test.ark, which is not an earlier output's"):
        run("smooth", "post.ark", "test.scp")
    assert_tables_close(load("test.ark"), speech.features)
    run("smooth", "post.ark", "out.scp")
    run("smooth", "--method", "none", "post.ark", "out.scp")
    assert_tables_close(load("out.scp"), speech.posteriors)


def test_a_script_file_as_the_output_says_where_each_record_goes(speech, run):
    run("smooth", "post.ark", "out.scp")
    with pytest.raises(InputError, match="must list a file for each utterance"):
        run("smooth", "post.ark", "scp:out.scp")
    assert not list(Path().glob("*:*"))
    Path("places").write_text("".join(f"{key} {key}.mat\n" for key in speech.posteriors))
    run("smooth", "--method", "none", "post.ark", "scp:places")
    assert_tables_close(load("scp:places"), speech.posteriors)


def test_textgrids_replace_their_own_and_leave_everybody_elses(speech, run):
    run(*GRIDS, "post.ark", "grids")
    theirs = Path("grids/s0-u0.TextGrid").read_text().replace('"phones"', '"by hand"')
    Path("grids/notes.TextGrid").write_text(theirs)
    write_archive("few.ark", {"s0-u0": speech.posteriors["s0-u0"]})
    run(*GRIDS, "few.ark", "grids")
    assert sorted(path.name for path in Path("grids").glob("*.TextGrid")) == ["notes.TextGrid", "s0-u0.TextGrid"]
    Path("grids/s0-u0.TextGrid").write_text(theirs)  # corrected in Praat
    before = contents("grids")
    with pytest.raises(InputError, match="edited since: s0-u0.TextGrid"):
        run(*GRIDS, "post.ark", "grids")
    assert contents("grids") == before


def test_textgrids_of_format_1_count_as_our_own(speech, run):
    from gslpy.io.intervals import Interval
    from gslpy.io.label_files import write_textgrids

    write_textgrids(Path("grids"), [("gone", [Interval(0, 0.0475, "aa"), Interval(0.0475, 0.135, "b")])])
    Path("grids/.gslpy-files.json").unlink()
    run(*GRIDS, "post.ark", "grids")
    assert {path.stem for path in Path("grids").glob("*.TextGrid")} == set(speech.posteriors)


@pytest.mark.parametrize("name", ["phones.ctm", "textgrids/test0-0.TextGrid", "posteriors.ark"])
def test_apply_leaves_a_corpus_its_own_files(run, corpus, name):
    Path("mine/textgrids").mkdir(parents=True)
    Path("mine/audio").mkdir()
    shutil.copy(corpus / "audio/test0-0.wav", "mine/audio")
    Path("mine", name).write_text("test0-0 1 0.00 0.31 aa\n")
    before = contents("mine")
    with pytest.raises(InputError, match="would (be )?replace"):
        run("apply", ROOT / "tests/stored/format2", "mine/audio", "mine")
    assert contents("mine") == before


def test_make_data_leaves_a_labs_data_directory(run, corpus):
    shutil.copytree(corpus, "theirs", ignore=shutil.ignore_patterns(".*"))
    ctm = Path("theirs/dev/phones.ctm")
    ctm.write_text(ctm.read_text().replace("00 ", " "))
    run("prepare", "--corpus", "theirs", "manifests")
    before = ctm.read_bytes()
    with pytest.raises(InputError, match="gslpy did not make"):
        run("make-data", "manifests", "theirs")
    assert ctm.read_bytes() == before


def test_a_hang_up_leaves_no_part_file(corpus):
    Path("data").mkdir()
    Path("data/wav.scp").write_text(f"u touch waiting; sleep 1; cat '{corpus}/audio/dev0-0.wav' |\n")
    Path("data/utt2spk").write_text("u s\n")
    default = lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL)  # noqa: E731
    with subprocess.Popen(["gslpy", "features", "data", "out.ark"], preexec_fn=default) as process:
        while not Path("waiting").exists():
            time.sleep(0.02)
        assert any(name.endswith(".part") for name in os.listdir())
        process.send_signal(signal.SIGHUP)
    assert process.returncode == 129 and sorted(os.listdir()) == ["data", "waiting"]


def test_fewer_jobs_leave_no_shards_of_an_earlier_run(speech, run):
    Path("data").mkdir()
    shutil.copy("utt2spk", "data")
    run("step", "smooth", "--nj", 2, "data", "post.scp", "out")
    run("step", "smooth", "--method", "none", "data", "post.scp", "out")
    assert [path.name for path in Path("out").glob("*.ark")] == ["smooth.ark"]
    np.testing.assert_allclose(load("out/feats.scp")["s1-u0"], speech.posteriors["s1-u0"], atol=1e-6)
