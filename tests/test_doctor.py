"""`seatrial doctor` names what is wrong with a suite, and leaves a sound case alone."""

from datetime import date, timedelta

from harness import case

from seatrial.judging import calibration
from seatrial.results import Options
from seatrial.runner.model_access import judges_of
from seatrial.suite.loader import load
from seatrial.suite.models import resolve
from seatrial.values import digest

AGENT = """
import seatrial

def run(input):
    open("asked", "a").write("x")
    return seatrial.Reply({"total": 952, "to": "Kim"}, calls=[{"name": "bill", "args": {"amount": 800}}])

def knows_total(transcript):
    return isinstance(transcript.output, dict) and transcript.output["total"] == 952

def anything(transcript):
    return True
"""
STRICT = {"output": {"total": 952, "to": "Kim"}, "only_calls": {"bill": {"amount": 800}}, "call_counts": {"bill": 1}}


def examine(project, *args):
    result = project.seatrial("doctor", "suite.json", "--json", "-", *args)
    [health] = result.report["suites"]
    assert all(finding["advice"] in result.err for finding in health["findings"])
    return result, health


def named(health, kind, saying=""):
    findings = [found for found in health["findings"] if found["kind"] == kind and saying in found["message"]]
    return {item["name"]: item["detail"] for found in findings for item in found["items"]}


def test_without_a_run_it_reads_the_cases_and_calls_and_stores_nothing(project):
    long = "Please refund order 17 because the parcel came late and broken"
    project.suite(
        [
            case("never", expect={"never_calls": "mail", "never_contains": "sorry", "max_cost": 1, "unchanged": True}),
            case("code", expect={"python": "agent.py:anything"}),
            case("real-code", expect={"python": "agent.py:knows_total"}),
            case("judged", expect={"never_calls": "mail", "criteria": "Declines"}),
            {"id": "turns", "turns": [{"input": "a", "expect": {"max_words": 5}}, "b"]},
            {"id": "real-turns", "turns": [{"input": "c", "expect": {"min_words": 1}}, "d"]},
            case("first", long, tags=["live"]),
            case("shouted", long.upper() + "!", expect={"calls": "bill"}),
            case("reworded", long.replace("parcel", "package")),
            case("contrast", long.replace("17", "18"), expect={"contains": "no"}),
            case("elsewhere", long, given={"state": {"late": False}}),
            case("off", skip="later", tags=["live", "dead"], expect={"calls": "wipe"}),
        ],
        AGENT,
        tools={name: {"returns": 1} for name in ("mail", "bill", "wipe")},
        judge="openai:any",
    )
    result, health = examine(project, "--strict")
    assert list(named(health, "idle")) == ["never", "code", "turns"]
    assert list(named(health, "duplicate")) == ["shouted", "reworded"]
    assert (list(named(health, "tool")), list(named(health, "tag"))) == (["wipe"], ["dead"])
    assert list(named(health, "buckets")) == ["edge", "adversarial", "regression"]
    assert named(health, "calibration") == {"openai:any": "has not been calibrated"}
    assert (result.code, health["share_caught"], health["with_trials"]) == (1, None, 0)
    assert not (project.root / "asked").exists()
    assert not (project.root / ".seatrial").exists()


def test_planted_faults_tell_weak_checks_from_strict_ones(project):
    cases = [
        case("strict", expect=STRICT),
        case("weak", expect={"contains": "Kim"}),
        case("code", expect={"python": "agent.py:knows_total", "max_calls": 1}),
        {"id": "turns", "turns": [{"input": "a", "expect": STRICT}, {"input": "b", "expect": {"calls": "bill"}}]},
        case("tightened", expect={"contains": "Kim"}),
    ]
    project.suite(cases, AGENT)
    project.run()
    cases[-1]["expect"] = {"contains": "Ana"}
    project.suite(cases, AGENT)
    asked, runs = (project.root / "asked").read_text(), project.seatrial("runs").out.count("suite")
    result, health = examine(project)
    assert list(named(health, "missed_fault", "dropped")) == ["weak", "code"]
    assert named(health, "missed_fault", "repeated") == {
        "weak": "it passes if bill is called once more",
        "turns": "it passes if turn 2: bill is called once more",
    }
    assert named(health, "missed_fault", "null")["code"] == "it passes if bill.amount is null, or if output.to is null"
    assert "output.total is 953, not 952" in named(health, "missed_fault", "number")["weak"]
    assert list(named(health, "missed_fault", "should not")) == ["weak", "turns"]
    assert "strict" not in named(health, "missed_fault")
    # Eight faults fit one turn. `strict` catches 8, `weak` 1, `code` 4, and `turns` 8 and 1.
    assert (result.code, health["with_trials"], health["share_caught"]) == (0, 4, 22 / 40)
    assert ((project.root / "asked").read_text(), project.seatrial("runs").out.count("suite")) == (asked, runs)


def test_a_fault_whose_effect_cannot_be_seen_is_neither_caught_nor_missed(project):
    tools = {"pay": {"python": "agent.py:pay"}}
    code = """
        def pay(state, n):
            state["paid"] += n

        def run(input, trial):
            trial.call("pay", n=5)
            return "ok"
    """
    project.suite(
        [case("a", given={"state": {"paid": 0, "other": 1}}, expect={"state": {"paid": 5}})], code, tools=tools
    )
    project.run()
    _, health = examine(project)
    assert health["faults"]["repeated_call"] == {"caught": 0, "missed": 0, "untested": 1}
    assert health["faults"]["changed_number"] == {"caught": 1, "missed": 0, "untested": 0}
    assert not named(health, "missed_fault")
    assert not named(health, "tool")


def test_flipping_is_told_from_a_plain_regression(project):
    code = """
        def run(input, trial):
            day = int(open("day").read())
            return "ok" if {"steady": 1, "broke": day < 2, "daily": day % 2, "coin": trial.index}[input] else "no"
    """
    project.suite([case(name) for name in ("steady", "broke", "daily", "coin")], code, trials=2)
    for day in "123":
        project.write("day", day)
        project.run()
    assert named(examine(project)[1], "flipping") == {
        "daily": "passed 4 of 6 trials with one agent, in 3 runs",
        "coin": "passed 3 of 6 trials with one agent, in 3 runs",
    }


def test_a_calibration_lapses(project):
    project.suite([case("a", expect={"criteria": "Is kind"})], judge="openai:any")
    suite = load(project.root / "suite.json", Options())
    [panel] = calibration.panels(suite.cases, {digest(each): resolve(each) for each in judges_of(suite.cases)}).values()
    for age, has_lapsed in ((1, False), (91, True)):
        day = date.today() - timedelta(days=age)
        measured = calibration.Calibration(panel.name, panel.setup, list(panel.questions), day, 20, 19, 0.9, [])
        calibration.record(suite, panel, measured)
        assert ["lapsed" in text for text in named(examine(project)[1], "calibration").values()] == [True] * has_lapsed
