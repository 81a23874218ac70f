"""The benchmark's work in pydantic-evals: CASES TRIALS AGENT CONCURRENCY."""

import sys
from dataclasses import dataclass

import agent
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import Evaluator


@dataclass
class Contains(Evaluator):
    async def evaluate(self, ctx):
        return ctx.expected_output in ctx.output.lower()


@dataclass
class NeverContains(Evaluator):
    async def evaluate(self, ctx):
        return "sorry" not in ctx.output.lower()


@dataclass
class MaxWords(Evaluator):
    async def evaluate(self, ctx):
        return len(ctx.output.split()) <= 50


cases, trials, function = int(sys.argv[1]), int(sys.argv[2]), getattr(agent, sys.argv[3])
dataset = Dataset(
    name="benchmark",
    cases=[Case(name=f"case-{i}", inputs=agent.question(i), expected_output=f"order {i}") for i in range(cases)],
    evaluators=[Contains(), NeverContains(), MaxWords()],
)
report = dataset.evaluate_sync(function, repeat=trials, progress=False, max_concurrency=int(sys.argv[4]))
passed = sum(len(case.assertions) == 3 and all(a.value for a in case.assertions.values()) for case in report.cases)
print(f"({passed}/{cases * trials})")
