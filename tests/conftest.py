import os
from pathlib import Path

import pytest
from harness import Project
from hypothesis import settings
from postgres import postgres_server  # noqa: F401

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=200)
settings.load_profile("seeded")

# Otherwise each of the thousands of processes that the tests start would compile seatrial anew.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

collect_ignore = [] if os.environ.get("SEATRIAL_TEST_MODEL_URL") else ["test_real_model.py"]


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture(params=["sqlite", "postgres"])
def store(request, project):
    """The URL of a new store on each database in turn, which the project then uses."""
    if request.param == "sqlite":
        return f"sqlite:///{project.root}/.seatrial/store.db"
    project.env["SEATRIAL_STORE"] = request.getfixturevalue("postgres_server").new_database()
    return project.env["SEATRIAL_STORE"]


@pytest.fixture
def here(project, monkeypatch):
    """The project as the current folder, for tests of the Python interface."""
    monkeypatch.chdir(project.root)
    monkeypatch.delenv("SEATRIAL_STORE", raising=False)
    return project


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets with known answers. Once it is named, a missing file is a failure."""
    folder = os.environ.get("SEATRIAL_TEST_DATA")
    if not folder:
        pytest.skip("SEATRIAL_TEST_DATA does not name a folder of recorded data")
    return Path(folder).resolve()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """In CI everything that a test needs is there, so a skip would hide a test that no longer runs."""
    report = yield
    if report.skipped and os.environ.get("SEATRIAL_TEST_NO_SKIPS"):
        report.outcome, report.longrepr = "failed", f"skipped where no test may be: {report.longrepr}"
    return report
