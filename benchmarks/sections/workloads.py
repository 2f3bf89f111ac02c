"""Large and wide inputs for `gslpy smooth`. None holds an exact copy of any speech, or an empty column."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from gslpy.io.archive import Archive
from gslpy.io.audio import Sound, resample, write_samples
from gslpy.io.datadir import read_data_dir, write_data_dir
from sections.bench import ROOT, shell
from sections.words import RUN, program, run_task

SPEEDS = np.linspace(0.91, 1.09, 10)
NOISE = 25  # dB below the speech
LEAVES = 4000


class Workload(NamedTuple):
    data: str  # with feats.scp and utt2spk
    posteriors: str
    counts: str = ""  # of tied states, which are written as log likelihoods

    def smooth(self, out, flags=""):
        """The command."""
        flags += f" --priors {self.counts} --output-type loglikes" * bool(self.counts)
        tables = f"--features {self.data}/feats.scp --utt2spk {self.data}/utt2spk"
        return f"gslpy smooth {tables} {flags} {self.posteriors} {out}"

    def size(self):
        table = Archive(self.posteriors)
        minutes = sum(table.shape(key)[0] for key in table) / 6000
        return f"{minutes:.0f} min of {table.columns:,} {'tied states' if self.counts else 'phones'}"


def _perturbed(bench):
    """The test set at ten speeds, each with its own noise and as new speakers: four hours."""
    folder = Path("perturbed").absolute()
    if not (folder / "feats.scp").exists():
        rng = np.random.default_rng(0)
        utterances = []
        for utterance in read_data_dir(bench.librispeech / "test"):
            samples = Sound(utterance.audio).read()
            for number, speed in enumerate(SPEEDS):
                key, changed = f"{number}-{utterance.id}", resample(samples, round(16_000 * speed), 16_000)
                noise = rng.standard_normal(len(changed), np.float32) * changed.std() / 10 ** (NOISE / 20)
                write_samples(audio := folder / f"wav/{key}.wav", changed + noise, 16_000)
                speaker = f"{number}-{utterance.speaker}"
                utterances.append(utterance._replace(id=key, recording=key, speaker=speaker, audio=str(audio)))
        write_data_dir(folder, utterances)
        shell("gslpy features perturbed perturbed/feats.scp")
    return "perturbed"


def forward(model, data, out):
    program(out, f"gslpy forward --utt2spk {data}/utt2spk {model} {data}/feats.scp {out}")
    return out


def part_of(data, name, chosen):
    """The utterances whose line of utt2spk an awk condition chooses. `n` counts them within a speaker."""
    shell(f"awk '{{n = ++seen[$2]}} {chosen}' {data}/utt2spk >{name}.keys")
    for table in ("utt2spk", "feats.scp"):
        shell(f"gslpy subset --keys {name}.keys {data}/{table} {name}/{table}")
    return name


def phones(bench):
    return Workload("ls/data/test", f"{bench.mlp}/test.scp")


def hours_of_phones(bench):
    data = _perturbed(bench)
    return Workload(data, forward(f"{bench.mlp}/model.npz", data, "perturbed/phones.scp"))


def states(bench):
    run_task(bench, "--systems", "hybrid", "--stop-stage", 4)
    return Workload("words/data/test", f"{RUN}/hybrid/test.scp", f"{RUN}/align/train/counts")


def wide_states(bench, data="words/data/test"):
    """A TDNN on a tree with 4,000 leaves, from the same alignments as the recipe's."""
    if not Path("wide/model.npz").exists():
        states(bench)
        aligned = f"{RUN}/tri/final.mdl {RUN}/align/train/ali.ark words/features/gmm/feats.scp"
        shell(f"'{ROOT}/benchmarks/wide_tree.sh' words/lang {aligned} {LEAVES} wide/tree")
        Path("wide/aligned").write_text("".join(f"{key}\n" for key in Archive("wide/tree/pdfs.ark", integers=True)))
        train = "--utterances wide/aligned --utt2spk words/data/train/utt2spk words/data/train/feats.scp"
        shell(f"gslpy train --first-pass tdnn --epochs 3 --classes {LEAVES} {train} wide/tree/pdfs.ark wide/model.npz")
    return Workload(data, forward("wide/model.npz", data, f"wide/{Path(data).name}.scp"), "wide/tree/counts")


def wide_speakers(bench):
    """Six speakers and sixty, with eight utterances each."""
    conditions = {"six": "n <= 8 && /^4-/", "sixty": "n <= 8"}
    return [wide_states(bench, part_of(_perturbed(bench), *entry)) for entry in conditions.items()]
