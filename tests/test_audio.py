import os
from pathlib import Path

import av
import kaldi_native_fbank as knf
import numpy as np
import pytest
import soundfile
from helpers import load

from gslpy import InputError
from gslpy.acoustic.mfcc import deltas, high_band, mfcc
from gslpy.io.audio import Sound


def noise(samples=8000, seed=0):
    return np.random.default_rng(seed).integers(-3000, 3000, samples).astype(np.int16)


def tone(hertz, rate=16_000):
    return (8000 * np.sin(2 * np.pi * hertz * np.arange(rate) / rate)).astype(np.float32)


def reference_mfcc(samples):
    options = knf.MfccOptions()
    options.frame_opts.dither, options.mel_opts.num_bins = 0, 23
    extractor = knf.OnlineMfcc(options)
    extractor.accept_waveform(16_000, samples.tolist())
    extractor.input_finished()
    return np.reshape([extractor.get_frame(i) for i in range(extractor.num_frames_ready)], (-1, 13))


@pytest.mark.parametrize("length", [0, 399, 400, 559, 560, 100_000])
def test_mfccs_match_kaldi_native_fbank(length):
    samples = noise(length).astype(np.float32)
    samples[length // 2 :] = 0  # digital silence meets the floors
    np.testing.assert_allclose(mfcc(samples)[:, :13], reference_mfcc(samples), atol=2e-3)


def test_mfccs_of_real_speech(data):
    samples = Sound(str(data / "timit-sample/dr1-fvmh0/si836.wav")).read()
    np.testing.assert_allclose(mfcc(samples)[:, :13], reference_mfcc(samples), atol=2e-3)
    np.testing.assert_array_equal(Sound(str(data / "timit-sample/dr1-fvmh0/si836.sph")).read(), samples)


def test_the_delta_of_a_line_is_its_slope():
    np.testing.assert_allclose(deltas(3.0 * np.arange(9)[:, None])[:, 0], [1.5, 2.4, 3, 3, 3, 3, 3, 2.4, 1.5])


def test_telephone_features_hear_nothing_of_the_high_band():
    speech = noise(16_000).astype(np.float32)
    plain, whistling = (mfcc(samples, telephone=True) for samples in (speech, speech + tone(5500)))
    np.testing.assert_allclose(plain[6:-6], whistling[6:-6], atol=0.01)
    assert plain.shape == (98, 26) and (high_band(speech + tone(5500)) - high_band(speech)).max() > 3


@pytest.mark.parametrize(("form", "subtype"), [("NIST", "PCM_16"), ("WAV", "PCM_24"), ("FLAC", "PCM_16")])
def test_formats_give_the_same_samples_whatever_the_name(form, subtype):
    soundfile.write("SI1.WAV", noise(), 16_000, subtype, format=form)
    np.testing.assert_array_equal(Sound("SI1.WAV").read(), noise())
    np.testing.assert_array_equal(Sound("cat SI1.WAV |").read(0.1, 0.2), noise()[1600:3200])


def test_a_title_that_is_not_utf8_does_no_harm():
    with soundfile.SoundFile("x.wav", "w", 16_000, 1) as sound:
        sound.title = "Caf?"
        sound.write(noise())
    Path("x.wav").write_bytes(Path("x.wav").read_bytes().replace(b"Caf?", "Café".encode("latin-1")))
    np.testing.assert_array_equal(Sound("x.wav").read(), noise())


@pytest.mark.parametrize("form", ["NIST", "WAV", "FLAC", "OGG", "AIFF"])
def test_cut_audio_is_an_error(form):
    soundfile.write("x", noise(80_000), 16_000, format=form)
    Path("x").write_bytes(Path("x").read_bytes()[:-5000])
    with pytest.raises(InputError, match="x: .*cut short"):
        Sound("x").read()


def encode(name, samples, codec, form=None, variable=False, **options):
    with av.open(name, "w", form, options) as container:
        stream = container.add_stream(codec, 16_000, layout="mono", options={"abr": "1"} if variable else {})
        frame = av.AudioFrame.from_ndarray(samples[None], "s16", "mono")
        frame.sample_rate = 16_000
        container.mux([*stream.encode(frame), *stream.encode(None)])


@pytest.mark.parametrize("variable", [False, True])
def test_an_mp3_that_does_not_state_its_length_is_read_whole(variable):
    samples = np.concatenate([noise(16_000), np.zeros(64_000, np.int16)])
    encode("x.mp3", samples, "libmp3lame", variable=variable, write_xing="0")
    assert Sound("x.mp3").duration == pytest.approx(5, abs=0.15)


def test_a_folder_gives_every_sound_whatever_its_name(run, caplog):
    Path("in").mkdir()
    for name, form in (("a.caf", "CAF"), ("b.w64", "W64"), ("c.oga", "OGG"), ("d.take1", "WAV")):
        soundfile.write(f"in/{name}", noise(), 16_000, format=form)
    encode("in/e.m4a", noise(), "aac")
    os.link("in/d.take1", os.fsdecode(b"in/zo\xeb.wav"))
    soundfile.write("in/empty.wav", noise(0), 16_000)
    Path("in/notes.doc").write_bytes(b"\0 no sound")
    run("features", "in", "out.ark")
    rows = {key: len(matrix) for key, matrix in load("out.ark").items()}
    assert rows == pytest.approx({**dict.fromkeys([*"abcde", "zoë"], 48), "empty": 0}, abs=9)  # AAC pads
    assert "notes.doc" in caplog.text and "empty.wav" in caplog.text
    Path("in/broken.m4a").write_bytes(b"\0 no sound")
    with pytest.raises(InputError, match="broken.m4a: not readable as audio"):
        run("features", "in", "out.ark")


@pytest.mark.parametrize("size", [b"\x00\xf0\xff\x7f", b"\xff" * 4, b"\0" * 4])
def test_a_streamed_header_of_unknown_length_is_not_a_cut(size):
    soundfile.write("x.wav", noise(), 16_000)
    content = Path("x.wav").read_bytes()
    Path("x.wav").write_bytes(content[:4] + size + content[8:40] + size + content[44:])
    np.testing.assert_array_equal(Sound("cat x.wav |").read(), noise())


def test_shorten_names_sph2pipe():
    Path("x.wav").write_bytes(
        b"NIST_1A\n   1024\nsample_coding -s26 pcm,embedded-shorten-v2.00\nend_head\n".ljust(2000)
    )
    with pytest.raises(InputError, match="sph2pipe"):
        Sound("x.wav")


@pytest.mark.parametrize("rate", [8000, 20_000, 44_100])
def test_other_rates_are_resampled(rate):
    soundfile.write("x.wav", tone(440, rate) / 32768, rate, "FLOAT")
    np.testing.assert_allclose(Sound("x.wav").read()[500:-500], tone(440)[500:-500], atol=10)


def test_stereo_needs_a_channel_unless_both_are_the_same(run):
    Path("in").mkdir()
    soundfile.write("in/my take.wav", np.column_stack([noise(), noise(seed=1)]), 16_000)
    with pytest.raises(InputError, match="utterance my_take: .*--channel"):
        run("features", "in", "out.ark")
    run("features", "--channel", 1, "in", "right.ark")
    soundfile.write("in/my take.wav", np.column_stack([noise(seed=1)] * 2), 16_000)
    run("features", "in", "same.ark")
    np.testing.assert_array_equal(load("right.ark")["my_take"], load("same.ark")["my_take"])


def test_pitch_follows_a_known_f0():
    from gslpy.acoustic.pitch import pitch

    features = pitch(np.concatenate([tone(150) + tone(300), np.zeros(8000, np.float32)]))
    assert features.shape == (148, 3) and features[5:90, 2].all() and not features[110:, 2].any()
    np.testing.assert_allclose(np.exp(features[5:90, 0]), 150, rtol=0.02)


def test_most_of_a_real_utterance_is_found_voiced(data):
    from gslpy.acoustic.pitch import pitch

    assert 0.35 < pitch(Sound(str(data / "emu-ae/msajc003.wav")).read())[:, 2].mean() < 0.8
