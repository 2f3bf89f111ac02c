import functools
import hashlib
import http.server
import os
import shutil
import threading
from pathlib import Path

import numpy as np
import pytest
import soundfile
from helpers import ROOT, assert_tables_close, load, read_ctm, shell

from gslpy import InputError, write_archive
from gslpy.corpora import sample_download
from gslpy.corpora.kaldi_data import read_kaldi_data
from gslpy.corpora.timit import CORE_TEST, KALDI_DEV, read_sample, read_timit
from gslpy.io.datadir import read_data_dir
from gslpy.io.label_files import write_textgrids


def write_speakers(folders, sentences, case=str.upper):
    """Every sentence is a link to the same short recording and labels."""
    if not Path("one.wav").exists():
        soundfile.write("one.wav", np.random.default_rng(0).uniform(-0.1, 0.1, 1600), 16_000, "PCM_16", format="NIST")
        Path("one.phn").write_text("0 500 h#\n500 900 q\n900 1600 ax-h\n")
    for folder in folders:
        Path(folder).mkdir(parents=True)
        for sentence in sentences:
            for ending in ("wav", "phn"):
                os.link(f"one.{ending}", Path(folder, case(f"{sentence}.{ending}")))


def write_timit(
    root, case, train=462, sentences=("sa1", "sa2", "si1", "si2", "si3", "sx1", "sx2", "sx3", "sx4", "sx5")
):
    others = [f"mzzz{n}" for n in range(168 - 74 if train == 462 else 2)]
    parts = {"train": [f"f{n:03}0" for n in range(train)], "test": [*sorted(CORE_TEST | KALDI_DEV), *others]}
    folders = [Path(root, case(f"{part}/dr{n % 8 + 1}/{name}")) for part in parts for n, name in enumerate(parts[part])]
    write_speakers(folders, sentences, case)


def sizes(corpus, fold="."):
    return [len(keys) for keys in corpus.description.folds[fold].values()]


def test_timit_splits_have_the_published_sizes():
    from lhotse.recipes.timit import get_speakers

    assert tuple(map(set, get_speakers())) == (KALDI_DEV, CORE_TEST)
    write_timit("timit/TIMIT", str.upper)
    assert sizes(read_timit(Path("timit"), "paper")) == [2544, 1152, 192]
    assert sizes(read_timit(Path("timit"), "kaldi")) == [3696, 400, 192]


def test_timit_in_any_case_at_any_level_and_with_litter():
    write_timit("a/data", str.upper, 4, ["sa1", "sx1"])
    write_timit("b", str.lower, 4, ["sa1", "sx1"])
    for sound in list(Path("a").rglob("*.WAV")):
        shutil.copy(sound, f"{sound}.wav")
        sound.with_name(f"._{sound.name}").write_bytes(b"junk")
        sound.with_name(".DS_Store").write_bytes(b"junk")
    first, *others = (read_timit(Path(root), "paper") for root in ("a", "a/data", "b"))
    assert [interval.label for interval in first.entries[0].phones] == ["sil", "<unscored>", "ax"]
    for other in others:
        assert other.description == first.description
        assert [entry[1:] for entry in other.entries] == [entry[1:] for entry in first.entries]
    next(Path("b").rglob("mdab0/sx1.phn")).unlink()
    with pytest.raises(InputError, match="mdab0: sx1 has no .phn"):
        read_timit(Path("b"), "paper")


def test_the_sample_tests_every_speaker_once(data, caplog):
    corpus = read_sample(data / "timit-sample")
    assert sizes(corpus, "fold3") == [80, 16, 32]
    tested = [key for parts in corpus.description.folds.values() for key in parts["test"]]
    assert sorted(tested) == [entry.utterance.id for entry in corpus.entries]
    assert {key[:5] for key in corpus.description.folds["fold0"]["dev"]} == {"faem0", "mbma1"}
    assert "labels stopped early" in caplog.text


