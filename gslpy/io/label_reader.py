"""Labels as the columns of some units."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gslpy.arrays import TableSource, matrix_sizes, name_of, runs
from gslpy.errors import InputError
from gslpy.io.archive import Archive
from gslpy.io.labels import Labels, read_labels
from gslpy.io.options import FramingOptions, LabelOptions
from gslpy.io.outputs import deliver_segments
from gslpy.io.phones import PhoneSet
from gslpy.io.posteriors import Posteriors, uses_index_0
from gslpy.io.protection import keeps_inputs
from gslpy.io.streams import write_text
from gslpy.io.tables import Keys, Out, chosen_rows, open_table
from gslpy.io.units import Units, data_dir_of, with_frame_shift
from gslpy.options import refuse_unknown, updated
from gslpy.sequence.phone_loop import count_phones

_NO_PDF = -2


class LabelReader:
    """With `--phones`, labels are phones by name or id. Without, they are columns."""

    def __init__(
        self,
        options: LabelOptions,
        units: Units | None = None,
        framing: FramingOptions | None = None,
        beside: Sequence[object] = (),
    ):
        """`beside` are the other inputs, whose data directory can place labels that are by recording."""
        self.units = units or Units.named(options.phones)
        self.phones = PhoneSet(self.units.names) if options.phones else None
        self._data_dirs = [data_dir_of(source) for source in beside]
        self._tier = options.tier
        self._framing = framing or FramingOptions()

    def read(self, source: TableSource, rows: Mapping[str, int] | None = None, partial: bool = False) -> Labels:
        """Without `rows`, all of them, at their own lengths. With `partial`, some utterances may have none."""
        classes = len(self.phones) if self.phones else self.units.columns or None
        labels = read_labels(source, rows, classes, self.phones, self._framing, self._tier, partial, self._data_dirs)
        if self.phones and self.units.phone_of is not None:
            self._to_pdfs(labels, self.units.phone_of)
        return labels

    def read_for(self, source: TableSource, posteriors: Posteriors) -> Labels:
        """Labels for all of `posteriors`. A sparse archive of unstated width is widened to hold them, and `units`."""
        self.units = replace(self.units, columns=0 if posteriors.open_ended else posteriors.columns)
        labels = self.read(source, posteriors.rows)
        sparse = posteriors.table if isinstance(posteriors.table, Archive) and posteriors.table.sparse else None
        if (
            sparse
            and posteriors.indices_in_doubt
            and any((values == 0).any() for values in labels.values())
            and not uses_index_0(sparse)
        ):
            raise InputError(
                f"{posteriors.name}: column 0 has labels but never any weight, so the indices look like "
                "post-to-phone-post's phone ids; give --phones, or --first-index 1"
            )
        if posteriors.open_ended:
            posteriors.widen(labels.columns_used)
            self.units = replace(self.units, columns=posteriors.columns)
        return labels

    def _to_pdfs(self, labels: Labels, phone_of: np.ndarray) -> None:
        """A phone's label becomes its first pdf, which stands for them all."""
        first_pdf = {self.units.names[phone]: pdf for pdf, phone in reversed(list(enumerate(phone_of))) if phone >= 0}
        first = np.array([*(first_pdf.get(name, _NO_PDF) for name in self.units.names), -1], np.int32)
        labels.by_phone = True
        for table in (labels, labels.transcripts):
            for key, values in table.items():
                table[key] = first[values]
                if (table[key] == _NO_PDF).any():
                    raise InputError(f"--pdf-map has no pdf for {self.units.names[values[table[key].argmin()]]}")


@keeps_inputs
def frame_labels(
    features: TableSource,
    labels: TableSource,
    *,
    ids: bool = False,
    counts: bool = False,
    utterances: Keys = None,
    out: Out = None,
    **options: Any,
) -> dict[str, Any]:
    """One label for each row of `features`, from labels in any form: a column, or with `ids` Kaldi's phone id.

    With `counts`, the frames of each column instead, under the key "counts".
    """
    refuse_unknown(options, LabelOptions, FramingOptions)
    framing = with_frame_shift(updated(FramingOptions(), options), features)
    reader = LabelReader(updated(LabelOptions(), options), framing=framing, beside=[features])
    table = open_table(features)
    rows = chosen_rows(matrix_sizes(table, "features")[0], utterances, name_of(table, "features"))
    known = reader.read(labels, rows)
    if counts:
        if ids:
            raise InputError("--ids would do nothing here: --counts are by column")
        frames = count_phones(None, known.values(), reader.units.columns or known.columns_used).frames
        if out is not None:
            write_text(out, f" [ {' '.join(map(str, frames.astype(int)))} ]\n")
        return {"counts": frames}
    segments = ((key, runs(values)) for key, values in known.items())
    return deliver_segments(out, segments, list(rows), "ids" if ids else "ali", reader.units)
