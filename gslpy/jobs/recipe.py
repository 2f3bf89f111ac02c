"""What `run.sh` asks of Python before its first stage: its options, and the use of its folder."""

import json
import os
import re
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

from gslpy.compute.devices import check_device
from gslpy.errors import InputError
from gslpy.io.folders import EXPERIMENT_FOLDERS
from gslpy.jobs.options import RecipeOptions
from gslpy.locks import try_lock
from gslpy.options import flag, updated

_RESULTS = ("RESULTS.md", "report.html", "results.json", "final.npz")


class RecipeRun(NamedTuple):
    """The run that a step is part of, as local/start.sh exports it."""

    options: RecipeOptions
    first_stage: int
    stage: int

    @classmethod
    def current(cls) -> RecipeRun | None:
        if "GSLPY_STAGE" not in os.environ:
            return None
        options = RecipeOptions(**json.loads(os.environ["GSLPY_OPTIONS"]))
        return cls(options, int(os.environ["GSLPY_FIRST_STAGE"]), int(os.environ["GSLPY_STAGE"]))


def _check_folder(options: RecipeOptions) -> None:
    """The recipe replaces what is in its own subfolders, so they must not be anybody else's."""
    exp = Path(options.exp)
    own = [exp / name for name in (*EXPERIMENT_FOLDERS, *_RESULTS)]
    if not (exp / "log" / "manifests.log").exists() and (taken := [folder for folder in own if folder.exists()]):
        raise InputError(f"{taken[0]} was not made by this recipe; choose an empty folder for --exp")
    corpus = Path(options.corpus).resolve() if options.corpus else None
    if corpus and (corpus == exp.resolve() or any(corpus.is_relative_to(folder.resolve()) for folder in own)):
        raise InputError(f"--exp {exp} would write into the corpus; choose another folder")


def shell_variables(defaults: Mapping[str, str], given: Mapping[str, Any]) -> dict[str, str]:
    """Every option, checked and as text. The script's `defaults` stand where nothing is `given`."""
    options = updated(updated(RecipeOptions(), defaults), given)
    check_device(options.device)
    _check_folder(options)
    variables = {}
    for name, value in asdict(options).items():
        text = "" if value is None else json.dumps(value) if isinstance(value, bool) else str(value)
        if "\n" in text or (name != "corpus" and re.search(r"{(fold|share|seed|part|set)}", text)):
            raise InputError(f"{flag(name)} is {text!r}; it cannot hold a line break, or a name that --for fills in")
        variables[name] = text
    same_anywhere = {"corpus": options.corpus and os.path.abspath(options.corpus)}
    return variables | {
        "exp": f"./{options.exp}" if re.match(r"[-|]|[a-z, ]+:", options.exp) else options.exp,  # no flag or specifier
        "fractions": " ".join(map(str, options.percentages())),
        "seeds": " ".join(map(str, options.seed_list())),
        "GSLPY_OPTIONS": json.dumps(asdict(options) | same_anywhere),
    }


def claim_folder(exp: Path, descriptor: int) -> None:
    """Lock the file that the calling shell has open. The lock lasts as long as that shell."""
    if not try_lock(descriptor):
        raise InputError(f"{exp}: another run is using this folder; wait for it, or choose another --exp")
