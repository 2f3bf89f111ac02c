"""Scoring words, preparing a lexicon, and decoding through Kaldi's own programs."""

import gzip
import json
import os
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, make_states, run_sh, shell
from hypothesis import given
from hypothesis import strategies as st
from rapidfuzz.distance import Levenshtein

import gslpy
from gslpy import InputError, score_words, write_archive
from gslpy.io.datadir import write_table
from gslpy.io.text import read_table
from gslpy.io.words import words_of
from gslpy.report.words import best_on_others

PHONES = ["AA", "B", "IY", "M", "S"]
# Homophones, and words that begin others, which only the disambiguation symbols keep apart.
LEXICON = "BAA B AA\nBE B IY\nBEE B IY\nBEAM B IY M\nBOMB B AA M\nMA M AA\nME M IY\nMOSS M AA S\nSAW S AA\nSEE S IY\n"
SPOKEN = {word: phones for word, *phones in map(str.split, LEXICON.splitlines()) if word != "BEE"}
UNIGRAMS = "".join(f"-1 {word} 0\n" for word in SPOKEN)
ARPA = f"\\data\\\nngram 1=12\nngram 2=1\n\n\\1-grams:\n-1 </s>\n-99 <s> 0\n-3 BEE 0\n{UNIGRAMS}\n\\2-grams:\n-1 ME SEE\n\n\\end\\\n"
SENTENCES = st.lists(st.sampled_from("abc"), max_size=9).map(" ".join)


@given(st.lists(st.tuples(SENTENCES.filter(bool), SENTENCES), min_size=1, max_size=4))
def test_word_errors_are_the_edit_distance(pairs):
    found = score_words(*({f"u{n}": pair[side] for n, pair in enumerate(pairs)} for side in (1, 0)))
    errors = sum(Levenshtein.distance(*map(str.split, pair)) for pair in pairs)
    assert found["word_error_rate"] == pytest.approx(100 * errors / found["words"])
    assert found["insertions"] - found["deletions"] == sum(len(b.split()) - len(a.split()) for a, b in pairs)


def test_word_counts_match_compute_wer(kaldi, run):
    rng = np.random.default_rng(0)
    for name in ("ref", "hyp"):
        write_table(name, {f"u{n}": " ".join(rng.choice(list(SPOKEN), rng.integers(9))) for n in range(200)})
    theirs = re.search(r"/ (\d+), (\d+) ins, (\d+) del, (\d+) sub", kaldi("compute-wer --text ark:ref ark:hyp"))
    ours = json.loads(run("score-words", "--json", "hyp", "ark:ref"))
    assert [str(ours[name]) for name in ("words", "insertions", "deletions", "substitutions")] == [*theirs.groups()]


def test_case_punctuation_and_marks_are_not_words():
    assert words_of("“Don’t,” <UNK> she said—‘twenty-one’ [noise] !SIL 5% CAFÉ.") == [
        *("don't", "she", "said", "twenty", "one", "5%", "café")
    ]


def test_a_gain_has_a_paired_interval_over_speakers():
    said = {f"u{n}": "a b c d e f g h i j" for n in range(60)}
    speakers = {key: f"s{n % 6}" for n, key in enumerate(said)}
    baseline = {key: said[key][2 * (2 + n % 6) :] for n, key in enumerate(said)}
    evenly = {key: said[key][2 * (1 + n % 6) :] for n, key in enumerate(said)}
    found = score_words(evenly, said, baseline=baseline, utt2spk=speakers)
    assert (found["word_error_rate"], found["baseline_word_error_rate"]) == pytest.approx((35, 45))
    assert [found["gain"], *found["gain_interval"], found["relative_gain"]] == pytest.approx([10, 10, 10, 100 / 4.5])
    assert found["interval"][0] < 25 and found["interval"][1] > 45
    one = {key: (evenly if speakers[key] == "s0" else baseline)[key] for key in said}
    by_speaker, by_utterance = (score_words(one, said, baseline=baseline, utt2spk=s) for s in (speakers, None))
    assert by_speaker["gain_interval"][0] == 0 < by_utterance["gain_interval"][0]


