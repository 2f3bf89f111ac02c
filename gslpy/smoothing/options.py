"""Options of smoothing and decoding. Importing this module loads no heavy library."""

from dataclasses import dataclass, replace

from gslpy.options import Options, option

PAPER_METHODS = ("lp", "adsorption", "mad")
INPUT_TYPES = ("probs", "logprobs", "logits", "loglikes")


@dataclass(frozen=True)
class SmoothingOptions(Options):
    """None means: set from the data of each span."""

    method: str = option(
        "anchored",
        "anchored or measure propagation; the paper's lp, adsorption or mad; or none.",
        choices=("anchored", "measure", *PAPER_METHODS, "none"),
    )
    strength: float = option(1.0, "The share of the smoothed posteriors in the output.", low=0, high=1)
    span: str | None = option(
        None,
        "What one graph covers. By default a speaker, or an utterance for the paper's methods.",
        choices=("utterance", "speaker", "all"),
    )
    neighbors: int | None = option(
        None, "Nearest neighbours a frame: 5, or for the paper's methods all within --radius.", low=1, high=1024
    )
    sweeps: int = option(10, "Sweeps of the solver.", low=1, high=10_000)
    # Anchored and measure propagation.
    graph_weight: float | None = option(None, "Weight of the acoustic graph against the first pass.", low=0, high=1e3)
    time_weight: float | None = option(None, "Weight of the edges between adjacent frames.", low=0, high=1e3)
    time_gap: int = option(5, "Frames this close in time are not acoustic neighbours.", low=0, high=1000)
    context: int | None = option(None, "Frames spliced on either side of the features.", low=0, high=20)
    dimensions: int = option(48, "Principal axes kept of the spliced features.", low=1, high=4096)
    posterior_weight: float = option(0.6, "Weight of the first pass beside the features in the graph.", low=0, high=100)
    temperature: float = option(1.0, "Above 1 flattens the first pass before smoothing.", low=0.1, high=10)
    hmm_scale: float | None = option(None, "Acoustic scale in the phone HMM; 0 turns the HMM off.", low=0, high=100)
    prior_weight: float | None = option(None, "Power of the priors that the HMM divides out.", low=0, high=2)
    balance: float = option(
        0.0, "How much of the first pass's bias on a span the HMM removes; needs --model.", low=0, high=4
    )
    # The paper's methods.
    graph: str = option("posterior", "The paper's frame-to-frame distance.", choices=("posterior", "euclidean"))
    radius: float | None = option(None, "Largest divergence between neighbours; 0.05 without --neighbors.", low=0)
    bandwidth: float | None = option(None, "The kernel's α, before --bandwidth-scale.", low=1e-6)
    bandwidth_rule: str = option("mean", "How α is found if not given.", choices=("mean", "minimum", "entropy"))
    bandwidth_scale: float | None = option(None, "A factor on α: 1/3 for the mean rule, else 1.", low=1e-3)
    seed_weight: float = option(1.0, "μ1, the weight of a seed's own label.", low=0, high=1e6)
    neighbor_weight: float = option(0.01, "μ2, the weight of the neighbours.", low=0, high=1e6)
    abandon_weight: float = option(0.01, "μ3, the weight of the dummy label.", low=0, high=1e6)
    entropy_rule: str = option("junto", "Junto's or the paper's walk probabilities.", choices=("junto", "paper"))

    def for_decoder(self) -> "SmoothingOptions":
        """A decoder smooths in time itself, and doing that twice does harm."""
        return replace(self, time_weight=0.0, hmm_scale=0.0, temperature=1.0)


@dataclass(frozen=True)
class DecodingOptions(Options):
    acoustic_scale: float = option(0.5, "Weight of the frames' scores against the bigram.", low=1e-3, high=100)
    prior_power: float = option(0.5, "Power of the priors that is divided out before decoding.", low=0, high=2)
    insertion_penalty: float = option(0.0, "Cost of each decoded phone, in nats.", low=-100, high=100)


@dataclass(frozen=True)
class InputOptions(Options):
    input_type: str | None = option(
        None, "What the rows hold. Probabilities and their logarithms are recognised.", choices=INPUT_TYPES
    )
    columns: int | None = option(None, "The width of a sparse Posterior archive.", low=1)
