"""The script that `gslpy smooth` is timed against: what a lab would write with faiss and SciPy, then profile.

Usage: peer.py FEATS_SCP UTT2SPK POSTERIORS_SCP OUT_ARK [COUNTS]
Each speaker's spliced frames go onto principal axes and into an inverted file, and ten sweeps spread the posteriors
over five neighbours. With the pdfs' COUNTS it writes log likelihoods. It has no HMM, and checks nothing.
"""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

os.environ["OMP_NUM_THREADS"] = "1"  # a thread takes a speaker, so the libraries need none of their own

import faiss
import kaldiio
import numpy as np
from scipy import sparse

AXES, NEIGHBORS, SWEEPS, NEIGHBORS_SHARE = 48, 5, 10, 0.75
COLUMNS_AT_ONCE = 64  # so that the sweeps stay in the cache


def embedded(frames):
    frames = (frames - frames.mean(axis=0)) / frames.std(axis=0)
    padded = np.pad(frames, ((4, 4), (0, 0)), mode="edge")
    spliced = np.lib.stride_tricks.sliding_window_view(padded.ravel(), 9 * frames.shape[1])[:: frames.shape[1]]
    sample = spliced[::8].copy()
    axes = np.linalg.eigh(sample.T @ sample)[1][:, -AXES:]
    points = np.concatenate([spliced[at : at + 2048].copy() @ axes for at in range(0, len(frames), 2048)])
    faiss.normalize_L2(points)
    return points


def graph_of(points):
    count = len(points)
    index = faiss.IndexIVFFlat(faiss.IndexFlatIP(AXES), AXES, int(count**0.5), faiss.METRIC_INNER_PRODUCT)
    index.cp.niter, index.cp.min_points_per_centroid, index.nprobe = 3, 1, 6
    index.train(points[::4])
    index.add(points)
    found = index.search(points, NEIGHBORS + 1)[1][:, 1:].clip(0).astype(np.int32).ravel()
    starts = np.arange(0, len(found) + 1, NEIGHBORS, dtype=np.int32)
    links = sparse.csr_array((np.ones(len(found), np.float32), found, starts), (count, count))
    links = links + links.T
    links.data *= np.repeat(NEIGHBORS_SHARE / links.sum(axis=1), np.diff(links.indptr))
    return links


def smooth(keys):
    utterances = [features[key] for key in keys]
    graph = graph_of(embedded(np.concatenate(utterances)))
    result = np.concatenate([posteriors[key] for key in keys])
    for first in range(0, result.shape[1], COLUMNS_AT_ONCE):
        block = np.s_[:, first : first + COLUMNS_AT_ONCE]
        scores = result[block].copy()
        anchor = (1 - NEIGHBORS_SHARE) * scores
        for _ in range(SWEEPS):
            scores = graph @ scores
            scores += anchor
        if log_priors is not None:
            scores += 1e-20
            np.log(scores, out=scores)
            scores -= log_priors[block[1]]
        result[block] = scores
    return zip(keys, np.split(result, np.cumsum([len(own) for own in utterances])))


features, posteriors = kaldiio.load_scp(sys.argv[1]), kaldiio.load_scp(sys.argv[3])
log_priors = None
if sys.argv[5:]:
    counts = kaldiio.load_mat(sys.argv[5]) + 1
    log_priors = np.log(counts / counts.sum(), dtype=np.float32)
speakers = {}
with open(sys.argv[2]) as lines:
    for key, speaker in map(str.split, lines):
        speakers.setdefault(speaker, []).append(key)

with ThreadPoolExecutor(os.process_cpu_count()) as pool, open(sys.argv[4], "wb") as out:
    for done in pool.map(smooth, speakers.values()):
        for key, matrix in done:
            out.write(key.encode() + b" \0BFM " + b"".join(b"\4" + size.to_bytes(4, "little") for size in matrix.shape))
            out.write(matrix.data)
