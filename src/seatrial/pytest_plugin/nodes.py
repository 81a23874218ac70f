"""A suite file and its tests. The first test to run starts all the selected cases, and each then reads its result."""

from collections.abc import Iterable, Iterator
from contextlib import chdir
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, NoReturn

import pytest

from seatrial import api
from seatrial.errors import Refusal
from seatrial.pytest_plugin.sharing import once
from seatrial.reports import digest
from seatrial.reports.escapes import in_log
from seatrial.reports.lines import unstyled
from seatrial.reports.summary import summary
from seatrial.reports.trials import case_in_full
from seatrial.results import CaseResult, Options, Run
from seatrial.suite.loader import load

_MOST_LINES = 200


class SuiteFile(pytest.File):
    ids: list[str]
    chosen: list[str]

    def collect(self) -> Iterator[pytest.Item]:
        try:
            cases = load(self.path, Options(trials=self.config.option.seatrial_trials)).cases
        except Refusal as refusal:
            raise self.CollectError(in_log(str(refusal))) from None
        if not self.config.pluginmanager.is_registered(_SELECTION):
            self.config.pluginmanager.register(_SELECTION)
        self.add_marker("seatrial")
        self.ids = [case.id for case in cases]
        for case in cases:
            test = CaseTest.from_parent(self, name=in_log(case.id), case_id=case.id)
            test.extra_keyword_matches.update(case.tags)
            yield test
        yield WholeVerdict.from_parent(self, name="verdict of the suite" if "verdict" in self.ids else "verdict")

    @property
    def is_whole(self) -> bool:
        """With no case selected, the verdict alone was, and that takes them all."""
        return len(self.chosen) in (0, len(self.ids))

    @property
    def run(self) -> Run:
        if isinstance(self._result, str):
            _fail([self._result])
        return self._result

    @cached_property
    def cases(self) -> dict[str, CaseResult]:
        return {case.id: case for case in self.run.cases}

    @cached_property
    def _result(self) -> Run | str:
        """What went wrong is kept too, or each test would start the suite again."""
        shared = getattr(self.config, "workerinput", {}).get("seatrial_folder")
        self.__dict__["_result"] = "the run was cut short, as by a time limit on the test that started it"
        try:
            with chdir(self.config.invocation_params.dir):
                return once(Path(shared), str(self.path), self._start) if shared else self._start()
        except Refusal as refusal:
            return str(refusal)

    def _start(self) -> Run:
        option = self.config.option
        return api.run(
            self.path,
            case=() if self.is_whole else self.chosen,
            trials=option.seatrial_trials,
            stub=option.seatrial_stub,
            no_judge=option.seatrial_no_judge,
        )


class _Test(pytest.Item):
    @property
    def suite(self) -> SuiteFile:
        assert isinstance(self.parent, SuiteFile)
        return self.parent

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, f"{in_log(self.path.name)}: {self.name}"


class CaseTest(_Test):
    def __init__(self, *, case_id: str, **others: Any) -> None:
        super().__init__(**others)
        self.case_id = case_id

    def runtest(self) -> None:
        run, case = self.suite.run, self.suite.cases[self.case_id]
        kind, text = digest.ruling(run, case)
        if kind == "skipped":
            _skip(case.skip or text)
        if kind in ("tolerated", "known"):
            pytest.xfail(in_log(text))
        if kind != "pass":
            _fail([text, "", *map(unstyled, islice(case_in_full(run, case), _MOST_LINES))])


class Verdict(_Test):
    """Of the cases that were run."""

    def runtest(self) -> None:
        run = self.suite.run
        mended = [case for case in run.cases if case.known_failure is not None and case.passed == case.planned > 0]
        told = [f"{run.title} · run {run.id} · {digest.verdict_line(run)}", *(f"  {n}" for n in digest.notices(run))]
        told += [f"  {case.id} {digest.ruling(run, case).text}" for case in mended]
        self.user_properties.append(("seatrial", "\n".join(map(in_log, told))))
        if run.verdict != "ship":
            _fail([digest.verdict_line(run), "", *map(unstyled, summary(run))])


class WholeVerdict(Verdict):
    def runtest(self) -> None:
        if not self.suite.is_whole:
            _skip(f"only {len(self.suite.chosen):,} of the suite's {len(self.suite.ids):,} cases were selected")
        super().runtest()


class _Selection:
    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        """Now every plugin has had its say on what runs. Each run gets a verdict that can fail pytest."""
        suites: dict[Path, list[_Test]] = {}
        for item in session.items:
            if isinstance(item, _Test):
                suites.setdefault(item.path, []).append(item)
        for tests in suites.values():
            suite = tests[0].suite
            suite.chosen = list(dict.fromkeys(test.case_id for test in tests if isinstance(test, CaseTest)))
            for test in tests:  # pytest collects a file anew for each argument that names it.
                test.parent = suite
            if not (suite.is_whole and any(isinstance(test, WholeVerdict) for test in tests)):
                verdict = Verdict.from_parent(suite, name="verdict of the selected cases")
                session.items.insert(session.items.index(tests[-1]) + 1, verdict)


_SELECTION = _Selection()


def _fail(lines: Iterable[str]) -> NoReturn:
    pytest.fail("\n".join(map(in_log, lines)), pytrace=False)


def _skip(reason: str) -> NoReturn:
    raise pytest.skip.Exception(in_log(reason), _use_item_location=True)