def test_missing_hypotheses_are_never_passed_over():
    said, found = {"a": "x y", "b": "z w"}, {"a": ["x", "y"]}
    with pytest.raises(InputError, match=r"hypotheses: 1 utterance\(s\) missing: b; --mode all"):
        score_words(found, said)
    assert [score_words(found, said, mode=mode)["word_error_rate"] for mode in ("all", "present")] == [50, 0]
    for hypotheses, references, message in (
        (said, found, "references: 1 utterance"),
        ({"a": "3 14", "b": ""}, said, "words.txt"),
        (said, {"a": "", "b": "<unk>"}, "no words"),
    ):
        with pytest.raises(InputError, match=message):
            score_words(hypotheses, references)


def test_a_speaker_is_scored_at_what_suits_the_others():
    errors = {"low": {"a": 0, "b": 5, "c": 4}, "high": {"a": 9, "b": 1, "c": 2}}
    edits = {setting: {key: np.array([n, 0, 0, 10]) for key, n in own.items()} for setting, own in errors.items()}
    assert best_on_others(edits, {key: key for key in "abc"}) == {"a": "high", "b": "low", "c": "low"}


def write_lang(folder, lexicon=LEXICON, arpa=ARPA):
    Path(folder).mkdir(exist_ok=True)
    Path(folder, "lexicon.txt").write_bytes(lexicon if isinstance(lexicon, bytes) else lexicon.encode())
    Path(folder, "lm.arpa").write_text(arpa)


@pytest.mark.parametrize(
    "lexicon",
    [
        LEXICON.replace("\n", "\r\n").replace(" ", "\t").encode("utf-16"),
        ";;; CMUdict's form\n"
        + re.sub(r"(?m)^\w+", lambda word: word[0].lower(), LEXICON)
        + "BE(2) B IY # again\n<s> SIL\n",
        re.sub(r"(?m)^(\w+)", r"\1 1.0", LEXICON),
    ],
)
def test_a_lexicon_as_people_have_it_gives_the_clean_ones_files(lexicon, caplog):
    write_lang("clean")
    write_lang("theirs", lexicon, ARPA.replace("\n", "\r\n"))
    assert gslpy.prepare_lang("clean", {"u": "SEE ME NOW NOW", "v": ""}, "a") == {"now": 2}
    gslpy.prepare_lang("theirs", {"u": "“See me,” now… now.", "v": ""}, "b")
    assert all(file.read_bytes() == Path("b", file.name).read_bytes() for file in Path("a").iterdir())
    ids = read_table("a/words.txt")
    assert Path("a/text.int").read_text().split() == ["u", ids["SEE"], ids["ME"], ids["<unk>"], ids["<unk>"], "v"]
    assert "lacks 1 word(s), which are 2 of the transcripts' 4: now" in caplog.text


@pytest.mark.parametrize(
    ("lexicon", "arpa", "message"),
    [
        (LEXICON + "ALONE\n", ARPA, "lexicon.txt:11: expected 'word phone...'"),
        (LEXICON + "OFTEN 1.5 B\n", ARPA, "lexicon.txt:11: a pronunciation's probability"),
        ("OTHER B\n", ARPA, "none of the words"),
        (LEXICON, ARPA[:-20], "a whole ARPA model"),
    ],
)
def test_a_bad_lang_is_named_and_nothing_is_written(lexicon, arpa, message):
    write_lang("lang", lexicon, arpa)
    with pytest.raises(InputError, match=message):
        gslpy.prepare_lang("lang", {"u": "ME"}, "out")
    assert not Path("out").exists()


@pytest.fixture(scope="module")
def recogniser(kaldi, tmp_path_factory):
    """Monophones, whose pdfs are five for each kind of pause, then three a phone; and a first pass that errs."""
    folder = tmp_path_factory.mktemp("recogniser")
    said = {}

    def states(key, rng):
        said[key] = rng.choice(list(SPOKEN), 12)
        return [10 + 3 * PHONES.index(phone) + n for word in said[key] for phone in SPOKEN[word] for n in range(3)]

    made = make_states(25, speakers=3, utterances=10, said=states, lead=3.5)
    write_lang(folder / "source")
    write_table(folder / "data/text", {key: " ".join(words) for key, words in said.items()})
    write_table(folder / "data/utt2spk", made.utt2spk)
    write_archive(folder / "data/feats.scp", made.features)
    write_archive(folder / "post.scp", made.posteriors)
    write_archive(folder / "ali.ark", made.labels)
    (folder / "counts").write_text(f"[ {' '.join(map(str, made.counts + 300))} ]\n")
    kaldi(
        f"""'{ROOT}/steps/prepare_lang.sh' source data lang
        mkdir mono && gmm-init-mono lang/topo 1 mono/final.mdl mono/tree
        '{ROOT}/local/kaldi/make_graph.sh' lang mono/tree mono/final.mdl 0.1 mono/graph""",
        cwd=folder,
    )
    return folder


