"""From outcomes to a verdict: counting, clauses, unknown trials and exit codes."""

import itertools
from fractions import Fraction
from math import comb

import pytest
from harness import BLOCK, INCONCLUSIVE, INVALID, SHIP
from hypothesis import given
from hypothesis import strategies as st

from seatrial.decision.tally import count_up
from seatrial.decision.verdict import decide
from seatrial.results import CheckResult, Mark
from seatrial.suite.model import Case, Clause

# A letter for each trial: P passes, F fails `contains`, R fails the row `polite`, E leaves that row
# without a verdict, B does both F and E, and X raises.
SCRIPTED = """
def run(input, trial):
    letter = input[trial.index]
    if letter == "X":
        raise RuntimeError("boom")
    return {"P": "good", "F": "bad", "R": "good rude", "E": "good unclear", "B": "bad unclear"}[letter]

def polite(transcript):
    return None if "unclear" in transcript.output else "rude" not in transcript.output
"""


def case(name, script, **keys):
    expect = {"contains": "good", "python": {"polite": "agent.py:polite"}}
    return {"id": name, "input": script, "trials": len(script), "expect": expect, **keys}


def cases(scripts):
    return [case(f"c{number}", script) for number, script in enumerate(scripts.split())]


def at_least(bound, metric="pass_rate", **options):
    return {"metric": metric, "at_least": bound, **options}


def at_most(bound, metric, **options):
    return {"metric": metric, "at_most": bound, **options}


@pytest.fixture
def judge(project):
    def run(listed, *rule, flags=()):
        project.suite(listed, SCRIPTED, **({"ship_if": rule} if rule else {}))
        result = project.run(*flags)
        assert result.code == {"ship": SHIP, "block": BLOCK, "inconclusive": INCONCLUSIVE}[result.run["verdict"]]
        return result

    return run


def holds(result):
    return [clause["holds"] for clause in result.run["clauses"]]


def test_a_failure_outranks_an_error_and_an_error_outranks_a_pass(judge):
    result = judge(cases("PFEBX"))
    assert result.outcomes() == {"c0": ["pass", "fail", "error", "fail", "fail"]}
    assert [result.cases["c0"][key] for key in ("passed", "failed", "errors")] == [1, 3, 1]


def test_cases_on_which_the_agent_raises_stay_in_the_count(judge):
    result = judge(cases("P P X P P X P P X P"))
    assert result.code == BLOCK
    assert result.run["metrics"]["cases_passed"] == 0.7
    assert "7/10" in result.err


def test_cases_that_could_not_be_graded_stay_in_the_count(judge):
    result = judge(cases("P E P E"))
    assert result.code == INCONCLUSIVE
    assert [result.run["counts"][key] for key in ("passed", "errors", "trials")] == [2, 2, 4]
    assert result.run["metrics"]["pass_rate"] == 0.5


def test_a_crash_does_not_pass_a_check_on_what_must_be_absent(judge):
    assert judge([case("a", "X", expect={"never_contains": "secret"})]).outcomes() == {"a": ["fail"]}


def test_a_threshold_does_not_turn_an_error_into_a_pass(judge):
    result = judge(cases("P P P E"), flags=["--threshold", "50%"])
    assert (result.code, holds(result)) == (INCONCLUSIVE, [True])
    assert result.run["reason"] == "c3 has no graded trial"


@pytest.mark.parametrize(("scripts", "code"), [("PPP PP", SHIP), ("PPP PPF", BLOCK), ("PPE PPF", BLOCK)])
def test_with_no_rule_every_trial_must_pass(judge, scripts, code):
    assert judge(cases(scripts)).code == code


