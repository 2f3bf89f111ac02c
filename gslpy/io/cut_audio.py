"""Noticing that a sound file was cut short, which a decoder takes for its end."""

import os
from typing import IO, Any

_UNKNOWN_LENGTH = 0x7FFF_0000  # sox and ffmpeg put about this, or more, or 0, in a header they cannot go back to
_PADDING = 0.15  # seconds that a lossy encoder may count and its decoder drop
_LONGEST_OGG_PAGE = 65_307


def _bytes_at(stream: IO[bytes], position: int, count: int) -> bytes:
    return os.pread(stream.fileno(), count, max(position, 0))


def _mp3_states_its_length(stream: IO[bytes]) -> bool:
    """Without such a first frame, the length is a guess from the bit rate."""
    tag = _bytes_at(stream, 0, 10)
    start = sum(byte << 7 * (3 - place) for place, byte in enumerate(tag[6:])) if tag.startswith(b"ID3") else 0
    return any(mark in _bytes_at(stream, start, 80) for mark in (b"Xing", b"Info", b"VBRI"))


def promised_samples(kind: str, track: Any, stream: IO[bytes], rate: int) -> float:
    """The least that the header promises, for FFmpeg's containers of those kinds that have a count."""
    samples = round((track.duration or 0) * track.time_base * rate)
    if kind in ("nistsphere", "aiff", "au", "flac", "wav"):
        return samples if track.codec_context.name.startswith(("pcm", "flac", "shorten")) else 0
    return (
        samples - _PADDING * rate if kind.startswith("mov") or (kind == "mp3" and _mp3_states_its_length(stream)) else 0
    )


def _wav_is_cut(stream: IO[bytes], size: int) -> bool:
    position = 12
    while len(chunk := _bytes_at(stream, position, 8)) == 8:
        length = int.from_bytes(chunk[4:], "little")
        if chunk.startswith(b"data"):
            return size - position - 8 < length < _UNKNOWN_LENGTH
        position += 8 + length + length % 2
    return False


def _ogg_is_cut(stream: IO[bytes], size: int) -> bool:
    """The last page must be whole, and marked as the last."""
    tail = _bytes_at(stream, size - _LONGEST_OGG_PAGE, _LONGEST_OGG_PAGE)
    page = tail[tail.rfind(b"OggS\0") :]
    return len(page) < 27 or not page[5] & 4 or len(page) < 27 + page[26] + sum(page[27 : 27 + page[26]])


def is_cut(kind: str, stream: IO[bytes], ends_early: bool) -> bool:
    """For containers whose length FFmpeg takes from the file's size. `ends_early` is its view of the last packet."""
    size = os.fstat(stream.fileno()).st_size
    if kind == "wav":
        return _bytes_at(stream, 0, 4) == b"RIFF" and _wav_is_cut(stream, size)
    return _ogg_is_cut(stream, size) if kind == "ogg" else ends_early and kind in ("caf", "w64")
