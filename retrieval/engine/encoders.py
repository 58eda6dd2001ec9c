"""Models that turn text into vectors (sentence-transformers', or one of a DPR pair), and cross-encoders."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor, nn
from torch.nn.functional import normalize

from rankloop.chunks import chunks
from rankloop.errors import Refused
from rankloop.evidence import Passage, titled
from rankloop.ml.device import Compute, micro_batch_tokens
from rankloop.ml.loading import SAFE, explained, revision
from rankloop.ml.scoring import padded_rows
from rankloop.resampling import Array
from retrieval.engine.options import DEFAULT_RERANKER, QUERY_FOLDER

COSINE_SCALE = 20.0  # sentence-transformers trains with it: it makes logits of cosines
E5 = re.compile(r"(?<![a-z0-9])e5(?![a-z0-9])(?!.*instruct)", re.IGNORECASE)  # their configs do not name the prefixes


class Tower(nn.Module):
    """One side of a retriever, in fp32 on the CPU. A query's vector is scaled so that inner products are logits."""

    def __init__(self, location: str, side: str) -> None:
        super().__init__()
        if side == "query" and Path(location, QUERY_FOLDER).is_dir():
            location = str(Path(location, QUERY_FOLDER))
        self.side, self.prefix, self.is_cosine = side, "", False
        with explained(location):
            config = transformers.AutoConfig.from_pretrained(location, trust_remote_code=False)
            self.is_dpr = config.model_type == "dpr"
            self._load_dpr(location, config) if self.is_dpr else self._load_sentence_model(location)
        self.revision = revision(location)
        self.eval()

    def _load_dpr(self, location: str, config: Any) -> None:
        wanted = "DPRQuestionEncoder" if self.side == "query" else "DPRContextEncoder"
        if config.architectures != [wanted]:  # the other class would load with random weights
            raise Refused(f"{location} is not a DPR {self.side} encoder; name the context and the question encoder.")
        self.network: Any = getattr(transformers, wanted).from_pretrained(location, **SAFE)
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(location, trust_remote_code=False)
        self.body, self.max_tokens = [self.network], min(256, config.max_position_embeddings)

    def _load_sentence_model(self, location: str) -> None:
        from sentence_transformers import SentenceTransformer  # slow to import

        settings = {name: value for name, value in SAFE.items() if name != "trust_remote_code"}
        self.network = own = SentenceTransformer(location, device="cpu", model_kwargs=settings)
        if not any(own.prompts.values()) and E5.search(Path(location).name):
            own.prompts |= {"query": "query: ", "document": "passage: "}
        names = ("query",) if self.side == "query" else ("document", "passage", "corpus")
        self.prefix = next(filter(None, map(own.prompts.get, names)), "")
        self.tokenizer, self.body, self.max_tokens = own.tokenizer, [own.transformers_model], own.max_seq_length or 512
        self.is_cosine = own.similarity_fn_name == "cosine"

    def get_input_embeddings(self) -> Any:
        return self.body[0].get_input_embeddings()

    def ids(self, items: Sequence[str] | Sequence[Passage]) -> list[list[int]]:
        """Of queries, or of passages."""

        def text(item: str | Passage) -> str | tuple[str, str]:
            if isinstance(item, str):
                return self.prefix + item.removeprefix(self.prefix)
            if self.is_dpr:
                return item.get("title", ""), item["text"]
            return self.prefix + titled(item).removeprefix(self.prefix)

        settings = {"truncation": True, "max_length": self.max_tokens, "split_special_tokens": True}
        return self.tokenizer(list(map(text, items)), **settings)["input_ids"] if items else []

    def forward(self, rows: Sequence[list[int]]) -> Tensor:
        inputs = padded_rows(self.get_input_embeddings().weight.device, input_ids=rows)
        found = self.network(**inputs).pooler_output if self.is_dpr else self.network(inputs)["sentence_embedding"]
        if not self.is_cosine:
            return found.float()
        return normalize(found.float()) * (COSINE_SCALE if self.side == "query" else 1)

    def vectors(self, items: Sequence[str] | Sequence[Passage]) -> Array:
        return _unpadded(self, self.ids(items), self.get_input_embeddings().weight.device)

    def save(self, folder: Path) -> None:
        if self.is_dpr:
            self.network.save_pretrained(folder)
            self.tokenizer.save_pretrained(folder)
        else:
            self.network.save(str(folder), create_model_card=False)


def _equally_long(lengths: list[int], tokens: int) -> Iterator[list[int]]:
    for length, places in groupby(sorted(range(len(lengths)), key=lengths.__getitem__), lengths.__getitem__):
        yield from chunks(places, max(1, tokens // length))


@torch.no_grad()
def _unpadded(function: Callable[[list[Any]], Tensor], rows: list[Any], device: torch.device) -> Array:
    """A pass holds rows of one length: nothing is padded, and a row's result does not depend on its neighbours."""
    runs = list(_equally_long(list(map(len, rows)), 2 * micro_batch_tokens(device)))
    found = torch.cat([function([rows[i] for i in run]) for run in runs]).cpu().numpy()
    return found[np.argsort([i for run in runs for i in run])]


def _fast(model: Any) -> Any:
    """Products in the device's fast precision, and all else in fp32: e5's cosines differ only in their third digit."""
    compute = Compute.choose()
    model.to(compute.device).requires_grad_(False)
    for module in model.modules():
        if type(module) is nn.Linear and module.out_features > 1:
            module.to(compute.dtype).register_forward_pre_hook(lambda _, inputs: inputs[0].to(compute.dtype))
    return model


@lru_cache(4)
def tower(location: str, side: str) -> Tower:
    return _fast(Tower(location, side))


@lru_cache(2)
def _reranker(location: str) -> tuple[Any, Any]:
    with explained(location):
        config = transformers.AutoConfig.from_pretrained(location, trust_remote_code=False)
        if config.num_labels != 1:
            raise Refused(f"{location} is not a cross-encoder with one score; try {DEFAULT_RERANKER}.")
        model = transformers.AutoModelForSequenceClassification.from_pretrained(location, **SAFE).eval()
        words = transformers.AutoTokenizer.from_pretrained(location, trust_remote_code=False)
    for module in model.modules():
        if type(module) is nn.Linear and module.out_features == 1:
            module.register_forward_pre_hook(lambda _, inputs: inputs[0].float())
    return _fast(model), words


def relevance(location: str, pairs: Sequence[tuple[str, Passage]]) -> Array:
    """A cross-encoder's logit for each query and passage."""
    model, words = _reranker(location)
    longest = min(words.model_max_length, model.config.max_position_embeddings)
    texts = [(query, titled(passage)) for query, passage in pairs]
    coded = words(texts, truncation=True, max_length=longest, split_special_tokens=True)

    def score(rows: list[Any]) -> Tensor:
        inputs = torch.tensor(rows, device=model.device).unbind(-1)
        return model(**dict(zip(coded.keys(), inputs, strict=True))).logits[:, 0].float()

    return _unpadded(score, [list(zip(*own, strict=True)) for own in zip(*coded.values(), strict=True)], model.device)
