"""Generated audio, for tests and for machines that can get no speech. Its figures say nothing about speech."""

from pathlib import Path

import numpy as np
from scipy.signal import lfilter

from gslpy.arrays import Array
from gslpy.io.audio import SAMPLE_RATE, write_samples
from gslpy.io.datadir import Utterance, write_data_dir
from gslpy.io.intervals import Interval
from gslpy.io.label_files import ctm_lines, is_written_ctm
from gslpy.io.options import FRAME_SHIFT
from gslpy.io.streams import write_text

_SOUNDS = {  # resonances in hertz, the share of voicing, and loudness
    "aa": ((730, 1090, 2440), 1.0, 1.0),
    "ah": ((640, 1190, 2390), 1.0, 1.0),
    "ih": ((390, 1990, 2550), 1.0, 0.8),
    "iy": ((290, 2250, 2900), 1.0, 0.8),
    "uw": ((320, 900, 2240), 1.0, 0.7),
    "w": ((300, 700, 2200), 1.0, 0.4),
    "l": ((380, 1050, 2700), 1.0, 0.5),
    "m": ((250, 1100, 2100), 1.0, 0.3),
    "n": ((250, 1500, 2500), 1.0, 0.3),
    "s": ((4500, 5500, 6800), 0.0, 0.25),
    "sh": ((2600, 3600, 5000), 0.0, 0.3),
    "z": ((250, 4500, 6000), 0.4, 0.25),
    "t": ((1800, 3800, 5200), 0.0, 0.12),
    "sil": ((500, 1500, 2500), 0.0, 0.01),
}
_SPEAKERS = {"train": 6, "dev": 2, "test": 3}
_UTTERANCES = 5
_CONTOURS = 8


def _voice(f0: Array, formants: Array, voicing: float, rng: np.random.Generator) -> Array:
    pulses = np.diff(np.floor(np.cumsum(f0) / SAMPLE_RATE), prepend=-1)
    sound = voicing * 8 * pulses + (1.05 - voicing) * rng.standard_normal(len(f0))
    sound = np.sum([lfilter([1], [1, -1.94 * np.cos(2 * np.pi * f / SAMPLE_RATE), 0.94], sound) for f in formants], 0)
    return np.asarray(sound / sound.std())


def _write_wave(path: Path, samples: Array) -> None:
    write_samples(path, 0.05 * 32768 * samples, SAMPLE_RATE)


def generate_phones(root: Path) -> None:
    """Data directories of source-filter phones, from speakers who differ in pitch and vocal tract length."""
    rng = np.random.default_rng(0)
    names = list(_SOUNDS)
    for part, count in _SPEAKERS.items():
        utterances, labels = [], {}
        for speaker in (f"{part}{number}" for number in range(count)):
            f0, tract = rng.uniform(95, 220), rng.uniform(0.92, 1.1)
            for key in (f"{speaker}-{number}" for number in range(_UTTERANCES)):
                said = ["sil", *(names[rng.integers(*span)] for _ in range(9) for span in ((5, 13), (0, 5))), "sil"]
                lengths, pieces = rng.integers(5, 16, len(said)) * SAMPLE_RATE // 100, []
                for phone, length in zip(said, lengths):
                    formants, voicing, loudness = _SOUNDS[phone]
                    shaped = tract * np.array(formants) * rng.uniform(0.94, 1.06, 3)
                    pieces.append(loudness * _voice(np.full(length, f0 * rng.uniform(0.9, 1.1)), shaped, voicing, rng))
                path = root.absolute() / "audio" / f"{key}.wav"
                # Times on the frame grid count frames, and a phone fills most of the window that starts just before it.
                ends = np.cumsum(lengths) / SAMPLE_RATE - FRAME_SHIFT * (np.arange(len(said)) < len(said) - 1)
                _write_wave(path, np.concatenate(pieces) + 0.15 * rng.standard_normal(lengths.sum()))
                utterances.append(Utterance(key, speaker, key, str(path)))
                labels[key] = [Interval(*entry) for entry in zip([0, *ends[:-1]], ends, said)]
        write_data_dir(root / part, utterances, {"phones.ctm": b"".join(ctm_lines(labels.items()))}, is_written_ctm)


def generate_contours(root: Path) -> None:
    """A vowel on falling F0 contours, with high and low accents, and final rises that are not accents."""
    rng, times = np.random.default_rng(0), np.arange(3 * SAMPLE_RATE) / SAMPLE_RATE
    for number in range(_CONTOURS):
        contour, lines = np.log(rng.uniform(110, 200)) - 0.08 * times, ["nfields 1", "#"]
        for time in 0.35 + 0.55 * np.arange(4) + rng.uniform(-0.1, 0.1, 4):
            tone, size = ("H*", 0.25) if rng.random() < 0.75 else ("L*", -0.18)
            contour += size * rng.uniform(0.6, 1.2) * np.exp(-(((times - time) / 0.09) ** 2))
            lines.append(f"{time:.4f} 125 {tone}")
        contour += rng.uniform(0, 0.3) * np.exp(-(((times - 2.8) / 0.2) ** 2))
        contour += 0.02 * np.sin(2 * np.pi * rng.uniform(4, 7) * times)
        _write_wave(root / f"contour{number}.wav", _voice(np.exp(contour), np.array(_SOUNDS["aa"][0]), 1.0, rng))
        write_text(root / f"contour{number}.tone", "\n".join([*lines, "2.8000 125 H%", ""]))
