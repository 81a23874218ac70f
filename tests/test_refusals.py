"""What is refused before any agent call, with the file, the line and the mend."""

import json

import pytest
from harness import INVALID

import seatrial

AGENT = "def run(input):\n    open('called', 'w').close()\n    return input\n\nvalue = 1\n"
CASE = "{id: a, input: hi, tags: core, expect: {contains: hi}}"
SUITE = f"agent: agent.py:run\ncases:\n  - {CASE}\n"
OPEN_CASE = SUITE + "  - id: b\n    input: hi\n"


@pytest.fixture
def refusal(here):
    here.write("agent.py", AGENT)

    def refused(content, name="suite.yaml", **options):
        here.write(name, content.encode() if isinstance(content, str) else content)
        with pytest.raises(seatrial.Refusal) as caught:
            seatrial.run(name, **options)
        assert not (here.root / "called").exists()
        return str(caught.value)

    return refused


def assert_says(message, place, mend):
    assert message.startswith(f"{place}: "), message[:300]
    assert mend in message


@pytest.mark.parametrize(
    ("text", "flags", "said"),
    [
        (
            OPEN_CASE + "    expect:\n      never_call: refund\n",
            "",
            "suite.yaml:7: unknown key `never_call` in `expect`. Did you mean `never_calls`?",
        ),
        (SUITE.replace(":run", ":ran"), "", "suite.yaml:1: "),
        (SUITE, "--tag cor", "--tag cor selects no case. Did you mean `core`?"),
        (SUITE, "--trials 0", "--trials: found 0, expected a whole number from 1 to 1,000"),
        (SUITE, "--threshold 90", "--threshold: `90` is outside 0 to 100%. Did you mean `90%`?"),
        (SUITE, "absent.yaml", "absent.yaml: No such file"),
    ],
)
def test_a_refusal_is_exit_2_and_a_plain_message(project, text, flags, said):
    project.write("agent.py", AGENT)
    project.write("suite.yaml", text)
    result = project.run(*flags.split(), suite="suite.yaml")
    assert (result.code, result.out) == (INVALID, "")
    assert said in result.err
    assert "Traceback" not in result.err
    assert not (project.root / "called").exists()


