"""Writes a CI pipeline that gates pull requests and releases on the suites in `evals/`."""

import contextlib
import os
import shlex
import sys
from pathlib import Path

from seatrial.errors import Invalid, Refusal
from seatrial.host import git
from seatrial.results import Options
from seatrial.runner import model_access
from seatrial.starters import origin
from seatrial.starters.init import start_project
from seatrial.starters.survey import Survey
from seatrial.starters.writing import filled, write_new
from seatrial.suite import providers, variables
from seatrial.suite.documents import Document
from seatrial.suite.loader import default_suites, load
from seatrial.suite.model import Suite
from seatrial.suite.models import resolve

_GITHUB = Path(".github", "workflows", "seatrial.yml")
_GITLAB = Path(".gitlab-ci.yml")
_GITLAB_PART = Path(".gitlab", "seatrial.yml")

# For each language, the first file that is there says how the project's own dependencies are installed.
_PYTHON_INSTALLS = {
    "uv.lock": "pip install uv && uv export --frozen --no-hashes -q -o /tmp/uv.txt && pip install -r /tmp/uv.txt",
    "requirements.txt": "pip install -r requirements.txt",
    "pyproject.toml": "pip install -e .",
    "setup.py": "pip install -e .",
}
_NODE_INSTALLS = {
    "pnpm-lock.yaml": "npx --yes pnpm install --frozen-lockfile",
    "yarn.lock": "npx --yes yarn install --frozen-lockfile",
    "package-lock.json": "npm ci",
    "package.json": "npm install",
}


def start_pipeline(service: str, source: str | None, agent: str | None) -> list[str]:
    """Returns what to tell the user. A project with no suite gets one first."""
    path = _place(service)
    requirement, advice = origin.requirement(source)
    wrote = []
    if agent or not any(Path("evals").glob("*.y*ml")):
        wrote = start_project(agent)[:-1]
    written = {file: Document.open(file).parse() for file in default_suites()}
    suites, survey = [load(file, Options()) for file in written], Survey()
    keys = sorted({name for suite in suites for name in _agent_keys(suite, survey)})
    secrets = sorted({*keys, *_other_secrets(suites, list(written.values()))})
    python, node = (
        [command for name, command in installs.items() if Path(name).exists()][:1]
        for installs in (_PYTHON_INSTALLS, _NODE_INSTALLS)
    )
    text = filled(
        f"ci/{service}.yml",
        python_version=f"{sys.version_info.major}.{sys.version_info.minor}",
        installs=[*python, *node, f"pip install {shlex.quote(requirement)}"],
        needs_node=bool(node),
        keys=keys,
        secrets=secrets,
        run="seatrial run --junit seatrial.xml --markdown seatrial.md --html seatrial.html",
    )
    if secrets:
        advice.append(f"Add these as {'secrets' if service == 'github' else 'masked variables'}: {', '.join(secrets)}.")
    for file in (file for file, suite in written.items() if "bundle" not in suite):
        advice.append(f"Add `bundle: [...]` to {file}, listing the agent's code and prompts. The pipeline needs it.")
    if path == _GITLAB_PART:
        advice.append(f"Add `include: [{{local: {path}}}]` to {_GITLAB}.")
    if service == "gitlab":
        advice.append("Add a weekly schedule under Build > Pipeline schedules.")
    return [*wrote, *write_new({path: text}), *advice, "Next: commit it, and require the `seatrial` job for merging"]


def _place(service: str) -> Path:
    with contextlib.suppress(OSError):
        if git.git(Path(), "rev-parse", "--show-prefix"):
            raise Refusal("a pipeline is read only at the top of a repository. Run this there, with evals/ beside it")
    has_its_own = _GITLAB.exists() and "seatrial run" not in _GITLAB.read_text(errors="replace")
    path = _GITHUB if service == "github" else _GITLAB_PART if has_its_own else _GITLAB
    if os.path.lexists(path):
        raise Refusal(f"{path} is already there. Move it to start again")
    return path


def _agent_keys(suite: Suite, survey: Survey) -> list[str]:
    """What a run needs even with no judge. An agent behind a URL holds its own keys."""
    users = [name for case in suite.cases if case.user for name in _key_of(case.user["model"])]
    if model_access.is_built_in(suite.agent):
        return users + _key_of(suite.agent["model"])
    if isinstance(suite.agent, dict) and "http" in suite.agent:
        return users
    return users + [name for provider in survey.providers for name in providers.PROVIDERS[provider].key_variables[:1]]


def _other_secrets(suites: list[Suite], written: list[dict[str, object]]) -> list[str]:
    judges = [judge for suite in suites for judge in model_access.judges_of(suite.cases)]
    filled_in = [judges, *([suite.get(key) for key in ("agent", "env", "notify")] for suite in written)]
    return [*(name for judge in judges for name in _key_of(judge)), *variables.named(filled_in)]


def _key_of(model: dict[str, object]) -> list[str]:
    try:
        return list(providers.key_variables(resolve(model))[:1])
    except Invalid:
        return []  # Its provider is in a variable.
