"""The settings of an index. Nothing slow is imported here: every command reads these."""

from dataclasses import dataclass

import Stemmer

from rankloop.ml.options import Options, option

DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
DEFAULT_RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
QUERY_FOLDER = "query_encoder"  # within a checkpoint of DPR or RAG
LANGUAGES = (*(name for name in Stemmer.algorithms() if "porter" not in name), "none")
SPARSE = ("bm25", "tfidf", "tfidf-log")
METHODS = (*SPARSE, "dense", "hybrid")
MAX_HITS = 1000
MAX_QUERY = 10_000  # characters; the rest of a longer one is not searched for


@dataclass(frozen=True)
class IndexOptions(Options):
    language: str = option("english", "Decides how words are stemmed; none leaves them whole.", choices=LANGUAGES)
    passage_tokens: int = option(
        256, "The most tokens in a passage: the encoder's tokens, or words if there is none.", low=8, high=4096
    )
    exact_limit: int = option(100_000, "Dense search is exact up to this many passages, and uses FAISS above.", low=1)
