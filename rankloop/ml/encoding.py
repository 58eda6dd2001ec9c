"""Messages to token ids: the same ids in SFT, the reward model, PPO and sampling."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from jinja2 import TemplateError

from rankloop.errors import Refused
from rankloop.evidence import Messages
from rankloop.fitting import first_fit
from rankloop.ml.packing import Group

# For a model that has no chat template. It is saved with the checkpoint, so plain transformers builds the same prompt.
PLAIN_TEMPLATE = (
    "{{ bos_token or '' }}{% for message in messages %}"
    "{{ message['role'] | capitalize }}:\n{{ message['content'] }}"
    "{{ eos_token if message['role'] == 'assistant' else '' }}{{ '' if loop.last else '\\n\\n' }}"
    "{% endfor %}{{ '\\n\\nAssistant:\\n' if add_generation_prompt else '' }}"
)
# Stored text never holds NUL (see rankloop.text.clean), so it can mark a place in a rendered template.
MARK = "\0"


class Encoder:
    def __init__(self, tokenizer: Any, other_stops: Sequence[int] = ()) -> None:
        if tokenizer.eos_token_id is None:
            raise Refused("The model's tokenizer has no end-of-text token, so its responses could never stop.")
        tokenizer.chat_template = tokenizer.get_chat_template() if tokenizer.chat_template else PLAIN_TEMPLATE
        self.tokenizer = tokenizer
        self.special = {token.content: i for i, token in tokenizer.added_tokens_decoder.items() if token.special}
        self.pattern = re.compile("(" + "|".join(map(re.escape, sorted(self.special, key=len, reverse=True))) + ")")
        # The stop token is the one that ends a turn in the template, which may not be the end-of-text token.
        turn = self._render([{"role": "user", "content": "?"}, {"role": "assistant", "content": MARK}], answer=False)
        ending = self.pattern.search(turn.partition(MARK)[2])
        self.stop: int = self.special[ending[0]] if ending else tokenizer.eos_token_id
        self.stops = frozenset([self.stop, tokenizer.eos_token_id, *other_stops])

    def _render(self, messages: Messages, *, answer: bool) -> str:
        return self.tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=answer)

    def text(self, text: str) -> list[int]:
        """Ids for text that someone wrote: the name of a special token in it stays text."""
        return self.tokenizer.encode(text, add_special_tokens=False, split_special_tokens=True, verbose=False)

    def prompt(self, messages: Messages) -> list[int]:
        # Break up special tokens that were typed, so that any left in the rendered text are the template's own.
        broken = [
            {"role": m["role"], "content": self.pattern.sub(lambda typed: MARK.join(typed[0]), m["content"])}
            for m in messages
        ]
        rendered = self._render(broken, answer=True)
        if MARK not in rendered:
            return self.tokenizer.encode(rendered, add_special_tokens=False, verbose=False)
        ids: list[int] = []
        for piece in self.pattern.split(rendered):
            ids += [self.special[piece]] if piece in self.special else self.text(piece.replace(MARK, ""))
        return ids

    def _shorten(self, messages: Messages, room: int) -> tuple[Messages, list[int]]:
        """The turns that fit and their ids; both are empty if none do."""
        system = messages[:1] if messages[0]["role"] == "system" else []
        turns = messages[len(system) :]
        starts = [start for start, message in enumerate(turns) if start == 0 or message["role"] == "user"]

        def encoded(start: int) -> list[int] | None:
            return ids if len(ids := self.prompt(system + turns[start:])) <= room else None

        with suppress(TemplateError):  # some templates refuse a system message, or two user turns in a row
            if found := first_fit(starts, encoded):
                return system + turns[found[0] :], found[1]
        return [], []

    def fit(self, messages: Messages, room: int) -> list[int] | None:
        """The prompt in at most `room` tokens, less its oldest turns if need be; None if it cannot be encoded so."""
        return self._shorten(messages, room)[1] or None

    def response(self, text: str) -> list[int]:
        """Encoded apart from its prompt, as sampling makes it, and with one stop token."""
        return [*self.text(text), self.stop]

    def group(self, messages: Messages, texts: Sequence[str], max_length: int, all_turns: bool = False) -> Group | None:
        """With `all_turns`, each earlier reply is a response too, to the prompt that it would be sampled from."""
        responses = [self.response(text) for text in texts]
        kept, prompt = self._shorten(messages, max_length - max(map(len, responses)))
        earlier = [
            (self.prompt(kept[:i]), self.response(message["content"]))
            for i, message in enumerate(kept)
            if all_turns and i and message["role"] == "assistant"
        ]
        # A template may cut earlier replies short, so that they are longer alone than in the prompt.
        fitting = [turn for turn in earlier if sum(map(len, turn)) <= max_length]
        return Group(prompt, responses, fitting) if prompt else None

    def decode(self, ids: Sequence[int]) -> str:
        return self.tokenizer.decode(ids, skip_special_tokens=True, clean_up_tokenization_spaces=False)


class PairEncoder(Encoder):
    """For the BERT family, which reads a prompt and a response as a pair of texts: `tokenizer(prompt, response)`."""

    def __init__(self, tokenizer: Any) -> None:
        pair = tokenizer("a", "b")
        sides = pair.sequence_ids()
        first, second = sides.index(0), sides.index(1)
        self.tokenizer, self.opening = tokenizer, pair["input_ids"][:first]
        self.middle = pair["input_ids"][first + sides.count(0) : second]
        self.stop = pair["input_ids"][-1]
        self.stops = frozenset([self.stop])

    def prompt(self, messages: Messages) -> list[int]:
        return [*self.opening, *self.text("\n\n".join(message["content"] for message in messages)), *self.middle]
