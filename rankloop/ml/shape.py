"""A model's kind and size, from its config.json alone. No torch here: the web process reads these."""

from dataclasses import dataclass
from typing import Any

from rankloop.errors import Refused

SEQ2SEQ_TYPES = ("bart", "mt5", "t5")


def is_reward(config: dict[str, Any]) -> bool:
    return any(name.endswith("ForSequenceClassification") for name in config.get("architectures") or [])


def is_encoder(config: dict[str, Any]) -> bool:
    """Of the BERT family."""
    masked = any(name.endswith("ForMaskedLM") for name in config.get("architectures") or [])
    return masked or any(name in config.get("model_type", "") for name in ("bert", "electra", "mpnet", "dpr"))


def is_seq2seq(config: dict[str, Any]) -> bool:
    return bool(config.get("is_encoder_decoder")) or config.get("model_type") in SEQ2SEQ_TYPES


def check_use(name: str, config: dict[str, Any], *, writes: bool) -> None:
    """Refuse a model that cannot be a policy or, if it need not write, a reward model."""
    if writes and is_reward(config):
        raise Refused(f"{name} is a reward model and cannot write text; choose a language model.")
    if is_seq2seq(config) or (writes and is_encoder(config)):
        raise Refused(f"{name} is not a decoder; choose a model like GPT-2, Llama, Qwen, Mistral or Gemma.")
    if is_reward(config) and (outputs := len(config.get("id2label") or "01")) != 1:
        raise Refused(f"{name} is a classifier with {outputs} outputs, and a reward model has one; train one instead.")


@dataclass(frozen=True)
class Shape:
    width: int
    layers: int
    query_width: int
    key_width: int
    inner: int  # the feed-forward layer's width, times the number of its matrices
    words: int
    tied: bool

    @classmethod
    def of(cls, config: dict[str, Any]) -> "Shape | None":
        """None if the config names its sizes in a way that is not known here."""

        def size(*names: str) -> int:
            return next((config[name] for name in names if isinstance(config.get(name), int)), 0)

        width, words = size("hidden_size", "n_embd", "dim", "d_model"), size("vocab_size")
        layers = size("num_hidden_layers", "n_layer", "n_layers", "num_layers", "encoder_layers")
        layers += size("num_decoder_layers", "decoder_layers")
        heads = size("num_attention_heads", "n_head", "n_heads", "num_heads", "encoder_attention_heads")
        if not (width and layers and heads and words):
            return None
        head = size("head_dim") or width // heads
        gated = "rms_norm_eps" in config or "gated" in str(config.get("feed_forward_proj"))
        inner = size("intermediate_size", "n_inner", "ffn_dim", "hidden_dim", "d_ff", "encoder_ffn_dim") or 4 * width
        inner *= 3 if gated else 2
        tied = config.get("tie_word_embeddings", True)
        return cls(width, layers, head * heads, head * (size("num_key_value_heads") or heads), inner, words, tied)

    @property
    def body(self) -> int:
        """The weights that every token is multiplied by."""
        return self.layers * self.width * (2 * self.query_width + 2 * self.key_width + self.inner)

    @property
    def head(self) -> int:
        return self.words * self.width

    @property
    def weights(self) -> int:
        return self.body + self.head * (1 if self.tied else 2)

    def flops(self, tokens: float, predicted: float = 0) -> float:
        """Of the weights' products in one forward pass."""
        return 2 * (tokens * self.body + predicted * self.head)
