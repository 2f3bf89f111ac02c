"""Reading sound. FFmpeg decodes each file whole, through PyAV."""

import os
import tempfile
import threading
import wave
import weakref
from functools import lru_cache
from pathlib import Path
from typing import IO, Any

import av
import numpy as np

from gslpy.arrays import Array
from gslpy.errors import InputError, located
from gslpy.io.archive import split_location
from gslpy.io.cut_audio import is_cut, promised_samples
from gslpy.io.options import SAMPLE_RATE
from gslpy.io.protection import keeps_inputs
from gslpy.io.streams import is_pipe, open_input, open_output, spool

_IN_MEMORY = 2**24  # bytes of decoded sound; more go to a temporary file
_SHORT = "the audio is shorter than its header says: the file was cut short"
# A playlist must not reach the network. The other two keep FFmpeg from spending longer on a WAV than its MFCCs take.
_OPENING = {"protocol_whitelist": "file", "max_probe_packets": "1", "max_size": "16384"}
_TO_16_BITS = {"u": 256, "i": 2**-16, "f": 32768}


def _open_container(path: str) -> Any:
    return av.open(f"file:{path}", options=_OPENING)


def has_sound(path: Path) -> bool:
    try:
        with open_input(path) as stream, _open_container(stream.name) as container:
            return bool(container.streams.audio)
    except av.FFmpegError, InputError, UnicodeError:
        return False


def _open_source(source: str) -> IO[bytes]:
    path, offset, _ = (source, 0, "") if is_pipe(source) or os.path.exists(source) else split_location(source)
    stream = open_input(path)
    if not offset and stream.name.isprintable():
        return stream
    with stream:  # one record of a Kaldi archive, or a file whose name FFmpeg cannot be given
        stream.seek(offset)
        riff = stream.read(8)
        copy = spool()
        copy.write(riff + stream.read(int.from_bytes(riff[4:], "little") if offset else -1))
        copy.seek(0)
    return copy


def _rows(frame: Any) -> Array:
    """(samples, channels): int16 as they are, and any others as float32 on that scale."""
    values = frame.to_ndarray()
    values = values.T if frame.format.is_planar else values.reshape(frame.samples, -1)
    if values.dtype == np.int16:
        return np.asarray(values)
    centred = values.astype(np.float32) - 128 * (values.dtype.kind == "u")
    return np.asarray(centred * np.float32(_TO_16_BITS[values.dtype.kind]))


class Sound:
    """A sound file, pipe or `archive:offset` entry that has been decoded, and found to be whole."""

    def __init__(self, source: str):
        self.source = source
        self._store = tempfile.SpooledTemporaryFile(_IN_MEMORY, prefix="gslpy-")  # noqa: SIM115
        weakref.finalize(self, self._store.close)
        self._reading = threading.Lock()
        self._type: np.dtype[Any] = np.dtype(np.int16)
        self.samples = 0
        with _open_source(source) as stream, located(source):
            try:
                self._decode(stream)
            except av.FFmpegError as error:
                stream.seek(0)
                hint = "; for shorten, use a wav.scp pipe such as `sph2pipe -f wav FILE |`"
                what = "the audio is damaged or cut short" if self.samples else "not readable as audio"
                raise InputError(f"{what}: {error.strerror}{hint * (b'shorten' in stream.read(1024))}") from None
        self.duration: float = self.samples / self.rate

    def _decode(self, stream: IO[bytes]) -> None:
        with _open_container(stream.name) as container:
            if not container.streams.audio:
                raise InputError("not readable as audio: it holds no sound")
            track = container.streams.audio[0]
            self.rate: int = track.codec_context.sample_rate or SAMPLE_RATE
            self.channels: int = track.codec_context.channels or 1
            ends_early = False
            for packet in container.demux(track):
                ends_early |= packet.is_corrupt
                for frame in packet.decode():
                    self._add(_rows(frame), frame.sample_rate)
            kind = container.format.name
            if self.samples < promised_samples(kind, track, stream, self.rate) or is_cut(kind, stream, ends_early):
                hint = "; for shorten, use `sph2pipe -f wav FILE |`" * (track.codec_context.name == "shorten")
                raise InputError(_SHORT + hint)
            if not self.samples and track.codec_context.name == "shorten":
                raise InputError("not readable as audio; for shorten, use `sph2pipe -f wav FILE |`")

    def _add(self, rows: Array, rate: int) -> None:
        form = rate, rows.shape[1], rows.dtype
        if self.samples and form != (self.rate, self.channels, self._type):
            raise InputError(f"the sample rate or the channels change at {self.samples / self.rate:.2f} s")
        self.rate, self.channels, self._type = form
        self._store.write(rows.tobytes())
        self.samples += len(rows)

    def stored(self, start: float = 0, end: float | None = None, channel: int | None = None) -> Array:
        """Mono samples at the file's own rate, on the 16-bit scale."""
        first = round(start * self.rate)
        count = max((self.samples if end is None else min(round(end * self.rate), self.samples)) - first, 0)
        size = self.channels * self._type.itemsize
        with self._reading:
            self._store.seek(first * size)
            samples = np.frombuffer(self._store.read(count * size), self._type).reshape(-1, self.channels)
        with located(self.source):
            if self.channels == 1:
                channel = 0
            if channel is None and (samples != samples[:, :1]).any():
                raise InputError(f"{self.channels} different channels; choose one with --channel (0 is the first)")
            if (channel or 0) >= self.channels:
                raise InputError(f"--channel is {channel}, but there are {self.channels} (0 is the first)")
            if self._type.kind == "f" and not np.isfinite(samples).all():
                raise InputError("the audio holds NaN or infinity")
        return samples[:, channel or 0].astype(np.float32)

    def read(self, start: float = 0, end: float | None = None, channel: int | None = None) -> Array:
        """The same at 16 kHz, as Kaldi has them."""
        return resample(self.stored(start, end, channel), self.rate, SAMPLE_RATE)


class Sounds:
    """Opens sounds so that the segments of one recording share one decoding of it."""

    def __init__(self) -> None:
        self._open = lru_cache(maxsize=16)(Sound)
        self._locks: dict[str, threading.Lock] = {}

    def open(self, source: str) -> Sound:
        with self._locks.setdefault(source, threading.Lock()):
            return self._open(source)


def resample(samples: Array, rate: int, new_rate: int) -> Array:
    if rate == new_rate:
        return samples
    import soxr

    return np.asarray(soxr.resample(samples, rate, new_rate))


def write_samples(out: str | Path, samples: Array, rate: int) -> None:
    """A mono WAV of 16 bits, which is all that Kaldi reads."""
    with open_output(out) as stream, wave.open(stream, "wb") as sound:
        sound.setparams((1, 2, rate, len(samples), "NONE", ""))
        sound.writeframes(np.clip(np.rint(samples), -32768, 32767).astype(np.int16).tobytes())


@keeps_inputs
def convert_to_wav(source: str | Path, out: str | Path = "-", *, channel: int | None = None) -> None:
    """Any sound as a WAV that Kaldi reads."""
    sound = Sound(str(source))
    write_samples(out, sound.stored(channel=channel), sound.rate)
