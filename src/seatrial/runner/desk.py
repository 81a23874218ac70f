"""Has trials judged in a thread beside the run, after they are safely stored."""

import asyncio
import threading
from collections.abc import Collection, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait

from msgspec.json import decode
from msgspec.structs import replace

from seatrial.errors import CannotEvaluate
from seatrial.host.secrets import Secrets
from seatrial.judging.judges import AT_ONCE, Assessment, Judges
from seatrial.judging.questions import Answer, questions_of, results_of
from seatrial.models.prices import Prices
from seatrial.results import JUDGED, STAGES, CheckResult, mark_of
from seatrial.store.runs import Store, TrialRecord
from seatrial.suite.model import Case, Model
from seatrial.transcript import Transcript
from seatrial.values import digest


class _RedactedCache:
    def __init__(self, secrets: Secrets) -> None:
        self._store, self._secrets = Store(create=True), secrets  # A connection of the judging thread's own.

    def verdicts(self, key: str) -> str | None:
        return self._store.verdicts(key)

    def keep_verdicts(self, key: str, verdicts: str) -> None:
        if self._secrets.redact(verdicts) == verdicts:
            self._store.keep_verdicts(key, verdicts)


class Desk:
    """`distrusted` gives the reason for each panel whose verdicts would not count, and which is therefore not asked."""

    def __init__(
        self,
        models: Mapping[str, Model],
        env: Mapping[str, str],
        prices: Prices,
        secrets: Secrets,
        distrusted: Mapping[str, str],
        *,
        judge_all: bool,
    ) -> None:
        self._judges = Judges(models, env, prices, _RedactedCache(secrets))
        self._distrusted, self._judge_all = distrusted, judge_all
        self._pending: set[Future[TrialRecord]] = set()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    @property
    def waiting(self) -> int:
        return len(self._pending)

    @property
    def is_swamped(self) -> bool:
        """Waiting transcripts take memory, so the agent is held back until the judge has caught up."""
        return len(self._pending) > 8 * AT_ONCE

    def wants(self, case: Case, checks: Collection[CheckResult]) -> bool:
        if not case.judges or any(check.check in STAGES for check in checks):
            return False
        return self._judge_all or not any(check.outcome == "fail" for check in checks if check.check not in JUDGED)

    def submit(self, case: Case, trial: TrialRecord) -> None:
        self._pending.add(asyncio.run_coroutine_threadsafe(self._judge(case, trial), self._loop))

    def collect(self, seconds: float = 0) -> list[TrialRecord]:
        done, self._pending = wait(self._pending, seconds, FIRST_COMPLETED)
        return [future.result() for future in done]

    def close(self) -> None:
        async def stop() -> None:
            tasks = asyncio.all_tasks() - {asyncio.current_task()}
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            await self._judges.close()

        asyncio.run_coroutine_threadsafe(stop(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _judge(self, case: Case, trial: TrialRecord) -> TrialRecord:
        questions, transcript = questions_of(case), decode(trial.transcript, type=Transcript)
        refusals = [self._distrusted.get(digest(question.judges)) for question in questions]
        try:
            transcript.require_output()
        except CannotEvaluate as unseen:
            refusals = [str(unseen)] * len(questions)
        asked = [question for question, refusal in zip(questions, refusals, strict=True) if not refusal]
        assessment = await self._judges.assess(asked, transcript, case.judge_context) if asked else Assessment([])
        given = iter(assessment.answers)
        results, score = results_of(
            questions, [Answer(None, refusal) if refusal else next(given) for refusal in refusals]
        )
        checks = [*(check for check in trial.checks if check.check not in JUDGED), *results]
        mark = replace(
            mark_of(trial.mark.index, checks, transcript),
            score=None if score is None else str(score),
            rerun=trial.mark.rerun,
            judge_usage=assessment.usage + trial.mark.judge_usage,
        )
        return trial._replace(checks=checks, mark=mark, log=trial.log + assessment.log)
