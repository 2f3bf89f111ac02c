"""What gslpy measures to decide the kind of some columns, on real posteriors of dev."""

import numpy as np

import gslpy
from gslpy.arrays import softmax
from gslpy.io.audio import Sound
from gslpy.io.datadir import read_data_dir
from gslpy.io.posteriors import Posteriors
from gslpy.io.unit_evidence import commonest, persistence, sample_of, settled, sharpened
from gslpy.io.units import Units
from sections.bench import note


def _ctc(bench):
    import torch
    import transformers

    model = transformers.AutoModelForCTC.from_pretrained("facebook/wav2vec2-base-960h").eval()
    for utterance in read_data_dir(bench.librispeech / "dev")[::4]:
        samples = Sound(utterance.audio).read()
        with torch.inference_mode():
            logits = model(torch.from_numpy((samples - samples.mean()) / samples.std())[None]).logits[0]
        yield utterance.id, softmax(logits.numpy())


def _forms(bench):
    names = Units.named("ls/manifests/phones.txt").names
    for net in ("mlp", "tdnn"):
        phones = dict(gslpy.read_archive(f"{bench.first_pass(net, 10)}/dev.scp"))
        for step in (1, 2, 3):
            yield f"{net}, phones every {10 * step} ms", {key: rows[::step] for key, rows in phones.items()}
        for what, phone in (("voice activity", "sil"), ("a rare event", "b")):
            column = np.eye(2)[(np.array(names) == phone).astype(int)]
            yield f"{net}, {what}", {key: rows @ column for key, rows in phones.items()}
    yield "wav2vec2, CTC", dict(_ctc(bench))


def evidence(bench):
    bench.first_pass("mlp", 10)
    for name, table in _forms(bench):
        posteriors = Posteriors(table)
        sample = sharpened(sample_of(posteriors))
        _, of_frames, of_runs = commonest(sample)
        measures = (
            f"persistence {persistence(sample):.2f}; commonest column: {of_frames:.0%} of frames, {of_runs:.0%} of runs"
        )
        yield note(name, f"{settled(Units(), posteriors).kind}: {measures}")