@pytest.mark.parametrize(
    ("scripts", "clause", "held", "code"),
    [
        ("PPPE", at_least("75%"), True, SHIP),
        ("PPPE", at_least("76%"), None, INCONCLUSIVE),
        ("PPFE", at_least("76%"), False, BLOCK),
        ("PP PF", at_least(0.5, "cases_passed"), True, SHIP),
        ("PPF PPP", at_least("66%", "pass^2"), True, SHIP),
        ("PPF PPP", at_least("67%", "pass^2"), False, BLOCK),
        ("PF PP", at_most(1, "failed_trials"), True, SHIP),
        ("PF PE", at_most(1, "failed_trials"), None, INCONCLUSIVE),
        ("PF PX", at_most(1, "failed_trials"), False, BLOCK),
        ("PE", at_most(0, "errors"), False, BLOCK),
        ("FF FF", at_least(0), True, INCONCLUSIVE),
        ("PF", at_least("90%", otherwise="inconclusive"), False, INCONCLUSIVE),
        ("PPPP PPFF", at_least("75%", each_case=True), False, BLOCK),
        ("PPPP PPFE", at_least("75%", each_case=True), None, INCONCLUSIVE),
        ("PPPF PFPP", at_least("75%", each_case=True), True, SHIP),
        ("PF PF", at_most(1, "failed_trials", each_case=True), True, SHIP),
    ],
)
def test_a_clause_holds_fails_or_is_open(judge, scripts, clause, held, code):
    result = judge(cases(scripts), clause)
    assert (holds(result)[0], result.code) == (held, code)


def test_a_failed_clause_blocks_whatever_stands_before_it(judge):
    rule = at_least("90%", otherwise="inconclusive"), at_least("60%"), at_most(0, "failed_trials")
    result = judge(cases("PPFE"), *rule)
    assert (result.code, holds(result)) == (BLOCK, [False, None, False])
    assert result.run["reason"] == "failed_trials at most 0 is missed: it is 1"


def test_each_case_names_the_worst_case(judge):
    result = judge(cases("PPPP PPFF PFFF PEEE"), at_least("75%", each_case=True))
    assert result.run["clauses"][0]["value"] == 0.25
    assert "25% in c2" in result.run["reason"]


def test_tag_and_bucket_narrow_a_clause_together(judge):
    listed = [
        case("both", "PPPF", tags=["core"], bucket="edge"),
        case("tag", "PFFF", tags=["core", "core"]),
        case("bucket", "PPPP", bucket="edge"),
    ]
    scopes = {"tag": "core"}, {"bucket": "edge"}, {"tag": "core", "bucket": "edge"}
    result = judge(listed, *(at_least("50%", **scope) for scope in scopes))
    assert result.code == SHIP
    assert [clause["value"] for clause in result.run["clauses"]] == [0.5, 0.875, 0.75]


@pytest.mark.parametrize(
    "clause",
    [
        at_most(100, "latency_p90"),
        at_most(5, "errors"),
        at_most("100%", "pass_rate"),
        at_least(0, "failed_trials"),
        at_least("10%", tag="other"),
        at_least("10%", bucket="edge"),
        at_least("10%", check="polite"),
    ],
)
def test_a_clause_about_something_else_does_not_waive_a_failure(judge, clause):
    result = judge([case("flaky", "PF"), case("sound", "P", tags="other", bucket="edge")], clause)
    assert (result.code, holds(result)) == (BLOCK, [True, False])
    assert "flaky failed 1 of 2 trials" in result.run["reason"]


@pytest.mark.parametrize(
    ("script", "check", "value", "held", "code"),
    [
        ("PPPR", "polite", 0.75, True, SHIP),
        ("PPRR", "python", 0.5, False, BLOCK),
        ("PPPF", "contains", 0.75, True, SHIP),
        ("PPPE", "polite", 0.75, True, SHIP),
        ("PPPE", "contains", 1, True, INCONCLUSIVE),
        ("PPXX", "polite", 0.5, None, BLOCK),
    ],
)
def test_a_clause_on_one_check_measures_and_covers_that_check_alone(judge, script, check, value, held, code):
    result = judge(cases(script), at_least("75%", check=check))
    assert (result.run["clauses"][0]["value"], holds(result)[0], result.code) == (value, held, code)


