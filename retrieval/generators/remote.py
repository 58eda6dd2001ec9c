"""A model behind an OpenAI-compatible server. Its key is read from the environment, and is in nothing that is kept."""

import os
import re
from collections.abc import Sequence
from multiprocessing.pool import ThreadPool
from typing import Any

import requests
from requests.adapters import HTTPAdapter
from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

from rankloop.errors import Refused
from rankloop.evidence import Messages
from rankloop.ml.process import Channel
from retrieval.generators.base import Draft, Generator, Order
from retrieval.generators.citing import with_sources
from retrieval.generators.options import AnswerOptions

CHARACTERS_PER_TOKEN = 4
TRIES, BACKOFF_SECONDS, MAX_WAIT_SECONDS = 6, 1.0, 600
RETRIED = (408, 409, 429, 500, 502, 503, 504, 529)
TOO_LONG = re.compile(r"context|too long|too many tokens", re.IGNORECASE)


class _Retry(Retry):
    def parse_retry_after(self, retry_after: str) -> float:
        """The standard has whole seconds or a date, and servers send fractions too."""
        try:
            fraction = re.fullmatch(r"\d+\.\d+", retry_after)
            return min(MAX_WAIT_SECONDS, float(retry_after) if fraction else super().parse_retry_after(retry_after))
        except InvalidHeader:
            return 0  # and so the usual back-off


class _TooLong(Exception):
    pass


class Remote(Generator):
    def __init__(self, spec: dict[str, Any], options: AnswerOptions, channel: Channel) -> None:
        super().__init__(spec, options, channel)
        self.server, self.url = spec["server"], spec["location"].rstrip("/") + "/chat/completions"
        variable = self.server["key_variable"]
        self.key = os.environ.get(variable, "").strip()
        if variable and not re.fullmatch("[!-~]+", self.key):
            raise Refused(f"{self.name} needs its key in {variable}; set that where Rankloop runs, and start it again.")
        self.takes_n, self.limit_name = True, "max_tokens"
        self.settings["served_model"] = self.server["model"]
        # A time-out is tried again only twice: the server may be at work on it still, and charge for it.
        retry = _Retry(TRIES, read=2, connect=3, allowed_methods=None, status_forcelist=RETRIED, raise_on_status=False)
        retry.backoff_factor = BACKOFF_SECONDS
        self.session = requests.Session()
        adapter = HTTPAdapter(pool_maxsize=self.server["concurrency"], max_retries=retry)
        for scheme in ("http://", "https://"):
            self.session.mount(scheme, adapter)

    def _authorise(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        request.headers.update({"Authorization": f"Bearer {self.key}"} if self.key else {})
        return request

    def _said(self, text: object) -> str:
        """A server may quote the key, or its two ends."""
        words = " ".join(str(text).split())
        hidden = re.sub(rf"\S*({re.escape(self.key[:6])}|{re.escape(self.key[-4:])})\S*", "[key]", words[:2000])
        return (hidden if self.key else words)[:300]

    def _post(self, body: dict[str, Any]) -> requests.Response:
        try:
            limits: Any = {
                "timeout": (min(15, self.server["timeout"]), self.server["timeout"]),
                "allow_redirects": False,
            }
            return self.session.post(self.url, json=body, auth=self._authorise, **limits)
        except requests.RequestException as error:
            cause = (
                f"did not answer within {self.server['timeout']:g} s"
                if "timed out" in str(error)
                else "cannot be reached"
            )
            raise Refused(f"The server of {self.name} {cause} ({type(error).__name__}).") from None

    def _choices(self, messages: Messages, count: int, seed: int) -> list[Draft]:
        """At least one. What a server refuses of the request is left out from then on."""
        options, limit_name, several = self.options, self.limit_name, count > 1 and self.takes_n
        body = {"model": self.server["model"], "messages": messages, "seed": seed, "stream": False}
        body |= {limit_name: options.max_new_tokens, "temperature": options.temperature, "top_p": options.top_p}
        response = self._post(body | self.server["extra"] | ({"n": count} if several else {}))
        if response.status_code in (400, 413, 422):
            if limit_name == "max_tokens" and re.search("(?i)unsupported.*max_completion_tokens", response.text[:2000]):
                self.limit_name = "max_completion_tokens"
                return self._choices(messages, count, seed)
            if response.status_code == 413 or TOO_LONG.search(response.text):
                raise _TooLong
            if several:
                self.takes_n = False
                return self._choices(messages, count, seed)
        if response.status_code != 200:
            raise Refused(
                f"The server of {self.name} answered HTTP {response.status_code}: {self._said(response.text)}"
            )
        try:
            found = [
                {
                    "text": (each["message"].get("content") or "") + "",
                    "finish_reason": str(each.get("finish_reason") or ""),
                }
                for each in response.json()["choices"]
            ]
            return [found[0], *found[1:count]]
        except (ValueError, LookupError, TypeError, AttributeError):
            raise Refused(f"The server of {self.name} sent no chat completion: {self._said(response.text)}") from None

    def _drafts(self, messages: Messages, seeds: list[int], shown: list[int]) -> list[Draft] | None:
        """A server that ignores `n` is asked again for the rest, each time with another seed."""
        found: list[Draft] = []
        try:
            while len(found) < len(seeds):
                more: Draft = {"seed": seeds[len(found)] % 2**31, "passages": shown}
                found += [each | more for each in self._choices(messages, len(seeds) - len(found), more["seed"])]
        except _TooLong:
            return None
        return found

    def write(self, orders: Sequence[Order]) -> list[list[Draft] | None]:
        room = CHARACTERS_PER_TOKEN * (self.options.max_length - self.options.max_new_tokens)

        def plain(messages: Messages) -> Messages:
            return [{"role": each["role"], "content": each["content"]} for each in messages]

        def fit(messages: Messages) -> Messages | None:
            """Only the server knows its tokens, so this is rough, and only decides how many sources are shown."""
            return messages if sum(len(each["content"]) for each in messages) <= room else None

        fitted = [(order, *with_sources(order, fit)) for order in orders]
        work = [(plain(prompt or order.request.messages), order.seeds, shown) for order, prompt, shown in fitted]
        with ThreadPool(self.server["concurrency"]) as pool:  # its threads keep no cancelled job waiting
            results = [pool.apply_async(self._drafts, each) for each in work]
            for result in results:
                while not result.ready():
                    self.channel.check()
                    result.wait(0.2)
                result.get()  # the first failure ends the job
            return [result.get() for result in results]
