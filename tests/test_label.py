import shutil

import pytest
from harness import INVALID, case
from judge_server import JUDGE, JudgeServer, judged
from labelling import answering, saved, typing

from seatrial.curate import labels
from seatrial.store.runs import Store

TONE = {"tone": {"pass_at": "50%", "criteria": {"warmth": {"levels": ["Cold", "Flat", "Warm"]}}}}


def stored(project, cases, env=None, **keys):
    project.suite(cases, judge=JUDGE, **keys)
    with JudgeServer(lambda question, record: 2 if question == "warmth" else "good" in record) as judge:
        return project.run(env=judge.env | (env or {}))


def test_the_verdict_is_hidden_until_the_answer_is_given(project):
    stored(project, [judged("a", "bad", contains="bad")])
    asked, noted, after = answering(project, lambda *_: "y")
    assert "agent │ bad" in asked
    assert not any(sign in asked + noted for sign in ("✗", "✓", "fail", "As the record shows"))
    assert "the judge: ✗ criteria: Is helpful: As the record shows." in after
    assert "Next: seatrial calibrate suite.json" in after


def test_it_offers_as_many_failures_as_passes_and_no_trial_twice(project):
    agent = "def run(input):\n    assert input != 'crash'\n    return input\n"
    cases = [*(judged(f"good-{n}") for n in range(30)), *(judged(f"bad-{n}") for n in range(5))]
    stored(project, [*cases, judged("crash"), case("ok")], code=agent, trials=3)
    typing(project, "y\n\n" * 10, "--limit", "10")
    assert sorted(label["case"][:3] for label in saved(project)) == ["bad"] * 5 + ["goo"] * 5
    typing(project, "y\n\n" * 100, "--limit", "100")
    assert sorted(label["case"] for label in saved(project)) == sorted(found["id"] for found in cases)
    assert "No stored trial is left to label" in typing(project, "").out


def test_a_label_is_kept_with_its_transcript_and_no_secret(project):
    env = {"SHOP_TOKEN": "very-secret-value"}
    text = "good very-secret-value \x1b[2J \u2028 " + "x" * 5000 + " the end"
    run = stored(project, [judged("a", text, rubric="tone")], env, rubrics=TONE).run
    result = typing(project, "what?\n\nN\n3\n1\nIt gave away very-secret-value\n", "--by", "model-labelled", env=env)
    assert "x the end" in result.out
    assert "2  Warm" in result.out
    assert "\x1b" not in result.out
    written = (project.root / "suite.labels.jsonl").read_text()
    assert "very-secret-value" not in written + result.out
    [label] = labels.read(labels.open_suite(project.root / "suite.json")).values()
    assert label.answers == {"Is helpful": 0, "tone.warmth (0-2)": 1}
    assert (label.by, label.run, label.format) == ("model-labelled", run["id"], 1)
    assert label.note == "It gave away [redacted:SHOP_TOKEN]"
    assert label.transcript.output == text.replace("very-secret-value", "[redacted:SHOP_TOKEN]")


@pytest.mark.parametrize(("keys", "kept"), [("y\n\nq\ny\n\n", 1), ("s\nn\n\n", 1), ("y\n\nn", 2), ("", 0)])
def test_leaving_or_skipping_loses_no_answer_and_invents_none(project, keys, kept):
    project.suite([case("a"), case("b"), case("c")])
    project.run()
    assert typing(project, keys).code == 0
    assert len(saved(project)) == kept


def test_a_note_on_a_trial_that_no_judge_checks_can_be_looked_up(here):
    here.suite([case("a"), case("b")])
    run = here.run().run["id"]
    typing(here, "n\nRefunded twice\n", run, "--case", "b")
    suite = labels.open_suite("suite.json")
    [a], [b] = (list(Store(create=False).trials(run, position)) for position in (0, 1))
    assert labels.label_of(suite, "a", a.transcript) is None
    assert labels.label_of(suite, "b", b.transcript).note == "Refunded twice"


def test_only_what_is_new_is_asked_again_and_a_label_can_be_changed(project):
    stored(project, [judged("good", rubric="tone")], rubrics=TONE)
    typing(project, "y\n2\nFirst\n", "--by", "model-labelled")
    shutil.rmtree(project.root / ".seatrial")
    path = project.root / "suite.labels.jsonl"
    path.write_bytes(b"\xef\xbb\xbf\r\n" + path.read_bytes().strip())
    reworded = {"tone": {"pass_at": "50%", "criteria": {"warmth": {"levels": ["Icy", "Plain", "Kind"]}}}}
    project.suite([judged("good", criteria=["Is helpful", "Is brief"], rubric="tone")], judge=JUDGE, rubrics=reworded)

    def only_label():
        [label] = labels.read(labels.open_suite(project.root / "suite.json")).values()
        return [*label.answers.values()], label.note, label.by

    assert typing(project, "n\n\n").out.count("quit>") == 1
    assert only_label() == ([1, 2, 0], "First", "model-labelled, person")
    typing(project, "n\ny\n0\nSecond\n", "--again")
    assert only_label() == ([0, 0, 1], "Second", "person")


def test_refusals_name_the_mend_and_leave_the_file_alone(project):
    project.suite([case("a")])

    def refusal(*args):
        result = typing(project, "y\n\n", *args)
        assert result.code == INVALID
        return result.err

    assert "seatrial run" in refusal()
    project.write("other.json", {"agent": "agent.py:run", "cases": [case("a")]})
    assert "is of other, not suite" in refusal(project.run(suite="other.json").run["id"])
    assert "no run of suite" in refusal()
    assert "--case" in refusal("--case", "z")
    for line, message in [("<<<<<<< HEAD", "suite.labels.jsonl:2 cannot be read"), ('{"format": 2}', "Upgrade")]:
        path = project.write("suite.labels.jsonl", f" \n{line}".encode())
        assert message in refusal()
        assert path.read_text() == f" \n{line}"
