"""How a question, its passages and an answer are put into the tokens of a BART or a T5."""

from collections.abc import Sequence
from dataclasses import replace

from rankloop.evidence import Passage, titled
from rankloop.ml.loading import Source
from retrieval.generators.options import AnswerOptions

READING_TOKENS = 512  # what these models were trained on, where their config sets no limit


class Words:
    def __init__(self, source: Source, max_length: int) -> None:
        self.tokenizer, config = source.tokenizer, source.config
        self.longest = getattr(config, "max_position_embeddings", None) or READING_TOKENS
        self.room = min(max_length, self.longest)
        self.stop = self.tokenizer.eos_token_id
        self.opening = self.tokenizer("")["input_ids"][:-1]  # BART's <s>
        self.start = [config.decoder_start_token_id, *self.opening]
        self.special = set(self.tokenizer.all_special_ids) - {self.tokenizer.unk_token_id}

    def limited(self, options: AnswerOptions) -> AnswerOptions:
        """BART has no positions for a longer answer."""
        return replace(options, max_new_tokens=min(options.max_new_tokens, self.longest - len(self.start)))

    def _ids(self, text: str) -> list[int]:
        found = self.tokenizer.encode(text, add_special_tokens=False, split_special_tokens=True, verbose=False)
        return [self.tokenizer.unk_token_id if i in self.special else i for i in found]

    def rows(self, question: str, passages: Sequence[Passage]) -> tuple[list[list[int]], bool] | None:
        """One for each passage, which is cut to leave the question whole; or the question alone. And which it is."""
        asked = [*self._ids(f"\n\nAnswer this question: {question}"), self.stop]
        if (room := self.room - len(self.opening) - len(asked)) < 0:
            return None
        rows = [[*self.opening, *self._ids(titled(each))[:room], *asked] for each in passages if room]
        return rows or [[*self.opening, *asked]], bool(rows)

    def answer(self, text: str) -> list[int]:
        return [*self._ids(text), self.stop]

    def text(self, ids: Sequence[int]) -> str:
        return self.tokenizer.decode(ids, skip_special_tokens=True, clean_up_tokenization_spaces=False).strip()
