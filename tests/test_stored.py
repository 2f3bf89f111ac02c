"""Models that users may have stored, one folder a format version. They must open in every later release."""

import shutil
from pathlib import Path

import pytest
from helpers import assert_tables_close, load

from gslpy.io.model_file import FORMAT_VERSION

STORED = Path(__file__).with_name("stored")
SMOOTH = "smooth --features features.ark --model {} posteriors.ark"
COMMANDS = {
    **dict.fromkeys(("smoothing", "smoothing-mad", "smoothing-states"), SMOOTH),
    "smoothing-seeds": f"{SMOOTH} --output-type loglikes",
    "smoothing-tokens": SMOOTH,
    "smoothing-ctc": SMOOTH,
    "smoothing-chain": f"{SMOOTH} --frame-subsampling-factor 2",
    **dict.fromkeys(("mlp", "tdnn", "rnn", "gmm", "knn", "cart", "svm"), "forward {} features.ark"),
    "gmm-hmm": "decode-gmm --output-type ali {} features.ark",
    "gmm-hmm-mfcc": "decode-gmm --output-type ali {} mfcc.ark",
    "landmarks": "landmarks {} features.ark",
    "tracker": "track {} features.ark",
}
MODELS = sorted(path for path in STORED.glob("*/*.npz") if path.stem != "final")


@pytest.mark.parametrize("model", MODELS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_stored_model_gives_what_it_gave_when_it_was_written(run, tmp_path, monkeypatch, model):
    monkeypatch.chdir(STORED / "format1")  # which has the inputs
    run(*(word.format(model) for word in COMMANDS[model.stem].split()), tmp_path / "out.ark")
    found, expected = (
        load(path, "gmm-hmm" in model.stem) for path in (tmp_path / "out.ark", model.with_suffix(".ark"))
    )
    assert_tables_close(found, expected, atol=2e-3)


@pytest.mark.parametrize("folder", sorted(STORED.iterdir()), ids=lambda path: path.name)
def test_a_stored_experiment_labels_audio_as_it_did(run, corpus, folder):
    Path("audio").mkdir()
    shutil.copy(corpus / "audio/test0-0.wav", "audio")
    run("apply", folder, "audio", "out")
    assert_tables_close(load("out/posteriors.scp"), load(folder / "final.ark"), atol=5e-3)


def test_the_format_that_is_written_has_its_stored_models():
    assert (STORED / f"format{FORMAT_VERSION}").is_dir()
