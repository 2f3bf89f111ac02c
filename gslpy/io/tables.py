"""Tables as callers give them, in memory or by name, and the part of them that one job takes."""

import os
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from gslpy.arrays import Table, TableSource, name_of
from gslpy.errors import InputError, require_keys
from gslpy.io.archive import Archive, read_vector
from gslpy.io.datadir import group_by_speaker, write_table
from gslpy.io.protection import keeps_inputs, note_input, release_input
from gslpy.io.specifiers import parse_specifier
from gslpy.io.text import read_lines, read_table, read_utt2spk

Speakers = Mapping[str, str] | str | Path | None  # an utt2spk
Keys = Iterable[str] | str | Path | None  # utterances, or a file with them in its first column
Out = str | Path | None  # where to write a result


def open_table(source: TableSource, integers: bool = False) -> Table:
    if isinstance(source, Archive):
        for path in files_of(source):
            note_input(path)
    return Archive(source, integers) if isinstance(source, str | Path) else source


def files_of(archive: Archive) -> set[str]:
    return {record.path for record in archive.records.values()}


def allow_in_place(table: object, out: Out) -> None:
    """A table's result may replace it, where `out` is the very name that it was read by."""
    source = parse_specifier(name_of(table, ""))
    target = parse_specifier(out or "", writing=True)
    read, written = source.scp or source.ark, target.scp or target.ark
    if read and written and os.path.realpath(read) == os.path.realpath(written):
        for path in (read, *(files_of(table) if isinstance(table, Archive) else ())):
            release_input(path)


def open_speakers(source: Speakers) -> Mapping[str, str] | None:
    return read_utt2spk(source) if isinstance(source, str | Path) else source


def open_priors(priors: Any) -> Any:
    """Counts, from a vector or the file of one; or "uniform"."""
    return read_vector(priors) if isinstance(priors, str | Path) and priors != "uniform" else priors


def chosen_keys(present: Collection[str], wanted: Keys, name: str) -> list[str]:
    """The `wanted` keys, which must all be present. None wants them all."""
    if wanted is None:
        return list(present)
    if isinstance(wanted, str | Path):
        wanted = [line.text.split()[0] for line in read_lines(wanted)]
    keys = list(dict.fromkeys(wanted))
    require_keys(keys, present, name)
    return keys


def chosen_rows(rows: Mapping[str, int], wanted: Keys, name: str) -> dict[str, int]:
    return {key: rows[key] for key in chosen_keys(rows, wanted, name)}


def job_of(shard: str | None) -> tuple[int, int]:
    """The job's number and the count of jobs."""
    job, _, jobs = (shard or "1/1").partition("/")
    if not (job.isdecimal() and jobs.isdecimal() and 1 <= int(job) <= int(jobs)):
        raise InputError(f"--shard is {shard!r}; give a share such as 2/4")
    return int(job), int(jobs)


def shard_keys(keys: Collection[str], utt2spk: Mapping[str, str] | None, shard: str | None) -> list[str]:
    """The keys of a share such as "2/4": whole speakers, largest first, each to the job with the least so far."""
    if shard is None:
        return list(keys)
    job, jobs = job_of(shard)
    if utt2spk is None or jobs > len(utt2spk):
        raise InputError(f"--shard is {shard!r}; it needs --utt2spk, with an utterance or more for each job")
    require_keys(keys, utt2spk, name_of(utt2spk, "utt2spk"))
    shares: list[list[str]] = [[] for _ in range(jobs)]
    for _, members in sorted(group_by_speaker(keys, utt2spk).items(), key=lambda item: (-len(item[1]), item[0])):
        min(shares, key=len).extend(members)
    own = set(shares[job - 1])
    return [key for key in keys if key in own]


@keeps_inputs
def subset_table(
    table: str | Path, *, keys: Keys = None, percent: float = 100, seed: int = 0, out: Out = None
) -> dict[str, str]:
    """The lines of a script file or an utt2spk that have these `keys`, or a random `percent` of them.

    For one seed, larger shares contain smaller ones.
    """
    if not 0 < percent <= 100:
        raise InputError(f"--percent is {percent}; it must be above 0, and at most 100")
    lines = read_table(table)
    kept = sorted(chosen_keys(lines, keys, lines.name))
    order = np.random.RandomState(seed).permutation(len(kept))  # this generator's stream never changes
    subset = {kept[i]: lines[kept[i]] for i in order[: max(1, round(len(kept) * percent / 100))]}
    if out is not None:
        allow_in_place(table, out)
        write_table(out, subset)
    return subset


@keeps_inputs
def combine_tables(tables: Iterable[str | Path], *, out: Out = None) -> dict[str, str]:
    """The lines of several script files. They are written in Kaldi's order."""
    merged: dict[str, str] = {}
    for table in map(read_table, tables):
        if twice := merged.keys() & table.keys():
            raise InputError(f"{table.name}: duplicate key {min(twice)}")
        allow_in_place(table, out)
        merged |= table
    if out is not None:
        write_table(out, merged)
    return merged
