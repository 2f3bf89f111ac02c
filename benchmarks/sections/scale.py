"""How time and memory grow, and inputs of unusual shapes."""

import shlex
import sys
from pathlib import Path

import numpy as np

import gslpy
from gslpy.io.audio import Sound, write_samples
from gslpy.io.datadir import read_data_dir
from sections import workloads
from sections.bench import note, seconds, shell

_PEAK = "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], check=True); print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"


def _measure(command):
    """Seconds, and MiB of the largest process."""
    peaks = []
    words = sys.executable, "-c", _PEAK, "bash", "-o", "pipefail", "-c", command
    return seconds(lambda: peaks.append(int(shell(shlex.join(words))) / 1024), 2), max(peaks)


def _cost(what, measured):
    return note(what, f"{measured[0]:.3g} s, {measured[1]:.0f} MiB")


def _tenfold(what, few, many):
    few, many = _measure(few), _measure(many)
    yield _cost(what, few)
    yield note("Ten times as much", f"{many[0] / few[0]:.1f} times the time, {many[1] / few[1]:.2f} times the memory")


def _piped(work):
    source = f"'ark:cat {Path(work.posteriors).with_suffix('.ark')} |'"
    return work._replace(posteriors=source).smooth("'ark:| cat >/dev/null'")


def _recut(work, name, cut, speaker=None):
    """The command for the same frames, end to end and cut anew into `cut(frames)` matrices."""
    for table, source in (("post", work.posteriors), ("feats", f"{work.data}/feats.scp")):
        matrices = cut(np.concatenate(list(gslpy.read_archive(source).values())))
        gslpy.write_archive(f"recut/{name}-{table}.ark", {f"u{n:05}": rows for n, rows in enumerate(matrices)})
    Path(f"recut/{name}.spk").write_text("".join(f"u{n:05} {speaker}\n" for n in range(len(matrices))))
    flags = f"--features recut/{name}-feats.ark" + f" --utt2spk recut/{name}.spk" * bool(speaker)
    return f"gslpy smooth {flags} recut/{name}-post.ark /dev/null"


def growth(bench):
    hours = workloads.hours_of_phones(bench)
    for works in ((workloads.phones(bench), hours), workloads.wide_speakers(bench)):
        yield from _tenfold(f"6 speakers, {works[0].size()}", *(work.smooth("/dev/null") for work in works))
        yield from _tenfold("The same between two pipes", *map(_piped, works))
    for what, cut, speaker, sizes in (
        ("One speaker, 25 min", lambda n: lambda rows: np.split(rows[: 1000 * n], n), "one", (150, 1500)),
        ("One utterance, 6 min", lambda n: lambda rows: [rows[:n]], None, (36_000, 360_000)),
        ("500 utterances of 0.3 s, no speakers", lambda n: lambda rows: np.split(rows[: 30 * n], n), None, (500, 5000)),
    ):
        yield from _tenfold(what, *(_recut(hours, size, cut(size), speaker) for size in sizes))
    shell("rm -r recut")


def long_recording(bench):
    """`gslpy apply` on one file."""
    bench.run_recipe(
        "--recipe",
        "kaldi-data",
        "--corpus",
        bench.librispeech,
        "--exp",
        "ls",
        "--systems",
        "mlp,mlp+tuned",
        "--fractions",
        10,
    )
    samples = np.concatenate([Sound(utterance.audio).read() for utterance in read_data_dir(bench.librispeech / "test")])
    for name, count in (("short", len(samples) // 10), ("long", len(samples))):
        write_samples(f"recording/{name}.wav", samples[:count], 16_000)
    commands = (f"gslpy apply ls recording/{name}.wav recording/{name}" for name in ("short", "long"))
    yield from _tenfold(f"gslpy apply, one recording of {len(samples) / 9.6e6:.1f} min", *commands)
    shell("rm -r recording")
