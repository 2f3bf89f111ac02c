"""What the commands share: flags made from options classes, configuration files, and reading inputs.

Commands import the library inside their bodies, so that each loads only what it needs.
"""

import functools
import shlex
import typing
from collections.abc import Callable, Mapping
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gslpy.compute.devices import DEVICE_HELP
from gslpy.errors import InputError, require_keys
from gslpy.options import Options, flag

if TYPE_CHECKING:
    from gslpy.io.archive import Archive

Decorator = Callable[[Any], Any]

PATH = click.Path(path_type=Path, readable=False)
device_option = click.option("--device", default="cpu", show_default=True, help=DEVICE_HELP)
utt2spk_option = click.option("--utt2spk", metavar="FILE", help="The speaker of each utterance.")
features_option = click.option(
    "--features", metavar="RSPEC", help="Features or embeddings, one row a frame, as stored."
)
priors_option = click.option("--priors", metavar="FILE", help="Kaldi's vector of class counts, or `uniform`.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
shard_option = click.option("--shard", metavar="J/N", help="Do only the J-th of N shares of the speakers.")
utterances_option = click.option(
    "--utterances", metavar="FILE", help="Use only the utterances in this file's first column."
)


def options_from(*classes: type[Options], only: tuple[str, ...] = (), without: tuple[str, ...] = ()) -> Decorator:
    """A flag for each field. One that is not given arrives as None, so that a model's own value can stand."""

    def decorate(command: Any) -> Any:
        for spec in reversed([spec for options in classes for spec in fields(options)]):
            if spec.name in without or (only and spec.name not in only):
                continue
            kind, text = (typing.get_args(spec.type) or (spec.type,))[0], spec.metadata["help"]
            text += "" if spec.default is None else f"  [default: {str(spec.default).lower()}]"
            # Kaldi writes `--flag true`. A bare `--flag` means the same.
            extra: dict[str, Any] = {"is_flag": False, "flag_value": "true"} if kind is bool else {}
            kind = click.Choice(spec.metadata["choices"], case_sensitive=False) if spec.metadata["choices"] else kind
            command = click.option(flag(spec.name), type=kind, default=None, help=text, **extra)(command)
        return command

    return decorate


def _apply_config(context: click.Context, _: click.Parameter, paths: tuple[str, ...]) -> None:
    for path in paths:
        from gslpy.io.text import read_config

        known = {
            name.lstrip("-").replace("-", "_"): option
            for option in context.command.params
            if isinstance(option, click.Option) and option.expose_value
            for name in option.opts
        }
        values = read_config(path)
        if unknown := [name for name in values if name not in known]:
            raise InputError(f"{path}: unknown option(s) for `gslpy {context.info_name}`: {', '.join(unknown)}")
        chosen = {str(known[n].name): shlex.split(v) if known[n].nargs > 1 else v for n, v in values.items()}
        context.default_map = {**(context.default_map or {}), **chosen}


def command(name: str | None = None) -> Decorator:
    """A command that also takes its options from `--config` files."""
    config = click.option(
        "--config",
        metavar="FILE",
        multiple=True,
        is_eager=True,
        expose_value=False,
        callback=_apply_config,
        help="Options as name=value lines. The command line wins.",
    )
    return lambda function: config(click.command(name)(function))


def read_speakers(path: str | None) -> Mapping[str, str] | None:
    from gslpy.io.text import read_utt2spk

    return None if path is None else read_utt2spk(path)


def read_keys(path: str) -> list[str]:
    from gslpy.io.text import read_lines

    return list(dict.fromkeys(line.text.split()[0] for line in read_lines(path)))


def chosen_rows(rows: Mapping[str, int], utterances: str | None, name: str) -> Mapping[str, int]:
    if utterances is None:
        return rows
    keys = read_keys(utterances)
    require_keys(keys, rows, name)
    return {key: rows[key] for key in keys}


def own_keys(shard: str, utt2spk: Mapping[str, str] | None) -> set[str]:
    from gslpy.io.datadir import shard_keys

    job, _, jobs = shard.partition("/")
    if utt2spk is None or not (job.isdigit() and jobs.isdigit() and 1 <= int(job) <= int(jobs) <= len(utt2spk)):
        raise InputError(f"--shard is {shard!r}; it needs --utt2spk and a share such as 2/4")
    return shard_keys(utt2spk, int(job), int(jobs))


def open_shard(specifier: str, shard: str | None, utt2spk: Mapping[str, str] | None, out: str) -> "Archive":
    """The archive, or one job's part of it. If that part is empty, so is `out`, and the command ends."""
    from gslpy.io.archive import Archive
    from gslpy.io.writer import write_archive

    archive = Archive(specifier)
    if shard:
        keys = own_keys(shard, utt2spk)
        require_keys(archive, utt2spk or {}, "--utt2spk")
        archive.keep(keys)
        if not archive:
            write_archive(out, {})
            raise click.exceptions.Exit
    return archive


def show(summary: Mapping[str, Any], as_json: bool) -> None:
    import json

    def plain(value: Any) -> str:
        return (
            " ".join(map(plain, value))
            if isinstance(value, list)
            else f"{value:.4f}"
            if isinstance(value, float)
            else str(value)
        )

    click.echo(
        json.dumps(summary) if as_json else "\n".join(f"{name} {plain(value)}" for name, value in summary.items())
    )


def stacked(*decorators: Decorator) -> Decorator:
    return lambda function: functools.reduce(lambda inner, decorate: decorate(inner), reversed(decorators), function)


# What every command that trains on labelled features takes.
training_inputs = stacked(
    click.argument("features"),
    click.argument("labels"),
    click.argument("model"),
    click.option("--dev", nargs=2, metavar="FEATURES LABELS", help="Held-out data, for stopping and for choices."),
    utt2spk_option,
    utterances_option,
)
# And every command that runs a model over features.
model_inputs = stacked(
    click.argument("model"), click.argument("features"), click.argument("out"), utt2spk_option, shard_option
)
