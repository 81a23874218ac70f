"""The benchmark's work in Inspect: CASES TRIALS AGENT CONCURRENCY."""

import inspect
import sys

import agent
from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.scorer import Score, accuracy, scorer
from inspect_ai.solver import solver

cases, trials, function = int(sys.argv[1]), int(sys.argv[2]), getattr(agent, sys.argv[3])


@solver
def call_agent():
    async def solve(state, generate):
        reply = function(state.input_text)
        state.output.completion = await reply if inspect.isawaitable(reply) else reply
        return state

    return solve


def check(name, holds):
    @scorer(metrics=[accuracy()], name=name)
    def make():
        async def score(state, target):
            return Score(value=holds(state.output.completion.lower(), target.text))

        return score

    return make()


task = Task(
    dataset=[Sample(id=f"case-{i}", input=agent.question(i), target=f"order {i}") for i in range(cases)],
    solver=call_agent(),
    scorer=[
        check("contains", lambda output, target: target in output),
        check("never_contains", lambda output, _: "sorry" not in output),
        check("max_words", lambda output, _: len(output.split()) <= 50),
    ],
    epochs=trials,
)
[log] = eval(task, model="mockllm/model", display="none", max_samples=int(sys.argv[4]))
share = min(score.metrics["accuracy"].value for score in log.results.scores)
print(f"({round(share * log.results.completed_samples)}/{cases * trials})")
