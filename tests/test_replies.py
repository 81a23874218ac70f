"""What an agent may return, and how each form is read."""

import pytest
from harness import Project

# Each case's input is the Python expression that the agent returns.
AGENT = """
import dataclasses, datetime, decimal
import pydantic
from seatrial import Reply
from seatrial.transcript import Call

class Invoice(pydantic.BaseModel):
    amount: int
    due: datetime.date

class SdkMessage(pydantic.BaseModel):
    role: str = "assistant"
    content: str | None = None
    tool_calls: list | None = None

@dataclasses.dataclass
class Note:
    text: str

def user(text): return {"role": "user", "content": text}
def says(text, **more): return {"role": "assistant", "content": text, **more}
def tool(name, arguments="{}", id="1"): return {"id": id, "function": {"name": name, "arguments": arguments}}
def asks(*calls): return says(None, tool_calls=list(calls))
def result(content, id="1", **more): return {"role": "tool", "tool_call_id": id, "content": content, **more}
def nest(levels): return [nest(levels - 1)] if levels else 1

def run(input):
    return eval(input if isinstance(input, str) else input["reply"])
"""

# The reply, its output, and its calls as (name, args, result, step), or None where they were not observed.
READ = [
    ("'Hi'", "Hi", None),
    ("b'Hi'", "Hi", None),
    ("0", 0, None),
    ("[]", [], None),
    ("{'name': 'Ada', 'role': 'user'}", {"name": "Ada", "role": "user"}, None),
    ("{'n': decimal.Decimal('1.5'), 't': (1,)}", {"n": 1.5, "t": [1]}, None),
    ("Invoice(amount=8, due='2027-03-09')", {"amount": 8, "due": "2027-03-09"}, None),
    ("'a' + chr(0xD800)", r"a\ud800", None),
    ("{chr(0xD800): [chr(0xDC00)]}", {r"\ud800": [r"\udc00"]}, None),
    ("Note(chr(0xD800))", {"text": r"\ud800"}, None),
    ("[says(chr(0xD800))]", r"\ud800", []),
    (r"""[asks(tool('a', '{"t": "\\ud800"}'))]""", "", [("a", {"t": r"\ud800"}, None, 1)]),
    ("'<think>Oslo</think> Bergen'", "Bergen", None),
    ("Reply('<thinking>Oslo</thinking>Bergen')", "Bergen", None),
    ("'Use <think> tags'", "Use <think> tags", None),
    ("[says('<think>Oslo</think>Bergen')]", "Bergen", []),
    ("[says('<think>Oslo, or')]", "", []),
    ("[says('Bergen', reasoning_content='Oslo')]", "Bergen", []),
    ("Reply('Hi')", "Hi", None),
    ("Reply('Hi', calls=[])", "Hi", []),
    ("Reply({'chat': [says('Hi')]})", {"chat": [{"role": "assistant", "content": "Hi"}]}, None),
    ("Reply('Hi', [{'name': 'a', 'args': {'n': 1}, 'result': 2}])", "Hi", [("a", {"n": 1}, 2, 1)]),
    ("Reply('Hi', [Call('a'), Call('b')])", "Hi", [("a", {}, None, 1), ("b", {}, None, 2)]),
    ("Reply('', [Call('a'), Call('a'), Call('b', step=2)])", "", [*[("a", {}, None, 1)] * 2, ("b", {}, None, 2)]),
    ("Reply([asks(tool('a'))], calls=[])", "", [("a", {}, None, 1)]),
    ("{'output': 'Hi', 'calls': []}", "Hi", []),
    ("[user('Q'), says('A')]", "A", []),
    ("{'messages': [user('Q'), says('A')]}", "A", []),
    ("[says([{'type': 'text', 'text': 'A'}, {'type': 'text', 'text': 'B'}])]", "AB", []),
    ("[says(None, refusal='No')]", "No", []),
    ("[says('A'), user('Thanks')]", "A", []),
    ("[says('A'), user('And now?'), says('')]", "", []),
    ("says('A')", "A", None),
    ("says('A', tool_calls=[])", "A", []),
    ("{'choices': [{'message': says('A')}]}", "A", None),
    ("{'choices': [{'message': asks(tool('a'))}]}", "", [("a", {}, None, 1)]),
    ("[SdkMessage(tool_calls=[tool('a', '')]), result('r'), SdkMessage(content='A')]", "A", [("a", {}, "r", 1)]),
    ("[asks(tool('a', '{\"n\": ')), result({'ok': 1})]", "", [("a", '{"n": ', {"ok": 1}, 1)]),
    ("[asks(tool('a', '{\"n\": NaN}'))]", "", [("a", '{"n": NaN}', None, 1)]),
    ("[asks(tool('a')), result('x'), asks(tool('b')), result('y')]", "", [("a", {}, "x", 1), ("b", {}, "y", 2)]),
    ("[asks(tool('a')), asks(tool('b')), result('y')]", "", [("a", {}, None, 1), ("b", {}, "y", 2)]),
    ("[asks(tool('a'), tool('b', id='2')), result('y', '2'), result('x')]", "", [("a", {}, "x", 1), ("b", {}, "y", 1)]),
    (
        "[says(None, function_call=tool('a')['function']), {'role': 'function', 'name': 'a', 'content': 'x'}]",
        "",
        [("a", {}, "x", 1)],
    ),
]

