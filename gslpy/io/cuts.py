"""Posteriors attached to a Lhotse CutSet."""

import os
import shutil
from pathlib import Path
from typing import Any

import lhotse
from lhotse.array import Array as StoredArray
from lhotse.array import TemporalArray
from lhotse.utils import fastcopy

from gslpy.arrays import FRAME_SHIFT, Table, matrix_of, matrix_sizes, name_of
from gslpy.errors import located, require_keys
from gslpy.io.framing import Repairs, count_frames, match_rows
from gslpy.io.options import FramingOptions


def attach_posteriors(
    cuts: Any, posteriors: Table, storage: str | Path, field: str = "posteriors", framing: FramingOptions | None = None
) -> Any:
    """A copy of `cuts` in which `cut.load_posteriors()` gives each cut's matrix, with nothing but Lhotse.

    `posteriors` are keyed by cut id, or by the id of a cut's only supervision. They are stored in a new
    folder inside `storage`, so manifests written earlier stay valid.
    """
    framing, cuts, name = framing or FramingOptions(), list(cuts), name_of(posteriors, "posteriors")
    keys = [
        cut.supervisions[0].id if cut.id not in posteriors and len(cut.supervisions) == 1 else cut.id for cut in cuts
    ]
    require_keys(keys, posteriors, name)
    rows, _ = matrix_sizes(posteriors, "posteriors")
    for cut, key in zip(cuts, keys):
        with located(name, key):
            match_rows(count_frames(cut.duration), rows[key], framing, Repairs())
    folder, attached = Path(storage).absolute() / os.urandom(4).hex(), []
    try:
        writer = lhotse.NumpyFilesWriter(folder)
        for number, (cut, key) in enumerate(zip(cuts, keys)):
            matrix = matrix_of(posteriors, key, "posteriors")
            stored = StoredArray(writer.name, str(folder), writer.write(f"{number:06d}", matrix), list(matrix.shape))
            array = TemporalArray(stored, 0, FRAME_SHIFT * framing.frame_subsampling_factor, cut.start)
            attached.append(fastcopy(cut, custom={**(cut.custom or {}), field: array}))
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    return lhotse.CutSet.from_cuts(attached)