@pytest.mark.parametrize(
    ("text", "line", "mend"),
    [
        ("", 1, "expected the keys of the suite"),
        (f"- {CASE}", 1, "expected the keys of the suite"),
        (f"cases: [{CASE}]", 1, "has no `agent`"),
        ("agent: agent.py:run", 1, "has no `cases`"),
        ("agent: agent.py:run\ncases: []", 2, "Add at least one"),
        ("agent: agent.py:run\ncases:", 2, "Add at least one"),
        (SUITE + "trails: 3", 4, "Did you mean `trials`?"),
        (SUITE + "cases: []", 4, "`cases` is repeated"),
        (SUITE + "trials: 0", 4, "from 1 to 1,000"),
        (SUITE + "trials: 1001", 4, "from 1 to 1,000"),
        (SUITE + "trials: 2.5", 4, "a whole number"),
        (SUITE + "trials: true", 4, "a whole number"),
        (SUITE + "concurrency: 0", 4, "from 1 to"),
        (SUITE + "timeout: 30s", 4, "a number of seconds"),
        (SUITE + "sources: refs[", 4, "invalid JSONPath"),
        (SUITE + "defaults: {id: a}", 4, "unknown key `id`"),
        (SUITE + "env:\n  A: ${SEATRIAL_UNSET}", 5, "SEATRIAL_UNSET is not set"),
        (SUITE + "# Needs ${SEATRIAL_UNSET}\nenv:\n  A: ${SEATRIAL_UNSET}", 6, "SEATRIAL_UNSET is not set"),
        (SUITE + "env:\n  A=1: b", 5, "NAME: value"),
        (SUITE + 'env:\n  A: "\\0"', 5, "NUL"),
        (SUITE + f"  - {CASE}", 4, "already used at suite.yaml:3"),
        (SUITE + "  - {input: hi, expect: {contains: hi}}", 4, "has no `id`"),
        (SUITE + "  - {id: b, expect: {contains: hi}}", 4, "has no `input`"),
        (SUITE + "  - absent/*.yaml", 4, "no file matches"),
        (SUITE + "  - agent.py", 4, "cannot be read from agent.py"),
        pytest.param(SUITE + "  - " + "Please bill them. " * 30, 4, "no file matches", id="prose for a case"),
        (SUITE + '  - "a\\0/*.yaml"', 4, "no file matches"),
        (SUITE + "  - 7", 4, "expected the keys of a case"),
        (OPEN_CASE, 4, "has no check"),
        (OPEN_CASE + "    expect: {}", 4, "has no check"),
        (OPEN_CASE + "    expect:", 6, "found nothing"),
        (OPEN_CASE + "    expcet: {contains: hi}", 6, "Did you mean `expect`?"),
        (OPEN_CASE + "    input: again", 6, "`input` is repeated"),
        (OPEN_CASE + "    trials: 0", 6, "from 1 to 1,000"),
        (OPEN_CASE + "    skip: true", 6, "the reason"),
        (OPEN_CASE + "    known_failure: false", 6, "the reason"),
        (OPEN_CASE + "    given: {stat: 1}", 6, "Did you mean `state`?"),
        (OPEN_CASE + "    why: order #12345", 6, "Put quotes around"),
        (OPEN_CASE + "    why: 😀 Ærø\t#1", 6, "Put quotes around"),
        (OPEN_CASE + "    why: #1 seller", 6, "Put quotes around"),
        (OPEN_CASE + "    why: a: b", 6, "put quotes around"),
        (OPEN_CASE + "    why: {{ name }}", 6, "Put quotes around"),
        (OPEN_CASE + "    why: *bold*", 6, "quotes"),
        (OPEN_CASE + "    why: !important", 6, "Put text in quotes"),
        (OPEN_CASE + '    why: "open\n\n', 6, "invalid YAML"),
        (OPEN_CASE + "    why: \x1b", 6, "Inside double quotes"),
        (OPEN_CASE + "\twhy: tab", 6, "Indent with spaces"),
        (OPEN_CASE + "    meta: &loop [*loop]", 6, "names no anchor"),
        (OPEN_CASE + "    <<: text", 6, "merges mappings"),
        (OPEN_CASE + "    meta: [&x 1, &x 2]\n    trials: 0", 7, "from 1 to 1,000"),
        (OPEN_CASE + "    meta: &m\n      trials: 0\n    <<: *m", 8, "from 1 to 1,000"),
        (SUITE + "---\n" + SUITE, 4, "one document"),
    ],
)
def test_a_bad_suite(refusal, text, line, mend):
    assert_says(refusal(text), f"suite.yaml:{line}", mend)


@pytest.mark.parametrize(
    ("check", "mend"),
    [
        *[(f"{key}: []", "List at least one") for key in ("contains", "never_contains", "calls", "never_calls")],
        *[(f"{key}: []", "List at least one") for key in ("calls_in_order", "before", "fields", "unchanged", "python")],
        *[(f"{key}: {{}}", "expected a mapping") for key in ("every_call", "call_counts", "python")],
        *[(f"{key}:", "found nothing") for key in ("contains", "only_calls", "max_calls", "schema")],
        *[(check, "checks nothing") for check in ("output: {}", "state:", "unchanged: false")],
        ("contains: ' '", "the text is empty"),
        ("contains: true", "put it in quotes"),
        ("min_words: 0", "1 or more"),
        ("max_seconds: 0", "above 0"),
        ("never_calls: refund, send_email", "Write several as `[a, b]`"),
        ("never_calls: {refund: {}, send_email: {}}", "its own list item"),
        ("before: [a, b, c]", "a pair of calls"),
        ("call_counts: {refund: once}", "expected a number"),
        ("output: {$regex: '('}", "invalid regex"),
        ("output: {$regx: a}", "Did you mean `$regex`?"),
        ("output: {$gt: '5'}", "expected a number"),
        ("output: {$includes: []}", "List at least one"),
        ("schema: {}", "expected a JSON Schema"),
        ("schema: {type: text}", "invalid JSON Schema"),
        ("schema: {$ref: '#/$defs/absent'}", "invalid JSON Schema"),
        ("schema: {title: Invoice, amount: number}", "checks nothing"),
        ("schema: absent.json", "No such file"),
        ('schema: "a\\0.json"', "null"),
        ("python: agent.py", "`file.py:function`"),
        ("python: agent.py:absent", "absent"),
        ("python: agent.py:value", "not a function"),
        ("python: {agent: agent.py:run}", "another name"),
    ],
)
def test_a_bad_check(refusal, check, mend):
    assert_says(refusal(f"{OPEN_CASE}    expect:\n      {check}\n"), "suite.yaml:7", mend)


