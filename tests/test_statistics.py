"""The tests against scipy and brute force, public data with known answers, and what no order of trials may change."""

import json
from collections import Counter
from copy import deepcopy
from itertools import combinations, product
from math import sqrt
from random import Random
from statistics import fmean, pstdev

import pytest
from harness import case
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from seatrial.decision.baseline import Baseline, Fingerprint, Precedent
from seatrial.decision.beliefs import Beliefs
from seatrial.decision.comparison import paired_interval
from seatrial.decision.confirmation import CONFIRMATIONS
from seatrial.decision.exact import Table, fisher, stratified
from seatrial.decision.simulation import baseline_of, simulate
from seatrial.decision.tally import count_up
from seatrial.decision.verdict import confirmations, ruling
from seatrial.results import CheckResult, Mark
from seatrial.suite.model import Case, Clause


@st.composite
def tables(draw, most):
    trials, trials_before = draw(st.integers(1, most)), draw(st.integers(1, most))
    return Table(draw(st.integers(0, trials)), trials, draw(st.integers(0, trials_before)), trials_before)


@given(tables(60))
def test_fisher_agrees_with_scipy(table):
    rows = [[passed, trials - passed] for passed, trials in (table[:2], table[2:])]
    assert float(fisher(table)) == pytest.approx(stats.fisher_exact(rows, alternative="less").pvalue, rel=1e-9)


@given(st.lists(tables(3), min_size=1, max_size=3))
def test_the_stratified_test_agrees_with_dealing_out_the_trials_in_every_way(cases):
    def deals(table):
        passes = table.passed + table.passed_before
        return map(sum, combinations([1] * passes + [0] * (table.trials + table.trials_before - passes), table.trials))

    observed = sum(table.passed for table in cases)
    assert stratified(cases) == pytest.approx(fmean(sum(deal) <= observed for deal in product(*map(deals, cases))))


@pytest.mark.parametrize(("worse", "better"), [(14, 6), (5100, 4900), (5300, 4700)])
def test_with_one_trial_a_side_it_is_the_sign_test(worse, better):
    cases = [Table(0, 1, 1, 1)] * worse + [Table(1, 1, 0, 1)] * better + [Table(1, 1, 1, 1)] * 7
    assert stratified(cases) == pytest.approx(stats.binom.cdf(better, worse + better, 0.5), rel=1e-6)


@given(st.lists(st.floats(-1, 1), min_size=1, max_size=30))
def test_the_paired_interval_is_the_normal_one_with_two_cases_added(gains):
    padded = [*gains, -1, 1]
    low, high = stats.norm.interval(0.95, fmean(padded), pstdev(padded) / sqrt(len(padded)))
    assert paired_interval(gains) == pytest.approx((max(low, -1), min(high, 1)))


@pytest.mark.parametrize("cases", [5, 20, 50])
@pytest.mark.parametrize(("lose", "gain"), [(0.02, 0.02), (0.1, 0), (0.28, 0.12), (0.4, 0.4)])
def test_the_paired_interval_covers_the_true_difference(cases, lose, gain):
    outcomes = [(lost, won, cases - lost - won) for lost in range(cases + 1) for won in range(cases + 1 - lost)]
    chances = stats.multinomial.pmf(outcomes, cases, [lose, gain, 1 - lose - gain])
    intervals = [paired_interval([-1] * lost + [1] * won + [0] * same) for lost, won, same in outcomes]
    assert sum(p for p, (low, high) in zip(chances, intervals, strict=True) if low <= gain - lose <= high) >= 0.92


REPLAY = """
import json, os

with open(os.environ["RECORDING"], encoding="utf-8") as file:
    REWARDS = {str(row["task_id"]): row["reward_info"]["reward"] for row in json.load(file)["simulations"]}

async def run(input):
    return "ok" if REWARDS[input] == 1 else "no"
"""


def test_the_two_agents_of_tau2_bench_differ_within_chance(project, data):
    project.suite([case(str(task)) for task in range(50)], REPLAY)
    runs = [project.run(env={"RECORDING": str(path)}).run for path in (data / "tau2-bench").glob("*.json")]
    worse, better = sorted(runs, key=lambda run: run["metrics"]["pass_rate"])
    assert (better["metrics"]["pass_rate"], worse["metrics"]["pass_rate"]) == (0.72, 0.56)
    compared = project.seatrial("compare", better["id"], worse["id"], "--json", "-")
    assert (len(compared.report["worse"]), len(compared.report["better"])) == (14, 6)
    assert "p = 0.0577, within chance" in compared.err


