"""The settings of generation. Nothing slow is imported here: the web process builds its forms from these."""

from dataclasses import dataclass

from rankloop.doubt import RANDOM_SHARE
from rankloop.ml.options import ModelOptions, option
from retrieval.engine.options import METHODS

RAG_MODES = ("rag-sequence", "rag-token")
MODES = ("plain", "cite", *RAG_MODES)


@dataclass(frozen=True)
class AnswerOptions(ModelOptions):
    max_new_tokens: int = option(256, "An answer is cut off after this many tokens.", low=1)
    temperature: float = option(0.0, "Higher gives more varied answers; 0 always takes the likeliest token.", high=5)
    top_p: float = option(1.0, "Sample from the likeliest tokens that hold this much probability.", low=0.01, high=1)
    passages: int = option(
        5, "With a corpus, passages to find; `cite` shows those that fit max_length.", low=1, high=50
    )
    search: str = option("auto", "auto is hybrid if the corpus has an encoder, else bm25.", choices=("auto", *METHODS))
    reranker: str = option("", "A cross-encoder that puts the passages found in a better order.")
    beams: int = option(4, "For BART and T5: the width of the beam search; 0 samples instead.", high=64)
    thorough: bool = option(True, "RAG-Sequence scores each answer under every passage, not only where it came up.")


@dataclass(frozen=True)
class GenerationOptions(AnswerOptions):
    temperature: float = option(0.8, "Higher gives more varied candidates; 0 always takes the likeliest token.", high=5)
    resamples: int = option(3, "Further tries for a candidate that is empty or equals another.", high=20)
    limit: int = option(0, "Stop after this many prompts; 0 takes all.")
    only_new: bool = option(False, "Leave out prompts that already have a ranking task.")
    pool: int = option(0, "Sample this many, and keep the K that reward_model can least tell apart; 0 is off.", high=64)
    reward_model: str = option("", "Chooses from the pool, for training prompts only.")
    random_share: float = option(
        RANDOM_SHARE, "With a pool, this share of the training prompts still gets K at random.", high=1
    )


@dataclass(frozen=True)
class PlayOptions(AnswerOptions):
    max_new_tokens: int = option(128, "An answer is cut off after this many tokens.", low=1, high=4096)
    temperature: float = option(0.8, "Higher gives more varied answers; 0 always takes the likeliest token.", high=5)
    best_of: int = option(1, "Each model writes this many answers, and the reward model picks one.", low=1, high=32)
