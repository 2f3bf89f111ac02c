import json

import numpy as np
import pytest
import soundfile
import torch
from helpers import accuracy, assert_tables_close, load, make_speech

from gslpy import InputError, write_archive
from gslpy.acoustic import training
from gslpy.acoustic.classifiers import classifier_logits, train_classifier
from gslpy.acoustic.first_pass import FirstPass
from gslpy.acoustic.frames import Examples, Frames
from gslpy.acoustic.gaussians import Mixtures
from gslpy.acoustic.options import TrainingOptions
from gslpy.arrays import LazyTable


def examples(speech, keys):
    return Examples(Frames(speech.features, speech.utt2spk), {key: speech.labels[key] for key in keys})


@pytest.fixture(scope="module")
def split():
    speech = make_speech(speakers=1, utterances=8)
    keys = list(speech.labels)
    return examples(speech, keys[:5]), examples(speech, keys[5:6]), examples(speech, keys[6:])


@pytest.mark.parametrize(
    "options",
    [
        *({"first_pass": kind, "context": 1} for kind in ("gmm", "knn", "cart", "svm")),
        *({"first_pass": kind, "context": 1, "select": "risk"} for kind in ("gmm", "cart", "svm")),
        *({"loss": loss, "width": 32} for loss in ("cross-entropy", "l1", "l2")),
        {"first_pass": "tdnn", "width": 32, "epochs": 30, "augment": True},
        {"first_pass": "rnn", "width": 16, "layers": 1, "epochs": 30},
    ],
    ids=str,
)
def test_each_first_pass_learns_and_survives_its_file(split, options):
    train, dev, test = split
    model = FirstPass.train(train, dev, 7, TrainingOptions(**options))  # the seventh class is never seen
    posteriors = dict(model.forward(test.frames, list(test.targets)))
    assert accuracy(posteriors, test.targets) > 80
    assert all(matrix.shape[1] == 7 and np.allclose(matrix.sum(axis=1), 1, atol=1e-5) for matrix in posteriors.values())
    model.save("model")
    assert_tables_close(dict(FirstPass.load("model").forward(test.frames, list(posteriors))), posteriors, atol=0)


def test_the_mlp_is_the_papers():
    features = Frames({"u": np.random.default_rng(0).standard_normal((300, 26))})
    model = FirstPass.train(Examples(features, {"u": np.arange(300) % 48}), None, 48, TrainingOptions(epochs=1))
    window = features["u"][96:105].ravel()
    hidden = 1 / (1 + np.exp(-(model.arrays["first.weight"] @ window + model.arrays["first.bias"])))
    assert (window.size, hidden.size) == (234, 400)
    expected = model.arrays["last.weight"] @ hidden + model.arrays["last.bias"]
    np.testing.assert_allclose(model.scores(features["u"])[100], expected, atol=1e-5)


def test_training_ignores_the_machines_thread_count(split):
    options, weights = TrainingOptions("tdnn", width=32, epochs=3), []
    for threads in (1, 3):
        with training.torch_threads(threads):
            weights.append(FirstPass.train(split[0], None, 6, options).arrays)
    assert_tables_close(*weights, atol=0)


def test_a_corpus_larger_than_the_buffer_is_streamed(monkeypatch):
    speech, sizes = make_speech(speakers=1, utterances=200), []
    original = training._Buffer.batches
    monkeypatch.setattr(
        training._Buffer, "batches", lambda self, *args: sizes.append(len(self.features)) or original(self, *args)
    )
    train = Examples(Frames(LazyTable(speech.features, speech.features.get), speech.utt2spk), speech.labels)
    model = FirstPass.train(train, None, 6, TrainingOptions(width=32, epochs=1, buffer_size=1))
    assert len(sizes) >= 3 and max(sizes) < 2**20 / (4 * 16)
    assert accuracy(dict(model.forward(train.frames, ["s0-u0"])), speech.labels) > 90


def test_a_long_utterance_passes_through_in_pieces_unchanged(split, monkeypatch):
    model = FirstPass.train(split[0], None, 6, TrainingOptions("tdnn", width=8, epochs=1))
    features = np.random.default_rng(0).standard_normal((700, 10)).astype(np.float32)
    whole = model.scores(features)
    monkeypatch.setattr(training, "_PIECE", 300)
    np.testing.assert_allclose(model.scores(features), whole, atol=1e-5)


