"""Hidden states of a pretrained wav2vec2 model, at the frame rate of the MFCCs."""

import numpy as np
import torch

from gslpy.arrays import Array, in_pieces
from gslpy.compute.devices import check_device
from gslpy.errors import InputError

_WINDOW, _SHIFT = 400, 160  # samples
_PIECE, _OVERLAP = 2000, 200  # frames; attention costs the square of a piece's length


class Wav2Vec2:
    def __init__(self, name: str, layer: int, device: str):
        check_device(device)
        try:
            import transformers
        except ImportError:
            raise InputError('wav2vec2 features need an extra: pip install ".[wav2vec2]" in gslpy\'s source') from None
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        try:
            model = transformers.Wav2Vec2Model.from_pretrained(name, weights_only=True)
        except (OSError, ValueError) as error:
            raise InputError(f"cannot load the wav2vec2 model {name}: {str(error).splitlines()[0]}") from None
        if layer > len(model.encoder.layers) or np.prod(model.config.conv_stride) != 2 * _SHIFT:
            raise InputError(f"{name} must have a frame every 20 ms and at least --layer {layer} layers")
        model.encoder.layers = model.encoder.layers[:layer]
        self._model = model.eval().to(device)
        self._device = device

    def _states(self, samples: Array) -> Array:
        scaled = torch.from_numpy((samples - samples.mean()) / (samples.std() + 1e-3)).to(self._device)
        with torch.inference_mode():
            return np.asarray(self._model(scaled[None]).last_hidden_state[0].cpu())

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
