"""Every problem of an input, at once."""

import os
from pathlib import Path

from gslpy.arrays import matrix_of
from gslpy.errors import InputError, Problems, located, require_keys
from gslpy.io.archive import Archive
from gslpy.io.audio import Sounds
from gslpy.io.corpus import read_labelled, spell_with
from gslpy.io.datadir import Utterance, find_labels, group_by_speaker, read_data_dir
from gslpy.io.labels import check_alignment
from gslpy.io.phones import PhoneSet
from gslpy.io.sound_folder import read_sound_folder
from gslpy.io.sources import MANIFEST_ENDINGS, find_manifests, is_data_dir
from gslpy.io.specifiers import parse_specifier
from gslpy.io.streams import open_input
from gslpy.io.text import read_table


def validate(
    source: str | Path, *, phones: str | Path | None = None, tier: str | None = None, channel: int | None = None
) -> int:
    """Counts the utterances in a data directory, manifests, a sound folder or an archive. An error lists all faults."""
    problems = Problems()
    path = Path(source)
    is_folder = os.path.isdir(source)
    manifests = find_manifests(path) if is_folder else [path] * str(source).endswith(MANIFEST_ENDINGS)
    if manifests and not is_data_dir(path):
        from gslpy.io.manifests import read_manifests

        entries = read_manifests(manifests, problems)
        if phones:
            spell_with(entries, PhoneSet.read(phones), str(source), problems)
        count = _validate_audio([entry.utterance for entry in entries], channel, problems)
    elif is_folder and not is_data_dir(path) and not (path / "utt2spk").exists():
        count = _validate_audio(read_sound_folder(path), channel, problems)
    elif is_folder:
        usual = Path(source).absolute().parent / "phones.txt"
        symbols = PhoneSet.read(phones or usual) if phones or usual.is_file() else None
        count = validate_data_dir(Path(source), symbols, tier, channel, problems)
    else:
        count = validate_archive(str(source), problems)
    if problems:
        raise InputError("\n  ".join([f"{source} has {len(problems)} problem(s):", *problems]))
    return count


def _validate_audio(utterances: list[Utterance], channel: int | None, problems: Problems) -> int:
    sounds = Sounds()
    for u in utterances:
        with problems.noting(), located(f"utterance {u.id}"):
            if u.audio:
                sound = sounds.open(u.audio)
                u.duration_within(sound.duration)
                sound.stored(u.start, u.end, channel if u.channel is None else u.channel)
    return len(utterances)


def validate_archive(specifier: str, problems: Problems) -> int:
    """Check an archive of matrices, vectors, Posteriors or alignments. Returns the number of utterances."""
    source = parse_specifier(specifier)
    with open_input(str(source.scp or source.ark)) as stream:  # a pipe can be read only once
        readings = [(Problems(), integers) for integers in (False, True)]
        copy = f"{'scp' if source.scp else 'ark'}:{stream.name}"
        archives = [Archive(copy, integers, found) for found, integers in readings]
        # Kaldi's files do not say what they hold. The reading that gets further is the right one.
        integers = (len(archives[1]), not readings[1][0]) > (len(archives[0]), not readings[0][0])
        archive = archives[integers]
        columns = 0
        archive.name = specifier
        problems += [
            problem.replace(copy, specifier).replace(stream.name, specifier) for problem in readings[integers][0]
        ]
        for key in archive:
            with problems.noting():
                values = archive[key]
                with located(specifier, key):
                    if integers:
                        check_alignment(values, None)
                    elif (
                        values.ndim == 2 and values.size and values.shape[1] != (columns := columns or values.shape[1])
                    ):
                        raise InputError(f"{values.shape[1]} columns, but earlier utterances have {columns}")
                if not integers:
                    matrix_of({key: values if values.ndim == 2 else values[:, None]}, key, specifier)
    return len(archive)


def validate_data_dir(
    directory: Path, phones: PhoneSet | None, tier: str | None, channel: int | None, problems: Problems
) -> int:
    labelled = find_labels(directory) is not None
    entries = read_labelled(directory, phones, tier, problems, labelled)
    if phones:
        spell_with(entries, phones, str(directory), problems)
    utterances = read_data_dir(directory, Problems())
    _validate_audio(utterances, channel, problems)
    if (directory / "spk2utt").is_file() and (directory / "utt2spk").is_file():
        utt2spk = read_table(directory / "utt2spk", 1, Problems())
        listed = {
            speaker: set(keys.split()) for speaker, keys in read_table(directory / "spk2utt", None, problems).items()
        }
        if listed != {speaker: set(keys) for speaker, keys in group_by_speaker(utt2spk, utt2spk).items()}:
            problems.append(f"{directory}: spk2utt and utt2spk disagree")
    if (script := directory / "feats.scp").is_file() and any(u.audio for u in utterances):
        validate_archive(f"scp:{script}", problems)
        with problems.noting():
            require_keys((u.id for u in utterances), read_table(script, None, Problems()), str(script))
    problems[:] = dict.fromkeys(problems)
    return len(utterances)
