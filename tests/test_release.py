"""`verify`, `run --changed`, `notify` and `run --watch`."""

import os
import signal
import sqlite3
from contextlib import closing

import pytest
from agent_server import serve  # noqa: F401
from harness import BLOCK, INCONCLUSIVE, INVALID, SHIP, case, finish, git, lines_of, wait_for

import seatrial
from seatrial.api.stored import merge
from seatrial.release.retention import still_needed
from seatrial.store.runs import Store

# It answers with its prompt, unless the file `mood`, which is no part of it, says otherwise.
AGENT = """
    import os, pathlib, time
    HERE = pathlib.Path(__file__).parent
    def run(input):
        with open("calls", "a") as calls:
            calls.write(input + "\\n")
        while os.path.exists("hold"):
            time.sleep(0.01)
        mood = pathlib.Path("mood")
        return mood.read_text() if mood.exists() else (HERE / "prompt.md").read_text()
"""


def shop(project, cases=None, **keys):
    project.write("app/agent.py", AGENT)
    project.write("app/prompt.md", "ok")
    project.write("kb/vat.md", "19%")
    suite = {"agent": "app/agent.py:run", "trials": 2, "concurrency": 1, "bundle": ["app/", "kb/*.md"], **keys}
    project.write("suite.json", {**suite, "cases": cases or [case("a"), case("b")]})


def run(**options):
    return seatrial.run("suite.json", **options)


def verified():
    result = seatrial.verify("suite.json")
    return result.exit_code, result.reason


@pytest.fixture
def webhook(serve):  # noqa: F811
    def listen(request):
        posts.append(request.body)
        request.answer(b"ok", int(request.path.rpartition("/")[2]))

    posts = []
    return f"{serve(listen)}/T0KEN-of-the-hook", posts


def test_ship_block_notify_roll_back_verify_and_undo(project, webhook):
    url, posts = webhook
    shop(project, notify={"url": "${HOOK}"})
    project.env["HOOK"] = f"{url}/200"
    git(project.root, "init", "-q")
    git(project.root, "add", ".")
    git(project.root, "commit", "-qm", "Start")
    assert project.seatrial("verify", "suite.json").code == INCONCLUSIVE
    shipped = project.run("--changed")
    assert (shipped.code, shipped.run["skipped"], posts) == (SHIP, None, [])

    prompt = project.write("app/prompt.md", "no")
    blocked = project.run()
    assert blocked.code == BLOCK and "✗ a" in blocked.err and "contains" in blocked.err
    [post] = posts
    assert post["text"].startswith("BLOCK suite") and "• a: contains" in post["text"]
    assert project.seatrial("verify", "suite.json").code == BLOCK

    back = project.seatrial("rollback", "suite.json")
    assert (back.code, prompt.read_text()) == (0, "ok") and "restored app/prompt.md" in back.out
    checked = project.seatrial("verify", "suite.json")
    assert checked.code == SHIP and shipped.run["id"] in checked.out
    assert project.seatrial("rollback", "--undo", "suite.json").code == 0
    assert prompt.read_text() == "no"

    automatic = project.run("--rollback")
    assert (automatic.code, prompt.read_text()) == (BLOCK, "ok") and "Rolled back" in automatic.err
    assert "Rolled back" in posts[1]["text"]

    project.write("README.md", "unrelated")
    project.write("calls", "")
    skipped = project.run("--changed", "--junit", "r.xml", "--markdown", "r.md", "--html", "r.html")
    assert (skipped.code, lines_of(project.root / "calls")) == (SHIP, [])
    for text in (skipped.err, skipped.out, *((project.root / f"r.{end}").read_text() for end in ("xml", "md", "html"))):
        assert "nothing has changed since it shipped" in text
    project.write("kb/vat.md", "7%")
    assert project.run("--changed").run["skipped"] is None and len(lines_of(project.root / "calls")) == 4
    assert b"T0KEN" not in project.stored_bytes() and "T0KEN" not in blocked.text


def test_no_weakened_run_verifies(here, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "not-a-real-key")
    shop(here, ship_if=[{"metric": "pass_rate", "at_least": 0.25}])
    for options, flaw in [
        ({"case": "a"}, "filtered"),
        ({"trials": 1}, "fewer trials"),
        ({"stop_early": True}, "short of trials"),
    ]:
        assert run(**options).verdict == "ship"
        code, reason = verified()
        assert code == INCONCLUSIVE and flaw in reason
    seatrial.grade("suite.json")
    assert verified()[0] == INCONCLUSIVE and "after the fact" in verified()[1]
    assert run(trials=3, no_judge=True).verdict == "ship" and verified()[0] == SHIP  # It has no judge to skip.

    shop(here, [case("a", expect={"contains": "ok", "criteria": "Is polite"})], judge="openai:m")
    assert run(no_judge=True).verdict == "ship" and "skipped the judge" in verified()[1]
    shop(here, [case("c")])
    assert run(threshold="10%").verdict == "ship" and "--threshold" in verified()[1]
    shop(here, variants={"old": {}, "new": {}})
    assert run().verdict == "ship" and "variant" in verified()[1]
    here.write("system.md", "Be brief")
    shop(here, [case("a", stub=[{"say": "ok"}])], agent={"model": "openai:m", "system": "system.md"})
    assert run(stub=True).verdict == "ship" and "stub" in verified()[1]


