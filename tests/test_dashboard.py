"""The dashboard in Chromium, and its guards over plain HTTP. One project and one server serve most of the tests."""

import json
import re
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from urllib.parse import urlencode

import pytest
from harness import INVALID, Project, case, finish, wait_for
from judge_server import JUDGE, JudgeServer, judged
from labelling import saved
from playwright.sync_api import expect, sync_playwright
from postgres import sql
from viewing import viewing

from seatrial.reports import sides
from seatrial.transcript import Call, Message, Transcript

TOKEN = "a-token-of-ample-length"
HOSTILE = '<img src=x onerror="document.title=1"><script>document.title=1</script>{{ 7*7 }}\x1b[2J'
ODD_NAME = '../a b/<i>&#?"'

SHOP = """
import os
from seatrial import Reply

def run(input, trial):
    amount = int(open("amount.txt").read()) if trial.case_id == "refund" else 40
    trial.state["paid"] = amount
    calls = [{"name": "find", "args": {"id": 7}, "result": "lost"}, {"name": "refund", "args": {"amount": amount}}]
    is_off = trial.case_id == "wavering" and trial.index == 1
    return Reply("no" if is_off else f"ok, {input}", calls=calls, usage={"cost": 0.02})
"""
SHOP_SUITE = """
# The shop's cases.
agent: shop.py:run
trials: 2
bundle: [shop.py, amount.txt]
ship_if: [{metric: pass_rate, at_least: 80%}]
cases:
  - {id: refund, why: Money is lost., tags: [money], input: My parcel is lost, expect: {state: {paid: 40}}}
  - {id: wavering, bucket: edge, input: Hello, expect: {contains: ok}}
  - {id: steady, input: GREETING, expect: {contains: ok}}
  - {id: later, skip: not yet, input: Hi, expect: {contains: ok}}
"""
TONE = {"tone": {"pass_at": "50%", "criteria": {"warmth": {"levels": ["Cold", "Flat", "Warm"]}}}}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """`shop` ships, blocks after an edit, and ships when filtered. `suite` has a judge, and the third is hostile."""
    project = Project(tmp_path_factory.mktemp("site"))
    project.write("shop.py", SHOP)
    runs = []
    for amount, greeting, flags in (("40", "Ahoy", []), ("80", "Moin", []), ("80", "Moin", ["--case", "steady"])):
        project.write("amount.txt", amount)
        project.write("shop.yaml", SHOP_SUITE.replace("GREETING", greeting))
        runs.append(project.run(*flags, suite="shop.yaml").run["id"])
    cases = [judged(f"c{n}", f"{'good' if n % 2 else 'poor'} {n}", rubric="tone") for n in range(20)]
    project.suite(cases, judge=JUDGE, rubrics=TONE)
    odd = [case(HOSTILE, why=HOSTILE, tags=[HOSTILE], bucket=HOSTILE), *(case(f"ok-{n}") for n in range(120))]
    project.write("odd.json", {"name": ODD_NAME, "agent": "agent.py:run", "trials": 1, "cases": odd})
    with JudgeServer(lambda question, record: 2 if question == "warmth" else "good" in record) as judge:
        ids = {run["suite"]: run["id"] for run in project.run("odd.json", env=judge.env).report["runs"]}
        with viewing(project, env=judge.env) as view:
            good, bad, part = runs
            yield SimpleNamespace(
                project=project, judge=judge, ask=view.ask, url=view.url, good=good, bad=bad, part=part, ids=ids
            )


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        expect.set_options(timeout=60_000)
        yield playwright.chromium.launch(executable_path=chromium).new_page(reduced_motion="reduce")