@pytest.fixture
def decode(recogniser, monkeypatch, run):
    """Runs the step in this process, and returns its word error rate."""
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{ROOT}/.kaldi/bin")
    for name in ("mono", "data", "post.scp", "counts", "ali.ark"):
        Path(name).symlink_to(recogniser / name)

    def step(*options, out="out", graph="mono/graph", posteriors="post.scp"):
        run(
            "step",
            "decode-words",
            "--acoustic-scale=0.15",
            "--lattice-beam=1.5",
            *options,
            graph,
            "data",
            posteriors,
            out,
        )
        return score_words(f"{out}/text", "data/text")["word_error_rate"]

    return step


def test_without_smoothing_the_lattices_are_kaldis_own(decode, kaldi):
    decode("--priors=counts", "--strength=0", "--post-decode-acwt=10")
    kaldi(
        """gslpy smooth --method none --priors counts --output-type loglikes post.scp ark:- |
        latgen-faster-mapped --acoustic-scale=0.15 --beam=15 --lattice-beam=1.5 --max-active=7000 --allow-partial \
          mono/final.mdl mono/graph/HCLG.fst ark:- ark:- | lattice-scale --acoustic-scale=10 ark:- ark:theirs"""
    )
    assert gzip.decompress(Path("out/lat.1.gz").read_bytes()) == Path("theirs").read_bytes()
    assert sorted(path.name for path in Path("out").glob("[!.]*")) == ["lat.1.gz", "log", "num_jobs", "text"]


def test_each_pass_removes_word_errors_and_the_second_hears_the_firsts_lattices(decode, kaldi):
    light = "--priors=counts", "--vote-weight=2"
    plain, one, two = (decode(*light, flag, out=flag[2:]) for flag in ("--strength=0", "--passes=1", "--passes=2"))
    assert two < one < 0.8 * plain
    votes = "ark:lattice-to-post --acoustic-scale=0.0825 'ark:gunzip -c passes=1/lat.1.gz|' ark:- | post-to-pdf-post mono/final.mdl ark:- ark:- |"
    kaldi(
        f"""gslpy smooth {" ".join(light)} --units states --features data/feats.scp --utt2spk data/utt2spk --votes "{votes}" \
          --output-type loglikes post.scp ark:- |
        latgen-faster-mapped --acoustic-scale=0.15 --beam=15 --lattice-beam=1.5 --max-active=7000 --allow-partial \
          mono/final.mdl mono/graph/HCLG.fst ark:- ark:by-hand"""
    )
    assert gzip.decompress(Path("passes=2/lat.1.gz").read_bytes()) == Path("by-hand").read_bytes()


def test_a_tuned_model_brings_its_priors(decode, run):
    run("step", "tune", "--objective=decoder", "--units=states", "data", "post.scp", "ali.ark", "tuned")
    assert decode("--model=tuned/model.npz") <= decode("--priors=counts", out="untuned")


def test_jobs_change_no_words_and_leave_no_stale_lattices(decode, kaldi, caplog):
    decode("--priors=counts", "--nj=3")
    split = Path("out/text").read_text()
    kaldi(f"'{ROOT}/local/kaldi/best_paths.sh' mono/graph/words.txt out scored")
    assert Path("out/num_jobs").read_text() == "3\n" and len(Path("scored/paths").read_text().splitlines()) == 28 * 30
    decode("--priors=counts", "--nj=3")
    assert caplog.messages[-1].endswith("up to date")
    Path("out/lat.2.gz").unlink()
    kept = Path("out/lat.1.gz").stat().st_mtime_ns
    decode("--priors=counts", "--nj=3")
    assert Path("out/lat.2.gz").exists() and Path("out/lat.1.gz").stat().st_mtime_ns == kept
    decode("--priors=counts", "--beam=15.5")
    assert [path.name for path in Path("out").glob("*.*") if path.name[0] != "."] == ["lat.1.gz"]
    assert Path("out/num_jobs").read_text() == "1\n" and Path("out/text").read_text() == split


