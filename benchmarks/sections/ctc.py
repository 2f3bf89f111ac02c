"""A pretrained CTC model: word errors with and without transcripts, in their domain and outside it, and times."""

import json
import shlex
import sys
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
from scipy import sparse

from gslpy import SmoothingModel
from gslpy.compute.devices import has_bfloat16
from gslpy.graph.embedding import unit_rows
from gslpy.smoothing import token_poll

from .bench import note, row, seconds, shell
from .ctc_data import JOBS, MODEL, speech, tuned

PIPELINE = """
import sys, transformers
from pathlib import Path
from gslpy.io.audio import Sound
from gslpy.io.datadir import read_data_dir, write_table
recognise = transformers.pipeline("automatic-speech-recognition", sys.argv[1], device="cpu")
utterances = read_data_dir(Path(sys.argv[2]))
write_table(sys.argv[3], {u.id: recognise(Sound(u.audio).read() / 32768)["text"] for u in utterances})
"""
CLOCKED = """
import sys, time, gslpy
from gslpy.smoothing.pipeline import Smoother
spent = []
def clocked(function):
    def call(*arguments):
        started = time.perf_counter()
        result = function(*arguments)
        spent.append(time.perf_counter() - started)
        return result
    return call
Smoother.__call__, Smoother.resolve = clocked(Smoother.__call__), clocked(Smoother.resolve)
gslpy.transcribe(clocked(gslpy.SmoothingModel.load)(sys.argv[1]), sys.argv[2])
print(sum(spent))
"""


def _timed(*words):
    return seconds(shlex.join(map(str, words)), 1)


def _unseen(bench, part):
    """The TIMIT sample has no dev of its own."""
    return [*(speech(bench, corpus, part) for corpus in ("an4", "speechocean", "librispeech")), speech(bench, "timit")]


def adapting_time(bench, corpus, part):
    """Seconds that `gslpy adapt` takes, and its model's file."""
    model, record = Path(f"ctc/{corpus}-{part}.npz"), Path(f"ctc/{corpus}-{part}.seconds")
    if not record.exists():
        record.write_text(json.dumps(_timed("gslpy", "adapt", MODEL, speech(bench, corpus, part).folder, model)))
    return json.loads(record.read_text()), model


def commands(bench):
    """Whole processes, from audio."""
    Path("ctc").mkdir(exist_ok=True)
    _timed("gslpy", "adapt", MODEL, speech(bench, *JOBS[0]).folder, "ctc/warm.npz")  # it may download and compile
    for corpus, part in JOBS:
        train = speech(bench, corpus, part)
        Path(f"ctc/{corpus}-{part}.seconds").unlink(missing_ok=True)
        adapting = adapting_time(bench, corpus, part)[0]
        plain = _timed("gslpy", "transcribe", MODEL, train.folder, "ctc/out")
        yield row(f"adapt, {train.name}", adapting, "transcribe, of the same speech", plain)


def against_pipeline(bench):
    """Word errors at zero strength, and times when adapted."""
    peer = "transformers' pipeline"
    precisions = ["bfloat16", "float32"] if has_bfloat16() else ["float32"]
    for corpus, part in (("an4", "test"), ("timit", "all"), ("speechocean", "test")):
        test = speech(bench, corpus, part)
        theirs = _timed(sys.executable, "-c", PIPELINE, MODEL, test.folder, "ctc/pipeline")
        _timed("gslpy", "transcribe", "--strength", 0, MODEL, test.folder, "ctc/out")
        errors = [f"{test.errors(path):.2f}%" for path in ("ctc/out/text", "ctc/pipeline")]
        yield note(f"{test.name}, at zero strength", errors[0], peer, errors[1])
        for job, precision in product((job for job in JOBS if job[0] == corpus), precisions):
            model = adapting_time(bench, *job)[1]
            ours = _timed("gslpy", "transcribe", "--precision", precision, model, test.folder, "ctc/out")
            yield row(f"Adapted to {job[1]}, {precision}, at {test.errors('ctc/out/text'):.2f}%", ours, peer, theirs)


