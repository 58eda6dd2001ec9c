"""RAG decoding beside the RAG classes of transformers: the same weights, tokens, priors, beams and precision.

python benchmarks/beside_transformers_rag.py dev-v1.1.json

Retrieval is left out on both sides. The peer is timed at each batch size, and its fastest counts.
"""

import argparse
import copy
import os
import random
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import torch
import transformers
from common import Rankloop
from retrieval_common import T5, squad
from torch.nn.utils.rnn import pad_sequence

from rankloop.ml.device import Compute
from rankloop.ml.loading import Source
from rankloop.ml.process import ENVIRONMENT
from retrieval.engine import answers
from retrieval.engine.search import Search
from retrieval.generators import rag, seq2seq
from retrieval.generators.options import AnswerOptions
from retrieval.generators.words import Words

PASSAGES, OPTIONS = 5, AnswerOptions(beams=4, max_new_tokens=24)


def peer(name: str, compute: Compute, by_token: bool) -> Any:
    generator = transformers.AutoModelForSeq2SeqLM.from_pretrained(name, dtype=compute.dtype)
    generator.config.bos_token_id = getattr(generator.config, "bos_token_id", None)  # they read it, and T5 has none
    unused = transformers.DPRQuestionEncoder(transformers.DPRConfig(num_hidden_layers=1, vocab_size=9))
    kind = transformers.RagTokenForGeneration if by_token else transformers.RagSequenceForGeneration
    made = kind(question_encoder=unused, generator=generator, n_docs=PASSAGES).to(compute.device).eval()
    made.generation_config = copy.deepcopy(generator.generation_config)
    return made


def theirs(model: Any, questions: list[rag.Question], size: int) -> list[list[int]]:
    found = []
    for start in range(0, len(questions), size):
        own = questions[start : start + size]
        rows = [torch.tensor(row, device=model.device) for each in own for row in each.rows]
        found += model.generate(
            context_input_ids=pad_sequence(rows, batch_first=True, padding_value=model.generator.config.pad_token_id),
            context_attention_mask=pad_sequence([torch.ones_like(row) for row in rows], batch_first=True),
            doc_scores=torch.stack([each.logits for each in own]).to(model.device),
            num_beams=OPTIONS.beams,
            max_new_tokens=OPTIONS.max_new_tokens,
            early_stopping=True,
        ).tolist()
    return found


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("squad", type=Path)
    parser.add_argument("--model", default=T5)
    parser.add_argument("--questions", type=int, default=16)
    given = parser.parse_args()
    source, compute = Source(given.model), Compute.choose()
    network, words = seq2seq.Network(compute.place(seq2seq.load(source))), Words(source, 512)
    asked = random.Random(2).sample(squad(given.squad), given.questions)
    with tempfile.TemporaryDirectory() as folder:
        Rankloop(Path(folder)).run("index", "c", given.squad)
        hits = Search(str(next(Path(folder).glob("indexes/*/1"))), "bm25").hits([x.text for x in asked], PASSAGES)
    questions = [
        rag.Question(words.rows(each.text, own)[0], torch.tensor([hit["score"] for hit in own]))
        for each, own in zip(asked, hits, strict=True)
    ]

    def ours(own: list[rag.Question], by_token: bool) -> list[Any]:
        read = (rag.read(network, words, own[run]) for run in rag.batches(own, compute.device))
        return [best[0] for each in read for best in rag.best_answers(*each, 1, by_token, OPTIONS)]

    def timed(decode: Any, own: list[rag.Question], *more: Any) -> tuple[float, str]:
        began, said = time.perf_counter(), decode(own, *more)
        right = sum(answers.exact_match(words.text(ids), x.answers) for ids, x in zip(said, asked, strict=False))
        return (
            taken := (time.perf_counter() - began) / len(own)
        ), f"{taken:.2f} s a question, {right:.0f} of {len(own)} right"

    ours(questions[:1], False)
    for name, by_token, sizes in (("RAG-Token", True, (1, 4)), ("RAG-Sequence", False, (1,))):  # which loops anyway
        model, own = peer(given.model, compute, by_token), questions if by_token else questions[: len(questions) // 2]
        best = min(timed(lambda *x, m=model: theirs(m, *x), own, size) for size in sizes)
        mine = timed(ours, own, by_token)
        print(f"{name} on {compute}: transformers {best[1]}; ours {mine[1]}; {best[0] / mine[0]:.1f}x", flush=True)


if __name__ == "__main__":
    if not ENVIRONMENT.keys() <= os.environ.keys():  # both sides get the allocator settings of our model processes
        os.execve(sys.executable, [sys.executable, *sys.argv], ENVIRONMENT | os.environ)
    main()