@pytest.fixture
def tab(browser):
    """No page may break its content policy, throw, or fetch from elsewhere."""
    troubles = []
    listeners = {
        "console": lambda message: (
            message.type == "verbose" or "status of 40" in message.text or troubles.append(message.text)
        ),
        "pageerror": lambda error: troubles.append(error),
        "request": lambda request: request.url.startswith("http://127.0.0.1:") or troubles.append(request.url),
    }
    browser.set_default_timeout(60_000)
    browser.set_viewport_size({"width": 1200, "height": 800})
    for event, listener in listeners.items():
        browser.on(event, listener)
    yield browser
    browser.goto("about:blank")
    for event, listener in listeners.items():
        browser.remove_listener(event, listener)
    assert not troubles


def click(tab, name):
    with tab.expect_navigation():
        tab.locator("main :is(a, button)").get_by_text(name, exact=True).first.click()


def press(tab, key):
    with tab.expect_navigation():
        tab.keyboard.press(key)


def rows(tab):
    return tab.locator(".grid .id").all_inner_texts()


def test_a_suite_shows_its_last_whole_verdict_and_its_trends(site, tab):
    tab.goto(site.url)
    tile = tab.locator(".tile", has_text="shop")
    expect(tile.locator("header .badge")).to_have_text("block")
    expect(tile.locator(".since")).to_have_text(f"Since: ship run {site.part} filtered")
    assert tile.locator(".badge.ship").count() == 0
    click(tab, "shop")
    captions = [" ".join(text.split()) for text in tab.locator("figcaption").all_inner_texts()]
    assert captions[:2] == ["Pass rate 50%", "pass^2: 2 passes in a row 33%"] and captions[3] == "Cost a trial $0.02"
    points = tab.locator(".chart").first.locator("title").all_text_contents()
    assert points == [f"83% · run {site.good}", f"50% · run {site.bad} · the bundle changed"]
    tab.get_by_label(f"A: {site.good}").check()
    tab.get_by_label(f"B: {site.bad}").check()
    click(tab, "Compare A with B")
    expect(tab.locator("h1")).to_have_text("1 worse, 0 better, 1 the same")


def test_a_run_is_filtered_and_opened_by_keyboard(site, tab):
    tab.goto(f"{site.url}/runs/{site.bad}")
    expect(tab.locator("h1")).to_have_text("BLOCK shop")
    expect(tab.locator(".clauses li")).to_contain_text(["missed pass_rate at least 80%"])
    assert rows(tab) == ["refund", "wavering", "later", "steady"]
    assert tab.locator(".grid .cell").all_inner_texts() == list("✗✗✓✗✓✓")
    for field, choice, found in (
        ("Outcome", "flaky", "wavering"),
        ("Bucket", "edge", "wavering"),
        ("Tag", "money", "refund"),
    ):
        tab.get_by_label(field, exact=True).select_option(choice)
        click(tab, "Filter")
        assert rows(tab) == [found]
        tab.get_by_label(field, exact=True).select_option("")
    tab.locator("h1").click()
    tab.keyboard.type("/PARCEL expected")
    press(tab, "Enter")
    assert rows(tab) == ["refund"]
    tab.keyboard.press("j")
    press(tab, "Enter")
    for text in ("Trial 0: fail", "Money is lost.", "paid is 80, expected 40", "+ paid: 80", 'refund {"amount": 80}'):
        expect(tab.locator("main")).to_contain_text(text)
    press(tab, "]")
    expect(tab.locator(".whole h2")).to_contain_text("Trial 1: fail")
    link = tab.get_by_text("All of it as JSON").get_attribute("href")
    assert json.loads(site.ask(link).text)["transcript"]["state"] == {"paid": 80}
    press(tab, "u")
    assert tab.url.endswith(site.bad)


def test_two_runs_lead_to_the_first_difference(site, tab):
    tab.goto(f"{site.url}/runs/{site.bad}")
    press(tab, "c")
    for text in ("Changed: amount.txt", "with amount=80, which was 40", "1 edited case: steady"):
        expect(tab.locator("main")).to_contain_text(text)
    click(tab, "refund")
    expect(tab.locator(".flag")).to_have_text(["First difference"])
    expect(tab.locator("#difference mark")).to_have_text(["40", "80"])
    tab.goto(f"{site.url}/runs/{site.bad}/1")
    click(tab, "Beside trial 0 (pass)")
    expect(tab.locator("#difference mark")).to_have_text(["ok, Hello", "no"])
    tab.get_by_label("After: trials").get_by_label("Trial 0: pass").click()
    expect(tab.get_by_role("status")).to_contain_text("exactly the same")


