"""What smoothing adds to the time of the Kaldi decoding that follows it."""

import os

from sections import workloads
from sections.bench import in_turn, note, shell, side_by_side
from sections.words import HYBRID, RUN

MODEL = f"{RUN}/tri/final.mdl"


def _decoding(jobs):
    shell(f"""awk '{{print > ("overhead/part" NR % {jobs})}}' overhead/loglikes.scp""")
    decode = f"latgen-faster-mapped {HYBRID} {MODEL} {RUN}/tri/graph/HCLG.fst scp:overhead/partJOB ark:overhead/lat.JOB"
    return side_by_side(decode, jobs)


def before_decoding(bench):
    """Both get the same cores: one, as each job of a cluster has, and then all. The output goes into a pipe."""
    work, cores = workloads.states(bench), sorted(os.sched_getaffinity(0))
    shell(work.smooth("overhead/loglikes.scp"))
    shell(_decoding(len(cores)))
    to_post = "lattice-to-post --acoustic-scale=0.0825 'ark:cat overhead/lat.* |' ark:-"
    shell(f"{to_post} | post-to-pdf-post {MODEL} ark:- ark:overhead/votes.ark")
    passes = {"One pass": "", "The second pass": "--votes overhead/votes.ark"}
    for allowed in (cores[:1], cores):
        os.sched_setaffinity(0, allowed)
        smoothing = (work.smooth("'ark:| cat >/dev/null'", flags) for flags in passes.values())
        theirs, *ours = in_turn(_decoding(len(allowed)), *smoothing)
        for name, taken in zip(passes, ours):
            what = f"{name}, {work.size()}, on {len(allowed)} core(s)"
            yield note(what, f"{taken:.2f} s, or {taken / theirs:.1%}", "latgen-faster-mapped", f"{theirs:.1f} s")
    shell("rm -r overhead")
