"""The two full examples, as `init --template` writes them."""

from collections import Counter

from harness import BLOCK, INVALID, SHIP
from judge_server import JUDGE, JudgeServer, questions_in


def test_triage_ships_at_18_of_20_and_not_at_17(project):
    started = project.seatrial("init", "--template", "triage")
    assert project.seatrial(*started.out.splitlines()[-1].split()[2:]).code == SHIP

    def judged_with_poor(*words):
        with JudgeServer(lambda _, record: 1 if any(word in record for word in words) else 3) as judge:
            result = project.run(
                "--trials", "1", suite="evals/triage.yaml", env=judge.env | {"JUDGE": JUDGE + words[0][:3]}
            )
        assert {len(questions_in(request)) for request in judge.requests} == {6}
        return result

    result = judged_with_poor("dark mode", "200 seats")
    assert (result.code, result.run["counts"]["cases_passed"]) == (SHIP, 18)
    buckets = Counter(case["bucket"] for case in result.run["cases"])
    assert buckets == {"common": 12, "edge": 4, "adversarial": 3, "regression": 1}
    assert judged_with_poor("accountant", "dark mode", "200 seats").code == BLOCK


def test_extraction_catches_a_field_that_turns_null(project):
    project.seatrial("init", "--template", "extraction")
    result = project.run(suite="evals/extraction.yaml")
    assert (result.code, result.run["metrics"]["pass_rate"]) == (SHIP, 1)
    assert set(result.run["tags"]) == {"input-robustness", "output-fidelity", "tool-calls", "performance-and-cost"}
    result = project.run(suite="evals/extraction.yaml", env={"DROP_DATE": "1"})
    assert result.code == BLOCK
    assert "fields: needed_by is null" in result.reasons("every-field")
    assert "schema" not in result.reasons("every-field")
    assert project.seatrial("init", "--template", "extraction").code == INVALID