def test_a_case_has_its_history_versions_and_flakiness(site, tab):
    tab.goto(f"{site.url}/runs/{site.bad}/1")
    click(tab, "History")
    expect(tab.locator(".figures .value")).to_have_text(["50%", "2 of 2 runs", "0"])
    tab.goto(f"{site.url}/case?suite=shop&case=steady")
    expect(tab.locator("tbody tr")).to_contain_text(["v2", "v2", "v1"])
    expect(tab.locator(".versions .changes")).to_have_text('~ input: "Ahoy" → "Moin"')


def test_labels_are_blind_and_calibrate_the_judge(site, tab):
    tab.goto(f"{site.url}/judge?suite=suite")
    expect(tab.get_by_role("status")).to_contain_text("has not been calibrated")
    click(tab, "Label")
    tab.get_by_label("Your name").fill("model-labelled")
    click(tab, "Start labelling")
    expect(tab.locator("legend")).to_have_count(2)
    sitting, is_good = tab.url.removeprefix(site.url)[:-1], "good" in tab.locator(".record").inner_text()
    blind = [site.ask(f"{sitting}{n}").text for n in range(1, 21)]
    assert not re.search(f"As the record|[✓✗]|pass|fail|{site.ids['suite']}", "".join(blind))
    assert len({re.sub(r"good|poor|[\d.]+", "", text) for text in blind}) == 1  # Nor does anything else differ.
    tab.keyboard.type(("n" if is_good else "y") + "2")
    press(tab, "Enter")
    expect(tab.locator(".form")).to_contain_text("Is helpful")
    expect(tab.locator(".form .checks li.fail")).to_have_count(0 if is_good else 1)
    expect(tab.locator(".form .checks")).to_contain_text("criteria")
    site.ask(f"{sitting}1", {"answer0": int(is_good), "answer1": 2})  # Too late: the verdict has been seen.
    [label] = saved(site.project)
    assert (label["answers"], label["by"]) == (
        {"Is helpful": int(not is_good), "tone.warmth (0-2)": 2},
        "model-labelled",
    )
    press(tab, "Enter")
    press(tab, "s")
    assert tab.url.endswith("/3")
    assert site.ask(f"{sitting}2", {"answer0": 1, "answer1": 3}).status == 400
    for n in range(2, 21):
        site.ask(f"{sitting}{n}", {"answer0": int("good" in blind[n - 1]), "answer1": 2})
    tab.goto(f"{site.url}{sitting}21")
    expect(tab.locator(".empty")).to_contain_text("20 labels saved")
    click(tab, "Measure the judge")
    released, verdict = threading.Event(), site.judge.verdict
    site.judge.verdict = lambda *asked: released.wait(120) and verdict(*asked)
    click(tab, "Calibrate")
    expect(tab.locator("#working")).to_be_visible()
    assert site.ask("/").status == 200 and site.ask("/judge", {"suite": "suite"}).status == 303
    released.set()
    expect(tab.locator(".lines")).to_contain_text("agreement 95% (19/20")
    expect(tab.get_by_role("status")).to_contain_text("Every judge of this suite is calibrated")
    assert len(site.judge.asked_about("good 19")) == 2  # By the run, and once more for two clicks.

    site.ask(f"/runs/{site.ids['suite']}/0/0/feedback", {"well": 0, "note": "Curt"})
    assert saved(site.project)[-1]["by"] == "model-labelled, person"  # Its blind answers are still a model's.


