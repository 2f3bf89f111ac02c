"""Hidden states of a pretrained model such as wav2vec2, HuBERT or WavLM, at the frame rate of the MFCCs."""

import numpy as np
import torch

from gslpy.acoustic.hub import load, load_weights, require_weights
from gslpy.arrays import Array, in_pieces
from gslpy.compute.devices import check_device
from gslpy.errors import InputError

_WINDOW, _SHIFT = 400, 160  # samples
_PIECE, _OVERLAP = 2000, 200  # frames; attention costs the square of a piece's length


class Wav2Vec2:
    def __init__(self, name: str, layer: int, device: str):
        check_device(device)
        model, missing = load_weights("AutoModel", name)
        config = model.config
        if np.prod(getattr(config, "conv_stride", 0)) != 2 * _SHIFT or config.model_type.startswith("sew"):
            raise InputError(
                f"{name} is a {config.model_type} model, but one like wav2vec2 is needed: 20 ms frames from samples"
            )
        require_weights(name, missing)
        if layer > len(model.encoder.layers):
            raise InputError(f"--layer is {layer}, but {name} has {len(model.encoder.layers)}")
        # What enters the next layer is the state itself. Some models normalise what leaves their last.
        model.encoder.layers = model.encoder.layers[: layer + 1]
        self._model = model.to(device)
        self._layer = layer
        self._device = device
        try:
            self._normalizes = load("AutoFeatureExtractor", name).do_normalize
        except InputError:  # weights that were saved without their extractor
            self._normalizes = True

    def _states(self, samples: Array) -> Array:
        scaled = (samples - samples.mean()) / (samples.std() + 1e-3) if self._normalizes else samples / 32768
        with torch.inference_mode():
            states = self._model(torch.from_numpy(scaled).to(self._device)[None], output_hidden_states=True)
        return np.asarray(states.hidden_states[self._layer][0].cpu())

    def __call__(self, samples: Array) -> Array:
        """The model's frames are 20 ms apart, so a second pass, 10 ms later, fills the odd rows."""
        frames = max(0, 1 + (len(samples) - _WINDOW) // _SHIFT)
        width = self._model.config.hidden_size

        def compute(start: int, end: int) -> Array:
            rows = np.empty((end - start, width), np.float32)
            for phase in range(min(2, end - start)):
                rows[phase::2] = self._states(samples[(start + phase) * _SHIFT : (end - 1) * _SHIFT + _WINDOW])
            return rows

        return in_pieces(compute, frames, _PIECE, _OVERLAP) if frames else np.zeros((0, width), np.float32)