def test_a_pipe_with_job_in_it_gives_each_job_its_own_utterances(decode):
    decode("--priors=counts", "--passes=1", out="whole")
    pipe = "ark:grep ^s$((JOB - 1)) post.scp | copy-feats scp:- ark:- |"
    decode("--priors=counts", "--passes=1", "--nj=3", posteriors=pipe)
    assert Path("out/text").read_text() == Path("whole/text").read_text()
    for jobs in (1, 2):
        with pytest.raises(InputError, match=r"utterance\(s\) missing: s[12]-u0"):
            decode("--priors=counts", "--passes=1", f"--nj={jobs}", posteriors=pipe, out=f"out{jobs}")
        assert not Path(f"out{jobs}/num_jobs").exists()


def test_failures_are_named_and_leave_earlier_results(decode, monkeypatch):
    decode("--priors=counts", "--passes=1")
    before = {path: path.read_bytes() for path in Path("out").glob("*") if path.is_file()}
    shutil.copytree("mono", "broken")
    Path("broken/graph/HCLG.fst").write_bytes(b"not a graph")
    write_archive(
        "narrow.scp", {key: np.full((len(rows), 4), 0.25) for key, rows in gslpy.read_archive("post.scp").items()}
    )
    late = dict(gslpy.read_archive("post.scp"))
    write_archive("late.scp", late | {"s2-u1": late["s2-u1"] * np.nan})
    for options, settings, message in (
        ([], {}, "needs --priors"),
        (["--priors=uniform"], {"posteriors": "narrow.scp"}, "4 columns, but .*final.mdl has 25 pdfs"),
        (["--priors=counts", "--passes=1"], {"posteriors": "late.scp"}, "s2-u1: NaN"),
        (["--priors=counts", "--passes=1"], {"posteriors": "ark:cat post.ark; exit JOB |"}, "failed with status 1"),
        (["--priors=counts"], {"graph": "broken/graph"}, "latgen-faster-mapped failed .*FST"),
        (["--priors=counts"], {"graph": "data"}, "needs HCLG.fst, words.txt, final.mdl"),
    ):
        with pytest.raises(InputError, match=message):
            decode(*options, **settings)
        assert {path: path.read_bytes() for path in Path("out").glob("*") if path.is_file()} == before
    monkeypatch.setenv("PATH", "/usr/bin:/bin")
    with pytest.raises(InputError, match="not on PATH; get them with: micromamba"):
        decode("--priors=counts")


@pytest.mark.parametrize("name", ["lat.1.gz", "text"])
def test_a_labs_own_decoding_is_not_replaced(decode, name):
    Path("out").mkdir()
    Path("out", name).write_text("theirs")
    with pytest.raises(InputError, match="did not make|no step made"):
        decode("--priors=counts")
    assert Path("out", name).read_text() == "theirs"


def test_python_gets_words_from_arrays_and_an_empty_utterance_has_none(decode):
    posteriors, features = (dict(gslpy.read_archive(name)) for name in ("post.scp", "data/feats.scp"))
    empty = {"none": np.zeros((0, 0))}
    speakers = read_table("data/utt2spk") | {"none": "s0"}
    found = gslpy.decode_words(
        "mono/graph",
        posteriors | empty,
        features | empty,
        speakers,
        priors="counts",
        acoustic_scale=0.15,
        lattice_beam=1.5,
    )
    decode("--priors=counts")
    assert found == read_table("out/text") | {"none": ""}


def test_the_task_says_in_one_line_what_it_lacks(corpus):
    options = "--task", "words", "--recipe", "kaldi-data", "--corpus"
    assert "each need a `text`" in run_sh(*options, corpus, check=False).stderr.splitlines()[-1]
    Path("own/lang").mkdir(parents=True)
    shell("gslpy init copy")
    bare = f"{Path(shutil.which('gslpy')).parent}:/usr/bin:/bin"
    failed = shell(f"copy/run.sh {' '.join(options)} own", check=False, PATH=bare)
    assert failed.returncode and re.fullmatch(r".*needs Kaldi's programs.*micromamba create.*\n", failed.stderr)
