"""`adapt` and `transcribe`, on small random models. The real one is in the slow suite."""

import shutil
import sys
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
from helpers import LETTERS, PIECES, ROOT, make_network, read_ctm, shell
from scipy.special import softmax

import gslpy
from gslpy import InputError, limits
from gslpy.io.datadir import read_data_dir, write_table
from gslpy.io.intervals import read_tiers
from gslpy.io.text import read_table
from gslpy.io.units import Units
from gslpy.pretrained import network as networks
from gslpy.pretrained import speed
from gslpy.pretrained.network import Network

transformers = pytest.importorskip("transformers", reason="needs the pretrained extra")


def sounds(folder="audio", count=3, seconds=0.6):
    rng = np.random.default_rng(0)
    Path(folder).mkdir()
    made = {f"u{n}": rng.uniform(-0.5, 0.5, round(16_000 * seconds) + 77 * n).astype("f") for n in range(count)}
    for key, samples in made.items():
        soundfile.write(f"{folder}/{key}.wav", samples, 16_000, "FLOAT")
    return made


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    return make_network(tmp_path_factory.mktemp("network"))


@pytest.fixture
def transcribed(network):
    """A folder of sounds, each beside what the network hears in it."""
    sounds()
    texts = gslpy.transcribe(network, "audio", strength=0)
    for key, text in texts.items():
        Path(f"audio/{key}.txt").write_text(text)
    return texts


@pytest.mark.parametrize(
    ("kind", "names", "settings", "shift"),
    [
        ("hubert", LETTERS, {}, 0.02),
        ("wavlm", [*LETTERS[1:], "<blk>"], {}, 0.02),
        ("wav2vec2", PIECES, {"add_adapter": True, "num_adapter_layers": 1}, 0.04),
        ("sew", LETTERS, {}, 0.02),
    ],
)
def test_a_models_own_words_are_those_of_its_pipeline_and_it_can_be_adapted(kind, names, settings, shift):
    folder = make_network("network", kind, names, **settings)
    recognise = transformers.pipeline("automatic-speech-recognition", str(folder), device="cpu")
    expected = {
        key: " ".join(recognise(samples)["text"].replace("▁", " ").split()) for key, samples in sounds().items()
    }
    assert all(expected.values()) and gslpy.transcribe(folder, "audio", strength=0, precision="float32") == expected
    for key, text in expected.items():
        Path(f"audio/{key}.lab").write_text(text.upper())
    model = gslpy.adapt(folder, "audio", seed_vote_weight=1, precision="float32")
    assert model.dev["before"] == 0 and model.units.frame_shift == shift and model.seeds.points.shape[1] > 16
    assert gslpy.transcribe(model, "audio").keys() == expected.keys()


@pytest.mark.parametrize("settings", [{}, {"feat_extract_norm": "layer", "conv_bias": True}, {"conv_bias": True}])
def test_the_first_layers_give_in_blocks_what_they_give_whole(settings, monkeypatch):
    import torch

    monkeypatch.setattr(speed, "_BLOCK", 50)
    model = transformers.AutoModelForCTC.from_pretrained(make_network("network", **settings)).eval()
    layers, samples = model.wav2vec2.feature_extractor, 0.3 + torch.from_numpy(sounds()["u1"])[None]
    with torch.inference_mode():
        expected = layers(samples)
        speed.speed_up(model, bfloat16=False)
        monkeypatch.setattr(torch.nn.functional, "conv1d", None)
        np.testing.assert_allclose(layers(samples), expected, atol=1e-4 * float(expected.abs().max()))


def test_bfloat16_is_close_to_float32_but_not_the_same(network):
    samples = sounds()["u0"]
    exact, rounded = (Network(str(network), precision=name)(samples)[1].astype("f") for name in ("float32", "bfloat16"))
    assert 0 < abs(exact - rounded).mean() < 0.1 * exact.std()


