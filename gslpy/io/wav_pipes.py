"""Entries of wav.scp that Kaldi can read. It takes only 16-bit WAV, so other sound goes through `gslpy wav`."""

import os
import re
import shlex
import sys

from gslpy.io.streams import is_pipe

_OWN_PIPE = re.compile(r".+? -P -m gslpy wav (?:--channel (\d+) )?-- (.+) \|")


def _is_plain_wav(path: str) -> bool:
    with open(path, "rb") as stream:
        head = stream.read(44)
    pcm_16 = head[12:16] == b"fmt " and head[20:22] == b"\1\0" and head[34:36] == b"\x10\0"
    return head.startswith(b"RIFF") and pcm_16


def entry_for_kaldi(audio: str, channel: int | None) -> str:
    if channel is None and (is_pipe(audio) or not os.path.isfile(audio) or _is_plain_wav(audio)):
        return audio
    chosen = [] if channel is None else ["--channel", str(channel)]
    return shlex.join([sys.executable, "-P", "-m", "gslpy", "wav", *chosen, "--", audio]) + " |"


def source_of(entry: str) -> tuple[str, int | None]:
    """The sound and the channel behind an entry. gslpy has no need to run its own pipe."""
    if match := _OWN_PIPE.fullmatch(entry):
        return shlex.split(match[2])[0], int(match[1]) if match[1] else None
    return entry, None