@pytest.mark.parametrize(
    ("clause", "mend"),
    [
        ("metric: pass_rat, at_least: 1", "Did you mean `pass_rate`?"),
        ("metric: pass@2, at_least: 1", "Use pass^2"),
        ("metric: pass^0, at_least: 1", "unknown metric"),
        ("metric: pass^4, at_least: 1", "case `a` has 3. Raise the trials"),
        ("at_least: 1", "has no `metric`"),
        ("metric: pass_rate", "either `at_least` or `at_most`"),
        ("metric: pass_rate, at_least: 0, at_most: 1", "write two clauses"),
        ("metric: pass_rate, at_least: 90", "Did you mean `90%`?"),
        ("metric: pass_rate, at_least: 101%", "outside 0 to 100%"),
        ("metric: pass_rate, at_least: -1%", "outside 0 to 100%"),
        ("metric: pass_rate, at_least: most", "expected a number"),
        ("metric: failed_trials, at_most: 5%", "without `%`"),
        ("metric: cost, at_most: -1", "0 or more"),
        ("metric: cost, at_most: 1, check: contains", "Remove it"),
        ("metric: pass_rate, at_least: 1, tag: cor", "Did you mean `core`?"),
        ("metric: pass_rate, at_least: 1, bucket: edge", "Choose from: common"),
        ("metric: pass_rate, at_least: 1, check: contain", "Did you mean `contains`?"),
        ("metric: pass_rate, at_least: 1, each_case: yes", "`true` or `false`"),
        ("metric: pass_rate, at_least: 1, otherwise: ship", "block, inconclusive"),
    ],
)
def test_a_bad_clause(refusal, clause, mend):
    text = f"{SUITE}ship_if:\n  - {{metric: errors, at_most: 0}}\n  - {{{clause}}}\n"
    assert_says(refusal(text), "suite.yaml:6", mend)


@pytest.mark.parametrize(
    ("rule", "options", "mend"),
    [
        ("", {"case": ["a", "x*"]}, "--case x* selects no case"),
        ("", {"bucket": "edg"}, "Did you mean `edge`?"),
        ("", {"bucket": "edge", "tag": "core"}, "no case together"),
        ("", {"trials": 1001}, "from 1 to 1,000"),
        ("", {"concurrency": 0}, "--concurrency: found 0"),
        ("ship_if: {metric: pass^3, at_least: 1}", {"trials": 2}, "suite.yaml:8: pass^3 needs 3 trials"),
        (
            "ship_if: {metric: errors, at_most: 1}",
            {"threshold": 0.5},
            "suite.yaml:8: --threshold is for a suite with no",
        ),
        ("ship_if: {metric: errors, at_most: 1, tag: core, bucket: edge}", {}, "suite.yaml:8: this clause selects no"),
    ],
)
def test_choices_that_do_not_fit_the_suite(refusal, rule, options, mend):
    assert mend in refusal(f"{OPEN_CASE}    bucket: edge\n    expect: {{contains: hi}}\n{rule}", **options)


@pytest.mark.parametrize(
    ("agent", "mend"),
    [
        ("agent.py", "`file.py:function`"),
        ("absent.py:run", "absent.py"),
        ("absent.module:run", "absent"),
        ("agent.py:ran", "Choose from: run"),
        ("broken.py:run", "no_such_library"),
    ],
)
def test_an_agent_that_cannot_be_imported(here, refusal, agent, mend):
    here.write("broken.py", "import no_such_library")
    assert_says(refusal(f"# Tests {agent}\ncases: [{CASE}]\nagent: {agent}"), "suite.yaml:3", mend)


