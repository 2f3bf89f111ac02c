from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rapidfuzz.distance import Levenshtein
from scipy.stats import chi2_contingency

from gslpy import write_archive
from gslpy.jobs.options import RecipeOptions
from gslpy.report.experiment import Condition
from gslpy.report.results import Results
from gslpy.scoring.edits import count_edits
from gslpy.scoring.significance import bootstrap_interval, proportions_p_value
from gslpy.scoring.tracks import TrackScores

phones = st.lists(st.integers(0, 3), max_size=25)


@given(phones, phones)
def test_edits_add_up_to_the_levenshtein_distance(reference, hypothesis):
    edits = count_edits(np.array(reference, int), np.array(hypothesis, int))
    assert min(edits) >= 0 and sum(edits) == Levenshtein.distance(reference, hypothesis)


def test_the_papers_test_is_the_chi_squared_test():
    expected = chi2_contingency([[600, 400], [560, 440]], correction=False).pvalue
    assert proportions_p_value(0.6, 0.56, 1000) == pytest.approx(expected)


def test_no_p_value_is_printed_as_zero(run):
    labels = np.arange(20_000) // 10 % 2
    for name, values in (("labels", labels), ("right", np.eye(2)[labels]), ("wrong", np.eye(2)[1 - labels])):
        write_archive(name, {"u": values})
    printed = dict(line.split(None, 1) for line in run("score", "--baseline", "wrong", "right", "labels").splitlines())
    assert 0 < float(printed["p_value"]) < 1e-100


@pytest.mark.parametrize(
    ("lower_is_better", "counts", "verdict"),
    [
        (False, [6] * 6, "a clear gain"),
        (True, [6] * 6, "a clear loss"),
        (True, [4] * 6, "a clear gain"),
        (False, [4] * 6, "a clear loss"),
        (True, [2, 9] * 3, "no clear difference"),
    ],
)
def test_a_reports_verdict_follows_the_paired_interval(lower_is_better, counts, verdict):
    class Given(Results):
        quantity, sections = "figure", None

        def count(self, system, condition, part):
            return {str(n): (count if system == "a+b" else 5, 10) for n, count in enumerate(counts)}

    Given.lower_is_better = lower_is_better
    experiment = SimpleNamespace(options=RecipeOptions(), speakers=None, conditions=lambda _: [Condition(".", 100, 0)])
    assert Given(experiment, ["c", "a", "a+b"], []).comparison("a+b", 100).endswith(f"50.00% for a: {verdict}.")


def test_the_bootstrap_resamples_speakers_and_is_paired():
    rates = np.random.default_rng(0).normal(60, 5, 50)
    tally = {f"{speaker}-{n}": (rate, 100) for speaker, rate in enumerate(rates) for n in range(9)}
    speakers = {key: key.split("-")[0] for key in tally}
    half_width = 1.96 * rates.std() / np.sqrt(50)
    assert np.ptp(bootstrap_interval(tally, speakers)) / 2 == pytest.approx(half_width, rel=0.1)
    assert np.ptp(bootstrap_interval(tally, dict.fromkeys(tally, "one"))) / 2 == pytest.approx(half_width / 3, rel=0.1)
    better = {key: (right + 1, frames) for key, (right, frames) in tally.items()}
    assert bootstrap_interval(better, speakers, tally) == pytest.approx([1, 1])


def test_track_scores_skip_missing_samples():
    rng = np.random.default_rng(0)
    truth = 1e4 + rng.standard_normal((50, 2))
    predicted, scores = truth + rng.standard_normal((50, 2)), TrackScores()
    truth[:10, 1] = np.nan
    scores.add("a", predicted[:30], truth[:30])
    scores.add("b", predicted[30:], truth[30:])
    summary = scores.summary()
    assert summary["channel_rmse"] == pytest.approx(np.sqrt(np.nanmean((predicted - truth) ** 2, axis=0)))
    assert summary["channel_correlation"][1] == pytest.approx(np.corrcoef(predicted[10:, 1], truth[10:, 1])[0, 1])
