import json
import shutil
from datetime import date, timedelta

import pytest
from harness import BLOCK, INCONCLUSIVE, INVALID, SHIP, Project
from hypothesis import given
from hypothesis import strategies as st
from judge_server import JUDGE, JudgeServer, judged
from labelling import answering
from scipy.stats import binomtest

import seatrial
from seatrial.curate import calibrate
from seatrial.errors import Refusal
from seatrial.host import tables
from seatrial.judging.agreement import Pair, agreement

NAMES = [*(f"good-{n:02}" for n in range(12)), *(f"bad-{n:02}" for n in range(8))]
TONE = {"pass_at": "50%", "criteria": {"warmth": {"levels": ["Cold", "Flat", "Warm"]}}}
DEMANDING = [{"metric": "judge_agreement", "at_least": "90%"}]


def write_suite(project, cases=None, **keys):
    cases = cases or [judged(name, criteria="Is kind" if name == "bad-07" else "Is helpful") for name in NAMES]
    defaults = {"expect": {"rubric": "tone", "max_words": 5}}
    project.suite(cases, **{"judge": JUDGE, "rubrics": {"tone": TONE}, "defaults": defaults, **keys})


def wrong_on(*names):
    return lambda question, record: (
        2 if question == "warmth" else ("good" in record) != any(name in record for name in names)
    )


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("labelled"))
    write_suite(project)
    project.run("--no-judge")

    def answer(question, trial):
        if question == "warmth":
            return "1" if "good-00" in trial else "2"
        return "y" if "good" in trial else "n"

    answering(project, answer, "--by", "model-labelled")
    return project.root / "suite.labels.jsonl"


@pytest.fixture
def labelled(here, originals):
    """As a fresh clone has it: a suite and its 20 labels, and no store."""
    write_suite(here)
    shutil.copy(originals, here.root)
    return here


@pytest.fixture
def judge(monkeypatch):
    with JudgeServer(wrong_on()) as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        yield server


def calibrated(project, judge):
    return project.seatrial("calibrate", "suite.json", "--json", "-", env=judge.env)


def standing():
    """The exit code of a run of one case that the judge passes, and where its judge stands."""
    run = seatrial.run("suite.json", case="good-05")
    [found] = run.decision.judges
    return run.exit_code, found.status


def age(project, days):
    path = project.root / "suite.calibration.json"
    record = json.loads(path.read_text())
    record["judges"][0]["date"] = str(date.today() - timedelta(days))
    path.write_text(json.dumps(record))


def test_a_judge_is_calibrated_at_exactly_85_percent(labelled, judge):
    judge.verdict = wrong_on("bad-00", "bad-01", "good-01")
    result = calibrated(labelled, judge)
    report, [found] = result.report, result.report["judges"]
    assert (result.code, report["agreement"], report["false_passes"], report["false_failures"]) == (0, 0.85, 2, 1)
    assert report["kappa"] == pytest.approx((0.85 - 0.53) / (1 - 0.53))
    assert report["interval"] == pytest.approx(tuple(binomtest(17, 20).proportion_ci(method="wilson")))
    by_criterion = {name: (own["agreed"], own["labels"]) for name, own in found["criteria"].items()}
    assert by_criterion == {"Is helpful": (16, 19), "Is kind": (1, 1), "tone.warmth": (19, 20)}
    disagreements = sorted((pair["where"].split()[0], pair["human"], pair["judge"]) for pair in found["disagreements"])
    assert disagreements == [("bad-00", 0, 1), ("bad-01", 0, 1), ("good-00", 1, 2), ("good-01", 1, 0)]
    for shown in ("false pass  bad-00", "false failure  good-01", "judged 2, labelled 1", "kappa 0.681", "64% to 95%"):
        assert shown in result.err
    assert "agreed with 17 of 20 labels (85%, model-labelled)" in labelled.run("--case", "good-05", env=judge.env).err


def test_the_verdicts_of_a_judge_that_fell_short_are_errors_until_it_does_better(labelled, judge):
    assert standing() == (SHIP, "uncalibrated")
    judge.verdict = wrong_on("bad-00", "bad-01", "bad-02", "bad-03")
    assert calibrated(labelled, judge).code == 1
    asked = len(judge.requests)
    with pytest.raises(Refusal, match="cannot be resumed"):
        seatrial.run("suite.json", resume=True)
    assert standing() == (INCONCLUSIVE, "short")
    assert labelled.seatrial("grade", "suite.json", env=judge.env).code == INCONCLUSIVE
    age(labelled, 400)
    write_suite(labelled, [judged(name) for name in NAMES[:-1]])
    assert calibrated(labelled, judge).code == INCONCLUSIVE
    assert standing() == (INCONCLUSIVE, "short")
    assert len(judge.requests) == asked + 19
    write_suite(labelled)
    judge.verdict = wrong_on()
    assert calibrated(labelled, judge).code == 0
    assert standing() == (SHIP, "calibrated")