def test_tau_bench_against_itself_alarms_the_usual_rules_and_not_the_exact_test(data):
    """Each task's four trials are split at random into two for the baseline and two for the candidate."""
    tasks = {}
    for row in json.loads((data / "tau-bench" / "gpt-4o-airline.json").read_bytes()):
        tasks.setdefault(row["task_id"], []).append(row["reward"] == 1)
    random, splits, alarms = Random(0), 4000, Counter()
    for _ in range(splits):
        dealt = [random.sample(trials, 4) for trials in tasks.values()]
        cases = [Table(sum(trials[:2]), 2, sum(trials[2:]), 2) for trials in dealt]
        alarms["a case that passed fails"] += any(table.passed < table.passed_before == 2 for table in cases)
        alarms["the pass rate fell"] += sum(table.passed - table.passed_before for table in cases) < 0
        alarms["exact"] += stratified(cases) <= 0.05
    assert alarms["a case that passed fails"] / splits == pytest.approx(0.99, abs=0.01)
    assert alarms["the pass rate fell"] / splits == pytest.approx(0.42, abs=0.025)
    assert alarms["exact"] / splits == pytest.approx(0.044, abs=0.007)


def clause(metric="no_regression", bound="0", at_least=True, **options):
    return Clause(text=metric, metric=metric, bound=bound, at_least=at_least, **options)


NO_REGRESSION = [clause()]
RULES = [
    *[NO_REGRESSION] * 4,
    [clause(), clause(tag="odd")],
    [clause(), clause("pass_rate", "0.5")],
    [clause(tag="odd"), clause("pass_rate", "-0.3", of="change")],
    [clause("cases_passed", "-0.5", of="change")],
    [clause("pass^1", "-0.5", of="change", each_case=True)],
    [clause("failed_trials", "2", at_least=False, of="change")],
    [clause("pass_rate", "-0.4", of="change", check="contains")],
    [clause("pass_rate", "0.3"), clause("pass_rate", "0.5", of="baseline")],
]


def mark(index, outcome):
    return Mark(index, outcome, () if outcome == "pass" else (CheckResult("contains", outcome),))


def suite(trials):
    checks = [("contains", "ok")]
    return [
        Case(id=str(number), checks=checks, trials=planned, timeout=1, tags=["odd"] * (number % 2))
        for number, planned in enumerate(trials)
    ]


NOW, BEFORE = range(2)


class Race:
    """A run whose trials end in any order. As in a real one, a case asks for more only when it has none under way."""

    def __init__(self, rule, trials, trials_before, live):
        self.rule, self.cases, self.live = rule, suite(trials), live
        self.planned = trials, trials_before
        self.marks = [[[] for _ in trials] for _ in (NOW, BEFORE)]
        self.under_way = [
            (side, at, index)
            for side in (NOW, BEFORE)
            for at, planned in enumerate(self.planned[side])
            for index in range(planned)
        ]
        self.confirming = False

    def _state(self):
        precedents = {
            case.id: Precedent(Fingerprint("", None), planned, marks)
            for case, planned, marks in zip(self.cases, self.planned[BEFORE], self.marks[BEFORE], strict=True)
        }
        baseline = Baseline(name="baseline", cases=precedents, live=self.live)
        return count_up(self.cases, self.marks[NOW], baseline), baseline

    def ruling(self):
        tallies, baseline = self._state()
        return ruling(self.rule, tallies, None, baseline)

    def step(self, outcome_of, random):
        """Ends one trial, unless none is left or wanted. Those of a fixed baseline come first."""
        self.confirming |= not self.under_way
        if self.confirming and (not self.under_way or random.random() < 0.2):
            for name, more in confirmations(self.rule, *self._state()).items():
                if not any(at == int(name) for _, at, _ in self.under_way):
                    for side, marks in enumerate(side[int(name)] for side in self.marks):
                        self.under_way += [(side, int(name), len(marks) + n) for n in range(more[side])]
        if not self.under_way:
            return False
        is_fixed = not self.live and self.under_way[-1][0] == BEFORE
        side, at, index = self.under_way.pop(-1 if is_fixed else random.randrange(len(self.under_way)))
        assert index < self.planned[side][at] + CONFIRMATIONS * (side == NOW or self.live)
        self.marks[side][at].append(mark(index, outcome_of(side, at, index)))
        return True

    def finish(self, outcome_of, random):
        while self.step(outcome_of, random):
            pass
        return self.ruling()


def random_race(random, rule, errors):
    trials = [random.choice([1, 2, 3, 3, 5, 12]) for _ in range(random.randint(2, 4))]
    live = random.random() < 0.5
    race = Race(rule, trials, trials if live else [random.choice([1, 3, 5, 5])] * len(trials), live)
    before = [random.choice([1, 1, 0.9, 0.7, 0.4]) for _ in trials]
    rates = [rate if random.random() < 0.7 else random.choice([0, 0.1, 0.3, 0.6]) for rate in before], before
    scripts = [
        [
            ["error" if random.random() < errors else "pass" if random.random() < rate else "fail" for _ in range(42)]
            for rate in side
        ]
        for side in rates
    ]
    return race, lambda side, at, index: scripts[side][at][index]


