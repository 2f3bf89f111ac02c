"""Options of the trackers. Importing this module loads no heavy library."""

from dataclasses import dataclass

from gslpy.options import Options, option

TRACKERS = ("linear", "hmm-regression", "switching-kalman", "rnn", "rnn-kalman")
ACCENT_RULES = ("f0-peak", "majority")


@dataclass(frozen=True)
class TrackerOptions(Options):
    tracker: str = option("rnn-kalman", "The kind of model.", choices=TRACKERS)
    states: int = option(32, "The most hidden states; fewer are used on little data.", low=1, high=256)
    iterations: int = option(8, "EM iterations.", low=1, high=1000)
    loss: str = option("l2", "The recurrent network's loss.", choices=("l1", "l2"))
    epochs: int | None = option(None, "The network's passes over the data; set from its size if not given.", low=1)
    seed: int = option(0, "The random seed.", low=0, high=2**32 - 1)

    def idle(self) -> dict[str, str]:
        reasons = {} if self.tracker.startswith("rnn") else dict.fromkeys(("loss", "epochs"), "the rnn trackers")
        has_states = self.tracker in ("hmm-regression", "switching-kalman")
        return reasons if has_states else reasons | dict.fromkeys(("states", "iterations"), "the trackers with an HMM")
