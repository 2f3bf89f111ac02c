"""Posteriors that come through a pipe are smoothed, and sent on, a speaker at a time."""

import os
import select
import subprocess
from pathlib import Path

import numpy as np
import pytest
from helpers import assert_tables_close, load, make_states, shell
from hypothesis import given
from hypothesis import strategies as st

import gslpy
from gslpy.errors import InputError
from gslpy.io import arrivals

SMOOTH = "gslpy smooth --features feats.ark --utt2spk utt2spk"


def _bytes_of(table, keys):
    gslpy.write_archive("some.ark", {key: table[key] for key in keys})
    return Path("some.ark").read_bytes()


def _next_bytes(stream, count):
    data = b""
    while len(data) < count and select.select([stream], [], [], 60)[0] and (more := os.read(stream.fileno(), count)):
        data += more
    return data


def _started(flags, source="ark:-"):
    return subprocess.Popen(f"{SMOOTH} {flags} {source} ark:-".split(), stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def test_a_speaker_is_written_before_the_next_one_comes(speech):
    shell(f"{SMOOTH} --units phones post.ark whole.ark")
    keys, whole = list(speech.posteriors), load("whole.ark")
    with _started("--units phones") as process:
        for own in (keys[:3], keys[3:]):
            process.stdin.write(_bytes_of(speech.posteriors, own))
            process.stdin.flush()
            expected = _bytes_of(whole, own)
            assert _next_bytes(process.stdout, len(expected)) == expected
    assert process.returncode == 0


def test_sorted_keys_do_not_wait_for_an_utterance_that_was_passed(speech):
    keys = [key for key in speech.posteriors if key != "s0-u2"]
    with _started("--units phones", "ark,s:-") as process:
        process.stdin.write(_bytes_of(speech.posteriors, keys[:3]))
        process.stdin.flush()
        assert _next_bytes(process.stdout, 6).startswith(b"s0-u0 ")
        process.communicate()


def test_a_broken_promise_of_sorted_keys_is_an_error(speech):
    _bytes_of(speech.posteriors, ["s0-u0", "s1-u0", "s1-u1", "s1-u2", "s0-u1"])
    with pytest.raises(InputError, match="s0-u1 is out of order"):
        gslpy.smooth_posteriors("ark,s:cat some.ark |", speech.features, speech.utt2spk, units="phones")


@pytest.mark.parametrize("output_type", ["probs", "loglikes"])
def test_a_pipe_gives_what_a_file_gives_in_any_order(output_type, monkeypatch):
    monkeypatch.setattr(arrivals, "_PIECE", 50_000)
    made = make_states(speakers=3, utterances=3, frames=200)
    made.posteriors["s1-u1"], made.features["s1-u1"] = np.zeros((0, 60)), np.zeros((0, 12))
    options = {"units": "states", "priors": made.counts, "output_type": output_type}

    @given(st.permutations(list(made.posteriors)), st.integers(6, 9))
    def check(keys, count):
        _bytes_of(made.posteriors, keys[:count])
        from_file, from_pipe = (
            gslpy.smooth_posteriors(source, *made.given[1:], **options) for source in ("some.ark", "cat some.ark |")
        )
        assert_tables_close(from_pipe, from_file, atol=0)

    check()


def test_only_the_speakers_in_hand_are_kept_on_disk(monkeypatch):
    monkeypatch.setattr(arrivals, "_PIECE", 1)
    made = make_states(speakers=30, utterances=2, frames=100)
    _bytes_of(made.posteriors, made.posteriors)
    spool, files, most = arrivals.spool, [], []

    def counted():
        files.append(spool())
        most.append(sum(not file.closed for file in files))
        return files[-1]

    monkeypatch.setattr(arrivals, "spool", counted)
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    gslpy.smooth_posteriors("cat some.ark |", *made.given[1:], units="states", out="out.ark")
    assert len(files) > 60
    assert max(most) < 16
    assert all(file.closed for file in files)


@pytest.mark.parametrize(
    ("source", "message"),
    [("cat post.ark; exit 3", "failed with status 3"), ("head -c -9 post.ark", "s1-u2.*cut short")],
)
def test_after_a_failure_a_pipe_has_whole_records_and_a_file_is_absent(speech, source, message):
    for out in ("ark:| cat >part.ark", "out.ark"):
        with pytest.raises(InputError, match=message):
            gslpy.smooth_posteriors(f"ark:{source} |", speech.features, speech.utt2spk, units="phones", out=out)
    assert list(load("part.ark"))[:3] == list(speech.posteriors)[:3]
    assert not Path("out.ark").exists()
    assert shell(f"{SMOOTH} --units phones 'ark:{source} |' ark:- >/dev/null", check=False).returncode == 1


def test_kaldi_fails_when_a_pipe_from_gslpy_has(speech, kaldi):
    kaldi(f"copy-matrix 'ark:cat post.ark | {SMOOTH} --units phones ark:- ark:- |' ark:whole.ark")
    with pytest.raises(AssertionError, match="cut short"):
        kaldi(f"copy-matrix 'ark:head -c -9 post.ark | {SMOOTH} --units phones ark:- ark:- |' ark:part.ark")


def test_a_command_that_replaces_the_input_starts_only_once_that_has_been_read():
    made = make_states(speakers=6)  # more than a pipe holds
    gslpy.write_archive("post.ark", made.posteriors)
    expected = gslpy.smooth_posteriors("post.ark", *made.given[1:], units="states")
    gslpy.smooth_posteriors("ark:cat post.ark |", *made.given[1:], units="states", out="ark:| cat >post.ark")
    assert_tables_close(load("post.ark"), expected, atol=0)


def test_units_in_doubt_are_decided_on_the_whole_pipe(speech, caplog):
    """The first speaker's frames are shuffled, and alone would not pass for phones."""
    tables = {"a": speech.posteriors["s0-u0"][np.random.default_rng(0).permutation(100)]} | speech.posteriors
    _bytes_of(tables, tables)
    assert_tables_close(gslpy.smooth_posteriors("cat some.ark |"), gslpy.smooth_posteriors("some.ark"), atol=0)
    assert caplog.text.count("units: phones") == 2
