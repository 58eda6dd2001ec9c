"""Hugging Face folders in and out. Weights are safetensors only, and no code from a model's folder is run."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import try_to_load_from_cache
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForSequenceClassification, AutoTokenizer
from transformers.utils import logging

from rankloop.errors import Refused
from rankloop.ml import shape
from rankloop.ml.encoding import Encoder, PairEncoder
from rankloop.ml.forward import network

PAD_TOKEN = "<|pad|>"
# A bf16 checkpoint would stay bf16, in which small updates vanish.
SAFE = {"dtype": torch.float32, "use_safetensors": True, "trust_remote_code": False}

logging.set_verbosity_error()
logging.disable_progress_bar()


@contextmanager
def explained(location: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        reason = str(error).strip().partition("\n")[0]
        raise Refused(f"Could not load the model {location}: {reason}") from error


def revision(location: str) -> str | None:
    """The commit of a Hub model that has just been loaded; None for a folder."""
    cached = None if Path(location).is_dir() else try_to_load_from_cache(location, "config.json")
    return Path(cached).parent.name if isinstance(cached, str) else None


class Source:
    """A Hub id or a folder. Each model made from it is a new one, on the CPU, in fp32, with dropout off."""

    def __init__(self, location: str) -> None:
        self.location = location
        with explained(location):
            self.config = AutoConfig.from_pretrained(location, trust_remote_code=False)
            self.tokenizer = AutoTokenizer.from_pretrained(location, trust_remote_code=False)
        facts = self.config.to_dict()
        self.is_reward, self.is_encoder = shape.is_reward(facts), shape.is_encoder(facts)
        self.shape = shape.Shape.of(facts)

    @cached_property
    def encoder(self) -> Encoder:
        if self.is_encoder:
            return PairEncoder(self.tokenizer)
        stops = getattr(self.config, "eos_token_id", None) or []
        return Encoder(self.tokenizer, stops if isinstance(stops, list) else [stops])

    def max_length(self, wanted: int) -> int:
        if self.is_encoder:  # RoBERTa has two positions that it cannot use
            wanted = min(wanted, self.encoder.tokenizer.model_max_length)
        return min(wanted, getattr(self.config, "max_position_embeddings", None) or wanted)

    def _load(self, auto: Any, config: Any) -> Any:
        with explained(self.location):
            model = auto.from_pretrained(self.location, config=config, **SAFE).eval()
        network.adopt(model)
        return model

    def policy(self) -> Any:
        shape.check_use(self.location, self.config.to_dict(), writes=True)
        return self._load(AutoModelForCausalLM, copy.deepcopy(self.config))

    def scorer(self) -> Any:
        """A reward model as it is, or a language model with a new scalar head in place of its unembedding."""
        shape.check_use(self.location, self.config.to_dict(), writes=False)
        config = copy.deepcopy(self.config)
        config.num_labels = 1
        model = self._load(AutoModelForSequenceClassification, config)
        if self.is_encoder:  # its head is kept in fp32
            model.classifier.register_forward_pre_hook(lambda _, inputs: inputs[0].float())
        elif not hasattr(model, "score"):
            raise Refused(f"{self.location} cannot be a reward model: its architecture has no scalar head.")
        elif not self.is_reward:
            torch.nn.init.normal_(model.score.weight, std=(model.score.in_features + 1) ** -0.5)
        return model

    def reads_like(self, other: "Source") -> bool:
        """Whether this model can be given the very ids that the other samples."""
        probe = [{"role": "user", "content": "Hello"}]
        ours, theirs = self.encoder, other.encoder
        same_words = theirs.tokenizer.get_vocab().items() <= ours.tokenizer.get_vocab().items()
        return not self.is_encoder and same_words and ours.prompt(probe) == theirs.prompt(probe)

    def save_policy(self, model: Any, folder: Path) -> None:
        # Loading tolerates settings such as a temperature without do_sample; saving does not.
        model.generation_config = type(model.generation_config)(
            bos_token_id=self.encoder.tokenizer.bos_token_id,
            eos_token_id=sorted(self.encoder.stops),
            pad_token_id=self.encoder.stop,
        )
        network.release(model).save_pretrained(folder)
        self.encoder.tokenizer.save_pretrained(folder)

    def save_scorer(self, model: Any, folder: Path, shift: float) -> None:
        tokenizer = copy.deepcopy(self.encoder.tokenizer)
        if not self.is_encoder:
            self._end_at_stop(model, tokenizer)
        model.config.reward_shift = shift  # the stock head has no bias
        network.release(model).save_pretrained(folder)
        tokenizer.save_pretrained(folder)

    def _end_at_stop(self, model: Any, tokenizer: Any) -> None:
        """Have the stock classification head, which reads the last non-pad token, read the stop token."""
        if tokenizer.pad_token_id is None or tokenizer.pad_token_id in self.encoder.stops:
            tokenizer.add_special_tokens({"pad_token": PAD_TOKEN})
            if len(tokenizer) > model.get_input_embeddings().num_embeddings:
                model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
        # Many templates put a newline after the stop token. Jinja drops one newline at the end of a template.
        template = tokenizer.chat_template.removesuffix("\n")
        tokenizer.chat_template = (
            "{% set chat %}" + template + "{% endset %}{{ chat if add_generation_prompt else chat.rstrip() }}"
        )
        model.config.pad_token_id = tokenizer.pad_token_id
