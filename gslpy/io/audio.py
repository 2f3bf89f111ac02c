"""Reading sound, with the checks that libsndfile leaves out."""

import os
import re
import weakref
from functools import lru_cache

import numpy as np
import soundfile

from gslpy.arrays import Array
from gslpy.errors import InputError, located
from gslpy.io.archive import split_location
from gslpy.io.streams import is_pipe, open_input, spool

SAMPLE_RATE = 16_000
SUFFIXES = (".wav", ".flac", ".sph", ".ogg", ".opus", ".mp3", ".aiff", ".aif", ".au")
_SHORT = "the audio is shorter than its header says: the file was cut short"
_UNKNOWN_LENGTH = 0x7FFF_0000  # sox and ffmpeg put about this, or more, in a header they cannot go back to


class Sound:
    """An open sound file, pipe or `archive:offset` entry, whose length has been checked."""

    def __init__(self, source: str):
        self.source = source
        whole = is_pipe(source) or os.path.exists(source)
        path, offset, _ = (source, 0, "") if whole else split_location(source)
        self._stream = open_input(path)
        if offset:
            with self._stream as archive:
                archive.seek(offset)
                riff = archive.read(8)
                self._stream = spool()
                self._stream.write(riff + archive.read(int.from_bytes(riff[4:], "little")))
                self._stream.seek(0)
        weakref.finalize(self, self._stream.close)
        header = self._stream.read(1024)
        sphere = header if header.startswith(b"NIST_1A") else b""
        if b"shorten" in sphere:
            raise InputError(
                f"{source}: SPHERE compressed with shorten; "
                "read it through a wav.scp pipe such as `sph2pipe -f wav FILE |`"
            )
        try:
            with soundfile.SoundFile(self._stream.name) as sound:
                self.rate, self.samples, self.channels = sound.samplerate, sound.frames, sound.channels
                notes, self._type = sound.extra_info, "int16" if sound.subtype == "PCM_16" else "float32"
        except soundfile.LibsndfileError as error:
            raise InputError(f"{source}: not readable as audio: {error.error_string}") from None
        self.duration: float = self.samples / self.rate
        count = re.search(rb"sample_count -i (\d+)", sphere)
        chunk = re.search(r"(?:data|SSND) : (\d+) \(should be (\d+)\)", notes)
        if (
            (count and int(count[1]) > self.samples)
            or (chunk and int(chunk[2]) < int(chunk[1]) < _UNKNOWN_LENGTH)
            or self.samples >= 2**62
            or "lacks an end-of-stream" in notes
        ):
            raise InputError(f"{source}: {_SHORT}")

    def read(self, start: float = 0, end: float | None = None, channel: int | None = None) -> Array:
        """Mono samples at 16 kHz on the 16-bit scale, as Kaldi has them."""
        first = round(start * self.rate)
        count = (self.samples if end is None else min(round(end * self.rate), self.samples)) - first
        with located(self.source):
            try:
                samples = soundfile.read(self._stream.name, count, first, dtype=self._type, always_2d=True)[0]
            except soundfile.LibsndfileError as error:
                raise InputError(f"the audio is damaged or cut short: {error.error_string}") from None
            if len(samples) < count:
                raise InputError(_SHORT)
            if self.channels == 1:
                channel = 0
            if channel is None and (samples != samples[:, :1]).any():
                raise InputError(f"{self.channels} different channels; choose one with --channel (0 is the first)")
            if (channel or 0) >= self.channels:
                raise InputError(f"--channel is {channel}, but there are {self.channels} (0 is the first)")
            if self._type == "float32" and not np.isfinite(samples).all():
                raise InputError("the audio holds NaN or infinity")
        mono = samples[:, channel or 0]
        return resample(mono.astype(np.float32) if self._type == "int16" else 32768 * mono, self.rate, SAMPLE_RATE)


class Sounds:
    """Opens sounds so that the segments of one recording share one run of its pipe."""

    def __init__(self) -> None:
        self.open = lru_cache(maxsize=16)(Sound)


def resample(samples: Array, rate: int, new_rate: int) -> Array:
    if rate == new_rate:
        return samples
    import soxr

    return np.asarray(soxr.resample(samples, rate, new_rate))