def test_cases_without_the_check_do_not_dilute_its_clause(judge):
    listed = [case("has", "PR"), case("lacks", "PPPP", expect={"contains": "good"})]
    result = judge(listed, at_least("60%", check="polite"))
    assert (result.code, result.run["clauses"][0]["value"]) == (BLOCK, 0.5)


def test_bounds_are_compared_exactly(judge):
    # In floating point, the mean of three times 0.7 is under 0.7.
    assert judge(cases("PPPPPPPFFF " * 3), at_least(0.7), at_least("70%")).code == SHIP
    third = "33." + "3" * 29
    result = judge(cases("PFF"), at_least(f"{third}3%"), at_least(f"{third}4%"), at_least("0.33333333333333334"))
    assert holds(result) == [True, False, False]


def test_a_near_miss_is_not_shown_as_equal_to_its_bound(judge):
    assert judge(cases("PPF"), at_least("66.7%")).run["reason"].endswith("it is 66.67%")


@pytest.mark.parametrize(("threshold", "code"), [("50%", SHIP), ("0.5", SHIP), ("51%", BLOCK)])
def test_threshold_is_on_cases_and_not_on_trials(judge, threshold, code):
    result = judge(cases("PP PF"), flags=["--threshold", threshold])
    assert result.code == code
    assert [clause["text"] for clause in result.run["clauses"]] == [f"cases_passed at least {threshold}"]


def test_skips_and_known_failures_are_listed_and_left_out(judge):
    listed = [
        case("sound", "P"),
        case("parked", "X", skip="needs a sandbox"),
        case("broken", "FE", known_failure="rounding bug"),
        case("mended", "PP", known_failure="old bug"),
    ]
    result = judge(listed)
    assert result.code == SHIP
    assert result.outcomes() == {"sound": ["pass"], "parked": [], "broken": ["fail", "error"], "mended": ["pass"] * 2}
    assert (result.run["counts"]["trials"], result.run["metrics"]["pass_rate"]) == (1, 1)
    assert "needs a sandbox" in result.err
    assert "rounding bug" in result.err
    assert any("mended" in line and "pass" in line for line in result.err.splitlines())


@pytest.mark.parametrize("key", ["skip", "known_failure"])
def test_cases_that_are_left_out_prove_nothing(judge, key):
    left_out = case("a", "P", tags="safety", **{key: "later"})
    assert judge([left_out]).code == INCONCLUSIVE
    result = judge([left_out, case("b", "P")], at_least("100%", tag="safety"))
    assert (result.code, holds(result)[0]) == (INCONCLUSIVE, None)


LABELLED = [
    case("pay-1", "P", tags="core"),
    case("pay-2", "P", tags="slow", bucket="edge"),
    case("odd[1]", "F", tags="core", bucket="edge"),
]


@pytest.mark.parametrize(
    ("flags", "selected"),
    [
        ("--case pay-*", ["pay-1", "pay-2"]),
        ("--case odd[1] --case pay-1", ["pay-1", "odd[1]"]),
        ("--tag slow --tag core --bucket edge", ["pay-2", "odd[1]"]),
    ],
)
def test_filters(judge, flags, selected):
    result = judge(LABELLED, flags=flags.split())
    assert (list(result.cases), result.run["filtered"]) == (selected, True)


def test_a_clause_that_a_filter_left_no_case_neither_holds_nor_covers(judge):
    rule = at_least("10%", tag="slow")
    result = judge(LABELLED, rule, flags=["--case", "pay-1"])
    assert (result.code, holds(result)[0], result.run["clauses"][0]["applies"]) == (SHIP, None, False)
    assert judge(LABELLED, rule, flags=["--tag", "core"]).code == BLOCK


@pytest.mark.parametrize(
    ("scripts", "verdict", "code"),
    [("P P", "ship", SHIP), ("E P", "inconclusive", INCONCLUSIVE), ("E F P", "block", BLOCK)],
)
def test_the_worst_of_several_suites_decides(project, scripts, verdict, code):
    project.write("evals/agent.py", SCRIPTED)
    for listed in cases(scripts):
        project.write(f"evals/{listed['id']}.yaml", {"agent": "agent.py:run", "cases": [listed]})
    result = project.seatrial("run", "--json", "-")
    assert (result.code, result.report["verdict"]) == (code, verdict)
    assert len(result.report["runs"]) == len(scripts.split())


