"""The default smoothing on every cell of `forms.py`: fitting its constants on dev, and scoring it on test."""

import logging
from collections import defaultdict
from functools import cache
from pathlib import Path

import numpy as np

import gslpy
from gslpy.smoothing import strength
from sections.bench import note
from sections.forms import MAIN, Speech, accuracy, timit_cells

LOSS_WEIGHT = 30  # a point lost in one cell counts as much as this many points gained in others
MARGIN = 0.1  # the gain that a smoothed cell should have on dev, so that other speakers lose nothing
USUAL_WEIGHT = 5  # for the cells in which a main first pass comes as the manual advises
FACTORS = 0.75, 1.33


def on_test(bench):
    """A line for each group of cells. Every cell is in cells.tsv."""
    groups = defaultdict(list)
    lines = []
    for cell in (*Speech(bench, "test").cells(), *timit_cells(bench)):
        before, gain = cell.gain()
        groups[cell.group].append((gain, cell.name, gain < -cell.tolerance))
        lines.append(f"{cell.group}\t{cell.name}\t{before:.2f}\t{gain:+.2f}\n")
    Path("cells.tsv").write_text("".join(lines))
    for group, found in groups.items():
        gains = [gain for gain, *_ in found]
        summary = (
            f"{min(gains):+.2f} / {np.median(gains):+.2f} / {max(gains):+.2f}; {sum(lost for *_, lost in found)} lose"
        )
        yield note(f"{group}, {len(found)} cells: least / median / most", summary, "The worst", min(found)[1])


def fit(bench, names=strength.Fit._fields):
    """One pass of coordinate search from the constants as they stand. It prints those to put in strength.py."""
    # Of the first passes beside the three main ones, it takes every third cell, to save time.
    speech = Speech(bench, "dev")
    cells = list(speech.cells())
    usual = {speech.phones(net).name for net in MAIN}
    main = tuple(f"{share}% {name}," for name, share in MAIN)
    cells = [cell for number, cell in enumerate(cells) if cell.name.startswith(main) or number % 3 == 0]
    cells = [cell for cell in cells if cell.group.startswith(("Phones", "HMM"))]  # the constants touch no others

    @cache
    def gain(number, constants):
        strength.FIT = constants
        return cells[number].gain()[1]

    def touched(name):
        """The cells that a constant can change."""
        in_graph = name.endswith(("graph", "span", "contextual", "brief"))
        in_poll = name.endswith(("vote", "seconds"))
        for number, cell in enumerate(cells):
            lasting = cell.group.startswith("Phones,")
            unaffected = (
                ((in_graph or in_poll) and "no features" in cell.name)
                or (name == "contextual" and "hidden" not in cell.name)
                or (name == "small_span" and "no speakers" not in cell.name)
                or (name == "brief" and lasting)
                or (name.endswith(("hmm", "prior")) and not lasting)
                or (in_poll and lasting == (name == "states_vote"))
            )
            if not unaffected:
                yield number

    def worth(numbers, constants):
        gains = np.array([gain(number, constants) for number in numbers])
        weights = np.where([cells[number].name in usual for number in numbers], USUAL_WEIGHT, 1)
        return (weights * gains - LOSS_WEIGHT * np.maximum(MARGIN - gains, 0) * (gains != 0)).sum()

    best = strength.Fit()
    for name in names:
        numbers = list(touched(name))
        factors = [factor**0.4 for factor in FACTORS] if name.endswith("confidence") else FACTORS
        tried = [best, *(best._replace(**{name: round(getattr(best, name) * factor, 2)}) for factor in factors)]
        worths = [worth(numbers, constants) for constants in tried]
        # A change must add a hundredth of a point to the cells that it touches, on average.
        chosen = tried[np.argmax(worths)] if max(worths) > worths[0] + 0.01 * len(numbers) else best
        yield note(name, f"{getattr(chosen, name)}", "It was", f"{getattr(best, name)}")
        best = chosen
    strength.FIT = strength.Fit()


def small_dev(bench):
    """Each dev speaker as the whole dev set, and then all of them: the tuned model against none, on test."""
    dev, test = Speech(bench, "dev"), Speech(bench, "test")
    score = accuracy(test.labels)
    logging.getLogger("gslpy").setLevel(logging.WARNING)
    for net in MAIN:

        def on_test(model, net=net):
            return score(gslpy.smooth_posteriors(test.posteriors(*net), test.mfcc, test.right, model=model))

        untuned = on_test(None)
        for speaker in (*sorted(set(dev.right.values())), "all"):
            own = {key: rows for key, rows in dev.posteriors(*net).items() if speaker in (dev.right[key], "all")}
            model = gslpy.tune_smoothing(own, dev.labels, dev.mfcc, dev.right)
            reported = f"{model.dev['after'] - model.dev['untuned']:+.2f}"
            yield note(
                f"{net[1]}% {net[0]}, tuned on {speaker}", f"{on_test(model) - untuned:+.2f}", "It reported", reported
            )
