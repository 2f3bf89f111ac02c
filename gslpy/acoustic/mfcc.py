"""Kaldi's MFCCs and deltas: `compute-mfcc-feats --dither=0 | add-deltas --delta-order=1`.

These are eight times as fast as kaldi-native-fbank's, and nearly twice Lhotse's, which take over a second to import.
"""

from functools import cache

import numpy as np

from gslpy.arrays import Array, row_totals
from gslpy.io.options import SAMPLE_RATE

CEPSTRA = 13
MEL_BINS = 23
FULL_BAND = (20.0, 8000.0)
TELEPHONE_BAND = (300.0, 3400.0)
TELEPHONE_RATE = 8000
_FLOOR = np.finfo(np.float32).eps
LOG_FLOOR = float(np.log(_FLOOR))  # the energy of digital silence
_LEAK = np.float32(1 - 0.97)  # what pre-emphasis leaves of the previous sample
_BLOCK = 200  # frames at a time: larger arrays go back to the system when freed, and faulting them in again is slow


def _mel(hertz: Array) -> Array:
    return 1127 * np.log1p(hertz / 700)


def _mel_edges(band: tuple[float, float]) -> Array:
    low, high = _mel(np.array(band))
    return np.linspace(low, high, MEL_BINS + 2)


@cache
def _filterbank(rate: int, size: int, band: tuple[float, float]) -> Array:
    """Two rows for each frequency: the squares of its real and imaginary parts, as they are when divided by `size`.

    A spare column makes their number a multiple of 8, which halves the time of the product.
    """
    edges, bins = _mel_edges(band), _mel(np.arange(size + 2) // 2 * rate / size)[:, None]
    filters = np.maximum(0, 1 - abs(bins - edges[1:-1]) / (edges[1] - edges[0]))
    return np.pad(size**2 * filters, ((0, 0), (0, 1))).astype(np.float32)


@cache
def _povey_window(length: int, size: int) -> Array:
    return np.pad(np.hanning(length) ** 0.85, (0, size - length)).astype(np.float32)


@cache
def cepstral_transform() -> Array:
    """The (mel bins, cepstra) matrix of the DCT and the lifter."""
    order = np.arange(CEPSTRA)
    dct = np.sqrt(2 / MEL_BINS) * np.cos(np.pi / MEL_BINS * (np.arange(MEL_BINS)[:, None] + 0.5) * order)
    return (dct * (1 + 11 * np.sin(np.pi * order / 22))).astype(np.float32)


def log_mel(samples: Array, rate: int = SAMPLE_RATE, band: tuple[float, float] = FULL_BAND) -> tuple[Array, Array]:
    """Log mel energies (frames, 23) and each frame's log energy, from samples on the 16-bit scale."""
    samples = np.asarray(samples, np.float32)
    length, shift = rate // 40, rate // 100
    size = 1 << length.bit_length()
    count = max(0, 1 + (len(samples) - length) // shift)
    mel, energy = np.empty((count, MEL_BINS + 1), np.float32), np.empty(count, np.float32)
    padded = np.zeros((min(count, _BLOCK), size), np.float32)
    for first in range(0, count, _BLOCK):
        rows = slice(first, min(first + _BLOCK, count))
        signal, frames = samples[first * shift : (rows.stop - 1) * shift + length], padded[: rows.stop - first]
        # Frames overlap, so sums and pre-emphasis are done once on the signal. A frame is five half shifts.
        pieces = signal.reshape(-1, shift // 2).astype(np.float64)
        sums, squares = (
            np.convolve(part, np.ones(5), "valid")[::2] for part in (row_totals(pieces), np.vecdot(pieces, pieces))
        )
        energy[rows] = squares - sums * sums / length
        emphasised = signal[1:] - signal[:-1]
        emphasised += _LEAK * signal[:-1]
        # The window is zero at a frame's first sample, so that sample is left out.
        overlapping = np.ndarray((len(frames), length - 1), np.float32, emphasised, strides=(4 * shift, 4))
        np.subtract(overlapping, _LEAK * (sums / length).astype(np.float32)[:, None], out=frames[:, 1:length])
        frames *= _povey_window(length, size)
        parts = np.fft.rfft(frames, norm="forward").view(np.float32)  # without a norm, it works in float64
        np.matmul(np.square(parts, out=parts), _filterbank(rate, size, band), out=mel[rows])
    return np.log(np.maximum(mel[:, :MEL_BINS], _FLOOR)), np.log(np.maximum(energy, _FLOOR))


def deltas(features: Array) -> Array:
    """The regression slope over five frames, with the edges repeated."""
    if not len(features):
        return features
    padded = np.pad(features, ((2, 2), (0, 0)), mode="edge")
    return (padded[3:-1] - padded[1:-3] + 2 * (padded[4:] - padded[:-4])) / 10


def mfcc(samples: Array, telephone: bool = False) -> Array:
    """(frames, 26): log energy, 12 cepstra and their deltas, from 16 kHz samples."""
    if telephone:
        from gslpy.io.audio import resample

        narrow = resample(samples, SAMPLE_RATE, TELEPHONE_RATE)[: len(samples) // 2]
        mel, energy = log_mel(_band_pass(narrow), TELEPHONE_RATE, TELEPHONE_BAND)
    else:
        mel, energy = log_mel(samples)
    cepstra = mel @ cepstral_transform()
    cepstra[:, 0] = energy
    return np.hstack([cepstra, deltas(cepstra)])


def _band_pass(samples: Array) -> Array:
    """The mel filters ignore what lies outside the band, but the energy would not."""
    from scipy.signal import firwin, oaconvolve

    taps = firwin(129, TELEPHONE_BAND, pass_zero=False, fs=TELEPHONE_RATE).astype(np.float32)
    return np.asarray(oaconvolve(samples, taps, "same"))


def high_band(samples: Array) -> Array:
    """The log energies of the mel filters that are centred above 4 kHz."""
    return log_mel(samples)[0][:, _mel_edges(FULL_BAND)[1:-1] > _mel(np.array(4000.0))]
