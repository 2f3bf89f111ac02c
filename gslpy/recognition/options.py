"""Options of the GMM-HMMs and the landmark detectors. Importing this module loads no heavy library."""

from dataclasses import dataclass

from gslpy.io.options import LABEL_FORMS
from gslpy.options import Options, option

DECODED_FORMS = ("phones", *LABEL_FORMS)
DECODED_OR_TEXT = ("text", *DECODED_FORMS)


@dataclass(frozen=True)
class GmmOptions(Options):
    criterion: str = option("ml", "Maximum likelihood, MAP or MaxEnt.", choices=("ml", "map", "maxent"))
    regularizer: float | None = option(
        None, "MAP's prior count τ or MaxEnt's λ; chosen on dev if not given.", low=1e-3, high=1e6
    )
    mixtures: int = option(16, "The most Gaussians in a state. Sizes double up to it.", low=1, high=1024)
    iterations: int = option(6, "Baum-Welch iterations at each size.", low=1, high=1000)
    select: str = option("dev", "Choose the size by dev error or by description length.", choices=("dev", "risk"))

    def idle(self) -> dict[str, str]:
        return {"regularizer": "--criterion map or maxent"} if self.criterion == "ml" else {}


@dataclass(frozen=True)
class LandmarkOptions(Options):
    detectors: str = option(
        "landmark", "The ten feature changes, or the onset of each manner class.", choices=("landmark", "manner")
    )
    select: str = option("dev", "Choose each SVM's cost by dev error or by its margin.", choices=("dev", "risk"))
    seed: int = option(0, "The random seed.", low=0, high=2**32 - 1)


@dataclass(frozen=True)
class LatticeOptions(Options):
    """The defaults of Kaldi's own steps/nnet3/decode.sh."""

    heading = "Kaldi's decoder"

    passes: int = option(2, "With 2, the lattices of a first decoding vote in the second.", low=1, high=2)
    acoustic_scale: float = option(
        0.1, "Kaldi's --acwt, as without smoothing; 1 for a chain model.", low=1e-3, high=100
    )
    post_decode_acwt: float = option(
        1.0, "Scales the lattices' acoustic costs; 10 for a chain model.", low=1e-3, high=100
    )
    beam: float = option(15.0, "The decoder's beam.", low=1e-3)
    lattice_beam: float = option(8.0, "The lattices' beam.", low=1e-3)
    max_active: int = option(7000, "The most states that stay active.", low=2, high=2**31 - 1)
    min_active: int = option(200, "The fewest.", low=0, high=2**31 - 1)
