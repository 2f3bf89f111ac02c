"""Features and MLP training, beside Kaldi's programs."""

import os
from pathlib import Path

import numpy as np
import soundfile

import gslpy
from gslpy.acoustic.frames import Frames
from gslpy.compute.threads import thread_count
from gslpy.io.audio import Sound
from gslpy.io.datadir import read_data_dir, write_data_dir
from sections.bench import in_turn, note, row, seconds, shell, side_by_side


def features(bench):
    """Kaldi gets as many jobs as gslpy has threads, and each of its jobs is two processes."""
    Path("wav").mkdir(exist_ok=True)
    utterances, jobs = [], thread_count()
    for utterance in read_data_dir(bench.librispeech / "train"):
        path = os.path.abspath(f"wav/{utterance.id}.wav")
        soundfile.write(path, np.clip(Sound(utterance.audio).read(), -32768, 32767).astype(np.int16), 16_000)
        utterances.append(utterance._replace(audio=path))
    for count in (10, 100, len(utterances)):
        write_data_dir(Path("wav"), utterances[:count])
        shell(f"""awk '{{print > ("wav/part" NR % {jobs})}}' wav/wav.scp""")
        one = "compute-mfcc-feats --dither=0 scp:wav/partJOB ark:- | add-deltas --delta-order=1 ark:- ark:wav/JOB.ark"
        ours, theirs = in_turn("gslpy features wav out.ark", side_by_side(one, jobs))
        minutes = sum(len(matrix) for matrix in gslpy.read_archive("out.ark").values()) / 6000
        yield row(f"gslpy features, {minutes:.0f} min of WAV", ours, "compute-mfcc-feats and add-deltas", theirs)
    shell("rm -r wav")


def training(bench):
    """The same network, data and number of passes. Kaldi is given its features normalised already."""
    bench.first_pass("mlp", 10)
    stored, speakers, labels = bench.data("train")
    frames = Frames(stored, speakers)
    affine = "<AffineTransform> <InputDim> {} <OutputDim> {} <BiasMean> 0 <BiasRange> 0 <ParamStddev> 0.1\n"
    layers = affine.format(234, 400), "<Sigmoid> <InputDim> 400 <OutputDim> 400\n", affine.format(400, 40)
    Path("mlp.proto").write_text(
        f"<NnetProto>\n{''.join(layers)}<Softmax> <InputDim> 40 <OutputDim> 40\n</NnetProto>\n"
    )
    Path("splice.nnet").write_text("<Nnet>\n<Splice> 234 26\n[ -4 -3 -2 -1 0 1 2 3 4 ]\n</Nnet>\n")
    shell("nnet-initialize mlp.proto start.nnet")
    for keys, epochs in ((list(labels)[::10], 10), (list(labels), 5)):
        gslpy.write_archive("some.ark", {key: frames[key] for key in keys})
        gslpy.write_archive("some-labels.ark", {key: labels[key] for key in keys})
        one = (
            "nnet-train-frmshuff --use-gpu=no --learn-rate=0.004 --minibatch-size={} --feature-transform=splice.nnet "
            "ark:some.ark 'ark:ali-to-post ark:some-labels.ark ark:- |' mlp.nnet mlp.nnet\n"
        )
        count, size = sum(len(labels[key]) for key in keys), 256 if epochs == 10 else 512
        theirs = seconds("cp start.nnet mlp.nnet\n" + one.format(size) * epochs, 1)
        ours = seconds(f"gslpy train --epochs {epochs} some.ark some-labels.ark mlp.npz", 1)
        yield row(f"gslpy train, {epochs} passes over {count:,} frames", ours, "nnet-train-frmshuff", theirs)
    yield note(
        "The large run's arithmetic", f"{epochs * count * 2 * (2 * 234 * 400 + 3 * 400 * 40) / ours / 1e9:.0f} GFLOP/s"
    )
    yield row("gslpy forward, test", seconds("gslpy forward mlp.npz ls/data/test/feats.scp out.ark"))