def test_feedback_becomes_a_draft_and_the_draft_a_case(site, tab):
    suite, before = site.project.root / "shop.yaml", (site.project.root / "shop.yaml").read_text()
    tab.goto(f"{site.url}/runs/{site.bad}/0/0")
    tab.get_by_label("Note").fill("It paid double")
    click(tab, "It did badly")
    expect(tab.get_by_role("status")).to_contain_text("Saved")
    tab.get_by_label("What went wrong?").fill("It paid double")
    click(tab, "Promote to a draft")
    expect(tab.locator("h1")).to_contain_text("it-paid-double")
    editor = tab.locator("textarea")
    proposed = editor.input_value()
    for typed, problem in (
        ("expect: [", "draft it-paid-double"),
        ("input: a\nexpect: {contains: ok}\n", "checks pass"),
    ):
        editor.fill(typed)
        click(tab, "Accept")
        expect(tab.get_by_role("alert")).to_contain_text(problem)
        assert "expect:" in editor.input_value() and suite.read_text() == before
    editor.fill(proposed.replace("it-paid-double", "single-refund"))
    click(tab, "Save and check")
    expect(tab.get_by_role("status")).to_contain_text("catches the bad transcript")
    stale = {"suite": "shop", "draft": "single-refund", "shown": "older", "action": "accept", "case": "input: mine"}
    answer = site.ask("/draft", stale)
    assert answer.status == 400 and "edited elsewhere" in answer.text and "input: mine" in answer.text
    click(tab, "Accept")
    expect(tab.get_by_role("status")).to_contain_text("single-refund is now a case")
    assert suite.read_text().startswith(before) and "id: single-refund" in suite.read_text()

    site.ask(f"/runs/{site.bad}/1/1/promote", {"why": "Curt"})
    click(tab, "Drafts")
    click(tab, "curt")
    click(tab, "Discard")
    expect(tab.locator(".empty")).to_contain_text("No drafts")
    click(tab, "Label")
    expect(tab.locator("tbody")).to_contain_text("It paid double")


def test_doctor_gives_its_findings(site, tab):
    tab.goto(f"{site.url}/doctor?suite=shop")
    click(tab, "Examine")
    told = json.loads(site.project.seatrial("doctor", "shop.yaml", "--json", "-").out)["suites"][0]["findings"]
    assert told
    expect(tab.locator(".findings strong")).to_have_text([found["message"].replace("`", "") for found in told])


def test_agents_text_is_text_on_every_page_and_fits_a_phone(site, tab):
    run, suite = site.ids[ODD_NAME], urlencode({"suite": ODD_NAME})
    both = f"a={run}&b={run}"
    site.ask(f"/runs/{run}/0/0/feedback", {"well": 0, "note": HOSTILE})
    draft = site.ask(f"/runs/{run}/0/0/promote", {"why": HOSTILE}).headers["Location"]
    label = site.ask("/label", {"suite": ODD_NAME}).headers["Location"]
    named = urlencode({"case": HOSTILE})
    with_text = ["/", f"/suite?{suite}", f"/runs/{run}", f"/runs/{run}/0", f"/case?{suite}&{named}", draft]
    with_text += [f"/compare?{both}", f"/compare/case?{both}&{named}", f"/label?{suite}", f"/drafts?{suite}"]
    tab.set_viewport_size({"width": 360, "height": 700})
    for path in [*with_text, label, f"/judge?{suite}", f"/doctor?{suite}"]:
        assert tab.goto(site.url + path).status == 200, path
        text, strays, width = tab.evaluate(
            "[document.body.innerText, document.querySelectorAll('main :is(img, script, i), [style]').length,"
            " document.documentElement.scrollWidth]"
        )
        assert ("<img src=x" in text or path not in with_text) and "\x1b" not in text, path
        assert (strays, width) == (0, 360), path
    tab.goto(f"{site.url}/runs/{run}")
    assert len(rows(tab)) == 100
    press(tab, "]")
    assert rows(tab) == [f"ok-{n}" for n in range(99, 120)]


