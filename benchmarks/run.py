"""Times gslpy beside its peers, in one run and on the same threads, and prints a table.

Usage: .venv/bin/python benchmarks/run.py --librispeech DIR --timit DIR [--an4 DIR --speechocean DIR] [SECTION ...]
"""

import json
import os
from pathlib import Path

import click
from sections import (
    accuracy,
    acoustic,
    ctc,
    ctc_peers,
    defaults,
    gpu,
    graphs,
    machine,
    monophone,
    overhead,
    plumbing,
    recipe,
    scale,
    sequences,
    smoothing,
    units,
    words,
    words_fit,
)
from sections.bench import Bench

from gslpy.report.page import markdown_table

SECTIONS = {
    "machine": machine.limits,
    "search": graphs.search,
    "sweeps": graphs.sweeps,
    "smooth": smoothing.against_faiss,
    "mad": smoothing.papers_method,
    "tuning": smoothing.tuning,
    "start-up": smoothing.start_up,
    "scale": scale.growth,
    "long-recording": scale.long_recording,
    "overhead": overhead.before_decoding,
    "sequences": sequences.against_peers,
    "features": acoustic.features,
    "training": acoustic.training,
    "plumbing": plumbing.against_libraries,
    "gpu": gpu.against_cpu,
    "units": units.evidence,
    "recipe": recipe.stages,
    "monophone": monophone.against_kaldi,
    "accuracy": accuracy.gains,
    "defaults": defaults.on_test,
    "small-dev": defaults.small_dev,
    "words": words.task,
    "chain": words.chain,
    "ctc": ctc.on_test,
    "ctc-commands": ctc.commands,
    "ctc-pipeline": ctc.against_pipeline,
    "ctc-graph": ctc.graphs_share,
    "knn-ctc": ctc_peers.knn_ctc,
    "output-layer": ctc_peers.output_layer,
    "top-layers": ctc_peers.top_layers,
    "n-gram": ctc_peers.n_gram,
    "ctc-dev": ctc.on_dev,
    "ctc-fit": ctc.fit,
    "fit": defaults.fit,
    "words-fit": words_fit.fit,
    "words-measure": words_fit.measure,
}
FOLDER = click.Path(exists=True, file_okay=False, path_type=Path, resolve_path=True)


@click.command(help=__doc__)
@click.argument("sections", nargs=-1, type=click.Choice(list(SECTIONS)))
@click.option("--librispeech", type=FOLDER, required=True, help="train, dev and test from local/align_corpus.py.")
@click.option("--timit", type=FOLDER, required=True, help="The TIMIT sample: see `gslpy fetch-sample`.")
@click.option("--an4", type=FOLDER, help="From local/prepare_an4.sh, for the sections on CTC.")
@click.option("--speechocean", type=FOLDER, help="From local/prepare_speechocean.sh, likewise.")
@click.option("--work", type=click.Path(path_type=Path), default="exp/benchmarks", show_default=True)
def main(sections, librispeech, timit, an4, speechocean, work):
    bench = Bench(librispeech, timit, an4, speechocean, work.absolute())
    os.chdir(bench.work)
    for name in sections or SECTIONS:
        rows = [["What", "gslpy", "Compared with", "Its figure", "Ratio"]]
        for found in SECTIONS[name](bench):
            click.echo("; ".join(filter(None, found)), err=True)  # a section may take an hour
            rows.append(found)
        Path(f"{name}.json").write_text(json.dumps(rows, indent=1))
        click.echo(f"## {name}\n\n{markdown_table(rows)}\n")


if __name__ == "__main__":
    main()