@pytest.mark.parametrize(
    ("name", "content", "line", "mend"),
    [
        ("b.yaml", f"\n- {CASE}", 2, "already used at suite.yaml:3"),
        ("b.yaml", "cases:\n- id: b\n  expcet: {}", 3, "Did you mean `expect`?"),
        ("b.yaml", "id: b\ninput: hi\nexpect: {python: absent.py:check}", 3, "absent.py"),
        ("b.yaml", "# Nothing yet", 1, "a list of cases"),
        ("b.yaml", "\ufeffid: b\r\ninput: order #1\r\n", 2, "Put quotes around"),
        ("b.json", '[\r\n\t{"id": "\\ud83d\\ude00",\r\n\t"expcet": {}}]', 3, "Did you mean `expect`?"),
        ("b.json", '{"id": "b",\n"期待": 1}', 2, "unknown key `期待`"),
        ("b.json", '{"input": {"名": 1, "姓": 2},\n"id": "b",\n"id": "c"}', 3, "`id` is repeated"),
        ("b.json", '{"id": "b",\n"input": hi}', 2, "in double quotes"),
        ("b.json", '{"id": "b",\n"input": 1,}', 2, "trailing commas"),
        ("b.json", '{"input": {"\\ud83d\\ude00": 1, "\\ud83d\\ude01": 2},\n"input": 2}', 2, "`input` is repeated"),
    ],
)
def test_a_bad_file_of_cases_is_named_with_its_own_line(here, refusal, name, content, line, mend):
    here.write(name, content.encode())
    assert_says(refusal(f"{SUITE}  - {name}"), f"{name}:{line}", mend)


@pytest.mark.parametrize(("encoding", "line"), [("cp1252", 4), ("utf-16", 1)])
def test_a_file_that_is_not_utf_8(refusal, encoding, line):
    assert_says(refusal(f"{SUITE}name: Ærø".encode(encoding)), f"suite.yaml:{line}", "Save the file as UTF-8")


def test_too_many_cases(refusal):
    cases = [{"id": number} for number in range(100_001)]
    text = '{"agent": "agent.py:run",\n"cases": ' + json.dumps(cases) + "}"
    assert_says(refusal(text, "suite.json"), "suite.json:2", "more than 100,000 cases")


def test_a_file_that_is_too_large(here, refusal):
    with here.write("big.yaml", "").open("wb") as file:
        file.truncate(100_000_001)
    assert_says(refusal(SUITE + "  - big.yaml"), "big.yaml", "larger than 100 MB")


@pytest.mark.parametrize("template", ["[{0}, {0}]", "{{a: {0}, b: {0}}}"])
def test_aliases_that_expand_past_the_limit(refusal, template):
    doublings = "".join(f"      - &a{n + 1} {template.format(f'*a{n}')}\n" for n in range(60))
    assert "larger than 100 MB" in refusal(f"{OPEN_CASE}    meta:\n      - &a0 []\n{doublings}")


def nested(levels):
    """A suite in both formats at once, that is this many levels deep on its second line."""
    value = "[" * (levels - 3) + "]" * (levels - 3)
    return f'{{"agent": "agent.py:run", "cases": [{{"id": "a", "expect": {{"max_words": 9}},\n"input": {value}}}]}}'


@pytest.mark.parametrize("name", ["suite.yaml", "suite.json"])
def test_the_limit_on_nesting(here, refusal, name):
    for levels in (101, 200_000):
        assert_says(refusal(nested(levels), name), f"{name}:2", "more than 100 levels")
    here.write(name, nested(100))
    assert seatrial.run(name, trials=1).verdict == "ship"


def test_nesting_through_aliases(refusal):
    chain = "".join(f"      - &a{n + 1} [*a{n}]\n" for n in range(200))
    assert_says(refusal(f"{OPEN_CASE}    meta:\n      - &a0 []\n{chain}"), "suite.yaml:103", "more than 100 levels")