def test_a_ship_or_a_block_on_part_of_the_trials_is_the_verdict_of_every_completion():
    early = Counter()
    for seed in range(300):
        random = Random(seed)
        race, scripted = random_race(random, RULES[seed % len(RULES)], errors=random.choice([0, 0, 0.05]))
        while race.step(scripted, random) and race.ruling().verdict == "inconclusive":
            pass
        if (verdict := race.ruling().verdict) == "inconclusive":
            continue
        early[verdict, race.live, race.confirming] += bool(race.under_way)
        extremes = [("pass", "fail"), ("fail", "pass"), ("fail", "fail"), ("error", "error")]
        for rest in (scripted, *(lambda side, *_, ends=ends: ends[side] for ends in extremes)):
            assert deepcopy(race).finish(rest, random).verdict == verdict, seed
    assert all(early[verdict, live, False] for verdict in ("ship", "block") for live in (False, True))
    assert early["block", True, True]


def test_confirmation_ends_with_an_answer_and_no_collapsed_case_ships():
    verdicts = Counter()
    for seed in range(300):
        random = Random(seed)
        race, scripted = random_race(random, NO_REGRESSION, errors=0)
        final = race.finish(scripted, random)
        verdicts[final.verdict] += 1
        assert "did not run" not in final.reason, seed
        for now, before in zip(*race.marks, strict=True) if final.verdict == "ship" else ():
            share, share_before = (fmean(mark.outcome == "pass" for mark in side) for side in (now, before))
            assert share >= 1 / 3 if share_before == 1 else share > 0 or share_before <= 1 / 2, seed
    assert len(verdicts) == 3


def test_the_simulator_gives_the_verdict_of_trials_that_end_in_any_order():
    for seed in range(100):
        random = Random(seed)
        race, scripted = random_race(random, RULES[seed % len(RULES)], errors=0)

        def agent(side, scripted=scripted):
            return lambda at, indexes: [mark(index, scripted(side, at, index)) for index in indexes]

        baseline = baseline_of(agent(BEFORE), race.cases, None if race.live else race.planned[BEFORE][0])
        run = simulate(race.rule, race.cases, agent(NOW), baseline, agent(BEFORE))
        assert run.verdict == race.finish(scripted, random).verdict, seed
        if run.verdict == "ship" and race.rule is NO_REGRESSION and any(run.confirmations):
            assert sum(run.confirmations) == sum(len(m) for side in race.marks for m in side) - sum(
                map(sum, race.planned)
            )


def among_steady_cases(now, before):
    """The ruling on 20 cases, of which the first follows these scripts. A script's last letter goes on for ever."""
    race = Race(NO_REGRESSION, [2] * 20, [len(before)] + [5] * 19, live=False)

    def scripted(side, at, index):
        script = "P" if at else (now, before)[side]
        return {"P": "pass", "F": "fail", "E": "error"}[script[min(index, len(script) - 1)]]

    return race, race.finish(scripted, Random(0))


@pytest.mark.parametrize(
    ("now", "before", "verdict"),
    [
        ("F", "PPPPP", "block"),
        ("FFFFFFFFPFFPFFPFFPFFPFFPFFPFFPF", "PPPPP", "inconclusive"),
        ("F", "P", "inconclusive"),
        ("F", "FPP", "inconclusive"),
        ("F", "FFFPP", "ship"),
        ("FFFP", "PPPPP", "ship"),
        ("FFFE", "PPPPP", "inconclusive"),
    ],
)
def test_a_collapsed_case_is_blocked_or_else_held_where_that_cannot_be_proved(now, before, verdict):
    assert among_steady_cases(now, before)[1].verdict == verdict


def test_a_live_baseline_is_confirmed_where_the_candidates_passes_cannot_settle_it():
    race = Race(NO_REGRESSION, [100, 100], [100, 100], live=True)
    # One case loses what the other gains, so the suite as a whole is no worse.
    final = race.finish(lambda side, at, index: "fail" if side == at and index < 12 else "pass", Random(0))
    assert final.verdict == "block"
    assert final.reason.startswith("0 regressed")


def test_failed_confirmations_still_count_once_the_errors_that_called_for_them_are_mended():
    race, _ = among_steady_cases("PEF", "PPPPP")
    race.marks[NOW][0] = [mark(one.index, "pass") if one.outcome == "error" else one for one in race.marks[NOW][0]]
    assert race.finish(lambda *_: "fail", Random(0)).verdict == "block"


def test_beliefs_predict_the_next_trials():
    random = Random(0)
    rates = [random.betavariate(4, 1) for _ in range(3000)]
    passes = [sum(random.random() < rate for _ in range(5)) for rate in rates]
    drawn = Beliefs([(passed, 5 - passed) for passed in passes]).draw(random)
    for passed in (3, 4, 5):
        believed = fmean(rate for rate, own in zip(drawn, passes, strict=True) if own == passed)
        assert believed == pytest.approx((4 + passed) / 10, abs=0.04)
    assert 0.9 < fmean(Beliefs([(5, 0)] * 4).draw(Random(seed))[0] for seed in range(50)) < 1