def test_a_run_is_live_on_a_store_that_began_empty(project, store, tab):
    agent = """
        import os, time

        def run(input):
            while not os.path.exists(input):
                time.sleep(0.02)
            return "ok"
    """
    project.suite([case("first"), case("second")], agent)
    with viewing(project, env={"SEATRIAL_VIEW_TOKEN": TOKEN}) as view:
        tab.goto(view.url)
        tab.get_by_label("Token").fill(TOKEN)
        press(tab, "Enter")
        expect(tab.locator(".empty")).to_contain_text("No runs yet")
        with project.start("run", "suite.json") as running:
            try:
                expect(tab.locator(".tile .badge")).to_have_text("running")
                tab.locator(".tile .facts a").click()
                expect(tab.locator("h1")).to_have_text("RUNNING suite")
                tab.get_by_label("Search").fill("half typed")
                project.write("first", "")
                expect(tab.locator(".reason")).to_contain_text("1 of 2 trials")
                expect(tab.locator(".grid .badge")).to_have_text(["pass", "waiting"])
                expect(tab.get_by_label("Search")).to_have_value("half typed")
            finally:
                project.write("first", "")
                project.write("second", "")
            assert finish(running).code == 0
        expect(tab.locator("h1")).to_have_text("SHIP suite")
        click(tab, "second")
        click(tab, "History")
        expect(tab.locator("tbody .badge")).to_have_text("pass")
        tab.goto("about:blank")


@pytest.mark.parametrize(
    "host", ["rebound.example", "localhost.example:80", "127.0.0.1.example", "a@localhost", "[", ""]
)
def test_a_strange_host_is_refused(site, host):
    answer = site.ask("/", Host=host)
    assert answer.status == 403 and "shop" not in answer.text


@pytest.mark.parametrize("origin", [None, "null", "http://other.example", "http://127.0.0.1:1", "http://localhost"])
def test_a_post_from_elsewhere_changes_nothing(site, origin):
    form = {"well": 1, "note": "forged"}
    assert site.ask(f"/runs/{site.good}/0/0/feedback", form, Origin=origin).status == 403
    assert not any("forged" in path.read_text() for path in site.project.root.glob("*.jsonl"))


def test_no_lesser_verdict_is_green_and_no_connection_is_left_open(project, store):
    project.suite([judged("ok", contains="ok")], judge=JUDGE)
    run = project.run("--no-judge").run
    assert run["verdict"] == "ship"
    with viewing(project) as view:
        for path in ("/", "/suite?suite=suite"):
            text = view.ask(path).text
            assert "judge skipped" in text and "badge ship" not in text
        assert {view.ask(f"/runs/{run['id']}").status for _ in range(20)} == {200}
        if store.startswith("postgres"):
            clients = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()"
            wait_for(lambda: sql(store, clients) == [(1,)])


def test_every_answer_has_the_content_policy(site):
    answers = [site.ask("/", Host="localhost:9"), site.ask("/nothing"), site.ask("/", {}), site.ask("/", Origin="null")]
    assert [answer.status for answer in answers] == [200, 404, 405, 403]
    for answer in answers:
        policy = answer.headers["Content-Security-Policy"]
        assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy


def test_a_bad_request_gets_a_reason_and_no_file(site):
    run = f"/runs/{site.bad}"
    statuses = {
        404: [f"{run}/9", f"{run}/0/9", "/runs/%00", "/suite?suite=%00%ff", "/case?suite=shop&case=x", "/label/x/1"],
        400: [f"{run}/-1", f"{run}/{'9' * 30}", f"{run}?page=x", f"{run}?outcome=x", "/suite", "/compare"],
        200: [f"{run}?page=999", f"{run}/3", f"{run}?text=%00&tag=x"],
    }
    statuses[404] += ["/drafts?suite=shop.yaml", f"/compare?a=shop.yaml&b={site.bad}", "/static/..%2Fserver.py"]
    for status, paths in statuses.items():
        assert {path: site.ask(path).status for path in paths} == dict.fromkeys(paths, status)


