"""Posteriors attached to a Lhotse CutSet."""

import os
import shutil
from pathlib import Path
from typing import Any

import lhotse
from lhotse.array import Array as StoredArray
from lhotse.array import TemporalArray
from lhotse.utils import fastcopy

from gslpy.arrays import TableSource, matrix_of, matrix_sizes, name_of
from gslpy.errors import InputError, located, require_keys
from gslpy.io.framing import Repairs, count_frames, match_rows
from gslpy.io.manifests import load_manifest, save_manifest
from gslpy.io.options import FramingOptions
from gslpy.io.protection import keeps_inputs
from gslpy.io.tables import allow_in_place, open_table
from gslpy.io.units import with_frame_shift
from gslpy.options import parsed


@keeps_inputs
def attach_posteriors(
    cuts: Any,
    posteriors: TableSource,
    storage: str | Path | None = None,
    field: str = "posteriors",
    *,
    out: str | Path | None = None,
    **options: Any,
) -> Any:
    """A copy of `cuts` in which `cut.load_posteriors()` gives each cut's matrix, with nothing but Lhotse.

    `cuts` is a CutSet or a manifest's path, and `out` a manifest to write. `posteriors` are keyed by cut id, or by
    the id of a cut's only supervision. They are stored in a new folder inside `storage` (by default beside `out`),
    so manifests written earlier stay valid.
    """
    framing = with_frame_shift(parsed(FramingOptions, options), posteriors)
    if storage is None:
        if out is None:
            raise InputError("give a folder to store the posteriors in, or a manifest to write")
        storage = Path(out).with_name(f"{Path(out).name.split('.')[0]}_{field}")
    source = cuts
    cuts = load_manifest(Path(source)) if isinstance(source, str | Path) else list(source)
    allow_in_place(source, out)
    table = open_table(posteriors)
    name = name_of(table, "posteriors")
    keys = [cut.supervisions[0].id if cut.id not in table and len(cut.supervisions) == 1 else cut.id for cut in cuts]
    require_keys(keys, table, name)
    rows, _ = matrix_sizes(table, "posteriors")
    for cut, key in zip(cuts, keys):
        with located(name, key):
            match_rows(count_frames(cut.duration, framing.shift), rows[key], framing, Repairs())
    folder = Path(storage).absolute() / os.urandom(4).hex()
    attached = []
    try:
        writer = lhotse.NumpyFilesWriter(folder)
        for number, (cut, key) in enumerate(zip(cuts, keys)):
            matrix = matrix_of(table, key, "posteriors")
            stored = StoredArray(writer.name, str(folder), writer.write(f"{number:06d}", matrix), list(matrix.shape))
            array = TemporalArray(stored, 0, framing.shift, cut.start)
            attached.append(fastcopy(cut, custom={**(cut.custom or {}), field: array}))
        result = lhotse.CutSet.from_cuts(attached)
        if out is not None:
            save_manifest(Path(out), result)
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    return result
