"""Asks the judges: one call to each for a trial, and none that has been answered before."""

import asyncio
from collections.abc import Mapping, Sequence
from typing import Protocol

from msgspec import Struct
from msgspec.json import decode
from msgspec.structs import replace

from seatrial.errors import CannotEvaluate
from seatrial.judging.prompt import SYSTEM, Prompt, Unusable
from seatrial.judging.questions import Answer, Question, majority
from seatrial.models import prices
from seatrial.models.client import ModelClient
from seatrial.suite.model import Model
from seatrial.transcript import NO_USAGE, Transcript, Usage
from seatrial.values import clip, digest, encode

AT_ONCE = 16

# No text has this many characters to a token, so a lower count means that the server dropped some of it.
_MOST_CHARACTERS_A_TOKEN = 8
_OLLAMA_PORT = ":11434/"


class Cache(Protocol):
    def verdicts(self, key: str) -> str | None: ...
    def keep_verdicts(self, key: str, verdicts: str) -> None: ...


class Assessment(Struct, frozen=True):
    """`usage` is what was spent just now. `log` has the replies that could not be used."""

    answers: list[Answer]
    usage: Usage = NO_USAGE
    log: str = ""


class Judges:
    """`models` has each judge by the digest of how it is written. Use it on one event loop, and `close` it there."""

    def __init__(
        self, models: Mapping[str, Model], env: Mapping[str, str], own_prices: prices.Prices, cache: Cache | None
    ) -> None:
        self._clients = {key: ModelClient(model, env) for key, model in models.items()}
        self._prices, self._cache = own_prices, cache
        self._in_flight: dict[str, asyncio.Task[Assessment]] = {}
        self._room = asyncio.Semaphore(AT_ONCE)

    async def assess(self, questions: Sequence[Question], transcript: Transcript, context: Sequence[str]) -> Assessment:
        """An answer to each question, in their order. It does not raise for anything that a judge does."""
        asked: dict[str, list[int]] = {}
        for number, question in enumerate(questions):
            for judge in dict.fromkeys(map(digest, question.judges)):
                asked.setdefault(judge, []).append(number)
        prompts = {
            judge: Prompt([questions[n] for n in numbers], transcript, context) for judge, numbers in asked.items()
        }
        replies = await asyncio.gather(*(self._once(self._clients[j], prompts[j], len(asked[j])) for j in asked))
        votes: list[list[Answer]] = [[] for _ in questions]
        for numbers, reply in zip(asked.values(), replies, strict=True):
            for number, answer in zip(numbers, reply.answers, strict=True):
                votes[number].append(answer)
        usage = sum((reply.usage for reply in replies), NO_USAGE)
        return Assessment(list(map(majority, votes)), usage, "".join(reply.log for reply in replies))

    async def close(self) -> None:
        for client in self._clients.values():
            await client.close()

    async def _once(self, client: ModelClient, prompt: Prompt, size: int) -> Assessment:
        model = client.model
        key = digest([model.name, client.base_url, model.params, SYSTEM, prompt.text, prompt.schema])
        if key in self._in_flight:
            return replace(await self._in_flight[key], usage=NO_USAGE)
        if known := self._cache and self._cache.verdicts(key):
            return Assessment(decode(known, type=list[Answer]))
        self._in_flight[key] = asyncio.create_task(self._ask(client, prompt, size))
        try:
            assessment = await self._in_flight[key]
        finally:
            del self._in_flight[key]
        if self._cache and all(answer.level is not None for answer in assessment.answers):
            self._cache.keep_verdicts(key, encode(assessment.answers).decode())
        return assessment

    async def _ask(self, client: ModelClient, prompt: Prompt, size: int) -> Assessment:
        usage, log, problem, text = NO_USAGE, "", "", prompt.text
        for _ in range(2):
            try:
                async with self._room:
                    turn, _body = await client.ask(SYSTEM, [client.wire.user_message(text)], schema=prompt.schema)
                usage += client.usage_of(turn, self._prices)
                earlier, log = log, f"{log}The judge {client.model} replied: {clip(turn.text, 4000)}\n"
                _require_whole(client.model, prompt, turn.stop, turn.usage)
                return Assessment(prompt.read(turn.text), usage, earlier)
            except Unusable as unusable:
                # At a temperature of 0, the same request would get the same reply.
                text += f"\n\nYour last reply could not be used, as {unusable}."
                problem = f"the judge's reply is unusable twice over, as {unusable}: {clip(turn.text, 200)}"
            except CannotEvaluate as error:
                problem = f"the judge gave no verdict: {error}"
                break
        return Assessment([Answer(None, problem)] * size, usage, log)


def _require_whole(model: Model, prompt: Prompt, stop: str, usage: Usage) -> None:
    if stop == "length":
        raise CannotEvaluate("its reply was cut off at the token limit. Raise that under `params`")
    if stop == "refusal":
        raise CannotEvaluate("its reply is a refusal")
    # Other servers refuse a prompt that is too long. Ollama cuts it and answers.
    read, is_ollama = usage.input_tokens, model.provider == "ollama" or _OLLAMA_PORT in (model.base_url or "")
    if is_ollama and read and read * _MOST_CHARACTERS_A_TOKEN < len(SYSTEM) + len(prompt.text):
        raise CannotEvaluate(f"the transcript is too long for it, and it read only {read:,} tokens. Raise its context")
