"""JUnit, Markdown and HTML reports, and what GitHub Actions is told, each read as its consumer reads it."""

import re
import shutil
from urllib.parse import unquote

import pytest
from harness import BLOCK, INCONCLUSIVE, INVALID, SHIP, Project, case
from hypothesis import given
from hypothesis import strategies as st
from lxml import etree, html
from markdown_it import MarkdownIt
from msgspec.structs import replace

import seatrial
from seatrial.reports import github, junit, markdown, page
from seatrial.reports.escapes import in_markdown, in_markup
from seatrial.reports.lines import printable

ALL = ("--junit", "r.xml", "--markdown", "r.md", "--html", "r.html")
HOSTILE = "<b>|\\|\x1b[2J\0[red]=1+1 `x` *y* ![i](http://x) </code>&amp;\uffff\r\n::error::x\n##[error]y"
LITERAL = "<b>|\\|\\x1b[2J\\x00[red]=1+1 `x` *y* ![i](http://x) </code>&amp;\\uffff"
COMMAND = re.compile(r"^\s*::|##\[", re.MULTILINE)
GFM = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def rendered(text):
    return html.fromstring(f"<div>{GFM.render(text)}</div>")


def texts(project):
    """What a reader sees of each report."""
    xml = etree.parse(project.root / "r.xml")
    return {
        "junit": "\n".join(xml.xpath("//text() | //@*")),
        "markdown": rendered((project.root / "r.md").read_text()).text_content(),
        "html": html.parse(project.root / "r.html").find("body").text_content(),
    }


def results(project):
    """Each JUnit test's result, once the totals are known to agree with them."""
    root = etree.parse(project.root / "r.xml").getroot()
    for element in (root, *root):
        for total, tag in (("tests", "testcase"), ("failures", "failure"), ("errors", "error")):
            assert int(element.get(total)) == len(element.findall(f".//{tag}"))
    tags = ("failure", "error", "skipped")
    return {t.get("name"): next((c.tag for c in t if c.tag in tags), "pass") for t in root.iter("testcase")}


def on_github(project):
    summary = project.root / "summary.md"
    return {"GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": str(summary), "GITHUB_WORKSPACE": str(project.root)}


def annotations(log):
    """The commands that the runner heeds, as (level, properties, message)."""
    heeded = re.sub(r"(?ms)^::stop-commands::(\w+)\n.*?^::\1::\n", "", log)
    assert "##[" not in heeded
    found = [text.strip()[2:].split("::", 1) for text in heeded.split("\n") if text.strip().startswith("::")]
    return [
        (
            head.split(" ")[0],
            dict(map(unquote, p.split("=", 1)) for p in head.split(" ", 1)[1].split(",")),
            unquote(text),
        )
        for head, text in found
    ]


UNSEEN = case("unseen", expect={"never_calls": "x"})
TOO_SLOW = [{"metric": "latency_p50", "at_least": 1000}]


@pytest.mark.parametrize(
    ("cases", "rule", "code", "expected"),
    [
        ([case("bad")], [], BLOCK, {"verdict": "failure", "bad": "failure"}),
        ([UNSEEN], [], INCONCLUSIVE, {"verdict": "error", "unseen": "error"}),
        ([], TOO_SLOW, BLOCK, {"verdict": "failure"}),
        (
            [case("bad"), case("bug", known_failure="ticket 7"), case("later", skip="no data")],
            [{"metric": "cases_passed", "at_least": "30%"}],
            SHIP,
            {"verdict": "pass", "bad": "skipped", "bug": "skipped", "later": "skipped"},
        ),
    ],
)
def test_junit_is_red_exactly_when_the_run_is_not_ship(project, cases, rule, code, expected):
    project.suite([case("ok"), *cases], **({"ship_if": rule} if rule else {}))
    result = project.seatrial("run", "suite.json", "--junit", "r.xml", env=on_github(project))
    assert result.code == code
    assert results(project) == {"ok": "pass", **expected}
    assert ("error" in [level for level, *_ in annotations(result.out)]) == (code != SHIP)


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("hostile"))
    agent = """
        from seatrial import Reply

        def run(input, trial):
            print(input)
            trial.state[input] = input
            return Reply(input, calls=[{"name": input, "args": {input: input}, "error": input, "agent": input}])
    """
    cases = [
        case(HOSTILE, why=HOSTILE, bucket=HOSTILE, tags=[HOSTILE], given={"state": {}}),
        case("::error::skipped", skip=HOSTILE),
        case("bug", known_failure=HOSTILE, given={"state": {}}),
        case("ok", given={"state": {}}),
    ]
    project.suite(cases, agent, name=HOSTILE)
    result = project.seatrial("run", "suite.json", *ALL, env=on_github(project))
    assert result.code == BLOCK
    return project, result


def test_junit_fits_the_schema(hostile, data):
    schema = etree.XMLSchema(file=str(data / "junit/jenkins/junit-10.xsd"))
    schema.assertValid(etree.parse(hostile[0].root / "r.xml"))


