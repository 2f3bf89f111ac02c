"""Substitutions, deletions and insertions.

Libraries agree on the total, but split ties their own way. This splits them as Kaldi's `compute-wer` does.
"""

import numpy as np

from gslpy.arrays import Array
from gslpy.compute.jit import kernel


@kernel
def _edits(reference: Array, hypothesis: Array) -> tuple[int, int]:
    """The least total and its deletions. Ties prefer an insertion, then a deletion."""
    totals, deletions = np.arange(len(reference) + 1), np.arange(len(reference) + 1)
    for phone in hypothesis:
        diagonal = totals[0], deletions[0]
        totals[0] += 1
        for place in range(1, len(totals)):
            above = totals[place], deletions[place]
            matched = diagonal[0] + (phone != reference[place - 1])
            if matched <= min(above[0], totals[place - 1]):
                totals[place], deletions[place] = matched, diagonal[1]
            elif totals[place - 1] < above[0]:
                totals[place], deletions[place] = totals[place - 1] + 1, deletions[place - 1] + 1
            else:
                totals[place] += 1
            diagonal = above
    return totals[-1], deletions[-1]


def count_edits(reference: Array, hypothesis: Array) -> tuple[int, int, int]:
    """Negative entries, which are phones that are not scored, are dropped from both sequences."""
    reference, hypothesis = (np.asarray(phones[phones >= 0], np.int64) for phones in (reference, hypothesis))
    total, deletions = _edits(reference, hypothesis)
    insertions = deletions + len(hypothesis) - len(reference)
    return total - deletions - insertions, deletions, insertions