@pytest.fixture
def bare_machine(monkeypatch, tmp_path):
    """No sample anywhere, and no conda. `timit/` holds a stand-in for it."""
    write_speakers([f"timit/dr1-f{n:03}0" for n in range(16)], [f"sx{n}" for n in range(8)], str.lower)
    monkeypatch.setattr(sample_download, "_SYSTEM_FOLDERS", ())
    for name in ("NLTK_DATA", "GSLPY_DATA", "CONDA_PREFIX"):
        monkeypatch.delenv(name, raising=False)
    for name in ("HOME", "XDG_CACHE_HOME", "PATH"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    Path("home").mkdir()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}/timit.zip"
        server.shutdown()


def test_the_sample_is_downloaded_checked_and_kept(bare_machine):
    digest = hashlib.sha256(Path(shutil.make_archive("timit", "zip", ".", "timit")).read_bytes()).hexdigest()
    with pytest.raises(InputError, match="pass the folder with --corpus"):
        sample_download.find_sample(bare_machine, "0" * 64)
    folder = sample_download.find_sample(bare_machine, digest)
    Path("timit.zip").unlink()
    assert sample_download.find_sample(bare_machine, digest) == folder
    assert sizes(read_sample(folder), "fold0") == [80, 16, 32]


def test_a_copy_on_the_machine_comes_first_then_the_download_and_conda_last(bare_machine):
    script = (
        "#!/bin/sh\nPATH=/usr/bin:/bin\n: >conda-ran\n"
        'mkdir -p "$6/lib/nltk_data/corpora" && cp -r timit "$6/lib/nltk_data/corpora"\n'
    )
    Path("home/mamba").write_text(script)
    Path("home/mamba").chmod(0o755)
    digest = hashlib.sha256(Path(shutil.make_archive("timit", "zip", ".", "timit")).read_bytes()).hexdigest()
    shutil.copytree("timit", "home/nltk_data/corpora/timit")
    assert sample_download.find_sample(bare_machine, digest) == Path("home/nltk_data/corpora/timit").absolute()
    shutil.rmtree("home/nltk_data")
    shutil.rmtree(sample_download.find_sample(bare_machine, digest))
    assert not Path("conda-ran").exists()
    Path("timit.zip").unlink()
    assert sample_download.find_sample(bare_machine, digest).name == "timit-sample" and Path("conda-ran").exists()


@pytest.fixture
def mine(corpus):
    return Path(shutil.copytree(corpus, "my corpus é"))


def dev_tables(run, root):
    """Features and frame labels, by way of the manifests and the data directories."""
    run("prepare", "--corpus", root, "manifests")
    run("make-data", "manifests", "data")
    run("features", "data/dev", "feats.ark")
    run("labels", "--phones", "manifests/phones.txt", "feats.ark", "data/dev/phones.ctm", "labels.ark")
    return load("feats.ark"), load("labels.ark", True)


def rewrite(path, change):
    path.write_text("".join(f"{change(*line.split(None, 1))}\n" for line in reversed(path.read_text().splitlines())))


