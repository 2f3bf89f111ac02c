"""F0 features, from librosa's pYIN."""

from typing import Any

import librosa
import numpy as np

from gslpy.acoustic.mfcc import deltas
from gslpy.arrays import Array
from gslpy.io.audio import SAMPLE_RATE
from gslpy.io.framing import count_frames

_WINDOW = 640  # samples: over two periods of the lowest F0
_RANGE = (60.0, 500.0)
# librosa's defaults suit music. On TIMIT they call 80% of vowel frames voiced, and as few as 10% in one
# utterance; these call 95%.
_FOR_SPEECH: dict[str, Any] = {"beta_parameters": (2, 3), "switch_prob": 0.05, "max_transition_rate": 15}


def pitch(samples: Array) -> Array:
    """(frames, 3): log F0 with unvoiced stretches interpolated, its slope, and whether the frame is voiced."""
    frames = count_frames(len(samples) / SAMPLE_RATE)
    if not frames:
        return np.zeros((0, 3), np.float32)
    padded = np.pad(samples / 32768, (_WINDOW - 400) // 2)  # so that the centres are those of the MFCC frames
    f0, voiced, _ = librosa.pyin(
        padded,
        fmin=_RANGE[0],
        fmax=_RANGE[1],
        sr=SAMPLE_RATE,
        frame_length=_WINDOW,
        hop_length=160,
        center=False,
        resolution=0.2,
        **_FOR_SPEECH,
    )
    known = np.flatnonzero(voiced)
    contour = (
        np.interp(np.arange(frames), known, np.log(f0[known])) if len(known) else np.full(frames, np.log(_RANGE[0]))
    )
    return np.column_stack([contour, deltas(contour[:, None]), voiced]).astype(np.float32)