def _with_more_seeds(path, times):
    """Each seed so many times, moved about as far as its nearest other is. That spares hours of the network."""
    model = SmoothingModel.load(path)
    seeds, rng = model.seeds, np.random.default_rng(0)
    noise = (rng.standard_normal(seeds.points.shape, np.float32) / seeds.points.shape[1] ** 0.5 for _ in range(times))
    points = np.concatenate([unit_rows(seeds.points + 0.7 * own).astype(np.float16) for own in noise])
    votes = {name: sparse.vstack([getattr(seeds, name)] * times, "csr") for name in ("labels", "first")}
    more = replace(seeds, points=points, cells=None, **votes).for_use(seeds.embedding, "cpu")
    replace(model, seeds=more).save("ctc/more.npz")
    return "ctc/more.npz"


def graphs_share(bench):
    """Of a whole `gslpy transcribe`: loading the seeds and the kernels, and both polls."""
    hour = adapting_time(bench, "speechocean", "train")[1]
    test = speech(bench, "speechocean", "test")
    for what, model in (("An hour of seeds", hour), ("Ten hours", _with_more_seeds(hour, 10))):
        command = sys.executable, "-c", CLOCKED, model, test.folder
        whole = seconds(lambda c=command: Path("ctc/clock").write_text(shell(shlex.join(map(str, c)))), 1)
        graph = float(Path("ctc/clock").read_text())
        yield note(f"{what}, {test.name}", f"{graph:.1f} s, or {graph / whole:.1%}", "the whole", f"{whole:.0f} s")
    Path("ctc/more.npz").unlink()


def _wrong(text, share, seed):
    """That share of the utterances get each other's transcripts."""
    keys = np.random.default_rng(seed).permutation(list(text))[: round(share * len(text))].tolist()
    return text | {key: text[other] for key, other in zip(keys, [*keys[1:], keys[0]])}


def _across_domains(bench, part):
    for test in _unseen(bench, part):
        plain = "the model's own", f"{test.greedy_errors(test.posteriors):.2f}"
        yield note(f"{test.name}, no transcripts", f"{test.smoothed_errors():.2f}", *plain)
        for corpus, train in JOBS:
            found = test.smoothed_errors(tuned(bench, corpus, train))
            yield note(f"{test.name}, adapted to {corpus}/{train}", f"{found:.2f}", *plain)


def on_dev(bench):
    yield from _across_domains(bench, "dev")


def on_test(bench):
    yield from _across_domains(bench, "test")
    for corpus, part in JOBS:
        train, test, model = speech(bench, corpus, part), speech(bench, corpus, "test"), tuned(bench, corpus, part)
        yield note(
            f"{train.name}, held out: {model.flags()}",
            "{after:.2f}".format(**model.dev),
            "before",
            "{before:.2f}".format(**model.dev),
        )
        yield note(f"{train.name}, its seeds alone", f"{test.smoothed_errors(model, vote_weight=0):.2f}")
        before, after = test.greedy_errors(test.posteriors), test.smoothed_errors(model)
        found = [test.smoothed_errors(train.tuned(_wrong(train.text, 0.1, seed))) for seed in range(3)]
        shares = " ".join(f"{(before - errors) / (before - after):.2f}" for errors in found)
        yield note(f"{train.name}, a tenth wrong, three draws", f"{np.mean(found):.2f}", "share of the gain", shares)


def fit(bench):
    """Dev's word errors with each constant halved and doubled: adapted, and without transcripts."""
    usual = token_poll.FIT
    jobs = [(speech(bench, corpus, "dev"), tuned(bench, corpus, part)) for corpus, part in JOBS[::2]]

    def errors():
        return " / ".join(f"{dev.smoothed_errors(given):.2f}" for dev, model in jobs for given in (model, None))

    yield note("as they are", errors(), "AN4 adapted / not / speechocean adapted / not")
    for name, value in usual._asdict().items():
        for factor in (0.5, 2) if name not in ("flattening", "narrow_seed_vote") else ():  # which these do not show
            token_poll.FIT = usual._replace(**{name: type(value)(factor * value)})
            yield note(f"{name} {getattr(token_poll.FIT, name):g}", errors())
    token_poll.FIT = usual