def test_hostile_text_is_literal_in_every_format(hostile):
    project, result = hostile
    for name, text in texts(project).items():
        assert text.count(LITERAL) >= 5 and "::error::x" in text and "##[error]y" in text, name
    for name in ("r.xml", "r.md", "r.html", "summary.md"):
        raw = (project.root / name).read_text()
        assert not COMMAND.search(raw) and not re.search("[\x00-\x08\x0b-\x1f]", raw), name
    shown = rendered((project.root / "r.md").read_text())
    assert not shown.xpath("//b | //em | //img | //a")
    assert [len(row) for row in shown.find("table").iter("tr")] == [3, 3]
    assert [(level, LITERAL in keys["title"]) for level, keys, _ in annotations(result.out)] == [("error", True)] * 2


@given(st.text("ab1 _*`\\|<>[]()!&#;:~-+.=\n\0$@", max_size=12))
def test_any_text_comes_through_escaping(text):
    seen = printable(text).strip()
    assert rendered(in_markdown(text)).text_content().strip() == seen
    table = rendered(f"| a | b |\n| - | - |\n| <code>{in_markdown(text)}</code> | z |")
    assert [cell.text_content() for cell in table.iter("td")] == [seen, "z"]
    assert (etree.fromstring(f"<a>{in_markup(text)}</a>").text or "") == text.replace("\0", "\\x00")
    assert not COMMAND.search(in_markdown(text)) and not COMMAND.search(in_markup(text))


@pytest.mark.parametrize(("flag", "start"), [("--junit", "<?xml"), ("--markdown", "<!--"), ("--html", "<!doctype")])
def test_a_report_has_stdout_to_itself_in_any_encoding(project, flag, start):
    project.suite([case("🚢")])
    result = project.seatrial("run", "suite.json", flag, "-", env=on_github(project) | {"PYTHONIOENCODING": "ascii"})
    assert result.code == BLOCK and result.out.startswith(start) and "🚢" in result.out
    assert not COMMAND.search(result.out) and len(annotations(result.err)) == 2


def test_every_skip_is_stated_with_its_reason(project):
    agent = {"model": "openai:gpt-test"}
    cases = [
        case("stubbed", stub=[{"say": "ok"}], expect={"contains": "ok", "criteria": "Is polite"}),
        case("bare"),
        case("later", skip="no data yet"),
        case("bug", stub=[{"say": "no"}], known_failure="ticket 7"),
    ]
    project.suite(cases, agent=agent, judge="openai:gpt-test")
    result = project.seatrial("run", "suite.json", "--stub", *ALL, env=on_github(project))
    assert result.code == SHIP
    [(level, _, message)] = annotations(result.out)
    assert level == "notice"
    for name, text in (texts(project) | {"annotation": message}).items():
        for reason in ("no live model", "it has no `stub`", "no data yet", "ticket 7", "The judge was skipped"):
            assert reason in text, name
        assert name == "annotation" or "judge was skipped: criteria" in text


def test_a_suite_that_was_not_run_says_so(here):
    here.suite([case("ok")])
    runs = [replace(seatrial.run("suite.json"), skipped="nothing changed")]
    for name, module in (("r.xml", junit), ("r.md", markdown), ("r.html", page)):
        here.write(name, b"".join(module.report(runs)))
    assert all("nothing changed" in text for text in texts(here).values())
    assert "nothing changed" in "".join(github.annotations(runs, here.root))
    assert results(here) == {"verdict": "skipped", "ok": "skipped"}


def test_the_page_has_each_turn_and_the_judges_reasons(here):
    here.suite([{"id": "talk", "turns": [{"input": "hello"}, {"input": "ok, bye"}], "expect": {"contains": "ok"}}])
    run = seatrial.run("suite.json")
    [found] = run.cases
    judged = replace(found.trials[0], checks=(seatrial.CheckResult("criteria", "pass", "Is polite: it says bye"),))
    shown = html.fromstring(b"".join(page.report([replace(run, cases=[replace(found, trials=[judged])])])))
    assert shown.xpath("//h3[.='The judge']/following::p[1]/text()") == ["Is polite: it says bye"]
    assert shown.xpath("//ol/li/p/text()") == ["hello", "hello", "ok, bye", "ok, bye"]


def test_a_regression_is_shown_beside_its_baseline(project):
    project.suite([case("ok"), case("steady", "ok"), case(HOSTILE, "ok!")], trials=3, ship_if=["no_regression"])
    assert project.seatrial("baseline", "suite.json").code == 0
    project.write("agent.py", "def run(input):\n    return 'no' if '!' in input else input")
    assert project.seatrial("run", "suite.json", *ALL).code == BLOCK
    for name, text in texts(project).items():
        assert "1 worse · 0 better · 2 the same" in text and "Changed since: agent.py" in text, name
        assert re.search(f"worse +{re.escape(LITERAL)}.*5/5 → 0/3", text, re.DOTALL), name
    assert not any(COMMAND.search(path.read_text()) for path in project.root.glob("r.*"))


