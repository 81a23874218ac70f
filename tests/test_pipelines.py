"""`init --ci`: what it writes, and what those scripts do when a shell runs them."""

import json
import os
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml
from harness import BLOCK, INVALID, SEATRIAL, SHIP, case, git, lines_of

from seatrial.errors import Refusal
from seatrial.starters import origin
from seatrial.starters.pipelines import start_pipeline

SOURCE = "git+https://git.example.com/team/seatrial@v1"
FILES = {"github": ".github/workflows/seatrial.yml", "gitlab": ".gitlab-ci.yml"}
RUN = "run --junit seatrial.xml --markdown seatrial.md --html seatrial.html"
JUDGED = {
    "agent": {"model": "anthropic:m"},
    "judge": "openai:m",
    "env": {"SHOP": "${SHOP_URL}", "PLAIN": "$${HOME}"},
    "cases": [case("${NOT_FILLED}", expect={"criteria": ["Is polite"]})],
}


def scripts(project, service):
    """Those of a pull request and of a full run."""
    pipeline = yaml.safe_load((project.root / FILES[service]).read_text())
    if service == "gitlab":
        return ["\n".join(pipeline[job]["script"]) for job in ("seatrial", "seatrial-full")]
    return [step["run"] for step in pipeline["jobs"]["seatrial"]["steps"] if "run" in step and "if" in step]


def perform(project, script, code=0, **keys):
    """With `-e`, as both services do, and a `seatrial` that notes its arguments and exits with `code`."""
    project.write("bin/seatrial", f'#!/bin/sh\necho "$*" >> asked\nexit {code}\n').chmod(0o755)
    project.write("asked", "")
    env = {"PATH": f"{project.root}/bin:{os.defpath}", "GITHUB_STEP_SUMMARY": "summary", **keys}
    done = subprocess.run(["bash", "-ec", script], cwd=project.root, env=env, capture_output=True, text=True)
    return done.returncode, lines_of(project.root / "asked"), done.stdout


@pytest.mark.parametrize("service", FILES)
def test_each_job_runs_what_it_should_and_fails_unless_it_ships(here, service):
    here.write("evals/a.yaml", JUDGED)
    told = "\n".join(start_pipeline(service, SOURCE, None))
    assert ": ANTHROPIC_API_KEY, OPENAI_API_KEY, SHOP_URL." in told and "Add `bundle" in told
    quick, full = scripts(here, service)
    assert perform(here, quick, ANTHROPIC_API_KEY="k") == (0, [f"{RUN} --changed --no-judge"], "")
    for keys in ({}, {"ANTHROPIC_API_KEY": ""}):
        code, asked, said = perform(here, quick, **keys)
        assert (code, asked) == (0, [f"{RUN} --changed --stub"]) and "No model key" in said
    assert perform(here, full)[:2] == (0, [RUN, "verify"])
    for code in (1, 2, 3):
        assert [perform(here, script, code)[0] for script in (quick, full)] == [code, code]
    text = (here.root / FILES[service]).read_text()
    assert "continue-on-error" not in text and "allow_failure" not in text


@pytest.mark.parametrize("service", FILES)
def test_an_empty_project_gets_a_suite_too_and_nothing_is_replaced(project, service):
    assert project.seatrial("init", "--ci", service, "--source", SOURCE).code == 0
    assert project.seatrial("run").code == SHIP
    assert perform(project, scripts(project, service)[0])[1] == [f"{RUN} --changed --no-judge"]
    again = project.seatrial("init", "--ci", service, "--source", SOURCE)
    assert again.code == INVALID and "already there" in again.err