# The reply, and part of the reason why its trial is an error.
NOT_READ = [
    ("[{'speaker': 'model', 'text': 'Hi', 'did': ['a']}]", "role None"),
    ("[says('Hi', invocations=[{'op': 'a'}])]", "`invocations`"),
    ("[says('Hi', tool_name='a')]", "`tool_name`"),
    ("[{'role': 'assistant', 'utterance': 'Hi'}]", "neither `content` nor `tool_calls`"),
    ("[says([{'type': 'deed', 'op': 'a'}])]", "'deed'"),
    ("[says('Hi'), {'role': 'robot', 'content': 'x'}]", "'robot'"),
    ("[says('Hi'), 7]", "7 stands among the messages"),
    ("[asks({'op': 'a'})]", "no `function`"),
    ("[asks({'function': {'arguments': '{}'}})]", "no name"),
    ("[result('sent'), says('Hi')]", "not among the messages"),
    ("[asks(tool('a')), result('x'), result('sent', None, name='b')]", "not among the messages"),
    ("{'envelope': {'log': [user('Q'), says('A')]}}", "holds a model's messages"),
    ("Reply('Hi', calls='a')", "not a list"),
    ("Reply('Hi', calls=['a'])", "is not like"),
    ("Reply('Hi', calls=[{'name': 'a', 'params': {}}])", "`params`"),
    ("Reply('Hi', calls=[{'name': 'a', 'args': {}, 'calls': [{'name': 'b'}]}])", "`calls`"),
    ("Reply('Hi', calls=[{'name': 'a', 'step': 1}, {'name': 'b'}])", "`step`"),
    ("Reply([asks(tool('a'))], calls=[{'name': 'b'}])", "leaves out a()"),
    ("Reply('Hi', usage={'cost': -1})", "usage has cost -1"),
    ("object()", "no JSON form"),
    ("(word for word in 'Hi')", "no JSON form"),
    ("nest(101)", "more than 100 levels"),
    ("'x' * 17_000_000", "16 MB"),
]
NO_REPLY = ["None", "[user('Q')]"]
USAGE = "Reply('Hi', usage={'prompt_tokens': 3, 'completion_tokens': 4, 'cost': 0.5})"
THINKING = "[says('Bergen', reasoning='Oslo')]"
TOOL_ERROR = "[asks(tool('a')), result('down', status='error')]"
HISTORY = [
    {"role": "assistant", "tool_calls": [{"function": {"name": "earlier", "arguments": "{}"}}]},
    {"role": "user", "content": "Q"},
]


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("replies"))
    inputs = {reply: reply for reply in [*(row[0] for row in READ + NOT_READ), *NO_REPLY, USAGE, THINKING, TOOL_ERROR]}
    inputs["history"] = {"messages": HISTORY, "reply": "[asks(tool('a')), *input['messages'], asks(tool('b'))]"}
    cases = [{"id": name, "input": given} for name, given in inputs.items()]
    project.suite(cases, AGENT, defaults={"expect": {"never_contains": "Oslo"}}, concurrency=1)
    return project.run()


@pytest.mark.parametrize(("reply", "output", "calls"), READ, ids=[row[0] for row in READ])
def test_a_reply_is_read(result, reply, output, calls):
    trial = result.trial(reply)
    assert trial["outcome"] == "pass", result.reasons(reply)
    found = [(call["name"], call["args"], call["result"], call["step"]) for call in trial["calls"]]
    assert (trial["output"], found if trial["calls_observed"] else None) == (output, calls)


@pytest.mark.parametrize(("reply", "reason"), NOT_READ)
def test_a_reply_that_is_not_understood_is_an_error(result, reply, reason):
    trial = result.trial(reply)
    assert (trial["outcome"], trial["calls_observed"]) == ("error", False)
    assert reason in result.reasons(reply)


@pytest.mark.parametrize("reply", NO_REPLY)
def test_no_reply_is_a_failure(result, reply):
    assert result.trial(reply)["outcome"] == "fail"
    assert "no reply" in result.reasons(reply)


def test_usage_is_kept(result):
    assert result.trial(USAGE)["usage"] == {"input_tokens": 3, "output_tokens": 4, "total_tokens": 7, "cost": 0.5}


def test_thinking_is_kept_apart(result):
    for reply in (THINKING, "'<think>Oslo</think> Bergen'"):
        [message] = result.trial(reply)["messages"]
        assert (message["text"], message["thinking"]) == ("Bergen", "Oslo")


def test_a_result_marked_as_an_error_is_one(result):
    assert result.trial(TOOL_ERROR)["calls"][0]["error"] == "down"


def test_only_the_history_in_the_input_is_left_out(result):
    assert [call["name"] for call in result.trial("history")["calls"]] == ["a", "b"]
