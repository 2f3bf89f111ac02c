"""A first pass that was trained on clean speech meets digital silence, noise alone and a narrower band."""

import tempfile
from pathlib import Path

import numpy as np
import pytest
import soxr

import gslpy
from gslpy import InputError
from gslpy.acoustic.mfcc import mfcc
from gslpy.io.audio import Sound
from gslpy.io.phones import PhoneSet


@pytest.fixture(scope="module")
def heard(data):
    """Runs an MLP of twelve of the TIMIT sample's speakers on a thirteenth's audio, after some change to it."""
    speakers = sorted((data / "timit-sample").glob("dr*"))
    sounds = {f"{s.name}-{p.stem}": Sound(str(p)).read() for s in speakers[:13] for p in sorted(s.glob("s[ix]*.wav"))}
    utt2spk = {key: key.rpartition("-")[0] for key in sounds}
    features = {key: mfcc(samples) for key, samples in sounds.items()}
    new = [key for key in sounds if utt2spk[key] == speakers[12].name]
    with tempfile.TemporaryDirectory() as folder:
        gslpy.prepare_corpus(folder, corpus=data / "timit-sample", layout="timit-sample")
        phones = PhoneSet.read(Path(folder, "phones.txt"))
        for key in sounds:
            Path(folder, f"{key}.phn").symlink_to(data / "timit-sample" / utt2spk[key] / f"{key.split('-')[2]}.phn")
        training = {key: rows for key, rows in features.items() if key not in new}
        model = gslpy.train_first_pass(training, folder, utt2spk, phones=f"{folder}/phones.txt", epochs=6, width=256)

    def best(change=lambda samples: samples, **options):
        found = gslpy.run_first_pass(model, {key: mfcc(change(sounds[key])) for key in new}, utt2spk, **options)
        return [np.array(phones.names)[rows.argmax(axis=1)] for rows in found.values()]

    return best


@pytest.mark.parametrize("level", [0, 1])
def test_digital_silence_leaves_the_speech_as_it_was(heard, level):
    padding = np.random.default_rng(0).integers(-level, level + 1, 16_000).astype(np.float32)
    plain, padded = heard(), heard(lambda samples: np.concatenate([padding, samples, padding]))
    assert np.mean(np.concatenate([a == b[100:-100] for a, b in zip(plain, padded)])) > 0.93
    assert np.mean(np.concatenate([b[:95] == "sil" for b in padded])) > 0.95


@pytest.mark.parametrize("level", [0, 30, 3000])
def test_noise_alone_is_silence(heard, level, caplog):
    rng = np.random.default_rng(0)
    found = heard(lambda samples: (level * rng.standard_normal(len(samples))).astype(np.float32))
    assert np.mean(np.concatenate(found) == "sil") > 0.95 and "hold no speech" in caplog.text


def test_a_narrower_band_stops_it(heard):
    def by_telephone(samples):
        return np.rint(soxr.resample(soxr.resample(samples, 16_000, 8000), 8000, 16_000))

    with pytest.raises(InputError, match="lacks the upper band.*--telephone"):
        heard(by_telephone)
    assert len(heard(by_telephone, check_band=False)) == 8
