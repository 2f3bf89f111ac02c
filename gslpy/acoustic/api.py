"""Features and first passes, for Python and for their commands."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gslpy.acoustic.examples import read_examples
from gslpy.acoustic.frames import Examples
from gslpy.acoustic.options import FORWARD_OUTPUTS, NETWORKS, ExampleOptions, FeatureOptions, TrainingOptions
from gslpy.arrays import LazyTable, TableSource
from gslpy.errors import InputError, require_keys
from gslpy.io.outputs import deliver
from gslpy.io.posteriors import Posteriors
from gslpy.io.protection import keeps_inputs
from gslpy.io.tables import Keys, Out, Speakers, chosen_keys, open_speakers, open_table, shard_keys
from gslpy.io.units import Units
from gslpy.limits import check_shape
from gslpy.options import check_choice, parsed, refuse_unknown, updated

if TYPE_CHECKING:
    from gslpy.acoustic.first_pass import FirstPass


@keeps_inputs
def compute_features(
    data: str | Path, *, out: Out = None, shard: str | None = None, device: str = "cpu", **options: Any
) -> dict[str, Any]:
    """One row every 10 ms, for a data directory, Lhotse manifests or a folder of sound files."""
    from gslpy.acoustic.features import extract_features
    from gslpy.io.sources import read_utterances

    settings = parsed(FeatureOptions, options)
    utterances = {u.id: u for u in read_utterances(Path(data))}
    keys = shard_keys(utterances, {key: u.speaker for key, u in utterances.items()}, shard)
    return deliver(out, extract_features([utterances[key] for key in keys], settings, device), keys)


def _with_soft_targets(examples: Examples, source: TableSource, classes: int, options: TrainingOptions) -> Examples:
    hard = examples.targets
    soft = Posteriors(open_table(source), columns=classes)
    require_keys(soft, examples.frames, examples.frames.name)
    if options.first_pass not in NETWORKS or any(rows != examples.frames.rows[key] for key, rows in soft.rows.items()):
        raise InputError("--soft-targets are for networks, and need one row for each row of the features")
    return examples._replace(targets=LazyTable({*hard, *soft}, lambda key: hard[key] if key in hard else soft[key]))


@keeps_inputs
def train_first_pass(
    features: TableSource,
    labels: TableSource,
    utt2spk: Speakers = None,
    *,
    dev: tuple[TableSource, TableSource] | None = None,
    dev_utt2spk: Speakers = None,
    utterances: Keys = None,
    classes: int | None = None,
    soft_targets: TableSource | None = None,
    out: Out = None,
    device: str = "cpu",
    **options: Any,
) -> "FirstPass":
    """A network or a classifier. `dev` is the features and labels that stop it and choose its size."""
    from gslpy.acoustic.first_pass import FirstPass

    refuse_unknown(options, TrainingOptions, ExampleOptions)
    settings = updated(TrainingOptions(), options)
    reading = updated(ExampleOptions(), options)
    speakers = open_speakers(utt2spk)
    units = Units.named(reading.phones) if reading.phones else Units(columns=classes or 0)
    train, known = read_examples(features, labels, speakers, reading, units, utterances)
    units = replace(units, columns=units.columns or known.columns_used)
    check_shape(1, units.columns)
    reading = replace(reading, feature_kind=train.frames.kind)
    held_out = read_examples(*dev, dev_utt2spk or speakers, reading, units)[0] if dev else None
    if soft_targets is not None:
        train = _with_soft_targets(train, soft_targets, units.columns, settings)
    model = FirstPass.train(train, held_out, units.columns, settings, device)
    if out is not None:
        model.save(out)
    return model


@keeps_inputs
def run_first_pass(
    model: "FirstPass | str | Path",
    features: TableSource,
    utt2spk: Speakers = None,
    *,
    utterances: Keys = None,
    output: str = "posteriors",
    check_band: bool = True,
    out: Out = None,
    shard: str | None = None,
    device: str = "cpu",
) -> dict[str, Any]:
    """A first pass's posteriors, its logits ("scores") or its last hidden layer."""
    from gslpy.acoustic.first_pass import FirstPass

    check_choice("output", output, FORWARD_OUTPUTS)
    table = open_table(features)
    first_pass = model if isinstance(model, FirstPass) else FirstPass.load(model, device)
    frames = first_pass.heard.frames(table, utt2spk, shard, check_band)
    wanted = set(chosen_keys(table, utterances, frames.name))
    keys = [key for key in frames if key in wanted]
    return deliver(out, first_pass.forward(frames, keys, output), keys)
