"""Commands for corpora, manifests, data directories and labels."""

from pathlib import Path
from typing import Any

import click

from gslpy.acoustic.options import FeatureOptions
from gslpy.cli import common
from gslpy.cli.common import command, options_from
from gslpy.corpora.options import CorpusOptions
from gslpy.errors import InputError, Problems, require_keys
from gslpy.experiment.options import LabelOptions
from gslpy.io.options import FramingOptions
from gslpy.options import take_options


@command("fetch-sample")
def fetch_sample() -> None:
    """Print the folder of the TIMIT sample, fetching it into the user's cache if need be."""
    from gslpy.corpora.sample_download import find_sample

    click.echo(find_sample())


@command()
@click.argument("out", type=common.PATH)
@options_from(CorpusOptions)
@click.option("--labels", type=bool, default=True, show_default=True, help="Whether the corpus must have phone labels.")
def prepare(out: Path, labels: bool, **options: Any) -> None:
    """Check and split a corpus, and write its Lhotse manifests."""
    from gslpy.corpora.prepare import prepare_corpus

    prepare_corpus(take_options(CorpusOptions(), options), out, labels)


@command("make-data")
@click.argument("manifests", type=common.PATH, nargs=-1, required=True)
@click.argument("out", type=common.PATH)
def make_data(manifests: tuple[Path, ...], out: Path) -> None:
    """Kaldi data directories from Lhotse cuts, or recordings and supervisions."""
    from gslpy.corpora.prepare import make_data_dirs

    make_data_dirs(list(manifests), out)


@command()
@click.argument("features")
@click.argument("labels")
@click.argument("out")
@click.option("--ids", type=bool, default=False, show_default=True, help="Write Kaldi's phone ids, not columns.")
@common.utterances_option
@options_from(LabelOptions, FramingOptions, without=("phone_map", "pdf_map", "fold"))
def labels(features: str, labels: str, out: str, ids: bool, utterances: str | None, **options: Any) -> None:
    """One label a frame, from a CTM, alignments, or a folder of TextGrid, .phn or .lab files."""
    from gslpy.arrays import matrix_sizes
    from gslpy.experiment.evaluation import Classes
    from gslpy.io.archive import Archive
    from gslpy.io.outputs import write_labels

    rows = common.chosen_rows(matrix_sizes(Archive(features), "features")[0], utterances, features)
    frames = Classes.take(options).read(labels, rows, 0, take_options(FramingOptions(), options))
    write_labels(out, frames.items(), list(rows), "ids" if ids else "ali", ())


@command()
@click.argument("table")
@click.argument("out")
@click.option("--keys", metavar="FILE", help="Keep the utterances in this file's first column.")
@click.option(
    "--percent", type=click.FloatRange(0, 100, min_open=True), default=100, help="Keep a random share, of one at least."
)
@click.option(
    "--seed", type=click.IntRange(0, 2**32 - 1), default=0, help="For one seed, larger shares contain smaller ones."
)
def subset(table: str, out: str, keys: str | None, percent: float, seed: int) -> None:
    """Some lines of a script file or an utt2spk."""
    import numpy as np

    from gslpy.io.datadir import write_table
    from gslpy.io.text import read_table

    lines = read_table(table)
    kept = sorted(common.read_keys(keys) if keys else lines)
    require_keys(kept, lines, table)
    order = np.random.RandomState(seed).permutation(len(kept))  # this generator's stream never changes
    write_table(out, {kept[i]: lines[kept[i]] for i in order[: max(1, round(len(kept) * percent / 100))]})


@command()
@click.argument("tables", nargs=-1, required=True)
@click.argument("out")
def combine(tables: tuple[str, ...], out: str) -> None:
    """Merge the script files of several jobs, in Kaldi's order."""
    from gslpy.io.datadir import write_table
    from gslpy.io.text import read_table

    merged: dict[str, str] = {}
    for table in map(read_table, tables):
        if twice := merged.keys() & table.keys():
            raise InputError(f"{table.name}: duplicate key {min(twice)}")
        merged |= table
    write_table(out, merged)


@command()
@click.argument("posteriors")
@click.argument("cuts", type=common.PATH)
@click.argument("out", type=common.PATH)
@click.option("--field", default="posteriors", show_default=True, help="Lhotse then has cut.load_FIELD().")
@options_from(FramingOptions)
def attach(posteriors: str, cuts: Path, out: Path, field: str, **options: Any) -> None:
    """Attach matrices to Lhotse cuts. They are stored beside OUT."""
    from gslpy.io.archive import Archive
    from gslpy.io.cuts import attach_posteriors
    from gslpy.io.manifests import load_manifest, save_manifest

    storage, framing = (out.with_name(f"{out.name.split('.')[0]}_{field}"), take_options(FramingOptions(), options))
    save_manifest(out, attach_posteriors(load_manifest(cuts), Archive(posteriors), storage, field, framing))


@command()
@click.argument("source")
@options_from(LabelOptions, FeatureOptions, only=("phones", "tier", "channel"))
def validate(source: str, phones: str | None, tier: str | None, channel: int | None) -> None:
    """List every problem of a data directory or an archive."""
    from gslpy.io.phones import PhoneSet
    from gslpy.io.validation import validate_archive, validate_data_dir

    problems, folder = Problems(), Path(source)
    if folder.is_dir():
        usual = folder.absolute().parent / "phones.txt"
        symbols = PhoneSet.read(phones or usual) if phones or usual.is_file() else None
        count = validate_data_dir(folder, symbols, tier, channel, problems)
    else:
        count = validate_archive(source, problems)
    if problems:
        raise InputError("\n  ".join([f"{source} has {len(problems)} problem(s):", *problems]))
    click.echo(f"{source}: {count} utterance(s), no problems")
