"""What the commands share: flags made from options classes, and configuration files.

Commands reach the library through `gslpy`, whose names load on first use, so each loads only what it needs.
"""

import functools
import inspect
import shlex
import typing
from collections.abc import Callable, Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

import click

from gslpy.cli.help import OWN, RUNNING, Command, Option
from gslpy.compute.devices import DEVICE_HELP
from gslpy.errors import InputError
from gslpy.io.specifiers import Source
from gslpy.options import Options, flag

Decorator = Callable[[Any], Any]

PATH = click.Path(path_type=Path, readable=False)


def source_option(name: str, metavar: str, help: str, **settings: Any) -> Decorator:
    """An option that names an input."""
    return click.option(name, type=Source, metavar=metavar, help=help, **settings)


def choice_option(name: str, choices: tuple[str, ...], default: str, help: str) -> Decorator:
    return click.option(name, type=click.Choice(choices), default=default, show_default=True, help=help)


running_option = functools.partial(click.option, cls=Option, heading=RUNNING)
device_option = running_option("--device", default="cpu", show_default=True, help=DEVICE_HELP)
utt2spk_option = source_option("--utt2spk", "FILE", "Lines of 'utterance speaker'.")
priors_option = source_option(
    "--priors", "FILE", "The frames of each class in training, as a Kaldi vector; or `uniform`."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
shard_option = running_option("--shard", metavar="J/N", help="Do only the J-th of N shares of the speakers.")
utterances_option = source_option("--utterances", "FILE", "Use only the utterances in this file's first column.")
band_option = click.option(
    "--check-band",
    type=bool,
    default=True,
    show_default=True,
    help="Stop at audio with a narrower band than the model was trained on.",
)
model_out = click.argument("out", metavar="MODEL")


def _heading(name: str, classes: tuple[type[Options], ...]) -> str:
    """That of the class which declares the field."""
    owner = next(base for options in classes for base in options.__mro__ if name in inspect.get_annotations(base))
    return vars(owner).get("heading", OWN)


def options_from(*classes: type[Options], only: tuple[str, ...] = (), without: tuple[str, ...] = ()) -> Decorator:
    """A flag for each field. One that is not given arrives as None, so that a model's own value can stand."""

    def decorate(command: Any) -> Any:
        for spec in reversed({spec.name: spec for options in classes for spec in fields(options)}.values()):
            if spec.name in without or (only and spec.name not in only):
                continue
            kind: Any = (typing.get_args(spec.type) or (spec.type,))[0]
            text = spec.metadata["help"] + ("" if spec.default is None else f"  [default: {str(spec.default).lower()}]")
            # Kaldi writes `--flag true`. A bare `--flag` means the same.
            extra: dict[str, Any] = {"is_flag": False, "flag_value": "true"} if kind is bool else {}
            if spec.metadata["choices"]:
                kind = click.Choice(spec.metadata["choices"], case_sensitive=False)
            elif spec.metadata["file"]:
                kind = Source
                extra = {"metavar": "PATH"}
            extra |= {"cls": Option, "heading": _heading(spec.name, classes)}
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


def command(name: str | None = None, **settings: Any) -> Decorator:
    """A command that also takes its options from `--config` files."""
    config = running_option(
        "--config",
        metavar="FILE",
        multiple=True,
        is_eager=True,
        expose_value=False,
        callback=_apply_config,
        help="Options as name=value lines. The command line wins.",
    )
    return lambda function: config(click.command(name, Command, **settings)(function))


def show(summary: Mapping[str, Any], as_json: bool) -> None:
    import json

    def plain(value: Any) -> str:
        if isinstance(value, list):
            return " ".join(map(plain, value))
        return format(value, ".2g" if 0 < abs(value) < 5e-4 else ".4f") if isinstance(value, float) else str(value)

    click.echo(
        json.dumps(summary) if as_json else "\n".join(f"{name} {plain(value)}" for name, value in summary.items())
    )


def together(*decorators: Decorator) -> Decorator:
    return lambda function: functools.reduce(lambda inner, decorate: decorate(inner), reversed(decorators), function)


# What every command that trains on labelled features takes.
training_inputs = together(
    click.argument("features"),
    click.argument("labels"),
    model_out,
    click.option("--dev", nargs=2, metavar="FEATURES LABELS", help="Held-out data, for stopping and for choices."),
    utt2spk_option,
    source_option("--dev-utt2spk", "FILE", "The speakers of --dev, if they are not in --utt2spk."),
    utterances_option,
)
# And every command that runs a model over features.
model_inputs = together(
    click.argument("model"), click.argument("features"), click.argument("out"), utt2spk_option, shard_option
)
