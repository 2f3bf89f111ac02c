"""The shape of a hidden Markov model.

A model is a set of units, each a left-to-right chain of states, and a dense matrix of switches from the
end of one unit to the start of another. A phone loop has a unit for each phone, a transcript is one long
unit, and an ergodic model has units of one state.
"""

from typing import NamedTuple

import numpy as np

from gslpy.arrays import Array


class Hmm(NamedTuple):
    bounds: Array  # (units + 1,) the first state of each unit, then the number of states
    stay: Array  # (states,) the probability of the self-loop
    advance: Array  # (states,) the probability of moving to the next state; 0 at the end of a unit
    switch: Array  # (units, units) from the last state of one unit to the first of another
    initial: Array  # (states,)
    final: Array  # (states,) the weight of ending there
    column: Array  # (states,) the column of the likelihoods that each state emits


def ergodic(transitions: Array, initial: Array) -> Hmm:
    count = len(initial)
    return Hmm(
        np.arange(count + 1), np.zeros(count), np.zeros(count), transitions, initial, np.ones(count), np.arange(count)
    )


def chain(stay: Array, column: Array) -> Hmm:
    """One pass through the states in order, leaving the last at the end."""
    initial, final, advance = np.zeros(len(stay)), np.zeros(len(stay)), 1 - stay
    initial[0], final[-1], advance[-1] = 1, advance[-1], 0
    return Hmm(np.array([0, len(stay)]), stay, advance, np.zeros((1, 1)), initial, final, column)


class Spelling(NamedTuple):
    """Every way to write one text in CTC tokens. Node i lies before its i-th character, and an arc is a token."""

    starts: Array  # (arcs,) nodes
    ends: Array
    columns: Array
    first: Array  # (nodes,) whether a path may begin there
    last: Array  # or end there

    def reversed(self) -> Spelling:
        return Spelling(self.ends, self.starts, self.columns, self.last, self.first)