@pytest.mark.parametrize("variant", ["relative", "pipes", "segments", "alignments", "textgrids", "features", "lhotse"])
def test_data_directories_as_labs_have_them(run, corpus, mine, variant):
    features, labels = dev_tables(run, corpus)
    dev, timed = mine / "dev", read_ctm(mine / "dev/phones.ctm")
    (dev / "spk2utt").unlink()
    if variant == "relative":
        rewrite(dev / "wav.scp", lambda key, _: f"{key}\taudio/{key}.wav\r")
    elif variant == "pipes":
        rewrite(dev / "wav.scp", lambda key, _: f"{key} cat audio/{key}.wav |")
    elif variant == "segments":
        sounds = [soundfile.read(mine / f"audio/{key}.wav", dtype="int16")[0] for key in timed]
        soundfile.write(mine / "long.wav", np.concatenate(sounds), 16_000)
        ends = np.cumsum([len(sound) for sound in sounds]) / 16_000
        spans = list(zip(timed, [0, *ends[:-1]], [*ends[:-1], -1]))
        (dev / "wav.scp").write_text("long long.wav\n")
        (dev / "segments").write_text("".join(f"{key} long {start} {end}\n" for key, start, end in spans))
        lines = (
            f"long 1 {start + a:.2f} {b - a:.2f} {phone}\n" for key, start, _ in spans for a, b, phone in timed[key]
        )
        (dev / "phones.ctm").write_text("".join(lines))
    elif variant == "alignments":
        (dev / "phones.ctm").unlink()
        shutil.copy("manifests/phones.txt", mine)
        write_archive(dev / "ali.ark", {key: values + 1 for key, values in labels.items()})
    elif variant == "textgrids":
        (dev / "phones.ctm").unlink()
        write_textgrids(
            dev / "textgrids/by speaker",
            ((k, [i._replace(label=i.label.upper()) for i in v]) for k, v in timed.items()),
        )
    elif variant == "features":
        for part in ("train", "dev", "test"):
            run("features", mine / part, mine / part / "feats.scp")
            (mine / part / "wav.scp").unlink()
    else:
        import lhotse

        manifests = [lhotse.load_manifest(f"manifests/{kind}.jsonl.gz") for kind in ("recordings", "supervisions")]
        lhotse.validate_recordings_and_supervisions(*manifests)
        cuts = lhotse.CutSet.from_manifests(*manifests).trim_to_supervisions()
        cuts.filter(lambda cut: cut.id in timed).to_file(mine / "cuts_dev.jsonl.gz")
        shutil.rmtree(dev)
    before = sorted(mine.rglob("*"))
    found = dev_tables(run, mine)
    assert_tables_close(found[0], features, atol=0)
    assert_tables_close(found[1], labels, atol=0)
    assert sorted(mine.rglob("*")) == before
    assert (
        shell("cd data/dev && LC_ALL=C sort -c utt2spk && LC_ALL=C sort -c spk2utt && wc -l <spk2utt").stdout.strip()
        == "2"
    )


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("dev/utt2spk", " dev0", " train0", "speaker.* two of train, dev and test: train0"),
        ("test/phones.ctm", " aa\n", " oops\n", "test: utterance test0-0: .*'oops'"),
        ("dev/wav.scp", "dev0-1.wav", "gone.wav", "utterance dev0-1: .*gone.wav: no such file"),
        ("dev/utt2spk", "dev0-1 dev0\n", "", "utt2spk: 1 utterance.* missing: dev0-1"),
        ("dev/phones.ctm", "dev0-1 1 0.0000", "dev0-1 1 9.0000", "utterance dev0-1: .*audio ends"),
    ],
)
def test_a_faulty_corpus_is_refused(run, mine, file, old, new, message):
    (mine / file).write_text((mine / file).read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        run("prepare", "--corpus", mine, "manifests")
    assert not Path("manifests").exists()


def test_transcripts_travel_through_manifests_and_data_directories(run, mine):
    import lhotse

    said = {"dev0-0": 'Naïve, "quoted" words; here', "dev0-1": "", "dev1-4": "# ONE"}
    (mine / "dev/text").write_text("".join(f"{key} {words}\r\n" for key, words in said.items()))
    run("prepare", "--corpus", mine, "manifests")
    supervisions = lhotse.load_manifest("manifests/supervisions.jsonl.gz")
    assert {s.id: s.text for s in supervisions if s.text is not None} == said
    run("make-data", "manifests", "data")
    assert {u.id: u.text for u in read_data_dir(Path("data/dev")) if u.text is not None} == said
    (mine / "dev/text").unlink()
    run("prepare", "--corpus", mine, "manifests")
    run("make-data", "manifests", "data")
    assert not Path("data/dev/text").exists()


def test_timits_sentences_are_its_transcripts(data):
    said = {entry.utterance.id: entry.utterance.text for entry in read_sample(data / "timit-sample").entries}
    words = (data / "timit-sample/dr1-fvmh0/sx26.wrd").read_text().split()[2::3]
    assert all(said.values()) and said["fvmh0_sx26"].lower().strip(".?").split() == words


def test_an_empty_split_is_refused(mine):
    for name in ("wav.scp", "utt2spk"):
        (mine / "dev" / name).write_text("")
    with pytest.raises(InputError, match="dev: no utterances"):
        read_kaldi_data(mine)


def test_validate_lists_every_problem(run, mine):
    assert "10 utterance(s), no problems" in run("validate", mine / "dev")
    rewrite(mine / "dev/wav.scp", lambda key, _: f"{key} audio/{key}.wav")
    (mine / "audio/dev0-0.wav").unlink()
    (mine / "audio/dev0-1.wav").write_bytes((mine / "audio/dev0-1.wav").read_bytes()[:39_999])
    with open(mine / "dev/utt2spk", "a") as table, open(mine / "dev/phones.ctm", "a") as ctm:
        print("dev1-0 dev1\nstray dev1", file=table)
        print("dev1-1 1 0.1 0.5 aa", file=ctm)
    with pytest.raises(InputError) as caught:
        run("validate", mine / "dev")
    for part in ("dev0-0.wav: no such", "cut short", "duplicate key dev1-0", "missing: stray", "overlaps", "disagree"):
        assert part in str(caught.value)


def test_validate_an_archive(run, speech):
    assert all("6 utterance(s), no" in run("validate", name) for name in ("post.scp", "ark:cat labels.ark |"))
    Path("bad").write_bytes(b"a [ 1 2 ]\nb [ nan 1 ]\nc [ 1 ]\na [ 1 2 ]\nd [ 1")
    with pytest.raises(InputError, match=r"(?s)4 problem.*duplicate key a.*d: .*cut short.*b: NaN.*c: 1 columns"):
        run("validate", "bad")


def test_attached_posteriors_are_read_by_plain_lhotse(run, corpus):
    import lhotse

    recordings = lhotse.RecordingSet.from_dir(corpus / "audio", "dev0-*.wav")
    lhotse.CutSet.from_manifests(recordings).map(
        lambda cut: cut.truncate(offset=0.5, duration=1.0, preserve_id=True)
    ).to_file("cuts.jsonl")
    run("features", "cuts.jsonl", "feats.ark")
    run("attach", "feats.ark", "cuts.jsonl", "out/cuts.jsonl.gz")
    found = {cut.id: cut.load_posteriors() for cut in lhotse.load_manifest("out/cuts.jsonl.gz")}
    assert_tables_close(dict(sorted(found.items())), load("feats.ark"), atol=0)
    assert [matrix.shape for matrix in found.values()] == [(98, 26)] * 5


def test_forced_alignment_rebuilds_the_librispeech_labels(data, run):
    pytest.importorskip("pocketsphinx", reason="needs the align extra")
    keys = {part: (data / f"librispeech/{part}/text").read_text().splitlines()[2] for part in ("train", "dev", "test")}
    for line in keys.values():
        key, words = line.split(None, 1)
        folder = Path("LibriSpeech", *key.lstrip("0").split("-")[:2])
        folder.mkdir(parents=True)
        for name in (key.lstrip("0"), f"{key.lstrip('0')}9"):
            shutil.copy(data / f"librispeech/audio/{key}.opus", folder / f"{name}.opus")
        (folder / "x.trans.txt").write_text(f"{key.lstrip('0')} {words}\n{key.lstrip('0')}9 QXZQ\n")
    shell(f"'{ROOT}/local/align_corpus.py' --speakers '{ROOT}/local/librispeech' LibriSpeech out")
    for part in keys:
        assert "not in the dictionary: qxzq" in Path(f"out/{part}/skipped").read_text()
        (key, ours), *_ = read_ctm(f"out/{part}/phones.ctm").items()
        theirs, times = read_ctm(data / f"librispeech/{part}/phones.ctm")[key], np.arange(0.005, ours[-1].end, 0.01)
        at = [[next((i.label for i in labels if i.end > time), "") for time in times] for labels in (ours, theirs)]
        assert np.mean(np.equal(*at)) > 0.85
