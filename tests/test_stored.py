"""Models that users may have stored, one folder a format version. They must open in every later release."""

from pathlib import Path

import pytest
from helpers import assert_tables_close, load

STORED = Path(__file__).with_name("stored")
COMMANDS = {
    "smoothing": "smooth --features features.ark --model {} posteriors.ark",
    **dict.fromkeys(("mlp", "tdnn", "rnn", "gmm", "knn", "cart", "svm"), "forward {} features.ark"),
    "gmm-hmm": "decode-gmm --output-type ali {} features.ark",
    "landmarks": "landmarks {} features.ark",
    "tracker": "track {} features.ark",
}


@pytest.mark.parametrize("name", COMMANDS)
@pytest.mark.parametrize("version", sorted(path.name for path in STORED.iterdir()))
def test_a_stored_model_gives_what_it_gave_when_it_was_written(run, tmp_path, monkeypatch, version, name):
    monkeypatch.chdir(STORED / version)
    run(*COMMANDS[name].format(f"{name}.npz").split(), tmp_path / "out.ark")
    found, expected = (load(path, name == "gmm-hmm") for path in (tmp_path / "out.ark", f"{name}.ark"))
    assert_tables_close(found, expected, atol=2e-3)