def test_a_suite_outside_the_folder_is_opened_only_if_it_is_named(site, tmp_path):
    Project(tmp_path).suite([case("ok")], name="outside")
    path = str(tmp_path / "suite.json")
    site.project.run(suite=path)
    answer = site.ask("/drafts?suite=outside")
    assert answer.status == 404 and "seatrial view SUITE" in answer.text
    with viewing(site.project, path) as view:
        assert "No drafts" in view.ask("/drafts?suite=outside").text


def test_a_slow_request_holds_up_no_other(site):
    project, gate = site.project, "import os, time\ndef check(transcript):\n    open('entered', 'w').close()\n"
    project.write(
        "gate.py", gate + "    while not os.path.exists('left'):\n        time.sleep(0.02)\n    return False\n"
    )
    draft = site.ask(f"/runs/{site.good}/2/0/promote", {"why": "Slow"}).headers["Location"]
    shown = re.search(r'name="shown" value="(\w+)"', site.ask(draft).text)[1]
    form = {"shown": shown, "action": "save", "case": "input: a\nexpect: {python: gate.py:check}"}
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(site.ask, draft, form)
        try:
            wait_for(lambda: (project.root / "entered").exists() or slow.done())
            assert site.ask(f"/runs/{site.good}").status == site.ask(draft).status == 200 and not slow.done()
        finally:
            project.write("left", "")
        assert "can be accepted" in slow.result().text
    (project.root / "shop.drafts.yaml").unlink()


def test_another_address_or_name_needs_a_token(site):
    for flags, token in ((["--host", "0.0.0.0"], ""), (["--allow-host", "evals.example"], ""), ([], "short")):
        result = site.project.seatrial("view", "--no-open", *flags, env={"SEATRIAL_VIEW_TOKEN": token})
        assert result.code == INVALID and "Set SEATRIAL_VIEW_TOKEN" in result.err
    taken = site.project.seatrial("view", "--no-open", "--port", site.url.rpartition(":")[2])
    assert taken.code == INVALID and "--port" in taken.err
    with viewing(site.project, "--allow-host", "evals.example", env={"SEATRIAL_VIEW_TOKEN": TOKEN}) as view:
        path = f"/runs/{site.bad}"
        refused = [view.ask(path), view.ask(path, {"token": "é"}), view.ask(f"{path}/0/0/feedback", {"well": 1})]
        assert [(answer.status, "refund" in answer.text) for answer in refused] == [(401, False)] * 3
        admitted = view.ask(path, {"token": TOKEN}).headers
        cookie = admitted["Set-Cookie"]
        assert admitted["Location"] == path and "HttpOnly" in cookie and TOKEN not in cookie
        assert "refund" in view.ask(path, Cookie=cookie.partition(";")[0], Host="evals.example").text
        assert view.ask(path, Cookie=cookie.partition(";")[0], Host="rebound.example").status == 403
        assert view.ask(path, Cookie=cookie.partition("=")[0] + "=guess").status == 401


def test_the_first_difference_is_of_content_and_not_of_ids_or_order():
    def said(text, *calls):
        return Transcript(messages=(Message("assistant", text, step=1),), observed_calls=calls)

    def flags(before, after):
        return {row.flag: (row.before, row.after) for row in sides.aligned(before, after) if row.flag}

    a, b, c = Call("a", {"x": 1, "y": 2}, id="1"), Call("b"), Call("c", step=2)
    assert not flags(said("hi", a, b), said("hi", b, Call("a", {"y": 2, "x": 1}, id="2")))
    assert flags(said("hi", a, c), said("hi", a)) == {"First difference": (c, None)}
    assert flags(said("hi", a), said("ho", a, c)) == {
        "First difference": (("assistant", "hi"), ("assistant", "ho")),
        "First difference in the calls": (None, c),
    }