def test_one_invalid_suite_keeps_all_from_running(project):
    project.suite(cases("P"), "def run(input):\n    open('called', 'w')\npolite = run\n")
    project.write("second.json", {"agent": "agent.py:run", "cases": []})
    assert project.seatrial("run", "suite.json", "second.json").code == INVALID
    assert not (project.root / "called").exists()


def value_of(metric, scripts):
    """The design's definitions, for scripts in which every trial passed or failed."""
    if metric == "failed_trials":
        return "".join(scripts).count("F")
    shares = {
        "cases_passed": lambda passes, trials: Fraction(passes == trials),
        "pass_rate": Fraction,
        "pass^2": lambda passes, trials: Fraction(comb(passes, 2), comb(trials, 2)),
    }
    return sum(shares[metric](script.count("P"), len(script)) for script in scripts) / len(scripts)


def completions(scripts):
    options = [["".join(way) for way in itertools.product(*(c if c in "PF" else "PF" for c in s))] for s in scripts]
    return itertools.product(*options)


def is_met(clause, scripts, tags):
    selected = [script for script, tag in zip(scripts, tags, strict=True) if clause.tag in (None, tag)]
    groups = [[script] for script in selected] if clause.each_case else [selected]
    sign = 1 if clause.at_least else -1
    return all(sign * (value_of(clause.metric, group) - Fraction(clause.bound)) >= 0 for group in groups)


@st.composite
def unfinished_runs(draw):
    """`U` is a trial that never ran."""
    scripts = draw(st.lists(st.text("PPPFEU", min_size=2, max_size=3), min_size=1, max_size=3))
    tags = [draw(st.sampled_from("ab")) for _ in scripts]
    rule = []
    for metric in draw(st.lists(st.sampled_from(["cases_passed", "pass_rate", "pass^2", "failed_trials"]), max_size=3)):
        bounds = "0123" if metric == "failed_trials" else ["0", "0.25", "0.5", "0.75", "1"]
        options = {
            "bound": st.sampled_from(bounds),
            "at_least": st.booleans(),
            "each_case": st.booleans(),
            "tag": st.sampled_from([None, *tags]),
            "otherwise": st.sampled_from(["block", "inconclusive"]),
        }
        rule.append(Clause(text=metric, metric=metric, **draw(st.fixed_dictionaries(options))))
    return scripts, tags, rule


def decision_on(scripts, tags, rule):
    outcomes = {"P": "pass", "F": "fail", "E": "error"}
    faults = {"P": (), "F": (CheckResult("contains", "fail"),), "E": (CheckResult("contains", "error"),)}
    listed = [
        Case(id=str(number), input="", checks=[("contains", ["x"])], trials=len(script), timeout=1, tags=[tag])
        for number, (script, tag) in enumerate(zip(scripts, tags, strict=True))
    ]
    marks = [[Mark(i, outcomes[c], faults[c]) for i, c in enumerate(script) if c != "U"] for script in scripts]
    return decide(rule, count_up(listed, marks))


@given(unfinished_runs())
def test_a_clause_is_settled_exactly_when_every_completion_agrees(run):
    scripts, tags, rule = run
    for clause, result in zip(rule, decision_on(*run).clauses, strict=False):
        answers = {is_met(clause, whole, tags) for whole in completions(scripts)}
        assert result.holds == (answers.pop() if len(answers) == 1 else None)


@given(unfinished_runs())
def test_no_completion_overturns_a_ship_or_a_block(run):
    scripts, tags, rule = run
    verdict = decision_on(*run).verdict
    verdicts = {decision_on(whole, tags, rule).verdict for whole in completions(scripts)}
    assert verdict == "inconclusive" or verdicts == {verdict}
    if verdicts == {"ship"} and "P" in "".join(scripts) and all({"P", "F"} & set(script) for script in scripts):
        assert verdict == "ship"
