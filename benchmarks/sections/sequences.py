"""Forward-backward and the Kalman smoother."""

import numpy as np

from gslpy.arrays import runs, safe_log
from gslpy.sequence.hmm import forward_backward
from gslpy.sequence.kalman import kalman_smooth, regress
from gslpy.sequence.phone_loop import count_phones
from gslpy.tracking.regression import stack, train_joint_hmm
from gslpy.tracking.trackers import noisy_reading
from sections.bench import row, seconds


def _forward_backward(bench):
    from hmmlearn.base import BaseHMM

    class Given(BaseHMM):
        def _compute_log_likelihood(self, scores):
            return scores

    scores, labels = safe_log(bench.stacked("test")), bench.data("train")[2].values()
    hmm = count_phones((runs(values)[0] for values in labels), labels, scores.shape[1]).loop().hmm()
    peer = Given(len(hmm.stay), implementation="scaling")
    peer.startprob_, peer.transmat_ = hmm.initial, np.diag(hmm.stay) + np.diag(hmm.advance[:-1], 1)
    peer.transmat_[np.ix_(hmm.bounds[1:] - 1, hmm.bounds[:-1])] += hmm.switch
    for count in (1200, 50_000):
        part = scores[:count]
        by_state = part[:, hmm.column].astype(float)
        expected = peer.predict_proba(by_state).reshape(count, -1, 3).sum(axis=2)
        np.testing.assert_allclose(forward_backward(hmm, part).occupancy, expected, atol=1e-4)
        times = seconds(lambda p=part: forward_backward(hmm, p)), seconds(lambda b=by_state: peer.predict_proba(b))
        yield row(
            f"Forward-backward, {len(hmm.stay)} states, {count:,} frames", times[0], "hmmlearn, scaling", times[1]
        )


def _kalman(bench):
    import filterpy.kalman
    import pykalman

    tracks = np.concatenate(list(bench.data("test")[0].values()))[:, :6].astype(float)
    tracks = (tracks - tracks.mean(axis=0)) / tracks.std(axis=0)
    motion = train_joint_hmm(lambda _: stack(tracks[:, :0], tracks), ["all"], 6, 1, 1, 0)
    (line,), (noise,) = regress(motion.means, motion.covariances, np.s_[6:], np.s_[:6])
    model, carry, reading = noisy_reading(motion, 0.3), line[:, :6], 0.3 * np.eye(6)

    def with_filterpy(observations):
        peer = filterpy.kalman.KalmanFilter(6, 6)
        peer.x, peer.F, peer.Q, peer.H, peer.R = np.zeros(6), carry, noise, np.eye(6), reading
        return peer.rts_smoother(*peer.batch_filter(observations)[:2])[0].reshape(-1, 6)

    peers = {
        "filterpy": with_filterpy,
        "pykalman": lambda x: pykalman.KalmanFilter(carry, np.eye(6), noise, reading).smooth(x)[0],
    }
    for count in (300, 20_000):
        part = tracks[:count]
        ours = seconds(lambda p=part: kalman_smooth(model, p))
        for name, peer in peers.items():
            np.testing.assert_allclose(kalman_smooth(model, part).means[50:], peer(part)[50:], atol=0.01)
            yield row(
                f"Kalman smoother, 6 channels, {count:,} frames", ours, name, seconds(lambda f=peer, p=part: f(p), 2)
            )


def against_peers(bench):
    yield from _forward_backward(bench)
    yield from _kalman(bench)
