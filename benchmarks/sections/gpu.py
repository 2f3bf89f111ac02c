"""`--device cuda` beside the same machine's processors, on LibriSpeech's test part."""

import json
import os
from functools import partial
from pathlib import Path

import numpy as np

import gslpy
from gslpy.io.text import read_utt2spk
from sections.bench import note, row, seconds, shell


def _base_model():
    """wav2vec2-base with random weights, which take as long as trained ones, and need no download."""
    import transformers

    names = ["<pad>", "<s>", "</s>", "<unk>", "|", *"ABCDEFGHIJKLMNOPQRSTUVWXYZ'"]
    transformers.Wav2Vec2ForCTC(transformers.Wav2Vec2Config()).save_pretrained("gpu/base")
    Path("gpu/base/vocab.json").write_text(json.dumps({name: number for number, name in enumerate(names)}))
    transformers.Wav2Vec2CTCTokenizer("gpu/base/vocab.json").save_pretrained("gpu/base")
    transformers.Wav2Vec2FeatureExtractor().save_pretrained("gpu/base")
    return "gpu/base"


def _on_both(what, work):
    """The better of two runs, so that neither start-up nor compiling counts."""
    on_gpu, on_cpu = (seconds(partial(work, device=device), 2) for device in ("cuda", "cpu"))
    return row(what, on_gpu, "--device cpu", on_cpu)


def against_cpu(bench):
    import torch

    if not torch.cuda.is_available():
        yield note("Nothing was timed", "PyTorch sees no GPU")
        return
    yield note("The GPU", torch.cuda.get_device_name(), "Cores", str(os.process_cpu_count()))
    data = bench.librispeech / "test"
    features, speakers = gslpy.compute_features(data), read_utt2spk(data / "utt2spk")
    ctm = data / "phones.ctm"
    shell(
        f"mkdir -p gpu; cut -d ' ' -f 5 '{ctm}' | sort -u | awk 'BEGIN {{print \"<eps>\", 0}} {{print $1, NR}}' >gpu/phones.txt"
    )
    labels = gslpy.frame_labels(features, ctm, phones="gpu/phones.txt")
    for kind in ("rnn", "tdnn", "mlp"):
        train = partial(gslpy.train_first_pass, features, labels, speakers, first_pass=kind, epochs=3)
        yield _on_both(f"Three epochs of the {kind.upper()}", train)
    posteriors = gslpy.run_first_pass(train(), features, speakers)
    yield _on_both("The default smoothing", partial(gslpy.smooth_posteriors, posteriors, features, speakers))
    yield _on_both("The paper's MAD", partial(gslpy.smooth_posteriors, posteriors, method="mad"))
    yield _on_both(
        "Ten exact neighbours of every frame", partial(gslpy.nearest_neighbors, np.concatenate([*posteriors.values()]))
    )
    yield _on_both("transcribe", partial(gslpy.transcribe, _base_model(), data))
    gslpy.write_archive("gpu/post.scp", posteriors)
    yield _on_both(
        "gslpy smooth, whole process",
        lambda device: shell(f"gslpy smooth --method mad --device {device} gpu/post.scp /dev/null"),
    )
    shell("rm -r gpu")
