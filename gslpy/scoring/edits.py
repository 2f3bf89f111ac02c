"""Substitutions, deletions and insertions, split as by Kaldi's `compute-wer`."""

from collections.abc import Hashable, Sequence

import kaldialign

from gslpy.arrays import Array


def edits_between(reference: Sequence[Hashable], hypothesis: Sequence[Hashable]) -> tuple[int, int, int]:
    edits = (
        kaldialign.edit_distance(reference, hypothesis) if reference else {"sub": 0, "del": 0, "ins": len(hypothesis)}
    )
    return int(edits["sub"]), int(edits["del"]), int(edits["ins"])


def count_edits(reference: Array, hypothesis: Array) -> tuple[int, int, int]:
    """Negative entries, which are phones that are not scored, are dropped from both sequences."""
    return edits_between(reference[reference >= 0].tolist(), hypothesis[hypothesis >= 0].tolist())
