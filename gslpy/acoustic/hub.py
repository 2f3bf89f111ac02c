"""Loading from a Hugging Face name or folder, with one line for each way in which that fails."""

from typing import Any

from gslpy.errors import InputError, first_few


def import_transformers() -> Any:
    try:
        import transformers
    except ImportError:
        raise InputError('pretrained models need an extra: pip install ".[pretrained]" in gslpy\'s source') from None
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return transformers


def load(auto_class: str, name: str, what: str = "model", **settings: Any) -> Any:
    """A model's own code is never run."""
    loader = getattr(import_transformers(), auto_class)
    try:
        return loader.from_pretrained(name, trust_remote_code=False, **settings)
    except MemoryError:
        raise
    except Exception as error:  # the hub, safetensors and tokenizers each have errors of their own
        reason = (str(error).strip().splitlines() or [type(error).__name__])[0]
        raise InputError(f"cannot load the {what} {name}: {reason}") from None


def load_weights(auto_class: str, name: str) -> tuple[Any, list[str]]:
    """The model in float32, and the weights that it lacks."""
    model, loading = load(auto_class, name, weights_only=True, output_loading_info=True)
    # Only training uses the masking vector.
    return model.float().eval(), sorted(key for key in loading["missing_keys"] if "masked_spec_embed" not in key)


def require_weights(name: str, missing: list[str], hint: str = "") -> None:
    if missing:
        raise InputError(f"{name} lacks {len(missing)} of its weights: {first_few(missing, 2)}{hint}")
