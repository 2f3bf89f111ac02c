"""Options of the steps and of the recipe. Importing this module loads no heavy library."""

from dataclasses import dataclass

from gslpy.acoustic.options import FeatureOptions
from gslpy.compute.devices import DEVICE_HELP
from gslpy.corpora.options import CorpusOptions
from gslpy.errors import InputError
from gslpy.io.options import FoldingOptions
from gslpy.options import Options, option, same_as
from gslpy.recognition.options import GmmOptions

TASKS = ("frames", "words", "recognition", "landmarks", "tracking", "prosody")


@dataclass(frozen=True)
class LaunchOptions(Options):
    heading = "Running"

    nj: int = option(1, "Parallel jobs. Work is split by speaker, and results do not depend on it.", low=1)
    cmd: str = option("local", "local, 'slurm [--OPTION=VALUE ...]', or Kaldi's run.pl, queue.pl or slurm.pl.")


@dataclass(frozen=True)
class RecipeOptions(FoldingOptions, LaunchOptions, CorpusOptions):
    exp: str = option("exp", "The folder that receives everything.")
    task: str = option("frames", "What to run.", choices=TASKS)
    fractions: str | None = option(
        None,
        "Percentages of the training labels: "
        "'10 30 50 100' for frames, '15 40 100' for a pretrained model's words, else 100.",
    )
    systems: str | None = option(None, "The systems to run, or all. By default, the task's quick ones.")
    seeds: int = option(
        1, "Repeats with so many random seeds, which draw the training shares and the initial weights.", low=1, high=100
    )
    seed: int = option(0, "The first random seed.", low=0, high=2**31)
    epochs: int | None = option(None, "Passes over the data for every network; set from its size if not given.", low=1)
    rounds: int = option(1, "Rounds of self-training.", low=1, high=20)
    mixtures: int = same_as(GmmOptions, "mixtures")
    telephone: bool = option(False, "Use the telephone band: 8 kHz, 300 to 3,400 Hz.")
    channel: int | None = same_as(FeatureOptions, "channel")
    pretrained: str = same_as(FeatureOptions, "pretrained")
    targets: str | None = option(None, "For tracking: a matrix archive, or a folder of .ema files outside the corpus.")
    device: str = option("cpu", DEVICE_HELP)

    def idle(self) -> dict[str, str]:
        return {} if self.task == "tracking" else {"targets": "--task tracking"}

    def percentages(self) -> list[float]:
        words = (self.fractions or "100").replace(",", " ").split()
        try:
            values = sorted({float(word.removesuffix("%")) for word in words})
        except ValueError:
            values = []
        if not values or not all(0 < value <= 100 for value in values):
            raise InputError(
                f"--fractions is {self.fractions!r}; give percentages above 0, up to 100, such as '10 100'"
            )
        return [int(value) if value.is_integer() else value for value in values]

    def seed_list(self) -> range:
        return range(self.seed, self.seed + self.seeds)

    def in_force(self, stage: int) -> dict[str, object]:
        """The options that a stage's results may depend on. The others choose folders, or where jobs run."""
        first_stages = (
            (0, ("layout", "corpus", "split", "tier")),
            (2, ("telephone", "channel", "pretrained")),
            (3, ("epochs", "rounds", "mixtures", "targets", "device")),
            (3 if self.task == "recognition" else 5, ("phone_map", "fold")),
        )
        return {name: getattr(self, name) for first, names in first_stages if first <= stage for name in names}