def test_only_the_suites_own_baseline_counts(here):
    shop(here, [case("a")], ship_if=["no_regression"])
    assert here.seatrial("baseline", "suite.json").code == 0
    assert "only a baseline" in verified()[1]
    assert run(baseline=next(Store(create=False).history()).info.id).verdict == "ship"
    assert "another baseline" in verified()[1]
    assert run().verdict == "ship" and verified()[0] == SHIP
    (here.root / "suite.baseline.json").unlink()
    assert verified()[0] == INCONCLUSIVE and "the baseline" in verified()[1]


def test_a_later_block_revokes_even_if_filtered_and_is_still_shown_after_the_next_ship(here):
    shop(here)
    first = run()
    mood = here.write("mood", "no")
    blocked = run(case="b", trials=1, rollback=True)
    assert "only a full run" in blocked.decision.notes[-1]
    assert verified()[0] == BLOCK and blocked.id in verified()[1]
    assert still_needed(Store(create=False)).runs == {first.id, blocked.id}
    mood.unlink()
    run(case="b")
    assert verified()[0] == BLOCK
    assert run(changed=True).skipped is None
    result = here.seatrial("verify", "suite.json")
    assert result.code == SHIP and f"earlier BLOCK in run {blocked.id}" in result.out


def test_an_old_run_that_is_resumed_into_a_block_revokes_a_newer_ship(here):
    shop(here, [case("a")])
    old = run()
    with closing(sqlite3.connect(".seatrial/store.db")) as database, database:
        database.execute("DELETE FROM seatrial_trials")
        database.execute("UPDATE seatrial_runs SET seconds = NULL, verdict = NULL, decision = NULL")
    assert "not finished" in verified()[1]
    run()
    here.write("mood", "no")
    assert run(resume=old.id).verdict == "block" and verified()[0] == BLOCK


def test_whatever_could_change_the_verdict_ends_the_verification(here, monkeypatch):
    checks = {"python": "check.py:fine", "command": ["sh", "./check.sh"]}
    keys = {"env": {"MODEL": "${MODEL}", "KEY": "${SHOP_KEY}"}, "trials": 1}
    shop(here, [case("a", expect=checks)], **keys)
    here.write("check.py", "import helper\nfine = lambda transcript: True")
    here.write("helper.py", "")
    here.write("check.sh", "true")
    monkeypatch.setenv("MODEL", "big")
    monkeypatch.setenv("SHOP_KEY", "the-first-key")
    assert run().verdict == "ship"
    monkeypatch.setenv("SHOP_KEY", "the-second-key")
    assert verified()[0] == SHIP

    def is_noticed(words):
        code, reason = verified()
        return code == INCONCLUSIVE and words in reason

    for name in ("check.py", "helper.py", "check.sh", "app/prompt.md", "kb/new.md"):
        path = here.root / name
        was = path.read_bytes() if path.exists() else None
        path.write_text("# edited")
        assert is_noticed(name)
        path.unlink() if was is None else path.write_bytes(was)
    (here.root / "kb/vat.md").chmod(0o755)
    assert is_noticed("kb/vat.md")
    (here.root / "kb/vat.md").chmod(0o644)
    monkeypatch.setenv("MODEL", "sml")
    assert is_noticed("variable")
    monkeypatch.setenv("MODEL", "big")
    shop(here, [case("a", "other", expect=checks)], **keys)
    assert is_noticed("the cases")
    shop(here, [case("a", expect=checks)], ship_if=[{"metric": "errors", "at_most": 0}], **keys)
    assert is_noticed("the rule")
    shop(here, [case("a", expect=checks)], **keys)
    assert verified()[0] == SHIP


def test_a_bundle_that_is_edited_during_its_run_does_not_verify_even_if_the_edit_is_taken_back(here):
    shop(here)
    hold = here.write("hold", "")
    process = here.start("run", "suite.json")
    wait_for(lambda: lines_of(here.root / "calls"))
    here.write("kb/vat.md", "0%")
    here.write("kb/vat.md", "19%")
    hold.unlink()
    result = finish(process)
    assert result.code == SHIP and "edited while" in result.out
    assert verified()[0] == INCONCLUSIVE and "edited while" in verified()[1]


