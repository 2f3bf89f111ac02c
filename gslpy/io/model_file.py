"""The one container for stored models: a versioned NumPy `.npz` of arrays and JSON. It holds no pickles."""

import json
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from gslpy.arrays import Array
from gslpy.errors import InputError, located
from gslpy.io.migrations import upgraded
from gslpy.io.streams import open_input, open_output

FORMAT_VERSION = 4


def write_model(path: str | Path, kind: str, settings: Mapping[str, Any], arrays: Mapping[str, Any]) -> None:
    header = json.dumps({"format": FORMAT_VERSION, "kind": kind, "settings": settings})
    with open_output(path) as stream:
        np.savez(stream, allow_pickle=False, gslpy=np.array(header), **arrays)


@contextmanager
def read_model(path: str | Path, kind: str) -> Iterator[tuple[dict[str, Any], dict[str, Array]]]:
    """The settings, in today's format, and the arrays. Anything amiss inside the block counts as damage."""
    with open_input(path) as stream, located(path):
        try:
            with np.load(stream, allow_pickle=False) as stored:
                arrays = dict(stored)
            header = json.loads(str(arrays.pop("gslpy")))
            if header["format"] > FORMAT_VERSION:
                raise InputError(f"model format {header['format']} needs a newer gslpy")
            if header["kind"] != kind:
                raise InputError(f"this is a {header['kind']} model, but a {kind} model is needed")
            yield upgraded(header["format"], kind, header["settings"], arrays), arrays
        except InputError:
            raise
        except KeyError, TypeError, ValueError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error:
            raise InputError("not a gslpy model, or damaged") from None
