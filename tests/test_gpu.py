"""Whole jobs on a GPU, against the CPU. The kernels meet brute force there through the `device` fixture."""

from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
from helpers import LETTERS, accuracy, assert_tables_close, make_ctc, make_network, make_speech, make_states

import gslpy
from gslpy.acoustic.first_pass import FirstPass


@pytest.fixture(autouse=True)
def uses_the_gpu(gpu):
    def allocations():
        return torch.cuda.memory_stats().get("allocation.all.allocated", 0)

    before = allocations()
    yield
    assert allocations() > before


@pytest.fixture
def sounds():
    Path("audio").mkdir()
    for number, samples in enumerate(np.random.default_rng(0).uniform(-0.5, 0.5, (3, 12_000))):
        soundfile.write(f"audio/u{number}.wav", samples, 16_000)
    return "audio"


@pytest.mark.parametrize(
    "options",
    [{}, {"first_pass": "tdnn", "epochs": 30, "augment": True}, {"first_pass": "rnn", "layers": 2, "epochs": 30}],
    ids=str,
)
def test_a_network_learns_alike_each_time_and_its_file_runs_anywhere(options):
    speech = make_speech(speakers=1, utterances=8)
    *seen, unseen = speech.labels
    given = speech.features, speech.labels, speech.utt2spk
    state = torch.cuda.get_rng_state()
    model, again = (
        gslpy.train_first_pass(*given, utterances=seen, width=32, device="cuda", out="model", **options) for _ in "12"
    )
    assert torch.equal(state, torch.cuda.get_rng_state())
    assert_tables_close(again.arrays, model.arrays, atol=0)
    on_gpu, on_cpu = (
        gslpy.run_first_pass(FirstPass.load("model", device), speech.features, speech.utt2spk)
        for device in ("cuda", "cpu")
    )
    assert accuracy({unseen: on_gpu[unseen]}, speech.labels) > 80
    assert_tables_close(on_gpu, on_cpu, atol=5e-3)


def test_tied_states_get_the_same_likelihoods():
    states = make_states()
    on_gpu, on_cpu = (
        gslpy.smooth_posteriors(*states.given, priors=states.counts, output_type="loglikes", device=device)
        for device in ("cuda", "cpu")
    )
    assert np.mean([abs(on_gpu[key] - on_cpu[key]).mean() for key in on_cpu]) < 0.01


def test_tuning_chooses_the_same(speech):
    given = speech.posteriors, speech.labels, speech.features, speech.utt2spk
    on_gpu, on_cpu = (gslpy.tune_smoothing(*given, device=device) for device in ("cuda", "cpu"))
    assert on_gpu.flags() == on_cpu.flags()


def test_seeds_from_the_gpu_give_the_same_words_on_the_cpu():
    train, test = make_ctc(), make_ctc(seed=1)
    model = gslpy.tune_smoothing(train.posteriors, train.text, *train.given[1:], tokens=LETTERS, device="cuda")
    on_gpu, on_cpu = (gslpy.decode_phones(*test.given, model=model, device=device) for device in ("cuda", "cpu"))
    assert model.seeds and on_gpu == on_cpu == test.text


@pytest.mark.parametrize("kind", ["wav2vec2", "hubert", "wavlm"])
def test_a_pretrained_model_says_the_same_and_its_file_runs_anywhere(kind, sounds):
    network = make_network("network", kind)
    expected = gslpy.transcribe(network, sounds, strength=0, precision="float32")
    assert all(expected.values()) and gslpy.transcribe(network, sounds, strength=0, device="cuda") == expected
    assert gslpy.transcribe(network, sounds, precision="bfloat16", device="cuda").keys() == expected.keys()
    for key, text in expected.items():
        Path(sounds, f"{key}.txt").write_text(text)
    model = gslpy.adapt(network, sounds, seed_vote_weight=1, device="cuda")
    assert gslpy.transcribe(model, sounds, device="cuda") == gslpy.transcribe(model, sounds, precision="float32")


def test_a_pretrained_models_features_are_the_same(sounds):
    options = {"kind": "wav2vec2", "pretrained": str(make_network("network")), "layer": 2}
    assert_tables_close(*(gslpy.compute_features(sounds, device=device, **options) for device in ("cuda", "cpu")), 0.01)
