import json
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from helpers import assert_tables_close, load
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp, softmax
from scipy.stats import multivariate_normal

from gslpy import InputError, write_archive
from gslpy.io.tracks import read_track, to_frame_rate
from gslpy.sequence.kalman import kalman_smooth, regress
from gslpy.tracking.accents import accent_frames, count_events, peak_rule
from gslpy.tracking.options import TRACKERS
from gslpy.tracking.regression import JointHmm, stack, train_joint_hmm
from gslpy.tracking.trackers import noisy_reading

OBSERVED, TARGETS = 3, 2


def random_model(rng, states, apart=1.0):
    width = OBSERVED + 2 * TARGETS
    roots = rng.standard_normal((states, width, 2 * width)) / np.sqrt(2 * width)
    means = apart * rng.standard_normal((states, width))
    return JointHmm(
        rng.dirichlet([3] * states, states), rng.dirichlet([3] * states), means, roots @ roots.transpose(0, 2, 1)
    )


def condition_on_path(model, path, xs):
    """With the states known, all is one Gaussian: the log density of the xs, and the moments of the ys given them."""
    previous, both = np.s_[OBSERVED : OBSERVED + TARGETS], np.r_[:OBSERVED, -TARGETS:0]
    mean, covariance = model.means[path[0], previous], model.covariances[path[0], previous, previous]
    for state in path:  # append (x, y), which depend only on the last y
        full = model.covariances[state]
        slope = full[both, previous] @ np.linalg.inv(full[previous, previous])
        cross = slope @ covariance[-TARGETS:]
        own = full[np.ix_(both, both)] - slope @ full[previous, both] + cross[:, -TARGETS:] @ slope.T
        mean = np.append(mean, model.means[state, both] + slope @ (mean[-TARGETS:] - model.means[state, previous]))
        covariance = np.block([[covariance, cross.T], [cross, own]])
    places = TARGETS + np.arange(len(path) * len(both)).reshape(len(path), -1)
    x, y = places[:, :OBSERVED].ravel(), places[:, OBSERVED:].ravel()
    gain = covariance[np.ix_(y, x)] @ np.linalg.inv(covariance[np.ix_(x, x)])
    density = multivariate_normal(mean[x], covariance[np.ix_(x, x)]).logpdf(xs.ravel())
    means = (mean[y] + gain @ (xs.ravel() - mean[x])).reshape(-1, TARGETS)
    return density, means, covariance[np.ix_(y, y)] - gain @ covariance[np.ix_(x, y)]


def paths_and_priors(model, frames):
    paths = np.array(list(product(range(len(model.initial)), repeat=frames)))
    return paths, np.log(model.initial[paths[:, 0]] * model.transitions[paths[:, :-1], paths[:, 1:]].prod(axis=1))


@given(st.integers(0, 999), st.integers(1, 6))
def test_with_one_state_the_smoother_is_exact(seed, frames):
    rng = np.random.default_rng(seed)
    model, xs = random_model(rng, 1), rng.standard_normal((frames, OBSERVED))
    found, (density, means, covariance) = (
        kalman_smooth(model.switching(TARGETS), xs),
        condition_on_path(model, [0] * frames, xs),
    )
    assert found.log_likelihood == pytest.approx(density)
    np.testing.assert_allclose(found.means, means, atol=1e-8)
    np.testing.assert_allclose(
        found.covariances, np.einsum("titj->tij", covariance.reshape([frames, TARGETS] * 2)), atol=1e-8
    )