def test_the_commands_write_text_times_and_grids(run, network, transcribed):
    assert "0.0% before" in run("adapt", "--seed-vote-weight", 2, network, "audio", "model.npz")
    soundfile.write("audio/empty.wav", np.zeros(0), 16_000)
    soundfile.write("audio/click.wav", np.ones(50) / 2, 44_100)
    for _ in range(2):
        run("transcribe", "--strength", 0, "model.npz", "audio", "out")
    assert read_table("out/text", empty=True) == transcribed | {"empty": "", "click": ""}
    words = read_ctm("out/words.ctm")["u0"]
    assert [word.label for word in words] == transcribed["u0"].split()
    assert gslpy.transcribe(network, "audio/u0.wav", strength=0, times=True)["u0"][-1] == pytest.approx(words[-1])
    (tier,) = read_tiers(Path("out/textgrids/u0.TextGrid"))
    assert [entry[2] for entry in tier.entries if entry[2]] == transcribed["u0"].split() and tier.entries[-1][1] == 0.6
    Path("out/text").write_text("u0 corrected by hand\n")
    with pytest.raises(InputError, match="edited since: text"):
        run("transcribe", network, "audio", "out")


def test_a_folder_a_data_directory_and_manifests_give_the_same_model(network, transcribed):
    write_table("data/wav.scp", {key: f"audio/{key}.wav" for key in transcribed})
    write_table("data/utt2spk", {key: key for key in transcribed})
    write_table("data/text", transcribed)
    import lhotse

    recordings = [lhotse.Recording.from_file(f"audio/{key}.wav") for key in transcribed]
    said = [lhotse.SupervisionSegment(r.id, r.id, 0, r.duration, text=transcribed[r.id]) for r in recordings]
    lhotse.RecordingSet(recordings).to_file("recordings.jsonl")
    lhotse.SupervisionSet(said).to_file("supervisions.jsonl")
    first, *others = (gslpy.adapt(network, data, seed_vote_weight=1).seeds.points for data in ("audio", "data", "."))
    assert all((points == first).all() for points in others)
    assert len(gslpy.adapt(network, "data", utterances=["u0", "u1"], seed_vote_weight=1).seeds.points) < len(first)


def test_an_adapted_model_knows_its_network_wherever_it_is_and_refuses_any_other(network, transcribed):
    shutil.copytree(network, "here")
    gslpy.adapt("here", "audio", "model.npz")
    Path("here").rename("moved")
    with pytest.raises(InputError, match="cannot load the model /.*here"):
        gslpy.transcribe("model.npz", "audio")
    assert gslpy.transcribe("model.npz", "audio", pretrained="moved", strength=0) == transcribed
    weights = transformers.AutoModelForCTC.from_pretrained("moved")
    weights.wav2vec2.encoder.layers[1].attention.q_proj.weight.data[3, 4] += 1e-3
    weights.save_pretrained("moved")
    with pytest.raises(InputError, match="moved has other weights"):
        gslpy.transcribe("model.npz", "audio", pretrained="moved")


def test_what_is_not_a_ctc_model_gets_one_line(network, monkeypatch):
    sounds()
    transformers.WhisperConfig().save_pretrained("whisper")
    transformers.AutoModel.from_pretrained(network).save_pretrained("headless")
    shutil.copytree(network, "cut")
    Path("cut/model.safetensors").write_bytes(Path("cut/model.safetensors").read_bytes()[:999])
    shutil.copytree(network, "mute", ignore=shutil.ignore_patterns("*token*", "vocab.json"))
    gslpy.SmoothingModel().save("tuned.npz")
    for name, message in {
        "whisper": "whisper is a whisper model, but a CTC model is needed",
        "headless": "lacks 2 of its weights.*fine-tuned with CTC",
        "cut": "cannot load the model cut",
        "mute": "vocabulary",
        "tuned.npz": "from `gslpy tune`",
        "lost.npz": "no such file",
    }.items():
        with pytest.raises(InputError, match=f"^[^\n]*{message}[^\n]*$"):
            gslpy.transcribe(name, "audio", "out")
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(InputError, match=r"need an extra: pip install \".\[pretrained]"):
        gslpy.transcribe(network, "audio", "out")
    assert not Path("out").exists()


def test_bad_speech_is_refused_before_any_network_is_loaded(monkeypatch):
    sounds()

    def refused(message, *arguments):
        with pytest.raises(InputError, match=message):
            gslpy.adapt("no network", "audio", *arguments)

    Path("audio/u0.TXT").write_text("a")
    refused(r"2 utterance\(s\) have no transcript: u1, u2")
    for name in ("u1.txt", "u2.wav.txt", "u0.lab"):
        Path("audio", name).write_text("b")
    refused("u0.TXT and u0.lab say different things")
    Path("audio/u0.lab").write_text("A.")
    refused("would replace one of the inputs", "audio/u1.txt")
    monkeypatch.setattr(limits, "MAX_TRANSCRIBED", 1e-4)
    refused("exceeds the limit")


