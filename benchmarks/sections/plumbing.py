"""Code of gslpy's own, beside the library call that it stands in for."""

import sys

import numpy as np

from gslpy.acoustic.mfcc import mfcc
from gslpy.compute.threads import serial_blas
from gslpy.io.audio import Sound
from gslpy.io.datadir import read_data_dir
from sections.bench import row, seconds, shell

# Prints the seconds that a fresh process spends in the optimiser, for as many updates as a small share takes.
UPDATES = """
import time, torch
from gslpy.acoustic.training import _AdamW
torch.set_num_threads(1)
network = torch.nn.Sequential(torch.nn.Linear(234, 400), torch.nn.Linear(400, 48))
gradients = [torch.randn_like(weight) for weight in network.parameters()]
started = time.perf_counter()
optimizer = {}
for _ in range(1500):
    for weight, gradient in zip(network.parameters(), gradients):
        weight.grad = gradient
    {}
print(time.perf_counter() - started)
"""


def _optimizer():
    def timed(*code):
        return min(float(shell(f"'{sys.executable}' -c '{UPDATES.format(*code)}'")) for _ in range(3))

    ours = timed("_AdamW(network)", "optimizer.step(1e-3)")
    theirs = timed("torch.optim.AdamW(network.parameters(), fused=True)", "optimizer.step(); optimizer.zero_grad()")
    return row("1,500 updates of the MLP by torch's adamw function", ours, "its AdamW class, fused", theirs)


def _mfccs(bench):
    """All on one thread, already imported. The libraries leave out the slopes."""
    import kaldi_native_fbank as knf
    import torch
    from lhotse.features.kaldi.layers import Wav2MFCC

    sounds = [Sound(utterance.audio).read() for utterance in read_data_dir(bench.librispeech / "dev")]
    options = knf.MfccOptions()
    options.frame_opts.dither = 0

    def native(samples):
        online = knf.OnlineMfcc(options)
        online.accept_waveform(16_000, samples)
        online.input_finished()
        return np.array([online.get_frame(frame) for frame in range(online.num_frames_ready)])

    layer = Wav2MFCC(snip_edges=True, use_energy=False, high_freq=0)
    torch.set_num_threads(1)
    with serial_blas(), torch.inference_mode():
        ours = seconds(lambda: list(map(mfcc, sounds)))
        what = f"MFCCs of {sum(map(len, sounds)) / 960_000:.0f} min"
        yield row(what, ours, "kaldi-native-fbank", seconds(lambda: list(map(native, sounds))))
        yield row(what, ours, "Lhotse's Wav2MFCC", seconds(lambda: [layer(torch.from_numpy(s)[None]) for s in sounds]))
    yield row(
        "Importing them",
        seconds(f"'{sys.executable}' -c 'import gslpy.acoustic.mfcc'"),
        "Lhotse",
        seconds(f"'{sys.executable}' -c 'import lhotse.features.kaldi.layers'"),
    )


def against_libraries(bench):
    yield _optimizer()
    yield from _mfccs(bench)