def test_with_one_state_it_is_the_rauch_tung_striebel_smoother():
    rng = np.random.default_rng(0)
    tracks = np.cumsum(rng.standard_normal((200, 2)), axis=0) / 5
    motion = train_joint_hmm(lambda _: stack(tracks[:, :0], tracks), ["u"], 2, 1, 1, 0)
    (line,), (noise,) = regress(motion.means, motion.covariances, np.s_[2:], np.s_[:2])
    readings, carry = tracks + rng.standard_normal((200, 2)), line[:, :2]
    mean, covariance, steps = motion.means[0, :2], motion.covariances[0, :2, :2], []
    for reading in readings:
        predicted, spread = carry @ mean + line[:, 2], carry @ covariance @ carry.T + noise
        gain = spread @ np.linalg.inv(spread + 0.8 * np.eye(2))
        steps.append((mean, covariance @ carry.T @ np.linalg.inv(spread), predicted))
        mean, covariance = predicted + gain @ (reading - predicted), spread - gain @ spread
    smoothed = [mean]
    for earlier, back, predicted in steps[:0:-1]:
        smoothed.append(earlier + back @ (smoothed[-1] - predicted))
    np.testing.assert_allclose(kalman_smooth(noisy_reading(motion, 0.8), readings).means, smoothed[::-1], atol=1e-8)


def test_the_switching_smoother_is_close_to_enumeration():
    errors, filtered = [], []
    for seed in range(15):
        rng = np.random.default_rng(seed)
        model, xs = random_model(rng, 2, apart=0.5), rng.standard_normal((5, OBSERVED))
        paths, priors = paths_and_priors(model, 5)
        densities, means, _ = zip(*(condition_on_path(model, path, xs) for path in paths))
        exact = np.einsum("p,pti->ti", softmax(priors + densities), means)
        errors.append(kalman_smooth(model.switching(TARGETS), xs).means - exact)
        filtered.append([kalman_smooth(model.switching(TARGETS), xs[: t + 1]).means[-1] for t in range(5)] - exact)
        first = kalman_smooth(model.switching(TARGETS), xs[:1])  # a single frame needs no approximation
        single = [np.log(model.initial[q]) + condition_on_path(model, [q], xs[:1])[0] for q in range(2)]
        assert first.log_likelihood == pytest.approx(logsumexp(single))
    assert np.median(np.abs(errors)) < 0.05 and np.std(errors) < 0.5 * np.std(filtered)


@given(st.integers(0, 999))
def test_hmm_regression_matches_enumeration_and_the_smoother_without_memory(seed):
    rng = np.random.default_rng(seed)
    model, xs = random_model(rng, 3), rng.standard_normal((4, OBSERVED))
    densities, lines = [], []
    for mean, covariance in zip(model.means, model.covariances):
        a, b = covariance[:OBSERVED, :OBSERVED], covariance[:OBSERVED, -TARGETS:]
        densities.append(multivariate_normal(mean[:OBSERVED], a).logpdf(xs))
        lines.append(mean[-TARGETS:] + (xs - mean[:OBSERVED]) @ np.linalg.solve(a, b))
    paths, priors = paths_and_priors(model, 4)
    shares = softmax(priors + np.array(densities)[paths, range(4)].sum(axis=1))
    expected = np.einsum("p,pti->ti", shares, np.array(lines)[paths, range(4)])
    np.testing.assert_allclose(model.predict(xs), expected, atol=1e-5)
    np.testing.assert_allclose(kalman_smooth(model.switching(TARGETS, 1e9), xs).means, expected, atol=1e-3)


def test_hmm_regression_with_one_state_is_least_squares():
    rng = np.random.default_rng(0)
    xs = rng.standard_normal((500, 4))
    ys, design = (
        xs @ rng.standard_normal((4, 2)) + 3 + rng.standard_normal((500, 2)),
        np.column_stack([xs, np.ones(500)]),
    )
    model = train_joint_hmm(lambda _: stack(xs, ys), ["u"], 2, 1, 1, 0)
    np.testing.assert_allclose(model.predict(xs), design @ np.linalg.lstsq(design, ys)[0], atol=1e-4)


def test_covariances_stay_positive_definite_for_an_hour_with_constant_channels():
    rng = np.random.default_rng(0)
    ys = np.column_stack([np.sin(np.arange(360_000) / 9), np.full(360_000, 2.0)])
    xs = np.column_stack([ys[:, 0] + 0.3 * rng.standard_normal(360_000), np.ones(360_000)])
    model = train_joint_hmm(lambda _: stack(xs[:3000], ys[:3000]), ["u"], 2, 3, 3, 0)
    found = kalman_smooth(model.switching(2), xs)
    assert len(model.initial) == 3 and np.linalg.eigvalsh(found.covariances).min() > 0
    assert np.std(found.means - ys) < 0.15