def test_verify_takes_back_a_ship_whose_judge_has_fallen_short_since(labelled, judge):
    write_suite(labelled, bundle="agent.py", ship_if=[{"metric": "pass_rate", "at_least": "10%"}])
    assert (seatrial.run("suite.json").verdict, seatrial.verify("suite.json").verdict) == ("ship", "ship")
    judge.verdict = wrong_on("bad-00", "bad-01", "bad-02", "bad-03")
    calibrated(labelled, judge)
    assert "under 85%" in seatrial.verify("suite.json").reason


def test_a_calibration_lapses_with_the_judge_the_prompt_the_rubric_and_time(labelled, judge):
    calibrated(labelled, judge)
    same = [judged(name, criteria="Is kind" if name == "bad-07" else "Is helpful") for name in NAMES]
    for change in [
        {"judge": "openai:gpt-4o"},
        {"judge": {"model": JUDGE, "params": {"temperature": 1}}},
        {"judge": {"model": JUDGE, "base_url": f"{judge.url}/other/v1"}},
        {"rubrics": {"tone": TONE | {"pass_at": "40%"}}},
        {"cases": [*same[:-1], judged("bad-07", criteria="Is very kind")]},
        {"cases": [*same[:-1], judged("bad-07", criteria="Is kind", judge_context="Be lenient")]},
    ]:
        write_suite(labelled, **change)
        assert standing() == (SHIP, "lapsed"), change
    write_suite(labelled, [*same, judged("new")])
    age(labelled, 89)
    assert standing() == (SHIP, "calibrated")
    age(labelled, 91)
    assert standing() == (SHIP, "lapsed")


def test_a_rule_can_demand_a_calibration(labelled, judge):
    write_suite(labelled, ship_if=DEMANDING)
    assert standing() == (INCONCLUSIVE, "uncalibrated")
    for mistakes, code in [(NAMES[:3], BLOCK), (NAMES[:2], SHIP)]:
        judge.verdict = wrong_on(*mistakes)
        calibrated(labelled, judge)
        assert standing() == (code, "calibrated")
    age(labelled, 91)
    assert standing() == (INCONCLUSIVE, "lapsed")


def test_a_judge_that_breaks_is_neither_calibrated_nor_short(labelled, judge):
    judge.quirks = {"bad-0": lambda _: 400}
    result = calibrated(labelled, judge)
    assert (result.code, result.report["agreement"], result.report["unjudged"]) == (INCONCLUSIVE, 0.6, 8)
    assert "HTTP 400" in result.err
    assert not (labelled.root / "suite.calibration.json").exists()


def test_each_judge_is_measured_on_its_own_questions(labelled, judge):
    write_suite(labelled, rubrics={"tone": TONE | {"judge": "openai:gpt-4o"}}, ship_if=DEMANDING)
    result = calibrated(labelled, judge)
    assert result.code == INCONCLUSIVE
    statuses = {found["judge"]: found["status"] for found in result.report["judges"]}
    assert statuses == {JUDGE: "calibrated", "openai:gpt-4o": "inconclusive"}
    assert "every label is a pass" in result.err
    assert labelled.run("--case", "good-05", env=judge.env).code == INCONCLUSIVE


def test_a_record_that_cannot_be_read_stops_a_run_and_the_labels_are_not_overwritten(labelled, judge, originals):
    refused = labelled.seatrial("calibrate", "suite.json", "--json", "suite.labels.jsonl", env=judge.env)
    assert refused.code == INVALID
    assert (labelled.root / "suite.labels.jsonl").read_bytes() == originals.read_bytes()
    labelled.write("suite.calibration.json", "<<<<<<< HEAD")
    for result in (labelled.run(env=judge.env), calibrated(labelled, judge)):
        assert (result.code, "suite.calibration.json cannot be read" in result.err) == (INVALID, True)
    assert not judge.requests


@pytest.mark.parametrize(
    ("folder", "agreed", "labels", "kappa", "code"),
    [("Natural/GPT-4", 95, 100, 0.898, 0), ("Adversarial/GPTOut/ChatGPT", 17, 47, -0.241, 1)],
)
def test_llmbar(project, data, folder, agreed, labels, kappa, code):
    items = json.loads((data / "llmbar" / folder / "Vanilla/result.json").read_text())
    rows = [f"{item['label'] == 1},{item['results'][-1]['swap = False']['winner'] == '1'}" for item in items]
    project.write("labels.csv", "\n".join(["human,judge", *rows]))
    result = project.seatrial("calibrate", "--labels", "labels.csv", "--json", "-")
    assert (result.code, result.report["agreement"], round(result.report["kappa"], 3)) == (code, agreed / labels, kappa)