def really(project, script, **keys):
    env = {name: value for name, value in project.env.items() if not name.endswith("_API_KEY")}
    env |= {"PATH": f"{Path(SEATRIAL).parent}:{os.defpath}", "GITHUB_STEP_SUMMARY": "summary", **keys}
    done = subprocess.run(["bash", "-ec", script], cwd=project.root, env=env, capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


@pytest.mark.parametrize("service", FILES)
def test_the_pipeline_of_a_new_project_verifies_skips_and_blocks(here, service):
    git(here.root, "init", "-q")
    assert "Add `bundle" not in "".join(start_pipeline(service, SOURCE, None))
    quick, full = scripts(here, service)
    code, said = really(here, full)
    assert code == SHIP and "\nVERIFIED" in said
    code, said = really(here, quick)
    assert code == SHIP and "SKIPPED" in said and "<skipped" in (here.root / "seatrial.xml").read_text()
    here.write("agent.py", "run = lambda input: 'Hello'")
    assert really(here, quick)[0] == BLOCK


@pytest.mark.parametrize(("service", "keys"), [("github", {"OPENAI_API_KEY": "", "HOOK": ""}), ("gitlab", {})])
def test_a_fork_gets_a_stub_run_with_no_webhook_and_no_release(here, service, keys):
    here.write("evals/system.md", "Be brief")
    suite = {"agent": {"model": "openai:m", "system": "system.md"}, "bundle": "system.md", "notify": {"url": "${HOOK}"}}
    here.write("evals/a.yaml", {**suite, "trials": 1, "cases": [case("a", stub=[{"say": "no"}])]})
    start_pipeline(service, SOURCE, None)
    quick, full = scripts(here, service)
    code, said = really(here, quick, **keys)
    assert code == BLOCK and "STUB" in said and "`notify` was skipped" in said
    assert really(here, full, **keys)[0] == INVALID


def test_a_gitlab_pipeline_that_is_there_gets_a_file_to_include(here):
    mine = here.write(".gitlab-ci.yml", "build: {script: make}")
    assert "local: .gitlab/seatrial.yml" in "".join(start_pipeline("gitlab", SOURCE, None))
    assert mine.read_text() == "build: {script: make}" and (here.root / ".gitlab/seatrial.yml").exists()


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not on PATH")
@pytest.mark.parametrize("files", [{}, {"evals/a.yaml": JUDGED, "uv.lock": "", "package-lock.json": {}}])
def test_the_workflow_passes_actionlint(here, files):
    for name, content in files.items():
        here.write(name, content)
    start_pipeline("github", SOURCE, None)
    done = subprocess.run(["actionlint", FILES["github"]], cwd=here.root, capture_output=True, text=True)
    assert (done.returncode, done.stdout + done.stderr) == (0, "")


def test_the_workflow_always_starts_installs_the_project_and_keeps_the_store(here):
    here.write("agent.py", "import openai\ndef run(input): ...")
    here.write("requirements.txt", "openai")
    start_pipeline("github", str(here.write("it's $here/seatrial.whl", "")), None)
    workflow = yaml.safe_load((here.root / FILES["github"]).read_text())
    [job] = workflow["jobs"].values()
    assert workflow[True]["pull_request"] is None and "schedule" in workflow[True] and "if" not in job
    installs = [step for step in job["steps"] if step.keys() == {"run"}]
    assert [shlex.split(step["run"])[2:] for step in installs] == [
        ["-r", "requirements.txt"],
        ["./it's $here/seatrial.whl"],
    ]
    keys = {"OPENAI_API_KEY": "${{ secrets.OPENAI_API_KEY }}"}
    assert [step["env"] for step in job["steps"] if "env" in step] == [keys, keys]
    [save] = [step for step in job["steps"] if "cache/save" in step.get("uses", "")]
    assert (save["if"], save["with"]["path"]) == ("always()", ".seatrial")


@pytest.fixture
def installed(tmp_path_factory, monkeypatch):
    """Makes it seem that an installer left this `direct_url.json`."""

    def install(record):
        folder = tmp_path_factory.mktemp("site") / "seatrial-1.dist-info"
        folder.mkdir()
        (folder / "METADATA").write_text("Name: seatrial\nVersion: 1\n")
        if record:
            (folder / "direct_url.json").write_text(json.dumps(record))
        monkeypatch.syspath_prepend(folder.parent)

    return install


GIT = {"vcs_info": {"vcs": "git", "commit_id": "c0ffee"}}


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        ({"url": "https://example.com/s.git", **GIT}, "git+https://example.com/s.git@c0ffee"),
        ({"url": "https://me:hun@ter2@example.com:8/s", **GIT}, "git+https://example.com:8/s@c0ffee"),
        ({"url": "https://hunter2@example.com/s", **GIT}, "git+https://example.com/s@c0ffee"),
        ({"url": "ssh://git@example.com/s", "subdirectory": "x", **GIT}, "git+ssh://git@example.com/s@c0ffee#subdirectory=x"),
        ({"url": "https://example.com/s.whl", "archive_info": {"hashes": {"sha256": "ab"}}}, "https://example.com/s.whl#sha256=ab"),
    ],
)  # fmt: skip
def test_it_is_installed_from_where_the_user_got_it_without_credentials(installed, record, expected):
    installed(record)
    requirement, advice = origin.requirement(None)
    assert requirement == f"seatrial @ {expected}" and "ter2" not in str(advice)


@pytest.mark.parametrize(
    ("record", "source"),
    [
        (None, None),
        ({"url": "file:///", "dir_info": {}}, None),
        ({"url": "file:///srv/seatrial", **GIT}, None),
        ({"url": "https://example.com/s.whl?token=hunter2", "archive_info": {}}, None),
        (None, "seatrial"),
        (None, "dist/seatrial.whl"),
        (None, "https://example.com/${{ secrets.hunter2 }}"),
    ],
)
def test_a_source_that_ci_cannot_use_is_refused_before_anything_is_written(here, installed, record, source):
    installed(record)
    git(here.root, "init", "-q")
    here.write(".gitignore", "dist")
    here.write("dist/seatrial.whl", "")
    with pytest.raises(Refusal, match="Give --source") as refusal:
        start_pipeline("github", source, None)
    assert "hunter2" not in str(refusal.value)
    assert {path.name for path in here.root.iterdir()} == {".git", ".gitignore", "dist"}


def test_a_pipeline_is_not_written_where_it_would_never_run(here, monkeypatch):
    git(here.root, "init", "-q")
    monkeypatch.chdir(here.write("app/agent.py", "").parent)
    with pytest.raises(Refusal, match="top of a repository"):
        start_pipeline("github", SOURCE, None)