def test_soft_targets_teach_what_the_labels_lack(speech, run):
    write_archive("few.ark", {"s0-u0": speech.labels["s0-u0"]})
    write_archive("soft.ark", {key: 0.88 * np.eye(6)[labels] + 0.02 for key, labels in speech.labels.items()})
    with open("few", "w") as keys:
        print("s0-u0", file=keys)
    scores = []
    for extra in ([], ["--soft-targets", "soft.ark"]):
        run("train", "--utterances", "few", "--width", 32, "--epochs", 30, *extra, "feats.ark", "few.ark", "model")
        run("forward", "model", "feats.ark", "out.ark")
        scores.append(json.loads(run("score", "--json", "out.ark", "labels.ark"))["accuracy"])
    assert scores[1] > scores[0] + 20
    run("forward", "--output", "hidden", "model", "feats.ark", "hidden.ark")
    assert load("hidden.ark")["s0-u0"].shape == (len(speech.labels["s0-u0"]), 32)


def test_stored_trees_and_mixtures_score_as_scikit_learn_does(split, monkeypatch):
    from sklearn.mixture import GaussianMixture
    from sklearn.tree import DecisionTreeClassifier

    inputs, trees, fit = split[2].sample(0, 500, 0)[0], [], DecisionTreeClassifier.fit
    monkeypatch.setattr(DecisionTreeClassifier, "fit", lambda self, *args: trees.append(self) or fit(self, *args))
    arrays = train_classifier(split[0], None, 6, TrainingOptions("cart", context=0))
    tree = next(tree for tree in trees if tree.tree_.node_count == len(arrays["column"]))
    assert np.mean(classifier_logits("cart", arrays, inputs).argmax(axis=1) == tree.predict(inputs)) > 0.98
    mixture = GaussianMixture(3, covariance_type="diag", random_state=0).fit(inputs)
    ours = Mixtures(mixture.weights_[None], mixture.means_[None], mixture.covariances_[None])
    np.testing.assert_allclose(ours.log_likelihoods(inputs)[:, 0], mixture.score_samples(inputs), atol=1e-3)


@pytest.mark.parametrize(
    ("samples", "kind", "stable", "half"),
    [
        (400, "wav2vec2", False, False),
        (720, "wav2vec2", True, False),
        (4000, "hubert", False, True),
        (4000, "wavlm", True, False),
    ],
)
def test_pretrained_rows_are_the_models_states_every_10_ms(run, tmp_path, samples, kind, stable, half):
    transformers = pytest.importorskip("transformers", reason="needs the wav2vec2 extra")
    shape = {"hidden_size": 16, "num_attention_heads": 2, "intermediate_size": 16, "num_conv_pos_embedding_groups": 2}
    shape |= {"num_hidden_layers": 3, "conv_dim": [8] * 7, "do_stable_layer_norm": stable}
    model = transformers.AutoModel.from_config(transformers.AutoConfig.for_model(kind, **shape)).eval()
    (model.half() if half else model).save_pretrained("tiny")
    model.float()
    sound = np.random.default_rng(0).uniform(-0.5, 0.5, samples).astype(np.float32)
    (tmp_path / "in").mkdir()
    soundfile.write("in/u.wav", sound, 16_000, "FLOAT")
    run("features", "--kind", "wav2vec2", "--pretrained", "tiny", "--layer", 2, "in", "out.ark")
    frames = 1 + (samples - 400) // 160
    assert load("out.ark")["u"].shape == (frames, 16)
    for phase in range(min(2, frames)):
        part = sound[160 * phase : 160 * (frames - 1) + 400]
        with torch.no_grad():
            states = model(torch.from_numpy((part - part.mean()) / part.std())[None], output_hidden_states=True)
        np.testing.assert_allclose(load("out.ark")["u"][phase::2], states.hidden_states[2][0], atol=1e-3)


def test_a_pretrained_model_of_another_kind_is_refused(run, corpus):
    transformers = pytest.importorskip("transformers", reason="needs the wav2vec2 extra")
    shape = {"hidden_size": 8, "num_attention_heads": 1, "num_hidden_layers": 1, "vocab_size": 9}
    transformers.BertModel(transformers.BertConfig(**shape)).save_pretrained("text")
    with pytest.raises(InputError, match="is a bert model"):
        run("features", "--kind", "wav2vec2", "--pretrained", "text", corpus / "dev", "out.ark")


def test_luck_with_the_commonest_class_does_not_choose_the_weights():
    """A third of dev is one of silence's states. A network that knows all the others is better than one that knows it."""
    labels = np.concatenate([np.zeros(300, int), np.arange(600) % 199 + 1])
    options = TrainingOptions(context=0).for_frames(900)

    def score(known):
        network = training.build_network(200, 200, options)
        network.forward = lambda features: features
        dev = Examples(Frames({"u": np.eye(200, dtype="f")[np.where(known, labels, labels ^ 1)]}), {"u": labels})
        return training._dev_scorer(dev, network, 200, True, 10**6)()

    assert score(labels % 3 == 1) > score(labels == 0)
