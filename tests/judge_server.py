"""A judge on loopback. It reads the prompt as a model would, and a test says what it makes of each question.

with JudgeServer(lambda question, record: "sorry" in record) as judge:
    project.run(env=judge.env)
"""

import json
import re

from model_server import ModelServer, Turn

JUDGE = "openai:gpt-4o-mini"


def record_in(request):
    return re.search(r"^=== RECORD (\w+) ===\n(.*)\n=== END OF RECORD \1 ===$", request.question, re.M | re.S)[2]


def questions_in(request):
    """Each question's text by its id."""
    return dict(re.findall(r"^- (\S+) \(\w+\): (.*)$", request.question.rpartition("=== END OF RECORD")[2], re.M))


def verdicts(request, verdict):
    """The reply that gives `verdict(question, record)` to each question: a bool, a level or "cannot_tell"."""
    record = record_in(request)
    return {
        id: {"evidence": "As the record shows.", "verdict": str(verdict(question, record)).lower()}
        for id, question in questions_in(request).items()
    }


def says_good(question, record):
    return "good" in record


def completion(message, finish_reason="stop"):
    """A whole Chat Completions response, for endings that a `Turn` cannot have."""
    choice = {"index": 0, "message": {"role": "assistant", **message}, "finish_reason": finish_reason}
    return 200, {}, {"id": "1", "object": "chat.completion", "model": "gpt-4o-mini", "choices": [choice]}


class JudgeServer(ModelServer):
    """`quirks` answer in its place: each is a function of the request, chosen by a word in the record or a model."""

    def __init__(self, verdict=says_good, quirks=None):
        super().__init__(self._answer)
        self.verdict, self.quirks = verdict, quirks or {}

    def asked_about(self, word):
        return [request for request in self.requests if word in record_in(request)]

    def _answer(self, request):
        for word, quirk in self.quirks.items():
            if word in record_in(request) or word == request.body["model"]:
                return quirk(request)
        return Turn(json.dumps(verdicts(request, self.verdict)), usage=(1000, 100))


def judged(id, input=None, criteria="Is helpful", **expect):
    """A case with criteria, whose input is its id by default."""
    return {"id": id, "input": id if input is None else input, "expect": {"criteria": criteria, **expect}}
