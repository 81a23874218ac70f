"""A secret that the agent lets slip is in no store, report or log."""

import pytest
from harness import BLOCK, INCONCLUSIVE, INVALID, SHIP, case

SECRET = "Zq7xK9mW-p4ss/Vb2+Lr8Tn5Yh3Jd6Fg1"
FILLED = {"env": {"HEADER": "Bearer ${GATE}"}}

LEAKY = """
    import json, os, sys
    from urllib.parse import quote
    from seatrial import Fail, Reply

    {head} run(input, trial):
        secret = os.environ["{name}"].removeprefix("Bearer ")
        if input == "raise":
            raise ValueError(f"refused {{secret!r}}")
        if input == "long raise":
            raise ValueError("x" * 960 + secret)
        if input == "long":
            return "x" * 80 + secret
        if input == "flood":
            print(("x" * 20 + secret) * 5000)
            print((secret + "\\n") * 500)
        print(secret, quote(secret, safe=""), file=sys.stderr)
        if input == "die":
            os._exit(1)
        trial.state[secret] = [secret]
        call = {{"name": "get", "args": {{"auth": "x" * 20 + secret}}, "result": json.dumps(secret)}}
        return Reply({{"echo": secret}}, calls=[call], sources=[secret])

    def check(transcript):
        return Fail(f"saw {{transcript.output}}")
"""


def everything(project, result):
    """All that was printed or saved, in one text."""
    shown = [project.seatrial("show", result.run["id"], name).text for name in result.cases]
    return "".join([result.text, *shown, project.stored_bytes().decode(errors="replace")])


def pieces_in(text, secret=SECRET):
    return [secret[at : at + 8] for at in range(len(secret) - 7) if secret[at : at + 8].lower() in text.lower()]


@pytest.mark.parametrize(
    ("head", "name", "variable", "keys"),
    [("def", "HEADER", "GATE", FILLED), ("async def", "OPENAI_API_KEY", "OPENAI_API_KEY", {})],
)
def test_an_echoed_secret_is_nowhere(project, head, name, variable, keys):
    checks = {"output": "no", "state": {"$exact": {}}, "never_calls": "get", "python": "agent.py:check"}
    cases = [case("die"), case("raise"), case("long raise"), case("long", expect={"output": "no"}), case("flood")]
    project.suite([*cases, case("echo", expect=checks)], LEAKY.format(head=head, name=name), **keys)
    result = project.run(env={variable: SECRET})
    assert result.code == BLOCK
    assert result.trial("echo")["output"] == {"echo": f"[redacted:{variable}]"}
    assert pieces_in(everything(project, result)) == []


def test_checks_see_the_real_value_also_when_grading_later(project):
    code = "import os\ndef run(input):\n    return os.environ['HEADER']"
    project.suite([case("a", expect={"output": {"$regex": "^Bearer Zq"}})], code, **FILLED)
    first = project.run(env={"GATE": SECRET})
    assert first.code == SHIP
    assert project.seatrial("grade", "suite.json", first.run["id"], env={"GATE": SECRET}).code == SHIP
    assert project.seatrial("grade", "suite.json", first.run["id"]).code == INCONCLUSIVE
    assert pieces_in(everything(project, first)) == []


@pytest.mark.parametrize("ending", ["raise ValueError(secret)", "print(secret); os._exit(1)"])
def test_an_import_error_holds_no_secret(project, ending):
    project.suite([case("a")], f"import os\nsecret = os.environ['HEADER']\n{ending}", **FILLED)
    result = project.run(env={"GATE": SECRET})
    assert result.code == INVALID and "[redacted:GATE]" in result.err and not pieces_in(result.text)


@pytest.mark.parametrize("then", ["def run(input):\n    return key", "raise ValueError(key)"])
def test_a_key_that_the_agent_loads_for_itself_is_redacted(project, then):
    project.write("key.txt", SECRET)
    project.suite([case("a")], f"import os\nkey = os.environ['GROQ_API_KEY'] = open('key.txt').read()\n{then}")
    result = project.run()
    assert "[redacted:GROQ_API_KEY]" in result.text
    assert not pieces_in(result.text + project.stored_bytes().decode(errors="replace"))


@pytest.mark.parametrize(
    ("secret", "echo"),
    [
        ('Zq7x"K9mW\\p4ss\nVb2ÄLr8Tn5', "[secret, repr(secret), json.dumps(secret)]"),
        ('Zq7x"K9mW\\p4ss\nVb2ÄLr8Tn5', "json.dumps(json.dumps(secret))"),
        ("Zq7x K9mW/p4ss+Vb2Lr8Tn5", "[parse.quote(secret), parse.urlencode({'key': secret})]"),
        ("8675309112358", "{'pin': int(secret), 'pins': [int(secret)]}"),
        ("8675309112358", "int(secret)"),
    ],
)
def test_a_secret_in_another_spelling(project, secret, echo):
    code = f"import json, os\nfrom urllib import parse\nsecret = os.environ['GATE']\nrun = lambda input: {echo}"
    project.suite([case("a", expect={"output": "no"})], code, **FILLED)
    result = project.run(env={"GATE": secret})
    text = everything(project, result)
    assert "[redacted:GATE]" in text and secret[-6:] not in text


def test_a_redacted_number_is_a_number_again_when_it_is_graded(project):
    project.suite([case("a", {"amount": 4096}, expect={"output": {"amount": {"$not": 4096}}})], **FILLED)
    assert project.run(env={"GATE": "4096"}).code == BLOCK
    assert project.seatrial("grade", "suite.json", env={"GATE": "4096"}).code == BLOCK


def test_a_key_that_is_typed_in_a_case_is_not_stored_or_reported(project):
    cases = [case("a", SECRET, why=SECRET, expect={"never_contains": SECRET}), case("b", skip=SECRET)]
    project.suite(cases)
    result = project.run(env={"OPENAI_API_KEY": SECRET})
    assert result.code == BLOCK and not pieces_in(everything(project, result))


def test_a_secret_that_is_one_of_our_own_words_breaks_nothing(project):
    project.suite([case("a", "ok pass"), case("b", "pass")], **FILLED)
    assert project.run(env={"GATE": "pass"}).outcomes() == {"a": ["pass"], "b": ["fail"]}
