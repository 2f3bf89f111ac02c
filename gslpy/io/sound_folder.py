"""A folder of sound files, seen as a data directory."""

import logging
import os
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from gslpy.errors import InputError, first_few
from gslpy.io.datadir import Utterance, by_bytes, visible_files
from gslpy.io.text import decode, read_text
from gslpy.io.words import words_of

# These must decode. Any other file is sound if it turns out to hold some.
_SOUND = ".wav .flac .sph .ogg .oga .opus .mp3 .m4a .aac .wma .aiff .aif .aifc .au .caf .w64 .rf64 .amr .wv .ape"
_TRANSCRIPTS = ".txt", ".lab"
_NOT_SOUND = ".txt .textgrid .lab .phn .wrd .ctm .tone .tones .ton .ema .ark .scp .npz .json .pdf .png .jpg"

log = logging.getLogger(__name__)


def name_of_file(name: str) -> str:
    """As a key: readable whatever the name's encoding, and without spaces."""
    return re.sub(r"\s+", "_", name if name.isprintable() else decode(os.fsencode(name)))


def is_sound(path: Path) -> bool:
    from gslpy.io.audio import has_sound

    if path.suffix.lower() in _SOUND.split():
        return True
    with open(path, "rb") as stream:
        return b"\0" in stream.read(4096) and has_sound(path)  # FFmpeg would take some texts for sound


def read_sound_folder(folder: Path) -> list[Utterance]:
    """Each sound file is an utterance. A subfolder is a speaker; a file at the top is its own."""
    utterances: dict[str, Utterance] = {}
    others = []
    for path in visible_files(folder):
        if path.suffix.lower() in _NOT_SOUND.split():
            continue
        if not is_sound(path):
            others.append(path.name)
            continue
        parts = [name_of_file(part) for part in path.relative_to(folder).with_suffix("").parts]
        key = "-".join(parts)
        if key in utterances:
            raise InputError(f"{path} and {utterances[key].audio} would both be utterance {key}")
        utterances[key] = Utterance(key, "-".join(parts[:-1]) or key, key, str(path.absolute()))
    if others:
        log.warning("%s: %d file(s) hold no sound, and are left out: %s", folder, len(others), first_few(others))
    if not utterances:
        raise InputError(f"{folder}: no wav.scp and no sound files")
    return [utterances[key] for key in sorted(utterances, key=by_bytes)]


def read_sound_file(path: Path) -> list[Utterance]:
    key = name_of_file(path.stem)
    return [Utterance(key, key, key, str(path.absolute()))]


def with_transcripts(utterances: Sequence[Utterance], folder: Path) -> list[Utterance]:
    """From the .txt or .lab beside each sound file in `folder`, where there is one."""
    beside = defaultdict(list)
    for path in visible_files(folder):
        if path.suffix.lower() in _TRANSCRIPTS:
            beside[path.absolute().with_suffix("")].append(path)

    def text_of(audio: Path) -> str | None:
        files = beside[audio.with_suffix("")] or beside[audio]
        texts = [" ".join(read_text(file).split()) for file in files]
        if any(words_of(text) != words_of(texts[0]) for text in texts):
            raise InputError(f"{files[0]} and {files[1].name} say different things; remove one")
        return texts[0] if texts else None

    return [utterance._replace(text=text_of(Path(str(utterance.audio)))) for utterance in utterances]