def test_trackers_learn_from_archives_with_missing_samples(run):
    rng, errors = np.random.default_rng(0), {}
    for part, count in (("train", 16), ("dev", 3), ("test", 3)):
        ys = {f"u{n}": 50 + 9 * np.sin(rng.uniform(0, 6, 2) + np.arange(300)[:, None] / [7, 11]) for n in range(count)}
        write_archive(
            f"{part}.x", {k: np.tanh((y - 50) / 5) + 0.4 * rng.standard_normal(y.shape) for k, y in ys.items()}
        )
        ys["u0"][40:60, 1] = np.nan
        write_archive(f"{part}.y", ys)
    for name in TRACKERS:
        own = {"rnn-kalman": "--start rnn", "hmm-regression": "--states 6", "switching-kalman": "--states 6"}
        run(*f"train-tracker --tracker {name} {own.get(name, '')} --dev dev.x dev.y train.x train.y {name}".split())
        run("track", name, "test.x", "out.ark")
        errors[name] = json.loads(run("score-tracks", "--json", "out.ark", "test.y"))
        assert errors[name]["samples"] == 3 * 300 * 2 - 20
    rmse = {name: summary["rmse"] for name, summary in errors.items()}
    assert rmse["switching-kalman"] < rmse["hmm-regression"] < rmse["linear"] < 4
    assert rmse["rnn-kalman"] <= rmse["rnn"] < rmse["linear"]


@pytest.mark.parametrize(("order", "breaks"), [("01", "BreaksPresent true\n"), ("10", "")])
def test_binary_est_tracks_read_as_their_text_form(data, order, breaks):
    rows = np.loadtxt(data / "mocha-sample/fsew0_001.ema")
    times, values = read_track(data / "mocha-sample/fsew0_001.ema")
    np.testing.assert_array_equal(values, rows[:, 2:])
    rows[100:103, 1] = 0
    header = f"EST_File Track\nDataType binary\nByteOrder {order}\nNumFrames {len(rows)}\nNumChannels 20\n{breaks}EST_Header_End\n"
    Path("x.ema").write_bytes(header.encode() + rows.astype("<f4" if order == "01" else ">f4").tobytes())
    binary, text = (to_frame_rate(*track, 190) for track in (read_track(Path("x.ema")), (times, values)))
    missing = np.isnan(binary).any(axis=1)
    assert binary.shape == (190, 20) and np.flatnonzero(missing).tolist() == [19]
    np.testing.assert_allclose(binary[~missing], text[~missing], atol=0.05)
    Path("x.ema").write_bytes(Path("x.ema").read_bytes()[:-88])
    with pytest.raises(InputError, match="cut short"):
        read_track(Path("x.ema"))


def test_tracks_land_on_frame_centres_from_a_folder(run):
    Path("ema").mkdir()
    Path("ema/u.ema").write_text("".join(f"{t:.3f}\t1 \t{100 * t:.3f} 7\r\n" for t in np.arange(0, 0.5, 0.002)))
    write_archive("ramp.ark", {"u": np.column_stack([np.arange(45) + 1.25, np.full(45, 7)])})
    assert json.loads(run("score-tracks", "--json", "ramp.ark", "ema"))["rmse"] < 1e-4


def test_accents_peaks_and_events(run):
    truth = accent_frames([0.5, 1.5], 200)
    assert np.flatnonzero(truth)[[0, 15, 16]].tolist() == [41, 56, 141]
    guess = peak_rule(0.3 * np.exp(-(((np.arange(200)[:, None] - [49, 100]) / 8) ** 2)).sum(axis=1))
    assert count_events(guess, [0.5, 1.5]) == (1, 2, 2)
    Path("tones").mkdir()
    Path("tones/u.tone").write_text("#\n0.5 125 L+H*\n1.0 125 L-L%\n1.5 125 !H*\n")
    write_archive("f0.ark", {"u": np.zeros((200, 3))})
    run("accent-labels", "f0.ark", "tones", "out.ark")
    assert_tables_close(load("out.ark", True), {"u": truth})