class Ticker:
    """Hears a word at each click. Every other window hears them all a frame late, as real ones may."""

    rate, at_once, digest = 16_000, 1, ""
    units = Units("ctc", 3, ("<blk>", "▁a", "▁b"), blank=0, frame_shift=0.02)

    def __init__(self, *_, **__):
        Ticker.lengths = []

    def sharing_threads(self, windows):
        return nullcontext()

    def __call__(self, samples, states):
        self.lengths.append(len(samples))
        path = np.rint(4 * samples[: len(samples) // 320 * 320].reshape(-1, 320).max(axis=1)).astype(int)
        return softmax(20 * np.eye(3)[np.roll(path, len(self.lengths) % 2)], axis=1), np.zeros((len(path), 0))


def test_no_word_of_a_long_recording_is_lost_or_doubled_where_it_is_cut(monkeypatch):
    rng = np.random.default_rng(0)
    frames = np.cumsum(rng.choice([2, 2, 2, 2, 3, 9], 12_000))
    said = rng.integers(1, 3, len(frames))
    samples = np.zeros(320 * (frames[-1] + 9), np.int16)
    samples[320 * frames + 160] = 8192 * said
    soundfile.write("talk.wav", samples, 16_000)
    monkeypatch.setattr(networks, "Network", Ticker)
    words = gslpy.transcribe("ticker", "talk.wav", strength=0, times=True)["talk"]
    assert [word.label for word in words] == [" ab"[n] for n in said] and max(Ticker.lengths) < 30 * 16_000
    assert abs(np.array([word.start for word in words]) - 0.02 * frames - 0.01).max() < 0.011


def published(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def parts_of(script, files):
    published(Path("public corpus"), files)
    shell(f"'{ROOT}/local/prepare_{script}.sh' 'public corpus' out")
    parts = {part.name: read_data_dir(part) for part in Path("out").iterdir()}
    speakers = {name: sorted({u.speaker for u in part}) for name, part in parts.items()}
    return SimpleNamespace(speakers=speakers, first={name: part[0] for name, part in parts.items()})


def test_an4_as_it_is_distributed():
    files = {}
    for part, folder, speakers, line in (
        ("train", "an4_clstk", [f"f{n:02}" for n in range(22)][::-1], "<s> GO {0} </s> (an{0}-{1}-b)\n"),
        ("test", "an4test_clstk", ["mt"], "STOP {0} (an{0}-{1}-b)\n"),
    ):
        ids = [(letter, speaker) for speaker in speakers for letter in "AB"]
        files[f"etc/an4_{part}.fileids"] = "".join(f"{folder}/{s}/an{c}-{s}-b\n" for c, s in ids)
        files[f"etc/an4_{part}.transcription"] = "".join(line.format(*pair) for pair in ids)
        files |= {f"wav/{folder}/{s}/an{c}-{s}-b.wav": "" for c, s in ids}
    found = parts_of("an4", files)
    assert found.speakers == {
        "train": [f"f{n:02}" for n in range(0, 22, 2)],
        "train-3min": ["f04", "f20"],
        "dev": ["f01", "f07", "f13", "f19"],
        "test": ["mt"],
    }
    assert (found.first["dev"].id, found.first["dev"].text, found.first["test"].text) == ("f01-anA", "GO A", "STOP A")
    Path("public corpus/wav/an4test_clstk/mt/anB-mt-b.wav").unlink()
    with pytest.raises(InputError, match="anB-mt-b.wav: no such file"):
        gslpy.split_corpus("an4", "public corpus", "again")


def test_speechocean_as_it_is_distributed():
    files = {}
    for part, speakers in (("train", range(11)), ("test", range(20, 25))):
        audio = {f"0{n:04}0012": f"WAVE/SPEAKER{n:04}/0{n:04}0012.WAV" for n in speakers}
        tables = {
            "wav.scp": audio,
            "utt2spk": {key: key[1:5] for key in audio},
            "text": dict.fromkeys(audio, "IT'S ME"),
        }
        files |= {f"{part}/{name}": "".join(f"{k}\t{v}\n" for k, v in table.items()) for name, table in tables.items()}
        files |= dict.fromkeys(audio.values(), "")
    found = parts_of("speechocean", files)
    assert found.speakers == {
        "train": ["0000", "0003", "0006", "0009"],
        "dev": ["0001", "0010"],
        "test": ["0020", "0024"],
    }
    assert found.first["test"].id == "0020-000200012" and found.first["test"].text == "IT'S ME"
