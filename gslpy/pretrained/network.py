"""A pretrained CTC model: samples in, posteriors and inner states out."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from gslpy.acoustic.hub import import_transformers, load, load_weights, require_weights
from gslpy.arrays import Array
from gslpy.compute.devices import check_device, has_bfloat16
from gslpy.compute.threads import parallel_map, thread_count
from gslpy.errors import InputError
from gslpy.io.tokens import UNUSED
from gslpy.io.units import Units
from gslpy.pretrained.speed import speed_up

_DEPTHS = 7 / 12, 9 / 12, 11 / 12, 1  # the layers whose states are compared. Lower ones tell sounds, not letters.
_PROBE = 0.64  # seconds: a whole number of frames at any usual rate
_SHORTEST = 0.2  # seconds, to which shorter sound is padded
_MOST_AT_ONCE = 8  # windows, each of which takes a few hundred megabytes


def _digest(model: Any) -> str:
    """Of the values alone, since the names of some weights change between versions of transformers."""
    weights = (values for name, values in model.named_parameters() if "masked_spec_embed" not in name)
    digests = parallel_map(lambda values: hashlib.sha256(values.detach().contiguous().numpy()).digest(), weights)
    return hashlib.sha256(b"".join(sorted(digests))).hexdigest()


class Network:
    def __init__(self, name: str, device: str = "cpu", precision: str | None = None, identified: bool = False):
        """If it is to be `identified`, `digest` stands for its weights."""
        check_device(device)
        config = load("AutoConfig", name)
        if type(config) not in import_transformers().MODEL_FOR_CTC_MAPPING:
            raise InputError(f"{name} is a {config.model_type} model, but a CTC model is needed, such as wav2vec2")
        model, missing = load_weights("AutoModelForCTC", name)
        require_weights(name, missing, "; a model that was fine-tuned with CTC is needed")
        self._extractor = load("AutoFeatureExtractor", name, "feature extractor of")
        tokenizer = load("AutoTokenizer", name, "vocabulary of")
        self.digest = _digest(model) if identified else ""
        self.rate: int = self._extractor.sampling_rate
        self._device = torch.device(device)
        on_cpu = self._device.type == "cpu"
        self.bfloat16 = precision == "bfloat16" or (precision is None and on_cpu and has_bfloat16())
        self._model = model.to(self._device)
        speed_up(self._model, self.bfloat16)
        self.at_once = min(2 * thread_count(), _MOST_AT_ONCE) if on_cpu else 1
        self._threads = thread_count()

        samples = round(_PROBE * self.rate)
        with self.sharing_threads(1):
            short, long = (self(np.zeros(count * samples, np.float32), False)[0] for count in (1, 2))
        self.hop = round(samples / (len(long) - len(short)))  # samples from one frame to the next
        columns = long.shape[1]
        by_column = {number: token for token, number in tokenizer.get_vocab().items()}
        names = [by_column.get(column, UNUSED) for column in range(columns)]
        names = [token.lower() for token in names] if getattr(tokenizer, "do_lower_case", False) else names
        # Converted models may name different columns in their two files.
        named = [n for n in (tokenizer.pad_token_id, config.pad_token_id) if n is not None and n < columns]
        blank = max(named or range(columns), key=long.sum(axis=0).__getitem__)
        self.units = Units("ctc", columns, tuple(names), blank=blank, frame_shift=self.hop / self.rate)

    @contextmanager
    def sharing_threads(self, windows: int) -> Iterator[None]:
        """Windows side by side keep the cores busier than one that is spread over them."""
        before = torch.get_num_threads()
        self._threads = max(1, thread_count() // max(1, min(windows, self.at_once)))
        try:
            yield
        finally:
            torch.set_num_threads(before)

    def __call__(self, samples: Array, states: bool = True) -> tuple[Array, Array]:
        """(frames, columns) posteriors and, if asked for, (frames, width) float16 states. `samples` lie within ±1."""
        torch.set_num_threads(self._threads)  # it holds for the calling thread alone
        padded = np.pad(samples, (0, max(0, round(_SHORTEST * self.rate) - len(samples))))
        inputs = self._extractor(padded, sampling_rate=self.rate, return_tensors="pt").to(self._device)
        if "attention_mask" in inputs and inputs["attention_mask"].all():
            del inputs["attention_mask"]  # it would only cost time
        with torch.inference_mode():
            found = self._model(**inputs, output_hidden_states=states)
        posteriors = found.logits[0].softmax(dim=1).cpu().numpy()
        if not np.isfinite(posteriors).all():
            raise InputError("the model's output holds NaN or infinity")
        frames = len(posteriors) if len(padded) == len(samples) else min(len(posteriors), len(samples) // self.hop)
        if not states:
            return posteriors[:frames], np.zeros((frames, 0), np.float16)
        layers = sorted({round(depth * (len(found.hidden_states) - 1)) for depth in _DEPTHS})
        taken = []
        for layer in (found.hidden_states[number][0] for number in layers):
            rows = torch.arange(frames) * len(layer) // len(posteriors)  # some models change their frame rate inside
            taken.append(layer[rows].clamp_(-6e4, 6e4).half())
        return posteriors[:frames], torch.cat(taken, dim=1).cpu().numpy()