def test_a_merged_run_is_full_but_merging_again_lifts_no_revocation(here, webhook):
    url, posts = webhook
    shop(here, notify={"url": f"{url}/200"})
    shards = [run(shard=f"{number}/2").id for number in (1, 2)]
    assert "one shard" in verified()[1]
    assert merge(shards[:1])[0].verdict == "inconclusive" and len(posts) == 1
    assert merge(shards)[0].verdict == "ship"
    with pytest.raises(seatrial.Refusal, match="no `verify` has seen"):
        seatrial.rollback("suite.json")
    assert verified()[0] == SHIP
    here.write("app/prompt.md", "no")
    assert seatrial.rollback("suite.json").restored == ["app/prompt.md"]
    here.write("mood", "no")
    run(case="a")
    assert here.seatrial("merge", *shards).code == SHIP and verified()[0] == BLOCK


def test_a_new_version_of_the_agents_program_ends_the_verification(here, monkeypatch):
    shop(here, agent={"command": ["echo", "ok"], "version": ["printenv", "PROGRAM"]})
    monkeypatch.setenv("PROGRAM", "1.0")
    assert (run().verdict, seatrial.verify("suite.json").verdict) == ("ship", "ship")
    monkeypatch.setenv("PROGRAM", "2.0")
    assert "the agent's `version`" in seatrial.verify("suite.json").reason


def test_old_shards_of_another_store_lift_no_revocation(here, monkeypatch):
    shop(here)
    with monkeypatch.context() as elsewhere:
        elsewhere.setenv("SEATRIAL_STORE", "sqlite:///shard.db")
        run(shard="1/1")
    here.write("mood", "no")
    assert (run().verdict, merge(["shard.db"])[0].verdict) == ("block", "ship")
    assert seatrial.verify("suite.json").verdict == "block"


def test_a_webhook_that_the_agent_echoes_is_redacted(here, monkeypatch):
    monkeypatch.setenv("HOOK", "http://127.0.0.1:9/services/T0/B0/hunter2")
    shop(here, notify={"url": "${HOOK}"})
    here.write("mood", "ok " + os.environ["HOOK"])
    assert run().cases[0].trials[0].output == "ok [redacted:HOOK]"


def test_each_needs_a_bundle_that_names_files(here):
    here.suite([case("ok")])
    for call in (seatrial.verify, seatrial.rollback, lambda _: run(changed=True), lambda _: run(rollback=True)):
        with pytest.raises(seatrial.Refusal, match=r"suite.json:\d+: .* has no `bundle`"):
            call("suite.json")
    here.suite([case("ok")], bundle=["promts/"])
    result = here.seatrial("verify", "suite.json")
    assert result.code == INVALID and "`promts/` in `bundle` names no file" in result.err


def test_a_webhook_gets_text_and_never_changes_the_verdict(here, webhook, monkeypatch):
    url, posts = webhook
    shop(here, [case("<!channel> & @here")], notify={"url": "${HOOK}"}, trials=1)
    here.write("mood", "no")
    for hook, told in [
        ("", "skipped: HOOK is empty"),
        ("hooks.example/T0KEN", "must start with"),
        ("http://[T0KEN", "could not be reached"),
        (f"{url}/500", "answered 500"),
        (f"{url}/200\n", "posted"),
    ]:
        monkeypatch.setenv("HOOK", hook)
        result = run()
        assert result.verdict == "block" and told in result.decision.notes[-1]
        assert "T0KEN" not in result.decision.notes[-1]
    assert len(posts) == 2 and posts[1]["mrkdwn"] is False
    assert "&lt;!channel&gt; &amp; @" in posts[1]["text"] and "<" not in posts[1]["text"]
    assert "@here" not in posts[1]["text"]


def test_watch_runs_once_for_each_change_and_outlives_an_invalid_suite(project):
    shop(project, ["cases/*.json"], trials=1)
    project.write("cases/a.json", case("a"))
    log, calls = project.root / "log", project.root / "calls"

    def after(runs):
        wait_for(lambda: log.read_text().count("Watching") >= runs)
        return lines_of(calls)

    with log.open("w") as file:
        process = project.start("run", "suite.json", "--watch", "--junit", "app/r.xml", stdout=file, stderr=file)
    try:
        assert after(1) == ["a"]
        project.write("cases/b.json", "{")
        assert after(2) == ["a"] and "cases/b.json:1" in log.read_text()
        project.write("cases/b.json", case("b"))
        assert after(3) == ["a", "a", "b"]
        hold = project.write("hold", "")
        project.write("kb/new.md", "new")
        wait_for(lambda: len(lines_of(calls)) == 4)
        project.write("app/prompt.md", "no")
        hold.unlink()
        assert after(5) == ["a", *"ab" * 3] and "BLOCK" in log.read_text()
        os.kill(process.pid, signal.SIGINT)
        assert process.wait(60) == 130
    finally:
        process.kill()
        process.wait()
