"""Options of the GMM-HMMs and the landmark detectors. Importing this module loads no heavy library."""

from dataclasses import dataclass

from gslpy.io.options import LABEL_FORMS
from gslpy.options import Options, option

DECODED_FORMS = ("phones", *LABEL_FORMS)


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