def test_a_run_with_no_verdict_leaves_no_earlier_report(project):
    project.suite([case("ok")])
    assert project.seatrial("run", "suite.json", *ALL).code == SHIP
    assert project.seatrial("run", "suite.json", "--json", ".", *ALL).code == INVALID
    assert not list(project.root.glob("r.*"))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["suite.json", "--json", "-", "--html", "-"], "--json and --html would both write to stdout"),
        (["suite.json", "--junit", "out", "--markdown", "./out"], "--junit and --markdown would both write to"),
        (["--html", "suite.json"], "looks like your own. Give --html a new path"),
    ],
)
def test_destinations_that_clash_are_refused_before_the_run(project, flags, message):
    project.suite([case("ok")])
    result = project.seatrial("run", *flags)
    assert result.code == INVALID and message in result.err and not (project.root / ".seatrial").exists()


def test_annotations_are_at_the_line_of_the_case_in_its_own_file(project):
    app = Project(project.root / "app")
    app.suite([])
    app.write(
        "evals/a.yaml",
        """
        agent: ../agent.py:run
        defaults: {expect: {contains: ok}}
        cases:
          - {id: fine, input: ok, meta: {id: inline}}
          - id: inline
            input: 50% off
          - more, cases/*.yaml
        """,
    )
    app.write("evals/more, cases/b.yaml", "# Numbered.\n- {id: 1.5, input: ok}\n\n- {id: 1.50, input: bad}\n")
    project.write("summary.md", "An earlier line")
    found = annotations(app.seatrial("run", env=on_github(project)).out)
    assert [(keys["title"], keys["file"], keys.get("line")) for _, keys, _ in found] == [
        ("a: BLOCK", "app/evals/a.yaml", None),
        ("a: inline", "app/evals/a.yaml", "5"),
        ("a: 1.50", "app/evals/more, cases/b.yaml", "4"),
    ]
    assert "50% off" in found[1][2]
    assert not annotations(app.seatrial("show", env=on_github(project)).out)
    summary = (project.root / "summary.md").read_text()
    assert summary.startswith("An earlier line\n") and summary.count("BLOCK") == 1


def test_a_job_summary_that_cannot_be_written_leaves_the_verdict_alone(project):
    project.suite([case("ok")])
    result = project.seatrial("run", "suite.json", env=on_github(project) | {"GITHUB_STEP_SUMMARY": "no/such/file"})
    assert result.code == SHIP and "job summary could not be written" in result.err


def test_ten_thousand_failures_make_reports_of_a_sane_size(project):
    project.suite(
        [case(f"c{n}", f"{n} " + "🚢" + "<|" * 50, why="&" * 100, tags=[f"t{n % 500}"]) for n in range(10_000)]
    )
    project.write("summary.md", b"x" * 900_000)
    result = project.seatrial("run", "suite.json", *ALL, env=on_github(project))
    assert result.code == BLOCK and len(annotations(result.out)) == 10
    summary = (project.root / "summary.md").read_bytes()
    assert len(summary) < 2**20 and b"BLOCK" in summary and b"more cases" in summary
    assert (project.root / "r.md").stat().st_size < 500_000
    assert (project.root / "r.html").stat().st_size < 6_000_000
    assert "8,000 more cases" in (project.root / "r.html").read_text()
    assert len(results(project)) == 10_001


@pytest.fixture
def browser():
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


def test_the_page_works_offline_by_keyboard_on_a_phone_without_scripts(project, browser):
    agent = """
        from seatrial import Reply

        def run(input, trial):
            trial.state["paid"] = 80
            return Reply(input + "w" * 300, calls=[{"name": "refund", "args": {"amount": 40}, "result": "done"}])
    """
    start = {"state": {"paid": 0}}
    cases = [case("ok", given=start), case("twice", given=start, expect={"state": {"paid": 40}})]
    project.suite(cases, agent, trials=2)
    project.write("ships.json", {"agent": "agent.py:run", "cases": cases[:1]})
    assert project.seatrial("run", "ships.json", "suite.json", "--html", "r.html").code == BLOCK
    tab = browser.new_page(offline=True, java_script_enabled=False, viewport={"width": 360, "height": 700})
    events = []
    tab.on("request", lambda request: events.append(request.url))
    tab.on("console", lambda message: events.append(message.text))
    tab.goto(address := (project.root / "r.html").as_uri())
    assert events == [address] and tab.title().startswith("BLOCK")
    assert tab.locator("script, [style]").count() == 0
    assert tab.locator(".id").all_inner_texts() == ["twice", "ok", "ok"]
    seen = tab.locator(".case").first.inner_text()
    for text in ("Trials 0, 1: fail", "paid is 80, expected 40", "paid: 0 → 80", 'refund {"amount": 40}', "done"):
        assert text in seen
    passing = tab.locator(".case").nth(1)
    assert "refund" not in passing.inner_text()
    tab.locator(".trial > summary").first.focus()
    tab.keyboard.press("Tab")
    tab.keyboard.press("Enter")
    assert "refund" in passing.inner_text()
    assert tab.evaluate("document.documentElement.scrollWidth") == 360
    light = tab.evaluate(background := "getComputedStyle(document.body).backgroundColor")
    tab.emulate_media(color_scheme="dark")
    assert tab.evaluate(background) != light
