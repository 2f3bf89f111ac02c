"""Substitutions, deletions and insertions, split as by Kaldi's `compute-wer`."""

import kaldialign

from gslpy.arrays import Array


def count_edits(reference: Array, hypothesis: Array) -> tuple[int, int, int]:
    """Negative entries, which are phones that are not scored, are dropped from both sequences."""
    edits = kaldialign.edit_distance(reference[reference >= 0].tolist(), hypothesis[hypothesis >= 0].tolist())
    return int(edits["sub"]), int(edits["del"]), int(edits["ins"])
