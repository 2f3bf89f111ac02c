"""What the systems' names stand for: the key of a report."""

from collections.abc import Sequence

from gslpy.report.page import Section

_FIRST_PASSES = {
    "mlp": "The paper's network: one hidden layer, on nine frames",
    "mlp-l1": "The paper's network, trained with an L1 loss",
    "mlp-l2": "The paper's network, trained with an L2 loss",
    "gmm": "A mixture of Gaussians for each phone",
    "knn": "A nearest-neighbour classifier",
    "cart": "A decision tree",
    "svm": "Support vector machines",
    "tdnn": "A time-delay network",
    "rnn": "A bidirectional LSTM",
    "augmented": "A time-delay network, trained on perturbed features",
    "self-trained": "The same, which also learns from smoothed posteriors of the unlabelled training speech",
    "wav2vec2": "The paper's network on a pretrained model's states",
}
_MEANINGS = {
    "frames": _FIRST_PASSES
    | {
        "lp": "mlp, smoothed by the paper's label propagation",
        "adsorption": "mlp, smoothed by Adsorption",
        "mad": "mlp, smoothed by the paper's Modified Adsorption",
        "+auto": "Smoothed by gslpy's default, which needs no labels",
        "+tuned": "Smoothed with settings that were chosen on dev",
        "+measure": "As +tuned, with measure propagation as the solver",
    },
    "words": {
        "hybrid": "A time-delay network on tied HMM states, and Kaldi's decoder",
        "fmllr": "The same network, trained and run on features that Kaldi adapts to each speaker",
        "+1pass": "Each speaker's similar frames vote, and the network's bias on that speaker is taken out",
        "+2pass": "As +1pass, and then decoded again with votes from the first decoding",
        "+tuned": "As +2pass, with weights that were chosen on dev",
        "+poll": "The votes of +1pass alone",
        "+bias": "The bias taken out, with no votes",
        "+propagation": "Posteriors averaged over similar frames, in place of +1pass",
        "ctc": "The pretrained model as it is",
        "+auto": "Similar frames of the new speech vote. It needs no transcripts",
        "+adapted": "Frames of the transcribed speech vote too, with their labels",
        "+seeds": "Only frames of the transcribed speech vote",
    },
    "recognition": {
        "gmm-ml": "A GMM-HMM on MFCCs, trained by maximum likelihood",
        "gmm-map": "The same, trained by MAP and adapted to each speaker",
        "gmm-maxent": "The same, trained by MaxEnt",
        "landmark-hmm": "A GMM-HMM on the outputs of landmark detectors",
        "manner-hmm": "A GMM-HMM on the outputs of manner-onset detectors",
        "hybrid": "The paper's network, decoded through a phone HMM",
        "+graph": "Similar frames vote before decoding",
    }
    | {f"hybrid-{name}": f"{meaning}, decoded through a phone HMM" for name, meaning in _FIRST_PASSES.items()},
    "landmarks": {
        "landmark": "Ten detectors of the moments at which a feature such as sonorant turns on or off",
        "manner": "Seven detectors of the start of a vowel, a nasal, a stop and so on",
    },
    "tracking": {
        "linear": "Least squares",
        "hmm-regression": "A linear predictor in each state of an HMM",
        "switching-kalman": "The same, which also hears the previous target, through a Kalman smoother",
        "rnn": "A bidirectional LSTM",
        "rnn-kalman": "Its output through a Kalman smoother",
    },
    "prosody": {
        "majority": "The commoner class on every frame",
        "f0-peak": "An accent on each peak of the pitch",
        "rnn": "A small bidirectional LSTM on the pitch",
    },
}


def key(task: str, systems: Sequence[str]) -> Section:
    """A name such as `mlp+auto` has two parts, and each gets a row."""
    split = [system.partition("+") for system in systems]
    parts = dict.fromkeys([*(first for first, _, _ in split), *(plus + how for _, plus, how in split if how)])
    rows = [[part, _MEANINGS[task].get(part, "Added to this recipe")] for part in parts]
    text = (
        "The training share is the part of the training set whose labels were used. "
        "Dev is held-out speech on which settings are chosen, and test is other speech that is only scored."
    )
    return Section("Key", text, [["Name", "Stands for"], *rows, ["best", "The system that does best on dev"]])
