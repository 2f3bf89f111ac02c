"""How time and memory grow."""

import sys
from itertools import cycle, islice
from pathlib import Path

import numpy as np

import gslpy
from sections.bench import note, seconds, shell

_PEAK = "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], check=True); print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"


def _measure(posteriors, features, speakers, source="ark"):
    """Seconds and MiB of `gslpy smooth` on generated (key, matrix) pairs."""
    gslpy.write_archive("big.scp", posteriors)
    gslpy.write_archive("big-feats.scp", features)
    Path("big.spk").write_text("".join(f"{key} {speakers(key)}\n" for key in gslpy.read_archive("big.scp")))
    command = f"gslpy smooth --features big-feats.{source} --utt2spk big.spk big.{source} big-out.ark"
    peaks = []
    elapsed = seconds(lambda: peaks.append(int(shell(f"'{sys.executable}' -c '{_PEAK}' {command}")) / 1024), 1)
    shell("rm big*")
    return elapsed, peaks[0]


def growth(bench):
    posteriors, (features, speakers, _) = bench.posteriors("test"), bench.data("test")

    def copies(table, count):
        return ((f"{copy}_{key}", matrix) for copy in range(count) for key, matrix in table.items())

    def cost(what, measured):
        return note(what, f"{measured[0]:.3g} s, {measured[1]:.0f} MiB")

    for source in ("ark", "scp"):
        few, many = (
            _measure(
                copies(posteriors, n),
                copies(features, n),
                lambda k: k.split("_")[0] + speakers[k.split("_", 1)[1]],
                source,
            )
            for n in (1, 10)
        )
        yield cost(f"6 speakers from an {source}", few)
        yield note(
            "Ten times the speakers", f"{many[0] / few[0]:.1f} times the time, {many[1] / few[1]:.2f} times the memory"
        )
    tables = bench.posteriors("train"), bench.data("train")[0]
    for hours in (1, 10):
        count = round(hours * 360_000 / np.mean([len(matrix) for matrix in tables[0].values()]))
        repeated = (((f"u{n:06}", m) for n, m in enumerate(islice(cycle(table.values()), count))) for table in tables)
        yield cost(f"One speaker, {hours} h", _measure(*repeated, lambda key: "one"))
    for minutes in (6, 60):
        joined = ({"u": np.concatenate(list(table.values()))[: 6000 * minutes]} for table in tables)
        yield cost(f"One utterance, {minutes} min", _measure(*joined, lambda key: "one"))
    keys = [key for key in posteriors if speakers[key] == speakers[next(iter(posteriors))]]
    for columns in (400, 4000):
        shares = np.tile(np.random.default_rng(0).dirichlet(np.ones(columns // 40)), 40).astype(np.float32)
        wide = ((key, np.repeat(posteriors[key], columns // 40, axis=1) * shares) for key in keys)
        yield cost(
            f"One speaker, {sum(len(posteriors[k]) for k in keys):,} frames of {columns:,} columns",
            _measure(wide, features, speakers.get),
        )
