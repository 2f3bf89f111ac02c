"""Word errors of real Kaldi systems on LibriSpeech: the recipe's hybrid, and a chain model."""

import json
from functools import cache
from pathlib import Path

from gslpy.evaluation.tallies import error_tally
from gslpy.io.text import read_utt2spk
from gslpy.io.words import read_texts
from gslpy.report.words import best_on_others, edits_by_setting
from gslpy.scoring.significance import pooled, relative_gain
from sections.bench import ROOT, note, shell

RUN = "words/share100_seed0"
HYBRID = "--acoustic-scale=0.15 --beam=13 --max-active=1500 --lattice-beam=6"
CHAIN = "--acoustic-scale 1 --post-decode-acwt 10 --max-active 3000 --lattice-beam 6"
CHAIN_INPUT = "--input-type loglikes --priors uniform --frame-subsampling-factor 3"


def run_task(bench, *options):
    bench.run_recipe(
        "--task", "words", "--recipe", "kaldi-data", "--corpus", bench.librispeech, "--exp", "words", *options
    )


def program(out, *command):
    """As a step, so that it is kept for the next run."""
    shell(f"'{ROOT}/steps/program.sh' {out} -- {' '.join(map(str, command))}")


def best_paths(decoding):
    program(
        f"{decoding}.scoring/paths",
        f"'{ROOT}/local/kaldi/best_paths.sh' words/lang/words.txt {decoding} {decoding}.scoring",
    )
    return Path(f"{decoding}.scoring/paths")


def training_speakers(name, speakers, count):
    """A data directory with the first utterances of some of them."""
    by_speaker = dict(line.split(None, 1) for line in Path("words/data/train/spk2utt").read_text().splitlines())
    keys = [key for speaker in sorted(by_speaker)[speakers] for key in by_speaker[speaker].split()[:count]]
    Path(f"{name}.keys").write_text("".join(f"{key}\n" for key in keys))
    for table in ("utt2spk", "feats.scp", "text"):
        shell(f"gslpy subset --keys {name}.keys words/data/train/{table} {name}/{table}")
    return name


def _gain(gain, interval):
    return f"{gain:.1f}% [{interval[0]:.1f}, {interval[1]:.1f}]"


def task(bench):
    """Every system of `--task words`."""
    run_task(bench, "--systems", "all")
    for found in json.loads(Path("words/results.json").read_text())["pooled"]:
        for name in (name for name in ("removed", "removed_at_baselines_weights", "removed_on_test") if name in found):
            removed = _gain(found[name], found[f"{name}_interval"])
            yield note(f"{found['system']}: errors {name.replace('_', ' ')}", removed, found["baseline"])


@cache
def chain_outputs(bench, data):
    """Trains the chain model if need be. Returns the script file of its outputs for a data directory."""
    run_task(bench, "--stop-stage", 4)
    features = "words/features/gmm/feats.scp"
    trained = f"words/lang {RUN}/tri/final.mdl {RUN}/align/train/ali.ark {features} chain"
    program("chain/final.mdl", f"'{ROOT}/benchmarks/train_chain.sh'", trained)
    program(
        "chain/graph/HCLG.fst",
        f"'{ROOT}/local/kaldi/make_graph.sh' words/lang chain/tree chain/final.mdl 1 chain/graph",
    )
    out = f"chain/{Path(data).name}"
    shell(f"gslpy subset --keys {data}/utt2spk {features} {out}.feats.scp")
    compute = "nnet3-compute --use-gpu=no --frame-subsampling-factor=3 chain/final.mdl"
    program(f"{out}.scp", compute, f"scp:{out}.feats.scp ark,scp:{Path.cwd()}/{out}.ark,{out}.scp")
    return f"{out}.scp"


def chain(bench):
    """On new speakers; and on some that it was trained on, which stand in for a model that makes few errors."""
    run_task(bench, "--stop-stage", 4)
    speakers, said = read_utt2spk("words/data/all/utt2spk"), read_texts("words/data/all/text")
    groups = {
        "dev and test": ["words/data/dev", "words/data/test"],
        "its training speakers": [training_speakers("heard", slice(1, None, 2), 22)],
    }
    ways = {"unsmoothed": "--strength 0", "1pass": "--passes 1", "2pass": "--passes 2"}
    for group, folders in groups.items():
        references = {key: said[key] for data in folders for key in read_utt2spk(f"{data}/utt2spk")}
        tallies, chosen = {}, {}
        for way, options in ways.items():
            decodings = [f"chain/{way}_{Path(data).name}" for data in folders]
            for data, out in zip(folders, decodings):
                step = f"'{ROOT}/steps/decode_words.sh' --nj 2 {CHAIN} {CHAIN_INPUT} {options}"
                shell(f"{step} chain/graph {data} {chain_outputs(bench, data)} {out}")
            edits = edits_by_setting(map(best_paths, decodings), references)
            chosen[way] = best_on_others(edits, speakers)
            tallies[way], as_before = (
                error_tally({key: edits[chosen[by][speakers[key]]][key] for key in references})
                for by in (way, "unsmoothed")
            )
            removed = (_gain(*relative_gain(own, tallies["unsmoothed"], speakers)) for own in (tallies[way], as_before))
            rate = f"{pooled(tallies[way]):.2f}%"
            yield note(
                f"Chain model, {group}, {way}", rate, "Errors removed; at the baseline's weights", "; ".join(removed)
            )