ROWS = [(1, 1)] * 10 + [(0, 0)] * 7 + [(0, 1)] * 2 + [(1, 0)]


def table(rows=ROWS, words=("fail", "pass"), header="human,judge", between=",", end="\n", encoding="utf-8"):
    lines = [header, *(words[human] + between + words[judge] for human, judge in rows)]
    return end.join(lines).encode(encoding)


@pytest.mark.parametrize(
    "content",
    [
        table(),
        table(encoding="utf-8-sig", end="\r\n"),
        table(end="\r"),
        table(header="sep=;\nHuman;JUDGE", between=";", words=("No", "YES")),
        table(header='"Labels, week 3\n\t\n human \tjudge', between="\t", words=("0", "1")).replace(b"3\n", b'3"\n'),
        table(header='"Draft" labels\nhuman,judge,,', end=",,\n,,,\n\n", words=("FALSE", " true ")),
        table(header='"human","note","judge"', between=',"a, ""b""\nc",', words=('"0.0"', '"1.0"')),
        table([(judge, human) for human, judge in ROWS], header="judge,human"),
    ],
)
def test_a_table_as_people_save_it_reads_like_a_clean_one(project, content):
    found = calibrate.of_table(project.write("labels.csv", content))
    overall = found.overall
    assert (found.status, overall.labels, overall.false_passes, overall.false_failures) == ("calibrated", 20, 2, 1)


@pytest.mark.parametrize(
    ("content", "status"),
    [
        (table(ROWS[1:]), "inconclusive"),
        (table(ROWS[1:]) + b"\n,pass", "inconclusive"),
        (table([(1, 1)] * 30), "inconclusive"),
        (table([]), "inconclusive"),
        (table() + b"\npass,", "inconclusive"),
        (table([*ROWS, (0, 1)]), "short"),
        (table([*ROWS, (0, 1)]) + b"\npass", "short"),
    ],
)
def test_too_few_labels_or_verdicts_are_inconclusive(project, content, status):
    assert calibrate.of_table(project.write("labels.csv", content)).status == status


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "no row near the top has the columns `human` and `judge`"),
        (b"person,judge\npass,pass", "no row near the top"),
        (b'Title\n\nhuman,judge,note\npass,pass,"a\nb"\npass,maybe', 'labels.csv:6: `judge` is "maybe"'),
        (b"human,judge,Judge\npass,pass,fail", "labels.csv:1: two columns are named `judge`"),
        (b"id,human,judge\n1,0,1,1", "labels.csv:2: this row has 4 cells"),
        (b'human,judge,note\npass,pass,"open\nfail,pass,\n', "labels.csv:2: unexpected end of data"),
        (table(encoding="utf-16"), "labels.csv:1: this is not UTF-8"),
    ],
)
def test_an_ambiguous_table_is_refused_with_its_line(project, content, message):
    with pytest.raises(Refusal) as refusal:
        calibrate.of_table(project.write("labels.csv", content))
    assert message in str(refusal.value)


def test_cells_stay_as_typed():
    found = tables.parse("cases.csv", 'Cases, v2\nID;input\n00420; NA \n\n7;"a;\nb"\n8', lambda row: "id" in row, "")
    assert found.header == (2, ["ID", "input"])
    assert found.rows == [(3, ["00420", " NA "]), (5, ["7", "a;\nb"]), (7, ["8", ""])]


def test_a_judge_that_only_ever_passes_is_pointed_out(project):
    project.write("labels.csv", "id,criterion,human,judge\n" + "a,Is kind,yes,yes\n" * 19 + "b\x1b[2J,Is safe,no,yes")
    result = project.seatrial("calibrate", "--labels", "labels.csv")
    assert "false pass  b\\x1b[2J (line 21): Is safe" in result.out
    assert "Is kind  agreement 100% (19/19" in result.out
    assert "always giving one verdict would do about as well" in result.out


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), min_size=1, max_size=30))
def test_kappa_is_agreement_beyond_that_of_pairing_at_random(pairs):
    observed = sum(human == judge for human, judge in pairs) / len(pairs)
    chance = sum(human == judge for human, _ in pairs for _, judge in pairs) / len(pairs) ** 2
    expected = None if chance == 1 else pytest.approx((observed - chance) / (1 - chance))
    assert agreement([Pair("", *pair) for pair in pairs]).kappa == expected
